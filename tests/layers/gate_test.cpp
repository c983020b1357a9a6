#include <optional>

#include "support/dropout.hpp"
#include "support/real_tensor.hpp"

#ifdef FASTTTS_TEST_EMULATOR
#include "support/counts.hpp"
#endif

namespace test {
namespace {

struct GateCase {
  RealTensor x;
  RealTensor gradient;
  RealTensor out;
  RealTensor grad_x;
  std::optional<RealTensor> conditioning = {};
  std::optional<RealTensor> grad_conditioning = {};
  std::optional<RealTensor> mask = {};
  fasttts::GateOptions options = {};
  Seed seed = Seed(0x123456789);

  void run(const Watcher& watch = unwatched) {
    Call call;
    fasttts::GateInputs<Space> inputs{x.input(call)};
    fasttts::GateGradients<Space> gradients{grad_x.output(call)};
    if (conditioning) inputs.conditioning = conditioning->input(call);
    if (grad_conditioning) gradients.conditioning = grad_conditioning->output(call);
    if (mask) inputs.mask = mask->input(call);
    inputs.dropout_seed = seed.input(call);
    const auto result = out.output(call);
    const auto upstream = gradient.input(call);
    call.run(watch, wavenet_gate_backward_workspace_bytes(where(), inputs, gradients),
             [&](auto workspace) {
               wavenet_gate(where(), inputs, result, options);
               wavenet_gate_backward(where(), inputs, upstream, gradients, workspace, options);
             });
  }

  double input_factor(int b, int c, int t) const {
    const auto half = static_cast<int>(out.shape()[1]);
    return seed.factor(options.input_dropout, 1 + c / half, b, c % half, t);
  }

  /// The gate in float64, with `nudge` added to its conditioning on channel `c`.
  double reference(int b, int c, int t, double nudge = 0) const {
    const auto half = static_cast<int>(out.shape()[1]);
    const auto input = [&](int channel) {
      const double added = conditioning ? (*conditioning)(b, channel, t) : 0;
      return x(b, channel, t) * input_factor(b, channel, t) + added + (channel == c ? nudge : 0);
    };
    const double weight = mask ? (*mask)(b, 0, t) : 1;
    if (weight == 0) return 0;
    const double factor = seed.factor(options.dropout, 0, b, c % half, t);
    return weight * factor * std::tanh(input(c % half)) / (1 + std::exp(-input(c % half + half)));
  }

