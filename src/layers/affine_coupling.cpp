// The affine coupling: its formulas and checks.
#include "fasttts/layers/affine_coupling.hpp"

#include "layers/affine_passes.hpp"

namespace fasttts {
namespace {

namespace loops = detail::loops;
using loops::CouplingSlots;
using loops::Space;

struct Affine : loops::Elementwise {
  static constexpr int rows = 8;  ///< In a tile
  static constexpr float least_scale = 1e-6F;

  AffineCouplingOptions options;

  constexpr CouplingSlots slots() const { return {rows, options.mean_only ? 1 : 2, 1}; }
  constexpr float sign() const { return options.inverse ? -1 : 1; }

  /// The scale, or for the inverse its reciprocal.
  template <class Real>
  FASTTTS_FORMULA Real factor_of(const Real& s) const {
    if (!options.sigmoid_scale) return exp(sign() * s);
    const Real scale = least_scale + sigmoid(s + 2);
    return options.inverse ? 1 / scale : scale;
  }

  /// y, and its term of the log-determinant.
  template <class Real>
  FASTTTS_FORMULA auto forward(Real x, Real mean, Real s) const {
    if (options.mean_only) return std::array{options.inverse ? x - mean : mean + x, Real(0)};
    const Real factor = factor_of(s);
    return std::array{options.inverse ? (x - mean) * factor : mean + factor * x,
                      options.sigmoid_scale ? log(factor) : sign() * s};
  }

  /// The gradients of x, the mean and s.
  template <class Real>
  FASTTTS_FORMULA auto backward(Real x, Real mean, Real s, Real grad_y, Real grad_log_det) const {
    if (options.mean_only) return std::array{grad_y, sign() * grad_y, Real(0)};
    const Real grad_x = grad_y * factor_of(s);
    Real grad_s = sign() * (grad_x * (options.inverse ? x - mean : x) + grad_log_det);
    if (options.sigmoid_scale) {
      const Real gate = sigmoid(s + 2);
      grad_s = grad_s * gate * (1 - gate) / (least_scale + gate);
    }
    return std::array{grad_x, options.inverse ? -grad_x : grad_y, grad_s};
  }
};

using Coupling = loops::Coupling<loops::Where>;

Coupling coupling_of(const char* name, const CouplingInputs<Space>& inputs, const Affine& affine) {
  detail::Check(name).that(!affine.options.mean_only || !affine.options.sigmoid_scale,
                           "sigmoid_scale needs a scale, but mean_only is set");
  return {name, inputs, affine.slots(), affine.options.flip};
}

constexpr const char* forward_name = "affine_coupling";
constexpr const char* backward_name = "affine_coupling_backward";

}  // namespace

template <>
void affine_coupling(loops::Where where, const CouplingInputs<Space>& inputs,
                     const AffineCouplingOptions& options, const FlowOutputs<Space>& out,
                     Workspace<Space> workspace) {
  const Affine affine{{}, options};
  loops::run_coupling({forward_name, where, workspace}, coupling_of(forward_name, inputs, affine),
                      affine, out);
}

template <>
std::int64_t affine_coupling_workspace_bytes(loops::Where /*where*/,
                                             const CouplingInputs<Space>& inputs,
                                             const AffineCouplingOptions& options,
                                             const FlowOutputs<Space>& out) {
  const Affine affine{{}, options};
  return loops::coupling_workspace_bytes(forward_name, coupling_of(forward_name, inputs, affine),
                                         affine, out);
}

template <>
void affine_coupling_backward(loops::Where where, const CouplingInputs<Space>& inputs,
                              const AffineCouplingOptions& options,
                              const FlowUpstream<Space>& upstream,
                              const CouplingGradients<Space>& gradients) {
  const Affine affine{{}, options};
  loops::run_coupling_backward({backward_name, where}, coupling_of(backward_name, inputs, affine),
                               affine, upstream, gradients);
}

}  // namespace fasttts
