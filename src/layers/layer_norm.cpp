// LayerNorm over channels: the checks, and the memory of its two passes.
#include "fasttts/layers/layer_norm.hpp"

#include <limits>

#include "layers/layer_norm_tile.hpp"
#include "layers/views.hpp"

namespace fasttts {
namespace {

namespace loops = detail::loops;
namespace tiles = detail::tiles;
namespace norm = detail::layer_norm;
using detail::per_channel;
using loops::Space;

constexpr const char* forward_name = "channel_layer_norm";
constexpr const char* backward_name = "channel_layer_norm_backward";

tiles::Tiles tiles_of(const char* operation, loops::Where where, const Shape<3>& shape,
                      int lines_per_channel, detail::Carver& carver) {
  detail::Check(operation).range("the number of channels", shape[1], 0, layer_norm_max_channels);
  tiles::Needs needs;
  needs.channels = static_cast<int>(shape[1]);
  needs.max_width = tiles::narrow_width;
  needs.lines_per_channel = lines_per_channel;
  needs.other_lines = norm::line::channel;
  needs.values = norm::value::count;
  return {operation, where, shape, needs, carver};
}

norm::Normalizer normalizer_of(const detail::Check& check, const LayerNormInputs<Space>& inputs,
                               const LayerNormOptions& options) {
  check.input("x", inputs.x);
  const Shape<3>& shape = inputs.x.shape();
  const auto operand = [&](const char* name, const auto& view, const Shape<3>& expected) {
    if (view.data() != nullptr) check.input(name, view, expected);
    return loops::operand_of(check, view, shape);
  };
  const auto parameter = [&](const char* name, const RealInput<1, Space>& view) {
    if (view.data() != nullptr) check.input(name, view, {shape[1]});
    return loops::operand_of(check, per_channel(view), shape);
  };
  // A masked frame has no variance, and would give NaN without this.
  check.range("epsilon", options.epsilon, std::numeric_limits<float>::min(), 1);
  check.that(!options.input_relu || inputs.residual.data() == nullptr,
             "input_relu cannot be combined with a residual");
  return {operand("x", inputs.x, shape),
          parameter("input_bias", inputs.input_bias),
          operand("residual", inputs.residual, shape),
          parameter("weight", inputs.weight),
          parameter("bias", inputs.bias),
          operand("mask", inputs.mask, {shape[0], 1, shape[2]}),
          loops::Dropout(check, "input_dropout", options.input_dropout, inputs.dropout_seed, 1),
          loops::Dropout(check, "dropout", options.dropout, inputs.dropout_seed, 0),
          static_cast<float>(options.epsilon),
          options.input_relu,
          options.activation};
}

}  // namespace

template <>
std::int64_t channel_layer_norm_workspace_bytes(loops::Where where, const Shape<3>& shape) {
  detail::Carver measure;
  tiles_of(forward_name, where, shape, 1, measure);
  return measure.bytes();
}

template <>
void channel_layer_norm(loops::Where where, const LayerNormInputs<Space>& inputs,
                        const RealOutput<3, Space>& out, Workspace<Space> workspace,
                        const LayerNormOptions& options) {
  const detail::Check check(forward_name);
  const Shape<3>& shape = inputs.x.shape();
  const norm::Normalizer normalizer = normalizer_of(check, inputs, options);
  if (inputs.skip.data() != nullptr) check.input("skip", inputs.skip, shape);
  check.output("out", out, shape);
  check.workspace(workspace, channel_layer_norm_workspace_bytes(where, shape));
  detail::Carver carver(workspace.data());
  tiles_of(forward_name, where, shape, 1, carver)
      .run({forward_name, where},
           norm::LayerNormForward{normalizer, loops::operand_of(check, inputs.skip, shape),
                                  loops::operand_of(check, out, shape)});
}

template <>
std::int64_t channel_layer_norm_backward_workspace_bytes(loops::Where where,
                                                         const Shape<3>& shape) {
  detail::Carver measure;
  const tiles::Tiles tiled = tiles_of(backward_name, where, shape, 2, measure);
  const tiles::Sums sums(detail::Check(backward_name), tiled.tiling(), measure);
  return measure.bytes();
}

template <>
void channel_layer_norm_backward(loops::Where where, const LayerNormInputs<Space>& inputs,
                                 const RealInput<3, Space>& gradient,
                                 const LayerNormGradients<Space>& gradients,
                                 Workspace<Space> workspace, const LayerNormOptions& options) {
  const detail::Check check(backward_name);
  const Shape<3>& shape = inputs.x.shape();
  const norm::Normalizer normalizer = normalizer_of(check, inputs, options);
  check.input("gradient", gradient, shape);
  check.workspace(workspace, channel_layer_norm_backward_workspace_bytes(where, shape));
  detail::Carver carver(workspace.data());
  const tiles::Tiles tiled = tiles_of(backward_name, where, shape, 2, carver);
  tiles::Sums sums(check, tiled.tiling(), carver);

  const auto operand = [&](const char* name, const RealOutput<3, Space>& view) {
    check.optional_output(name, view, shape);
    return loops::operand_of(check, view, shape);
  };
  const auto want = [&](const char* name, int value, const RealOutput<1, Space>& view) {
    check.optional_output(name, view, {shape[1]});
    sums.want(check, value, per_channel(view));
  };
  want("the gradient of input_bias", norm::value::input_bias, gradients.input_bias);
  want("the gradient of weight", norm::value::weight, gradients.weight);
  want("the gradient of bias", norm::value::bias, gradients.bias);
  const loops::Call call{backward_name, where};
  tiled.run(call, norm::LayerNormBackward{normalizer, loops::operand_of(check, gradient, shape),
                                          operand("the gradient of x", gradients.x),
                                          operand("the gradient of residual", gradients.residual),
                                          operand("the gradient of skip", gradients.skip),
                                          sums.partials()});
  sums.add_up(call);
}

}  // namespace fasttts
