#include <optional>

#include "support/real_tensor.hpp"

#ifdef FASTTTS_TEST_EMULATOR
#include "support/counts.hpp"
#endif

namespace test {
namespace {

using Optional = std::optional<RealTensor>;

struct KlCase {
  static constexpr float upstream = 30;

  std::array<RealTensor, 4> inputs;  ///< z_p, logs_q, m_p and logs_p
  std::array<Optional, 4> gradients = {};
  Optional mask = {};

  float run(const Watcher& watch = unwatched) {
    Tensor<float, 1> loss({1});
    Tensor<float, 1> frames({1});
    auto grad_loss = Tensor<float, 1>::of({upstream});
    Call call(loss, frames, grad_loss);
    fasttts::KlInputs<Space> in{inputs[0].input(call), inputs[1].input(call), inputs[2].input(call),
                                inputs[3].input(call)};
    if (mask) in.mask = mask->input(call);
    const auto out = [&](int k) {
      return gradients[k] ? gradients[k]->output(call) : fasttts::RealOutput<3, Space>();
    };
    const fasttts::KlGradients<Space> found{out(0), out(1), out(2), out(3)};
    call.run(watch, kl_loss_workspace_bytes(where(), in.z_p.shape()), [&](auto workspace) {
      kl_loss(where(), in, call[loss], call[frames], workspace);
      in.logs_q = {};
      kl_loss_backward(where(), in, call[frames], call[grad_loss], found);
    });
    return loss(0);
  }

  /// The masked term from the two deviations, with input `moved` changed by `step`.
  double term(int b, int c, int t, int moved = 0, double step = 0) const {
    const double weight = mask ? (*mask)(b, 0, t) : 1;
    const auto at = [&](int k) { return inputs[k](b, c, t) + (k == moved ? step : 0); };
    const double posterior = std::exp(at(1));
    const double prior = std::exp(at(3));
    const double kl = std::log(prior / posterior) + (std::pow((at(0) - at(2)) / prior, 2) - 1) / 2;
    return weight == 0 ? 0 : weight * kl;
  }

  /// The gradients are central differences.
  void check(float loss) const {
    const Shape<3>& shape = inputs[0].shape();
    double frames = 0;
    double sum = 0;
    RealTensor::for_each_index(shape, [&](int b, int c, int t) {
      if (c == 0) frames += mask ? (*mask)(b, 0, t) : 1;
      sum += term(b, c, t);
    });
    CHECK(std::abs(loss - sum / frames) <= 2e-6 * (std::abs(sum / frames) + 1));
    for (int k = 0; k < 4; ++k) {
      const auto slope = [&](int b, int c, int t) {
        return upstream / frames * (term(b, c, t, k, 1e-5) - term(b, c, t, k, -1e-5)) / 2e-5;
      };
      if (gradients[k]) gradients[k]->check(shape, slope, 1e-5);
    }
  }
};

/// VITS under mixed precision. There the prior has its channels contiguous.
KlCase dense_case(const Shape<3>& shape, Layout prior_layout = Layout::transposed,
                  Type prior_type = Type::float16) {
  const RealTensor posterior(shape, Type::float32);
  const RealTensor prior(shape, prior_type, prior_layout);
  KlCase kl{{posterior, posterior, prior, prior}, {posterior, posterior, prior, prior}};
  kl.mask.emplace(Shape<3>{shape[0], 1, shape[2]}, Type::float32);
  kl.mask->fill([&](int b, int, int t) { return t < shape[2] - 50 * b; });
  for (int k = 0; k < 4; ++k)
    kl.inputs[k].fill([&](int b, int c, int t) { return std::cos(b + 2 * c + (k + 1) * t); });
  return kl;
}

TEST_CASE("kl_loss: its value and gradients, with NaN where the mask is zero") {
  Random random(0);
  for (int trial = 0; trial < cases(16); ++trial) {
    const Shape<3> shape{random.integer(1, 2), trial % 5 == 1 ? 35 : random.integer(1, 9),
                         trial == 5 ? 1100 : random.integer(1, 150)};
    KlCase kl{{{{shape, random}, {shape, random}, {shape, random}, {shape, random}}}};
    for (Optional& gradient : kl.gradients) {
      if (random.integer(0, 3) > 0) gradient.emplace(shape, random);
    }
    if (trial % 4 != 0) {
      auto& mask = kl.mask.emplace(Shape<3>{shape[0], 1, shape[2]}, random);
      mask.fill([&](int, int, int t) { return t == 0 ? 1 : 0.5F * random.integer(0, 2); });
      RealTensor& spoiled = kl.inputs[trial / 4 % 4];
      spoiled.fill(
          [&](int b, int c, int t) { return mask(b, 0, t) == 0 ? NAN : spoiled(b, c, t); });
    }
    kl.check(kl.run());
  }
  for (const Type type : {Type::float16, Type::float32}) {
    KlCase vits = dense_case({2, 40, 131}, Layout::transposed, type);
    vits.check(vits.run());
  }
  // A CPU's tiles end at 64 channels and 1,024 frames.
  KlCase wide = dense_case({1, 66, 1030}, Layout::transposed, Type::float32);
  wide.check(wide.run());
}

TEST_CASE("kl_loss: with no frames, the loss is NaN") {
  for (const Shape<3>& shape : {Shape<3>{0, 2, 3}, Shape<3>{1, 2, 0}})
    CHECK(std::isnan(dense_case(shape).run()));
}

TEST_CASE("kl_loss: a wrong shape is named") {
  const auto error_after = [](auto change) {
    KlCase kl = dense_case({2, 3, 5});
    change(kl, RealTensor({2, 3, 1}, Type::float32));
    return doctest::String(error_of([&] { kl.run(); }).c_str());
  };
  using doctest::Contains;
  CHECK(error_after([](auto& kl, auto&& x) { kl.inputs[1] = x; }) == Contains("logs_q has shape"));
  CHECK(error_after([](auto& kl, auto&& x) { kl.inputs[2] = x; }) == Contains("m_p has shape"));
  CHECK(error_after([](auto& kl, auto&& x) { kl.inputs[3] = x; }) == Contains("logs_p has shape"));
  CHECK(error_after([](auto& kl, auto&& x) { kl.mask = x; }) == Contains("mask has shape"));
  CHECK(error_after([](auto& kl, auto&& x) { kl.gradients[1] = x; }) ==
        Contains("the gradient of logs_q has shape"));
}

#ifdef FASTTTS_TEST_EMULATOR
TEST_CASE("kl_loss: two launches forward and one backward" * doctest::test_suite("counts")) {
  for (const Layout layout : {Layout::dense, Layout::transposed}) {
    for (const int length : {257, 1001}) {
      KlCase kl = dense_case({2, 32, length}, layout);
      std::vector<emulator::LaunchReport> launches;
      kl.run([&](const auto& call) { launches = launches_of(call); });
      REQUIRE(launches.size() == 3);
      CHECK(ran(launches[2], "TiledLoop") == (layout == Layout::transposed));
      const double elements = 2 * 32 * length;
      const double forward =
          (launches[0].global_bytes() + launches[1].global_bytes()) / (elements * 12);
      const double backward = launches[2].global_bytes() / (elements * 20);
      MESSAGE("the traffic at ", length, " is ", forward, " and ", backward, " times the floor");
      CHECK(forward <= 1.25);
      CHECK(backward <= 1.25);
    }
  }
}
#endif

}  // namespace
}  // namespace test
