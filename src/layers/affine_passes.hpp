// Runs the affine coupling's formulas. A GPU uses tiles of frames, since flipped rows are aligned
// differently from their inputs, and the shared loops could not move them as vectors. Alignment
// matters little to a CPU, which uses the shared loops and so copies no tile.
#pragma once

#include "layers/coupling.hpp"

namespace fasttts::detail::loops {

#ifdef FASTTTS_LOOPS_ON_CUDA
template <class Affine, Pass pass>
struct AffineTile {
  static constexpr bool has_matrix = false;

  Affine affine;
  int channels;

  FASTTTS_FORMULA void operator()(const Frame& frame) const {
    const CouplingSlots slots = affine.slots();
    const bool has_scale = !affine.options.mean_only;
    const Real mask = frame[slots.mask];
    Real log_det = 0;
    for (int row = 0; row < simt::min(channels - frame.group * slots.rows, slots.rows); ++row) {
      const int x = slots.x + row;
      const int mean = slots.parameters(0) + row;
      const int s = slots.parameters(1) + row;
      if constexpr (pass == Pass::forward) {
        const auto found = affine.forward(frame[x], frame[mean], has_scale ? frame[s] : Real(0));
        frame.set(x, masked(found[0], mask));
        log_det = log_det + found[1];
      } else {
        // Without a scale, only the gradient has been read.
        const auto read = [&](int slot) { return has_scale ? frame[slot] : Real(0); };
        const auto found = affine.backward(read(x), read(mean), read(s),
                                           frame[slots.grad_y() + row], read(slots.log_det));
        frame.set(x, masked(found[0], mask));
        frame.set(mean, masked(found[1], mask));
        if (has_scale) frame.set(s, masked(found[2], mask));
      }
    }
    if constexpr (pass == Pass::forward)
      frame.set(slots.log_det, frame[slots.log_det] + masked(log_det, mask));
  }
};

template <class Affine>
std::int64_t coupling_workspace_bytes(const char* /*operation*/, const Coupling<Cuda>& coupling,
                                      const Affine& affine, const FlowOutputs<Device>& out) {
  return coupling.forward(out, affine.options.mean_only).workspace_bytes();
}

template <class Affine>
void run_coupling(const Call& call, const Coupling<Cuda>& coupling, const Affine& affine,
                  const FlowOutputs<Device>& out) {
  const AffineTile<Affine, Pass::forward> tile{affine, static_cast<int>(coupling.channels())};
  coupling.forward(out, affine.options.mean_only).run(call.where, tile, call.workspace);
}

template <class Affine>
void run_coupling_backward(const Call& call, const Coupling<Cuda>& coupling, const Affine& affine,
                           const FlowUpstream<Device>& upstream,
                           const CouplingGradients<Device>& gradients) {
  const AffineTile<Affine, Pass::backward> tile{affine, static_cast<int>(coupling.channels())};
  coupling.backward(upstream, gradients, affine.options.mean_only).run(call.where, tile);
}
#else
struct Copy : Elementwise {
  template <class Real>
  FASTTTS_FORMULA auto forward(Real x) const {
    return std::array{x};
  }
};

inline void copy_unchanged(const Call& call, const Coupling<Cpu>& coupling,
                           const RealInput<3, Host>& from, const RealOutput<3, Host>& to) {
  if (coupling.has_unchanged() && to.data() != nullptr)
    forward(call, Copy{}, Operands<1, 1, Host>{to.shape(), {from}, {to}});
}

/// The unchanged and the transformed channels of y or of its gradient, each in the order of x.
template <class Affine, class AnyTensor>
std::array<AnyTensor, 2> parts_of(const Coupling<Cpu>& coupling, const Affine& affine,
                                  const AnyTensor& y) {
  return split_at(affine.options.flip ? flipped(y) : y,
                  coupling.has_unchanged() ? coupling.channels() : 0);
}

template <class Affine>
Operands<3, 2, Host> forward_operands(const Coupling<Cpu>& coupling, const Affine& affine,
                                      const FlowOutputs<Host>& out) {
  coupling.check(out);
  const CouplingInputs<Host>& inputs = coupling.inputs();
  const auto [mean, s] = split_at(inputs.parameters, coupling.channels());
  return {inputs.x.shape(),
          {inputs.x, mean, s},
          {parts_of(coupling, affine, out.y)[1], per_item(out.log_det)},
          inputs.mask};
}

template <class Affine>
std::int64_t coupling_workspace_bytes(const char* operation, const Coupling<Cpu>& coupling,
                                      const Affine& affine, const FlowOutputs<Host>& out) {
  return workspace_bytes<Affine>(operation, forward_operands(coupling, affine, out));
}

template <class Affine>
void run_coupling(const Call& call, const Coupling<Cpu>& coupling, const Affine& affine,
                  const FlowOutputs<Host>& out) {
  forward(call, affine, forward_operands(coupling, affine, out));
  copy_unchanged(call, coupling, coupling.inputs().unchanged, parts_of(coupling, affine, out.y)[0]);
}

template <class Affine>
void run_coupling_backward(const Call& call, const Coupling<Cpu>& coupling, const Affine& affine,
                           const FlowUpstream<Host>& upstream,
                           const CouplingGradients<Host>& gradients) {
  coupling.check(upstream, gradients);
  const CouplingInputs<Host>& inputs = coupling.inputs();
  const auto [mean, s] = split_at(inputs.parameters, coupling.channels());
  const auto [grad_mean, grad_s] = split_at(gradients.parameters, coupling.channels());
  const auto [grad_unchanged, grad_y] = parts_of(coupling, affine, upstream.grad_y);
  backward(call, affine,
           Operands<5, 3, Host>{inputs.x.shape(),
                                {inputs.x, mean, s, grad_y, per_item(upstream.grad_log_det)},
                                {gradients.x, grad_mean, grad_s},
                                inputs.mask});
  copy_unchanged(call, coupling, grad_unchanged, gradients.unchanged);
}
#endif

}  // namespace fasttts::detail::loops