  /// The gradients are checked against central differences, which share no formula with them.
  void check() const {
    out.check(out.shape(), [&](int b, int c, int t) { return reference(b, c, t); });
    const auto derivative = [&](int b, int c, int t) {
      return gradient(b, c, t) * (reference(b, c, t, 1e-5) - reference(b, c, t, -1e-5)) / 2e-5;
    };
    grad_x.check(
        x.shape(), [&](int b, int c, int t) { return derivative(b, c, t) * input_factor(b, c, t); },
        2e-6);
    if (grad_conditioning) grad_conditioning->check(x.shape(), derivative, 2e-6);
  }
};

GateCase dense_case(const Shape<3>& shape, Type type) {
  const Shape<3> wide{shape[0], 2 * shape[1], shape[2]};
  GateCase gate{{wide, type}, {shape, type}, {shape, type}, {wide, type}};
  gate.gradient.fill([](int, int, int) { return 1.0F; });
  return gate;
}

TEST_CASE("wavenet_gate: values and gradients, for each kind of conditioning, mask and dropout") {
  Random random(0);
  for (int trial = 0; trial < cases(48); ++trial) {
    const int length = trial < 4 ? 1100 : random.integer(1, 150);
    const Shape<3> shape{random.integer(1, 3), random.integer(1, 9), length};
    const Shape<3> wide{shape[0], 2 * shape[1], length};
    GateCase gate{{wide, random}, {shape, random}, {shape, random}, {wide, random}};
    if (const int kind = trial % 4; kind > 0) {
      const Shape<3> given{kind == 3 ? 1 : wide[0], wide[1], kind == 1 ? length : 1};
      gate.conditioning.emplace(given, random);
      gate.grad_conditioning.emplace(given, random);
    }
    if (random.integer(0, 1) == 0) {
      auto& mask = gate.mask.emplace(Shape<3>{shape[0], 1, length}, random);
      mask.fill([&](int b, int, int t) { return t < length - 7 * b ? 1.0F : 0.0F; });
      gate.x.fill([&](int b, int c, int t) { return mask(b, 0, t) == 0 ? NAN : gate.x(b, c, t); });
    }
    gate.options = {0.1 * random.integer(0, 2), 0.05 * random.integer(0, 2)};
    gate.run();
    gate.check();
  }
}

TEST_CASE("wavenet_gate: tiny inputs keep their precision, huge ones saturate, and NaN stays NaN") {
  const float values[] = {1e-30F, -1e-6F, 1e-3F,  0.24F, -0.26F,   5,         -20,
                          90,     -1e4F,  65504., 1e38F, INFINITY, -INFINITY, NAN};
  const int count = std::size(values);
  GateCase gate = dense_case({1, count, count}, Type::float32);
  gate.x.fill([&](int, int c, int t) { return values[c < count ? c : t]; });
  gate.run();
  RealTensor::for_each_index(gate.out.shape(), [&](int, int c, int t) {
    const double expected = gate.reference(0, c, t);
    if (std::isnan(expected)) {
      CHECK(std::isnan(gate.out(0, c, t)));
    } else {
      CHECK(std::abs(gate.out(0, c, t) - expected) <= 3e-6 * std::abs(expected) + 1e-37);
    }
    CHECK(std::isnan(gate.grad_x(0, c, t)) == std::isnan(expected));
  });
}

TEST_CASE("wavenet_gate: a wrong shape is named") {
  const auto error_with = [](auto spoil) {
    GateCase gate = dense_case({2, 3, 5}, Type::float32);
    spoil(gate);
    return doctest::String(error_of([&] { gate.run(); }).c_str());
  };
  const auto tensor = [](const Shape<3>& shape) { return RealTensor(shape, Type::float32); };
  using doctest::Contains;
  CHECK(error_with([&](auto& gate) {
          gate.x = tensor({2, 7, 5});
        }) == Contains("x has 7 channels"));
  CHECK(error_with([&](auto& gate) { gate.out = tensor({2, 3, 1}); }) == Contains("out has shape"));
  CHECK(error_with([&](auto& gate) { gate.mask = tensor({2, 1, 4}); }) == Contains("mask has"));
  CHECK(error_with([&](auto& gate) {
          gate.conditioning = tensor({1, 6, 5});
        }) == Contains("conditioning has shape [1, 6, 5]"));
  CHECK(error_with([&](auto& gate) {
          gate.gradient = tensor({1, 3, 5});
        }) == Contains("wavenet_gate_backward: gradient has shape"));
  CHECK(error_with([&](auto& gate) {
          gate.grad_conditioning = tensor({2, 6, 1});
        }) == Contains("the gradient of conditioning has shape"));
}

#ifdef FASTTTS_TEST_EMULATOR
TEST_CASE("wavenet_gate: one launch each way, in vectors although the length is odd" *
          doctest::test_suite("counts")) {
  GateCase gate = dense_case({2, 16, 1001}, Type::float16);
  gate.conditioning = gate.grad_conditioning = RealTensor({2, 32, 1}, Type::float16);
  gate.options = {0.1, 0.05};
  std::vector<emulator::LaunchReport> launches;
  gate.run([&](const auto& call) { launches = launches_of(call); });
  REQUIRE(launches.size() == 2);
  CHECK(ran(launches[0], "Gate"));
  for (const auto& launch : launches) CHECK(ran(launch, "VectorRow"));
  CHECK(launches[1].nvtx_range == "fasttts::wavenet_gate_backward");
  const double result_bytes = 2 * 2 * 16 * 1001;
  const double forward = launches[0].global_bytes() / (3 * result_bytes);
  const double backward = launches[1].global_bytes() / (5 * result_bytes);
  MESSAGE("the gate's traffic is ", forward, " and ", backward, " times the floor");
  CHECK(forward <= 1.2);
  CHECK(backward <= 1.2);
}
#endif

}  // namespace
}  // namespace test
