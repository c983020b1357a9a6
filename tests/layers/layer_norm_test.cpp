#include "fasttts/layers/layer_norm.hpp"

#include <cmath>
#include <vector>

#include "layers/optional.hpp"
#include "support/dropout.hpp"

namespace test {
namespace {

using fasttts::Activation;

struct NormCase {
  RealTensor x, out, gradient, grad_x;
  Optional weight = {}, grad_weight = {}, bias = {}, grad_bias = {};
  Optional input_bias = {}, grad_input_bias = {}, residual = {}, grad_residual = {};
  Optional skip = {}, grad_skip = {}, mask = {};
  fasttts::LayerNormOptions options = {};
  Seed seed{0x123456789};

  void run(const Watcher& watch = unwatched) {
    Call call;
    const auto in = [&](Optional& tensor) { return input(call, tensor); };
    const auto to = [&](Optional& tensor) { return output(call, tensor); };
    const fasttts::LayerNormInputs<Space> inputs{x.input(call),
                                                 channels_of(in(input_bias)),
                                                 in(residual),
                                                 channels_of(in(weight)),
                                                 channels_of(in(bias)),
                                                 in(skip),
                                                 in(mask),
                                                 seed.input(call)};
    const fasttts::LayerNormGradients<Space> gradients{
        grad_x.output(call),          channels_of(to(grad_input_bias)), to(grad_residual),
        channels_of(to(grad_weight)), channels_of(to(grad_bias)),       to(grad_skip)};
    const auto result = out.output(call);
    const auto upstream = gradient.input(call);
    const auto bytes = std::max(channel_layer_norm_workspace_bytes(where(), x.shape()),
                                channel_layer_norm_backward_workspace_bytes(where(), x.shape()));
    call.run(watch, bytes, [&](auto workspace) {
      channel_layer_norm(where(), inputs, result, workspace, options);
      channel_layer_norm_backward(where(), inputs, upstream, gradients, workspace, options);
    });
  }

  double activated(double y) const {
    if (options.activation == Activation::gelu) return y * std::erfc(-y / std::sqrt(2.0)) / 2;
    return options.activation == Activation::relu ? std::max(y, 0.0) : y;
  }

  struct Expected {
    double out, grad_x, grad_h, grad_y, grad_weight;
  };

  /// The derivatives are a difference quotient and the whole Jacobian, and not the kernel's forms.
  std::vector<Expected> frame(int b, int t) const {
    const auto count = static_cast<int>(x.shape()[1]);
    std::vector<Expected> found(count);
    if (value(mask, b, 0, t, 1) == 0) return found;
    std::vector<double> h(count), slope(count), grad_unit(count);
    double mean = 0;
    double variance = options.epsilon;
    for (int c = 0; c < count; ++c) {
      const double biased = x(b, c, t) + value(input_bias, b, c, t);
      slope[c] =
          options.input_relu && biased <= 0 ? 0 : seed.factor(options.input_dropout, 1, b, c, t);
      h[c] = biased * slope[c] + value(residual, b, c, t);
      mean += h[c] / count;
    }
    for (double& each : h) {
      each -= mean;
      variance += each * each / count;
    }
    const double deviation = std::sqrt(variance);
    for (int c = 0; c < count; ++c) {
      const double y = h[c] / deviation * value(weight, b, c, t, 1) + value(bias, b, c, t);
      const double keep = seed.factor(options.dropout, 0, b, c, t);
      found[c].out = masked(activated(y) * keep + value(skip, b, c, t), mask, b, t);
      const double rise = (activated(y) - activated(y - 1e-8)) / 1e-8;
      found[c].grad_y = masked(gradient(b, c, t), mask, b, t) * keep * rise;
      found[c].grad_weight = found[c].grad_y * h[c] / deviation;
      grad_unit[c] = found[c].grad_y * value(weight, b, c, t, 1);
    }
    for (int c = 0; c < count; ++c) {
      for (int d = 0; d < count; ++d) {
        const double jacobian = (c == d ? 1 : 0) - (1 + h[c] * h[d] / variance) / count;
        found[c].grad_h += grad_unit[d] * jacobian / deviation;
      }
      found[c].grad_x = found[c].grad_h * slope[c];
    }
    return found;
  }

