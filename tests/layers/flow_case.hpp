// What the tests of a flow's steps share. Each step is a function of one frame, so its reference is
// that function in float64, and its gradients are central differences of it.
#pragma once

#include <optional>
#include <vector>

#include "support/real_tensor.hpp"

#ifdef FASTTTS_TEST_EMULATOR
#include "support/counts.hpp"
#endif

namespace test {

using Column = std::vector<double>;

/// From each input's channels at one frame, it gives those of y and then the log-determinant.
using FrameReference = std::function<Column(const std::vector<Column>&)>;

struct FlowViews {
  std::vector<fasttts::RealInput<3, Space>> inputs;
  std::vector<fasttts::RealOutput<3, Space>> gradients;
  fasttts::RealInput<3, Space> mask;
  fasttts::FlowOutputs<Space> out;
  fasttts::FlowUpstream<Space> upstream;

  fasttts::CouplingInputs<Space> coupling() const {
    return {inputs[0], inputs[1], mask, inputs.size() > 2 ? inputs[2] : decltype(mask)()};
  }
  fasttts::CouplingGradients<Space> coupling_gradients() const {
    return {gradients[0], gradients[1], inputs.size() > 2 ? gradients[2] : decltype(out.y)()};
  }
};

/// [1,C,1] as [C].
template <class AnyTensor>
auto channels_of(const AnyTensor& view) {
  return view.transposed(1, 2)[0][0];
}

struct FlowCase {
  std::vector<RealTensor> inputs, gradients;
  RealTensor y, log_det;
  std::optional<RealTensor> grad_y, grad_log_det, mask;

  /// The channels of y from the first of these to before the second are not masked.
  std::array<int, 2> unmasked{};

  /// Dense tensors of one type, and a float32 mask.
  FlowCase(const std::vector<Shape<3>>& shapes, const Shape<3>& out, Type type)
      : y(out, type),
        log_det({out[0], 1, 1}, Type::float32),
        grad_y(y),
        grad_log_det(log_det),
        mask(RealTensor({out[0], 1, out[2]}, Type::float32)) {
    for (const Shape<3>& shape : shapes) inputs.emplace_back(shape, type);
    gradients = inputs;
  }

  /// Types, layouts and values are drawn, and so is which optional tensors are absent. The first
  /// input is NaN where the mask is zero.
  FlowCase(const std::vector<Shape<3>>& shapes, const Shape<3>& out, Random& random)
      : y(out, random), log_det({out[0], 1, 1}, Type::float32) {
    for (const Shape<3>& shape : shapes) {
      inputs.emplace_back(shape, random);
      gradients.emplace_back(shape, random);
    }
    const int absent = random.integer(0, 5);
    if (absent != 0) grad_y.emplace(out, random);
    if (absent != 1) grad_log_det.emplace(log_det.shape(), random);
    if (random.integer(0, 2) == 0) return;
    RealTensor& weights = mask.emplace(Shape<3>{out[0], 1, out[2]}, random);
    weights.fill([&](int, int, int) { return 0.5F * static_cast<float>(random.integer(0, 2)); });
    inputs[0].fill([&](int b, int c, int t) {
      return weights(b, 0, t) == 0 ? NAN : static_cast<float>(inputs[0](b, c, t));
    });
  }

  FlowViews views(Call& call) {
    FlowViews views;
    for (RealTensor& each : inputs) views.inputs.push_back(each.input(call));
    for (RealTensor& each : gradients) views.gradients.push_back(each.output(call));
    if (mask) views.mask = mask->input(call);
    views.out = {y.output(call), channels_of(log_det.output(call).transposed(0, 1))};
    if (grad_y) views.upstream.grad_y = grad_y->input(call);
    if (grad_log_det)
      views.upstream.grad_log_det = channels_of(grad_log_det->input(call).transposed(0, 1));
    return views;
  }

