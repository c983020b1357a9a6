#include <optional>

#include "support/real_tensor.hpp"

#ifdef FASTTTS_TEST_EMULATOR
#include "support/counts.hpp"
#endif

namespace test {
namespace {

using Optional = std::optional<RealTensor>;

struct ResidualCase {
  RealTensor update, grad_update, new_skip, grad_new_skip;
  Optional x = {}, grad_x = {}, new_x = {}, grad_new_x = {};
  Optional skip = {}, grad_skip = {}, bias = {}, grad_bias = {}, mask = {};

  void run(const Watcher& watch = unwatched) {
    Call call;
    const auto input = [&](Optional& tensor) {
      return tensor ? tensor->input(call) : fasttts::RealInput<3, Space>();
    };
    const auto output = [&](Optional& tensor) {
      return tensor ? tensor->output(call) : fasttts::RealOutput<3, Space>();
    };
    fasttts::ResidualInputs<Space> inputs{
        update.input(call), input(x), input(skip), {}, input(mask)};
    const fasttts::ResidualOutputs<Space> out{output(new_x), new_skip.output(call)};
    const fasttts::ResidualBackwardInputs<Space> upstream{input(grad_new_x),
                                                          grad_new_skip.input(call), inputs.mask};
    fasttts::ResidualGradients<Space> gradients{grad_update.output(call), output(grad_x),
                                                output(grad_skip)};
    if (bias) inputs.bias = bias->input(call).transposed(1, 2)[0][0];
    if (grad_bias) gradients.bias = grad_bias->output(call).transposed(1, 2)[0][0];
    call.run(watch, wavenet_residual_backward_workspace_bytes(where(), upstream, gradients),
             [&](auto workspace) {
               wavenet_residual(where(), inputs, out);
               wavenet_residual_backward(where(), upstream, gradients, workspace);
             });
  }