  void check() const {
    const Shape<3> shape = x.shape();
    std::vector<std::vector<Expected>> frames;
    RealTensor::for_each_index({shape[0], 1, shape[2]},
                               [&](int b, int, int t) { frames.push_back(frame(b, t)); });
    const auto compare = [&](const Optional& tensor, double Expected::*member) {
      const auto expected = [&](int b, int c, int t) {
        return frames[b * shape[2] + t][c].*member;
      };
      if (tensor) tensor->check(shape, expected, 2e-5);
    };
    compare(out, &Expected::out);
    compare(grad_x, &Expected::grad_x);
    compare(grad_input_bias, &Expected::grad_x);
    compare(grad_residual, &Expected::grad_h);
    compare(grad_weight, &Expected::grad_weight);
    compare(grad_bias, &Expected::grad_y);
    if (grad_skip)
      grad_skip->check(shape,
                       [&](int b, int c, int t) { return masked(gradient(b, c, t), mask, b, t); });
  }
};

/// As in DDSConv under mixed precision.
NormCase dense_case(const Shape<3>& shape, Type result_type = Type::float32) {
  const RealTensor half(shape, Type::float16);
  const RealTensor result(shape, result_type);
  const RealTensor each({1, shape[1], 1}, Type::float32);
  NormCase layer{half, result, result, half, each, each, each, each, each, each};
  layer.options.activation = Activation::gelu;
  return layer;
}

TEST_CASE("channel_layer_norm: values and gradients, with each option") {
  Random random(0);
  for (int trial = 0; trial < cases(24); ++trial) {
    Shape<3> shape{trial == 13 ? 0 : random.integer(1, 2), random.integer(5, 36),
                   trial % 6 == 0 ? 150 : random.integer(1, 40)};
    if (trial == 5) shape = {1, fasttts::layer_norm_max_channels, 3};
    if (trial == 9) shape[1] = 1;
    // A GPU's warp has four rows at a time, and these leave some warps fewer the second time.
    if (trial == 7 || trial == 8 || trial == 10) shape = {1, 64 + 19 * (trial - 6) % 64, 83};
    NormCase layer{{shape, random}, {shape, random}, {shape, random}, {shape, random}};
    const auto sometimes = [&] { return random.integer(0, 1) == 1; };
    const Shape<3> each{1, shape[1], 1};
    if (sometimes()) draw(each, random, {&layer.weight, &layer.grad_weight});
    if (sometimes()) draw(each, random, {&layer.bias, &layer.grad_bias});
    if (sometimes()) draw(each, random, {&layer.input_bias, &layer.grad_input_bias});
    if (sometimes()) draw(shape, random, {&layer.residual, &layer.grad_residual});
    if (sometimes()) draw(shape, random, {&layer.skip, &layer.grad_skip});
    if (sometimes()) draw_mask(layer.mask, random, layer.x);
    layer.options = {1e-2, !layer.residual && sometimes(), sometimes() ? 0.25 : 0,
                     static_cast<Activation>(trial % 3), sometimes() ? 0.5 : 0};
    layer.run();
    layer.check();
  }
}

TEST_CASE("channel_layer_norm: a large mean does not spoil the variance") {
  const Shape<3> shape{1, 32, 3};
  const RealTensor wide(shape, Type::float32);
  NormCase layer{wide, wide, wide, wide};
  layer.x.fill([](int, int c, int t) { return static_cast<float>(20000 + c % (2 << t)); });
  layer.gradient.fill([](int, int c, int) { return static_cast<float>(c % 3); });
  layer.run();
  layer.check();
}

TEST_CASE("channel_layer_norm: a wrong shape or option is named") {
  using doctest::Contains;
  NormCase good = dense_case({2, 3, 5});
  CHECK(error_with(good, &NormCase::weight, {1, 2, 1}) == Contains("weight has shape [2]"));
  CHECK(error_with(good, &NormCase::residual, {2, 3, 1}) == Contains("residual has shape"));
  CHECK(error_with(good, &NormCase::skip, {1, 3, 5}) == Contains("skip has shape"));
  CHECK(error_with(good, &NormCase::mask, {2, 1, 1}) == Contains("mask has shape"));
  CHECK(error_with(good, &NormCase::grad_bias, {1, 1, 1}) == Contains("the gradient of bias"));
  CHECK(error_with(good, &NormCase::options, {0}) == Contains("epsilon is 0"));
  CHECK(error_with(good, &NormCase::x, RealTensor({1, 2049, 1}, Type::float32)) ==
        Contains("the number of channels is 2049"));
  good.options.input_relu = true;
  CHECK(error_with(good, &NormCase::residual, {2, 3, 5}) == Contains("cannot be combined"));
}

#ifdef FASTTTS_TEST_EMULATOR
TEST_CASE("channel_layer_norm: one launch each way, and one more for the parameters' gradients" *
          doctest::test_suite("counts")) {
  // With the shared memory of sm_86 or sm_75 the backward pass misses the usual bound: its tiles
  // are narrower, so more of their sectors are shared with a neighbor.
  const int kib = emulator::model().shared_bytes_per_block / 1024;
  const double most = kib > 99 ? 1.25 : kib > 64 ? 1.32 : 1.45;
  for (const int length : {257, 1001}) {
    const double elements = 192 * length;
    check_counts(dense_case({1, 192, length}), "LayerNorm", elements * 6, elements * 8, most);
  }
}
#endif

}  // namespace
}  // namespace test
