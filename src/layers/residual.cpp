// The residual and skip paths of a WaveNet layer. They are two passes of one launch, since only one
// of them is masked, and their widths may differ.
#include "core/loops/loops.hpp"
#include "fasttts/layers/wavenet.hpp"
#include "layers/views.hpp"

namespace fasttts {
namespace {

namespace loops = detail::loops;
using detail::per_channel;
using detail::split_at;
using loops::Space;

struct Residual : loops::Elementwise {
  template <class Real>
  FASTTTS_FORMULA auto forward(Real update, Real path, Real bias) const {
    return std::array{path + (update + bias)};
  }

  template <class Real>
  FASTTTS_FORMULA auto backward(Real gradient) const {
    return std::array{gradient, gradient, gradient};
  }
};

/// The shapes and masks of the two paths. In the last layer, the residual path has no channels.
struct Paths {
  Shape<3> residual;
  Shape<3> skip;
  RealInput<3, Space> residual_mask;
  RealInput<3, Space> skip_mask;

  Paths(const detail::Check& check, const Shape<3>& whole, std::int64_t residual_channels,
        const RealInput<3, Space>& mask)
      : residual{whole[0], residual_channels, whole[2]},
        skip{whole[0], whole[1] - residual_channels, whole[2]} {
    if (mask.data() != nullptr) check.input("mask", mask, {whole[0], 1, whole[2]});
    (is_last() ? skip_mask : residual_mask) = mask;
  }

  bool is_last() const { return residual[1] == 0; }
};

std::array<loops::Operands<1, 3, Space>, 2> backward_operands(
    const detail::Check& check, const ResidualBackwardInputs<Space>& inputs,
    const ResidualGradients<Space>& gradients) {
  check.input("grad_skip", inputs.grad_skip);
  const auto [batch, skip_channels, length] = inputs.grad_skip.shape();
  const std::int64_t channels = inputs.grad_x.extent(1);
  const Shape<3> whole{batch, channels + skip_channels, length};
  const Paths paths(check, whole, channels, inputs.mask);
  if (!paths.is_last()) check.input("grad_x", inputs.grad_x, paths.residual);
  check.optional_output("the gradient of update", gradients.update, whole);
  check.optional_output("the gradient of x", gradients.x, paths.residual);
  check.optional_output("the gradient of skip", gradients.skip, paths.skip);
  check.optional_output("the gradient of bias", gradients.bias, {whole[1]});

  const auto [grad_r, grad_s] = split_at(gradients.update, channels);
  const auto [grad_bias_r, grad_bias_s] = split_at(per_channel(gradients.bias), channels);
  return {
      {{paths.residual, {inputs.grad_x}, {grad_r, gradients.x, grad_bias_r}, paths.residual_mask},
       {paths.skip, {inputs.grad_skip}, {grad_s, gradients.skip, grad_bias_s}, paths.skip_mask}}};
}

}  // namespace

template <>
void wavenet_residual(loops::Where where, const ResidualInputs<Space>& inputs,
                      const ResidualOutputs<Space>& out) {
  constexpr const char* name = "wavenet_residual";
  const detail::Check check(name);
  check.input("update", inputs.update);
  const Shape<3>& whole = inputs.update.shape();
  const std::int64_t channels = inputs.x.extent(1);
  check.that(channels < whole[1], "update has ", whole[1],
             " channels, but must have more than the ", channels, " of x");
  const Paths paths(check, whole, channels, inputs.mask);
  if (!paths.is_last()) check.input("x", inputs.x, paths.residual);
  if (!paths.is_last() || out.x.data() != nullptr) check.output("the new x", out.x, paths.residual);
  if (inputs.skip.data() != nullptr) check.input("skip", inputs.skip, paths.skip);
  if (inputs.bias.data() != nullptr) check.input("bias", inputs.bias, {whole[1]});
  check.output("the new skip", out.skip, paths.skip);

  const auto [r, s] = split_at(inputs.update, channels);
  const auto [bias_r, bias_s] = split_at(per_channel(inputs.bias), channels);
  const std::array<loops::Operands<3, 1, Space>, 2> passes{
      {{paths.residual, {r, inputs.x, bias_r}, {out.x}, paths.residual_mask},
       {paths.skip, {s, inputs.skip, bias_s}, {out.skip}, paths.skip_mask}}};
  loops::forward({name, where}, Residual{}, passes);
}

template <>
void wavenet_residual_backward(loops::Where where, const ResidualBackwardInputs<Space>& inputs,
                               const ResidualGradients<Space>& gradients,
                               Workspace<Space> workspace) {
  constexpr const char* name = "wavenet_residual_backward";
  loops::backward({name, where, workspace}, Residual{},
                  backward_operands(detail::Check(name), inputs, gradients));
}

template <>
std::int64_t wavenet_residual_backward_workspace_bytes(loops::Where /*where*/,
                                                       const ResidualBackwardInputs<Space>& inputs,
                                                       const ResidualGradients<Space>& gradients) {
  constexpr const char* name = "wavenet_residual_backward";
  return loops::workspace_bytes<Residual>(
      name, backward_operands(detail::Check(name), inputs, gradients));
}

}  // namespace fasttts