  void check() const {
    const int split = x ? static_cast<int>(x->shape()[1]) : 0;
    const auto value = [](const Optional& tensor, int b, int c, int t) {
      return tensor ? (*tensor)(b, c, t) : 0;
    };
    // These take a channel of `update`.
    const auto masked = [&](double unmasked, int b, int c, int t) {
      const double weight = mask && (c < split || !x) ? (*mask)(b, 0, t) : 1;
      return weight == 0 ? 0 : weight * unmasked;
    };
    const auto result = [&](int b, int c, int t) {
      const double path = c < split ? (*x)(b, c, t) : value(skip, b, c - split, t);
      return masked(path + update(b, c, t) + value(bias, b, c, t), b, c, t);
    };
    const auto derivative = [&](int b, int c, int t) {
      return masked(c < split ? (*grad_new_x)(b, c, t) : grad_new_skip(b, c - split, t), b, c, t);
    };
    new_skip.check(new_skip.shape(), [&](int b, int c, int t) { return result(b, split + c, t); });
    grad_update.check(update.shape(), derivative);
    if (new_x) new_x->check(new_x->shape(), result);
    if (grad_x) grad_x->check(grad_x->shape(), derivative);
    if (grad_bias) grad_bias->check(update.shape(), derivative);
    if (grad_skip)
      grad_skip->check(grad_skip->shape(),
                       [&](int b, int c, int t) { return derivative(b, split + c, t); });
  }
};

/// A layer in the middle of a stack, under mixed precision.
ResidualCase dense_case(const Shape<3>& shape) {
  const RealTensor whole({shape[0], 2 * shape[1], shape[2]}, Type::float16);
  const RealTensor path(shape, Type::float32);
  ResidualCase layer{whole, whole, path, path, path, path, path, path, path};
  layer.bias = layer.grad_bias = RealTensor({1, 2 * shape[1], 1}, Type::float32);
  layer.mask = RealTensor({shape[0], 1, shape[2]}, Type::float32);
  return layer;
}

TEST_CASE("wavenet_residual: values and gradients, in the first, a middle and the last layer") {
  Random random(0);
  for (int trial = 0; trial < cases(48); ++trial) {
    const int batch = trial == 13 ? 0 : random.integer(1, 3);
    const int length = trial % 9 == 0 ? 1100 : random.integer(1, 150);
    const Shape<3> residual{batch, trial % 2 == 0 ? 0 : random.integer(1, 9), length};
    const Shape<3> skip{batch, random.integer(1, 9), length};
    const Shape<3> whole{batch, residual[1] + skip[1], length};
    ResidualCase layer{{whole, random}, {whole, random}, {skip, random}, {skip, random}};
    const auto draw = [&](const Shape<3>& shape, std::initializer_list<Optional*> tensors) {
      for (Optional* tensor : tensors) tensor->emplace(shape, random);
    };
    if (residual[1] > 0) draw(residual, {&layer.x, &layer.grad_x, &layer.new_x, &layer.grad_new_x});
    if (trial / 2 % 2 == 1) draw(skip, {&layer.skip, &layer.grad_skip});
    if (trial / 4 % 2 == 1) draw({1, whole[1], 1}, {&layer.bias, &layer.grad_bias});
    if (trial / 8 % 2 == 0) {
      auto& mask = layer.mask.emplace(Shape<3>{batch, 1, length}, random);
      mask.fill([&](int, int, int) { return 0.5F * static_cast<float>(random.integer(0, 2)); });
      RealTensor& spoiled = layer.x ? *layer.x : layer.update;
      spoiled.fill(
          [&](int b, int c, int t) { return mask(b, 0, t) == 0 ? NAN : spoiled(b, c, t); });
    }
    layer.run();
    layer.check();
  }
}

TEST_CASE("wavenet_residual: a wrong shape is named") {
  const auto error_with = [](Optional ResidualCase::*tensor, const Shape<3>& shape) {
    ResidualCase layer = dense_case({2, 3, 5});
    (layer.*tensor).emplace(shape, Type::float32);
    return doctest::String(error_of([&] { layer.run(); }).c_str());
  };
  using doctest::Contains;
  CHECK(error_with(&ResidualCase::x, {2, 6, 5}) == Contains("update has 6 channels"));
  CHECK(error_with(&ResidualCase::x, {1, 3, 5}) == Contains("x has shape [1, 3, 5]"));
  CHECK(error_with(&ResidualCase::skip, {2, 1, 5}) == Contains("skip has shape [2, 1, 5]"));
  CHECK(error_with(&ResidualCase::bias, {1, 3, 1}) == Contains("bias has shape [3]"));
  CHECK(error_with(&ResidualCase::mask, {2, 1, 1}) == Contains("mask has shape"));
  CHECK(error_with(&ResidualCase::new_x, {2, 3, 1}) == Contains("the new x has shape"));
  CHECK(error_with(&ResidualCase::grad_new_x, {2, 3, 1}) == Contains("grad_x has shape"));
  CHECK(error_with(&ResidualCase::grad_bias, {1, 1, 1}) == Contains("the gradient of bias has"));
}

#ifdef FASTTTS_TEST_EMULATOR
TEST_CASE("wavenet_residual: one launch each way, and one more for the gradient of the bias" *
          doctest::test_suite("counts")) {
  for (const int length : {257, 1001}) {
    ResidualCase layer = dense_case({2, 32, length});
    std::vector<emulator::LaunchReport> launches;
    layer.run([&](const auto& call) { launches = launches_of(call); });
    REQUIRE(launches.size() == 3);
    CHECK(ran(launches[0], "Residual"));
    for (const int pass : {0, 1}) CHECK(ran(launches[pass], "VectorRow"));
    const double elements = 2 * 32 * length;
    const double forward = launches[0].global_bytes() / (elements * (2 * 2 + 4 * 4));
    const double backward =
        (launches[1].global_bytes() + launches[2].global_bytes()) / (elements * (2 * 2 + 3 * 4));
    MESSAGE("the traffic at ", length, " is ", forward, " and ", backward, " times the floor");
    CHECK(forward <= 1.25);
    CHECK(backward <= 1.25);
  }
}
#endif

}  // namespace
}  // namespace test
