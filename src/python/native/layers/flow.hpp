// What the bindings of a flow's steps share.
#pragma once

#include <fasttts/layers/flow.hpp>

#include "native/layers.hpp"

namespace fasttts::python {

template <class Where>
FlowOutputs<SpaceOf<Where>> flow_outputs(const Call<Where>& call, TensorRef y, TensorRef log_det) {
  return {real_output<3>(call, "y", y), real_output<1>(call, "log_det", log_det)};
}

template <class Where>
FlowUpstream<SpaceOf<Where>> flow_upstream(const Call<Where>& call, TensorRef grad_y,
                                           TensorRef grad_log_det) {
  return {reals<3>(call, "grad_y", grad_y), reals<1>(call, "grad_log_det", grad_log_det)};
}

/// A coupling layer's x, parameters, mask and unchanged channels.
using CouplingTensors = std::tuple<Tensor, Tensor, OptionalTensor, OptionalTensor>;

/// The gradients of its x, parameters and unchanged channels.
using CouplingGradientTensors = std::array<OptionalTensor, 3>;

template <class Where>
CouplingInputs<SpaceOf<Where>> coupling_inputs(const Call<Where>& call,
                                               const CouplingTensors& tensors) {
  const auto& [x, parameters, mask, unchanged] = tensors;
  return {reals<3>(call, "x", x), reals<3>(call, "parameters", parameters),
          reals<3>(call, "mask", mask), reals<3>(call, "unchanged", unchanged)};
}

template <class Where>
CouplingGradients<SpaceOf<Where>> coupling_gradients(const Call<Where>& call,
                                                     const CouplingGradientTensors& tensors) {
  return {real_output<3>(call, "grad_x", tensors[0]),
          real_output<3>(call, "grad_parameters", tensors[1]),
          real_output<3>(call, "grad_unchanged", tensors[2])};
}

/// A CPU cuts its work in other places than a GPU, so without CUDA a count may be off by one.
#ifdef FASTTTS_HAS_CUDA
using Counted = Cuda;
#else
using Counted = Cpu;
#endif

/// A dense view for a function that reads no element. `diagnose` learns from the size of a
/// workspace whether a sum takes a second launch.
template <int Rank>
View<float, Rank, SpaceOf<Counted>> unread(const Shape<Rank>& shape) {
  static float element = 0;
  return {&element, shape};
}

inline FlowOutputs<SpaceOf<Counted>> unread_outputs(const Shape<3>& shape) {
  return {unread<3>(shape), unread<1>({shape[0]})};
}

}  // namespace fasttts::python
