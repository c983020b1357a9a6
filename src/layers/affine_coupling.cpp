// The affine coupling. It runs on tiles of frames, since flipped rows are aligned differently from
// their inputs, and the shared loops would then move them one element at a time.
#include "fasttts/layers/affine_coupling.hpp"

#include "layers/coupling.hpp"

namespace fasttts {
namespace {

namespace loops = detail::loops;
using loops::CouplingSlots;
using loops::masked;
using loops::Space;

struct Affine {
  static constexpr bool has_matrix = false;
  static constexpr int rows = 8;
  static constexpr float least_scale = 1e-6F;

  AffineCouplingOptions options;
  int channels;

  constexpr CouplingSlots slots() const { return {rows, options.mean_only ? 1 : 2, 1}; }
  constexpr float sign() const { return options.inverse ? -1 : 1; }

  constexpr int rows_in(int group) const {
    return channels - group * rows < rows ? channels - group * rows : rows;
  }

  /// The scale, or for the inverse its reciprocal.
  template <class Real>
  FASTTTS_FORMULA Real factor_of(const Real& s) const {
    if (!options.sigmoid_scale) return exp(sign() * s);
    const Real scale = least_scale + sigmoid(s + 2);
    return options.inverse ? 1 / scale : scale;
  }
};

struct AffineForward : Affine {
  template <class Frame>
  FASTTTS_FORMULA void operator()(const Frame& frame) const {
    using Real = typename Frame::Number;
    const Real mask = frame[CouplingSlots::mask];
    Real log_det = 0;
    for (int row = 0; row < rows_in(frame.group); ++row) {
      const Real x = frame[CouplingSlots::x + row];
      const Real mean = frame[slots().parameters(0) + row];
      Real factor = 1;
      if (!options.mean_only) {
        const Real s = frame[slots().parameters(1) + row];
        factor = factor_of(s);
        log_det = log_det + (options.sigmoid_scale ? log(factor) : sign() * s);
      }
      frame.set(CouplingSlots::x + row,
                masked(options.inverse ? (x - mean) * factor : mean + factor * x, mask));
    }
    frame.set(CouplingSlots::log_det, frame[CouplingSlots::log_det] + masked(log_det, mask));
  }
};

struct AffineBackward : Affine {
  template <class Frame>
  FASTTTS_FORMULA void operator()(const Frame& frame) const {
    using Real = typename Frame::Number;
    const Real mask = frame[CouplingSlots::mask];
    for (int row = 0; row < rows_in(frame.group); ++row) {
      const int mean = slots().parameters(0) + row;
      const Real gradient = frame[slots().grad_y() + row];
      Real grad_x = gradient;
      if (!options.mean_only) {
        const Real x = frame[CouplingSlots::x + row];
        const Real s = frame[slots().parameters(1) + row];
        grad_x = gradient * factor_of(s);
        Real grad_s = grad_x * (options.inverse ? x - frame[mean] : x);
        grad_s = sign() * (grad_s + frame[CouplingSlots::log_det]);
        if (options.sigmoid_scale) {
          const Real gate = sigmoid(s + 2);
          grad_s = grad_s * gate * (1 - gate) / (least_scale + gate);
        }
        frame.set(slots().parameters(1) + row, masked(grad_s, mask));
      }
      frame.set(CouplingSlots::x + row, masked(grad_x, mask));
      frame.set(mean, masked(options.inverse ? -grad_x : gradient, mask));
    }
  }
};

Affine affine_of(const CouplingInputs<Space>& inputs, const AffineCouplingOptions& options) {
  return {options, static_cast<int>(inputs.x.extent(1))};
}

loops::Coupling<loops::Where> coupling_of(const char* name, const CouplingInputs<Space>& inputs,
                                          const AffineCouplingOptions& options) {
  detail::Check(name).that(!options.mean_only || !options.sigmoid_scale,
                           "sigmoid_scale needs a scale, but mean_only is set");
  return {name, inputs, affine_of(inputs, options).slots(), options.flip};
}

}  // namespace

template <>
void affine_coupling(loops::Where where, const CouplingInputs<Space>& inputs,
                     const AffineCouplingOptions& options, const FlowOutputs<Space>& out,
                     Workspace<Space> workspace) {
  coupling_of("affine_coupling", inputs, options)
      .forward(out, options.mean_only)
      .run(where, AffineForward{affine_of(inputs, options)}, workspace);
}

template <>
std::int64_t affine_coupling_workspace_bytes(loops::Where /*where*/,
                                             const CouplingInputs<Space>& inputs,
                                             const AffineCouplingOptions& options,
                                             const FlowOutputs<Space>& out) {
  return coupling_of("affine_coupling", inputs, options)
      .forward(out, options.mean_only)
      .workspace_bytes();
}

template <>
void affine_coupling_backward(loops::Where where, const CouplingInputs<Space>& inputs,
                              const AffineCouplingOptions& options,
                              const FlowUpstream<Space>& upstream,
                              const CouplingGradients<Space>& gradients) {
  coupling_of("affine_coupling_backward", inputs, options)
      .backward(upstream, gradients, options.mean_only)
      .run(where, AffineBackward{affine_of(inputs, options)});
}

}  // namespace fasttts
