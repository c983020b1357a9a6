#include "fasttts/layers/leaky_relu.hpp"

#include "layers/optional.hpp"

namespace test {
namespace {

struct LeakyCase {
  RealTensor x, activation, grad_x;
  Optional grad_activation = {}, sum = {}, grad_sum = {};
  Optional bias = {}, grad_bias = {}, residual = {}, mask = {};
  double slope = 0.125;

  void run(const Watcher& watch = unwatched) {
    Call call;
    const fasttts::LeakyReluInputs<Space> inputs{x.input(call), channels_of(input(call, bias)),
                                                 input(call, residual), input(call, mask)};
    const fasttts::LeakyReluOutputs<Space> out{activation.output(call), output(call, sum)};
    const fasttts::LeakyReluBackwardInputs<Space> upstream{
        out.activation.visit([](auto view) { return fasttts::RealInput<3, Space>(view); }),
        input(call, grad_activation), input(call, grad_sum), inputs.mask};
    const fasttts::LeakyReluGradients<Space> gradients{grad_x.output(call),
                                                       channels_of(output(call, grad_bias))};
    call.run(watch, bias_leaky_relu_backward_workspace_bytes(where(), upstream, gradients),
             [&](auto workspace) {
               bias_leaky_relu(where(), inputs, out, slope);
               bias_leaky_relu_backward(where(), upstream, gradients, workspace, slope);
             });
  }

  void check() const {
    const auto total = [&](int b, int c, int t) {
      return x(b, c, t) + value(bias, b, c, t) + value(residual, b, c, t);
    };
    const auto factor = [&](int b, int c, int t) { return total(b, c, t) > 0 ? 1 : slope; };
    const auto derivative = [&](int b, int c, int t) {
      const double through_activation = factor(b, c, t) * value(grad_activation, b, c, t);
      return masked(through_activation + value(grad_sum, b, c, t), mask, b, t);
    };
    activation.check(x.shape(), [&](int b, int c, int t) {
      return masked(factor(b, c, t) * total(b, c, t), mask, b, t);
    });
    if (sum)
      sum->check(x.shape(),
                 [&](int b, int c, int t) { return masked(total(b, c, t), mask, b, t); });
    grad_x.check(x.shape(), derivative);
    if (grad_bias) grad_bias->check(x.shape(), derivative);
  }
};

/// The end of a residual layer, under mixed precision.
LeakyCase dense_case(const Shape<3>& shape, Layout layout = Layout::dense) {
  const RealTensor half(shape, Type::float16, layout);
  const RealTensor bias({1, shape[1], 1}, Type::float32);
  return {half, half, half, half, half, half, bias, bias, half};
}

TEST_CASE("bias_leaky_relu: values and gradients, with each optional tensor") {
  Random random(0);
  for (int trial = 0; trial < cases(48); ++trial) {
    const Shape<3> shape{trial == 13 ? 0 : random.integer(1, 3), random.integer(1, 20),
                         trial % 11 == 0 ? 1100 : random.integer(1, 90)};
    LeakyCase layer{{shape, random}, {shape, random}, {shape, random}};
    if (trial % 3 != 0) draw(shape, random, {&layer.grad_activation});
    if (trial % 3 != 1) draw(shape, random, {&layer.sum, &layer.grad_sum});
    if (trial % 2 == 1) draw({1, shape[1], 1}, random, {&layer.bias, &layer.grad_bias});
    if (trial / 2 % 2 == 1) draw(shape, random, {&layer.residual});
    if (trial / 4 % 2 == 1) draw_mask(layer.mask, random, layer.x);
    if (trial % 5 == 0) layer.slope = 0;
    layer.run();
    layer.check();
  }
}

TEST_CASE("bias_leaky_relu: a wrong shape or slope is named") {
  using doctest::Contains;
  const LeakyCase good = dense_case({2, 3, 5});
  CHECK(error_with(good, &LeakyCase::bias, {1, 2, 1}) == Contains("bias has shape [2]"));
  CHECK(error_with(good, &LeakyCase::residual, {2, 3, 1}) == Contains("residual has shape"));
  CHECK(error_with(good, &LeakyCase::mask, {2, 1, 1}) == Contains("mask has shape"));
  CHECK(error_with(good, &LeakyCase::sum, {2, 3, 1}) == Contains("the sum has shape"));
  CHECK(error_with(good, &LeakyCase::grad_sum, {1, 3, 5}) == Contains("grad_sum has shape"));
  CHECK(error_with(good, &LeakyCase::grad_bias, {1, 1, 1}) == Contains("the gradient of bias"));
  CHECK(error_with(good, &LeakyCase::slope, -0.5) == Contains("slope is -0.5"));
}

#ifdef FASTTTS_TEST_EMULATOR
TEST_CASE("bias_leaky_relu: one launch each way, and one more for the gradient of the bias" *
          doctest::test_suite("counts")) {
  for (const Layout layout : {Layout::dense, Layout::transposed}) {
    for (const int length : {257, 1001}) {
      const double bytes = 2 * 32 * length * 4 * 2;
      check_counts(dense_case({2, 32, length}, layout), "LeakyRelu", bytes, bytes);
    }
  }
}
#endif

}  // namespace
}  // namespace test
