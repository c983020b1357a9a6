// Plain attention by cuDNN, which may be quicker than `relative_attention` for long sequences. Link
// `FastTTS::cudnn`. It needs sm_80 or later, and differs in these ways:
//
// - There are no tables, proximal bias or band limit.
// - Lengths are contiguous int32, and their values are not checked.
// - Every [B,H,T,d] view has one 16-bit type and the same strides.
// - The last axis is contiguous, and d is a multiple of 8 and at most 128.
// - T is at least 2, and dropout is below 1.
// - Only one of libcudart.so.12 and libcudart.so.13 may be on the loader's path.
// - Padding must be finite, and is not written as zero.
// - The dropout mask is cuDNN's, and some of its kernels round the rate to sixteenths.
// - Gradients may differ in their last bits from run to run.
#pragma once

#include <cstdint>
#include <memory>

#include "fasttts/attention/types.hpp"
#include "fasttts/core/cuda.hpp"
#include "fasttts/core/workspace.hpp"

namespace fasttts {

/// cuDNN's plans for one shape on the current GPU. Make it once: that loads cuDNN and compiles
/// kernels. Any number of threads and streams may then share it, and its calls do not wait.
/// Each function throws `Error` for what cuDNN cannot do, or what differs from the plan.
class CudnnAttention {
 public:
  /// It reads the type, shape and strides of the inputs, and whether they have lengths.
  explicit CudnnAttention(const AttentionInputs<Device>& like,
                          const AttentionOptions& options = {});

  /// For either pass.
  std::int64_t workspace_bytes() const;

  /// `saved` is [B,H,T], contiguous, for the backward call. The dropout seed must be int64.
  void forward(Cuda where, const AttentionInputs<Device>& inputs, RealOutput<4, Device> output,
               DeviceView<float, 3> saved, Workspace<Device> workspace) const;

  /// It needs the forward call's `output` too, and writes all three gradients.
  void backward(Cuda where, const AttentionInputs<Device>& inputs, RealInput<4, Device> output,
                DeviceView<const float, 3> saved, RealInput<4, Device> gradient,
                const AttentionGradients<Device>& out, Workspace<Device> workspace) const;

 private:
  class Plans;

  std::shared_ptr<Plans> plans_;
};

}  // namespace fasttts