  void check(const FrameReference& reference, double error, double gradient_error) const {
    const std::int64_t batch = y.shape()[0];
    const std::int64_t length = y.shape()[2];
    std::vector<std::vector<Column>> frames;
    RealTensor::for_each_index({batch, 1, length}, [&](int b, int, int t) {
      frames.push_back(expected_at(reference, b, t));
    });
    const auto expected = [&](std::size_t k, std::int64_t first = 0) {
      return [&frames, length, k, first](int b, int c, int t) {
        return frames[b * length + t][k][first + c];
      };
    };
    y.check(y.shape(), expected(0), error);
    log_det.check({batch, 1, length}, expected(0, y.shape()[1]), error);
    for (std::size_t k = 0; k < inputs.size(); ++k) {
      CAPTURE(k);
      gradients[k].check({batch, inputs[k].shape()[1], length}, expected(k + 1), gradient_error);
    }
  }

 private:
  /// The results, and then the gradient of each input.
  std::vector<Column> expected_at(const FrameReference& reference, int b, int t) const {
    std::vector<Column> given;
    for (const RealTensor& input : inputs) {
      Column& column = given.emplace_back(input.shape()[1]);
      for (int c = 0; c < input.shape()[1]; ++c)
        column[c] = std::isnan(input(b, c, t)) ? 0 : input(b, c, t);
    }
    const auto channels = static_cast<int>(y.shape()[1]);
    Column weights;
    Column upstream;
    for (int c = 0; c <= channels; ++c) {
      weights.push_back(mask && (c < unmasked[0] || c >= unmasked[1]) ? (*mask)(b, 0, t) : 1);
      const auto& gradient = c < channels ? grad_y : grad_log_det;
      upstream.push_back(gradient ? weights[c] * (*gradient)(b, c, t) : 0);
    }
    const auto loss_with = [&](double& input, double step) {
      const double before = std::exchange(input, input + step);
      const Column results = reference(given);
      input = before;
      double loss = 0;
      for (int c = 0; c <= channels; ++c) loss += upstream[c] * results[c];
      return loss;
    };
    std::vector<Column> found{reference(given)};
    for (int c = 0; c <= channels; ++c) found[0][c] *= weights[c];
    for (Column& column : given) {
      Column& gradient = found.emplace_back();
      for (double& input : column)
        gradient.push_back((loss_with(input, 1e-6) - loss_with(input, -1e-6)) / 2e-6);
    }
    return found;
  }
};

/// The shapes of a coupling layer's inputs.
inline std::vector<Shape<3>> coupling_shapes(const Shape<3>& x, int parameters, bool unchanged) {
  std::vector<Shape<3>> shapes{x, {x[0], parameters * x[1], x[2]}};
  if (unchanged) shapes.push_back(x);
  return shapes;
}

/// A coupling layer's results, from its inputs and its transformed channels.
inline Column coupled(const std::vector<Column>& given, const Column& transformed, double log_det,
                      bool flip) {
  Column y = given.size() > 2 ? given[2] : Column();
  for (const double value : transformed) y.push_back(value);
  if (flip) y = Column(y.rbegin(), y.rend());
  y.push_back(log_det);
  return y;
}

template <class Run>
doctest::String message_of(const Run& run) {
  return error_of(run).c_str();
}

#ifdef FASTTTS_TEST_EMULATOR
/// The launches and the floor in bytes of one pass.
struct PassCost {
  std::size_t launches;
  double floor;
};

template <class Run>
void check_counts(const Run& run, const std::string& kernel, PassCost forward, PassCost backward) {
  std::vector<emulator::LaunchReport> launches;
  run([&](const auto& call) { launches = launches_of(call); });
  REQUIRE(launches.size() == forward.launches + backward.launches);
  CHECK(ran(launches[0], kernel));
  CHECK(ran(launches[forward.launches], kernel));
  std::array<double, 2> ratios{};
  for (std::size_t k = 0; k < launches.size(); ++k) {
    const bool is_forward = k < forward.launches;
    ratios[is_forward ? 0 : 1] +=
        launches[k].global_bytes() / (is_forward ? forward : backward).floor;
  }
  MESSAGE("the traffic is ", ratios[0], " and ", ratios[1], " times the floor");
  CHECK(ratios[0] <= 1.25);
  CHECK(ratios[1] <= 1.25);
}
#endif

}  // namespace test
