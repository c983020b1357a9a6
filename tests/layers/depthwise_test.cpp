#include "fasttts/layers/depthwise.hpp"

#include "layers/optional.hpp"

namespace test {
namespace {

struct DepthwiseCase {
  RealTensor x, weight, out, gradient;
  Optional grad_x = {}, grad_weight = {}, bias = {}, grad_bias = {}, mask = {};
  int dilation = 1;

  void run(const Watcher& watch = unwatched) {
    Call call;
    const fasttts::DepthwiseInputs<Space> inputs{x.input(call), weight.input(call)[0],
                                                 channels_of(input(call, bias)), input(call, mask)};
    fasttts::DepthwiseGradients<Space> gradients{
        output(call, grad_x), {}, channels_of(output(call, grad_bias))};
    if (grad_weight) gradients.weight = grad_weight->output(call)[0];
    const auto result = out.output(call);
    const auto upstream = gradient.input(call);
    const auto bytes =
        std::max(depthwise_conv1d_workspace_bytes(where(), inputs, dilation),
                 depthwise_conv1d_backward_workspace_bytes(where(), inputs, dilation));
    call.run(watch, bytes, [&](auto workspace) {
      depthwise_conv1d(where(), inputs, result, workspace, dilation);
      depthwise_conv1d_backward(where(), inputs, upstream, gradients, workspace, dilation);
    });
  }

  void check() const {
    const Shape<3> shape = x.shape();
    const auto taps = static_cast<int>(weight.shape()[2]);
    Tensor<double, 3> result(shape), derivative(shape), by_tap(weight.shape());
    RealTensor::for_each_index(shape, [&](int b, int c, int t) {
      result(b, c, t) = value(bias, 0, c, 0);
      derivative(b, c, t) = 0;
    });
    RealTensor::for_each_index(weight.shape(), [&](int, int c, int k) { by_tap(0, c, k) = 0; });
    RealTensor::for_each_index(shape, [&](int b, int c, int t) {
      for (int k = 0; k < taps; ++k) {
        const int source = t + k * dilation - (taps - 1) * dilation / 2;
        if (source < 0 || source >= shape[2]) continue;
        const double read = masked(x(b, c, source), mask, b, source);
        result(b, c, t) += weight(0, c, k) * read;
        by_tap(0, c, k) += gradient(b, c, t) * read;
        derivative(b, c, source) += masked(weight(0, c, k) * gradient(b, c, t), mask, b, source);
      }
    });
    const auto elements_of = [](Tensor<double, 3>& tensor) {
      return [&tensor](int b, int c, int t) { return tensor(b, c, t); };
    };
    out.check(shape, elements_of(result), 3e-6);
    if (grad_x) grad_x->check(shape, elements_of(derivative), 3e-6);
    if (grad_weight) grad_weight->check(weight.shape(), elements_of(by_tap), 5e-5);
    if (grad_bias) grad_bias->check(shape, [&](int b, int c, int t) { return gradient(b, c, t); });
  }
};

/// As in DDSConv under mixed precision.
DepthwiseCase dense_case(const Shape<3>& shape) {
  const RealTensor wide(shape, Type::float32);
  const RealTensor half(shape, Type::float16);
  const RealTensor weight({1, shape[1], 3}, Type::float32);
  const RealTensor bias({1, shape[1], 1}, Type::float32);
  const RealTensor mask({shape[0], 1, shape[2]}, Type::float32);
  return {wide, weight, half, half, wide, weight, bias, bias, mask, 9};
}

TEST_CASE("depthwise_conv1d: values and gradients, with taps within a tile and beyond it") {
  Random random(0);
  for (int trial = 0; trial < cases(24); ++trial) {
    const bool is_long = trial % 6 == 0;
    const Shape<3> shape{trial == 13 ? 0 : random.integer(1, 2),
                         random.integer(1, is_long ? 5 : 20),
                         trial == 7 ? 0
                         : is_long  ? 1100
                                    : random.integer(1, 90)};
    const Shape<3> filters{1, shape[1], trial == 6 ? 3 : 2 * random.integer(0, 3) + 1};
    DepthwiseCase layer{{shape, random}, {filters, random}, {shape, random}, {shape, random}};
    layer.dilation = trial == 6 ? 2048 : random.integer(1, is_long ? 300 : 12);
    if (trial % 5 != 4) draw(shape, random, {&layer.grad_x});
    if (trial % 4 != 2) draw(filters, random, {&layer.grad_weight});
    if (trial % 2 == 1) draw({1, shape[1], 1}, random, {&layer.bias, &layer.grad_bias});
    if (trial / 2 % 2 == 0) draw_mask(layer.mask, random, layer.x);
    layer.run();
    layer.check();
  }
}

TEST_CASE("depthwise_conv1d: a wrong shape or dilation is named") {
  using doctest::Contains;
  const DepthwiseCase good = dense_case({2, 3, 5});
  const auto with_weight = [&](const Shape<3>& shape) {
    return error_with(good, &DepthwiseCase::weight, RealTensor(shape, Type::float32));
  };
  CHECK(with_weight({1, 2, 3}) == Contains("weight has shape [2, 3]"));
  CHECK(with_weight({1, 3, 4}) == Contains("weight has 4 taps"));
  CHECK(error_with(good, &DepthwiseCase::bias, {1, 2, 1}) == Contains("bias has shape [2]"));
  CHECK(error_with(good, &DepthwiseCase::mask, {2, 1, 1}) == Contains("mask has shape"));
  CHECK(error_with(good, &DepthwiseCase::grad_weight, {1, 3, 1}) == Contains("gradient of weight"));
  CHECK(error_with(good, &DepthwiseCase::dilation, 2049) == Contains("must be from 1 to 2048"));
}

#ifdef FASTTTS_TEST_EMULATOR
TEST_CASE("depthwise_conv1d: one launch each way, and one more for the parameters' gradients" *
          doctest::test_suite("counts")) {
  for (const int length : {257, 1001}) {
    const double elements = 2 * 32 * length;
    check_counts(dense_case({2, 32, length}), "Depthwise", elements * 6, elements * 10);
  }
}
#endif

}  // namespace
}  // namespace test
