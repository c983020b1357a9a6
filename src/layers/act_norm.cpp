#include "fasttts/layers/act_norm.hpp"

#include "core/loops/loops.hpp"
#include "layers/flow.hpp"

namespace fasttts {
namespace {

namespace loops = detail::loops;
using detail::per_channel;
using detail::per_item;
using loops::Space;

/// `factor` is the scale, or for the inverse its reciprocal.
struct Formulas {
  bool inverse;

  template <class Real>
  FASTTTS_FORMULA Real log_factor(const Real& log_scale) const {
    return inverse ? -log_scale : log_scale;
  }

  template <class Real>
  FASTTTS_FORMULA auto operator()(Real factor, Real x, Real log_scale, Real bias) const {
    return std::array{inverse ? (x - bias) * factor : bias + factor * x, log_factor(log_scale)};
  }

  template <class Real>
  FASTTTS_FORMULA auto operator()(Real factor, Real x, Real /*log_scale*/, Real bias, Real grad_y,
                                  Real grad_log_det) const {
    const Real grad_x = grad_y * factor;
    if (inverse) return std::array{grad_x, grad_x * (bias - x) - grad_log_det, -grad_x};
    return std::array{grad_x, grad_x * x + grad_log_det, grad_y};
  }
};

#ifdef FASTTTS_LOOPS_ON_CUDA
struct ActNorm : loops::Elementwise {
  [[maybe_unused]] static constexpr int extra_registers = 16;
  [[maybe_unused]] static constexpr bool has_forward_sums = true;

  Formulas formulas;

  template <class Real, class... Rest>
  FASTTTS_FORMULA auto forward(Real x, Real log_scale, Rest... rest) const {
    return formulas(exp(formulas.log_factor(log_scale)), x, log_scale, rest...);
  }

  template <class... Inputs>
  FASTTTS_FORMULA auto backward(Inputs... inputs) const {
    return forward(inputs...);
  }
};
#else
/// On a CPU the exponential would take longer than the memory does, so a row finds it only once.
struct ActNorm : loops::RowWise {
  Formulas formulas;

  template <class Row>
  FASTTTS_FORMULA void forward(Row& row) const {
    const Formulas own = formulas;
    const auto factor = exp(own.log_factor(row.first(1)));
    row.write([&](const auto&... inputs) { return own(factor, inputs...); });
  }

  template <class Row>
  FASTTTS_FORMULA void backward(Row& row) const {
    forward(row);
  }
};
#endif

void check_inputs(const detail::Check& check, const ActNormInputs<Space>& inputs) {
  const auto [batch, channels, length] = inputs.x.shape();
  check.input("x", inputs.x);
  check.input("log_scale", inputs.log_scale, {channels});
  check.input("bias", inputs.bias, {channels});
  if (inputs.mask.data() != nullptr) check.input("mask", inputs.mask, {batch, 1, length});
}

constexpr const char* forward_name = "act_norm";
constexpr const char* backward_name = "act_norm_backward";

loops::Operands<3, 2, Space> forward_operands(const ActNormInputs<Space>& inputs,
                                              const FlowOutputs<Space>& out) {
  const detail::Check check(forward_name);
  check_inputs(check, inputs);
  detail::check_flow(check, out, inputs.x.shape());
  return {inputs.x.shape(),
          {inputs.x, per_channel(inputs.log_scale), per_channel(inputs.bias)},
          {out.y, per_item(out.log_det)},
          inputs.mask};
}

loops::Operands<5, 3, Space> backward_operands(const ActNormInputs<Space>& inputs,
                                               const FlowUpstream<Space>& upstream,
                                               const ActNormGradients<Space>& gradients) {
  const detail::Check check(backward_name);
  check_inputs(check, inputs);
  detail::check_flow(check, upstream, inputs.x.shape());
  check.optional_output("the gradient of x", gradients.x, inputs.x.shape());
  check.optional_output("the gradient of log_scale", gradients.log_scale, inputs.bias.shape());
  check.optional_output("the gradient of bias", gradients.bias, inputs.bias.shape());
  return {inputs.x.shape(),
          {inputs.x, per_channel(inputs.log_scale), per_channel(inputs.bias), upstream.grad_y,
           per_item(upstream.grad_log_det)},
          {gradients.x, per_channel(gradients.log_scale), per_channel(gradients.bias)},
          inputs.mask};
}

}  // namespace

template <>
void act_norm(loops::Where where, const ActNormInputs<Space>& inputs, const FlowOutputs<Space>& out,
              Workspace<Space> workspace) {
  loops::forward({forward_name, where, workspace}, ActNorm{{}, {inputs.inverse}},
                 forward_operands(inputs, out));
}

template <>
void act_norm_backward(loops::Where where, const ActNormInputs<Space>& inputs,
                       const FlowUpstream<Space>& upstream,
                       const ActNormGradients<Space>& gradients, Workspace<Space> workspace) {
  loops::backward({backward_name, where, workspace}, ActNorm{{}, {inputs.inverse}},
                  backward_operands(inputs, upstream, gradients));
}

template <>
std::int64_t act_norm_workspace_bytes(loops::Where /*where*/, const ActNormInputs<Space>& inputs,
                                      const FlowOutputs<Space>& out) {
  return loops::workspace_bytes<ActNorm>(forward_name, forward_operands(inputs, out));
}

template <>
std::int64_t act_norm_backward_workspace_bytes(loops::Where /*where*/,
                                               const ActNormInputs<Space>& inputs,
                                               const FlowUpstream<Space>& upstream,
                                               const ActNormGradients<Space>& gradients) {
  return loops::workspace_bytes<ActNorm>(backward_name,
                                         backward_operands(inputs, upstream, gradients));
}

}  // namespace fasttts
