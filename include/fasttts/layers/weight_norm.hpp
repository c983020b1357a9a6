// Weight normalization (Salimans and Kingma, 2016) and the cast to 16 bits, for all of a network's
// tensors at once. <fasttts/layers.hpp> has the rules that all layers share.
//
// Each tensor is viewed as [rows,length]. A row is one entry of the first axis, which is an output
// channel of a convolution and an input channel of a transposed one.
#pragma once

#include <vector>

#include "fasttts/core.hpp"

namespace fasttts {

template <class Space>
struct WeightNormTensors {
  RealInput<2, Space> v;

  /// [rows]. If it is absent, `v` is only converted to the type of `weight`.
  RealInput<1, Space> g;

  RealOutput<2, Space> weight;
};

template <class Space>
struct WeightNormBackwardTensors {
  RealInput<2, Space> v;  ///< It is read only if there is a `g`.
  RealInput<1, Space> g;
  RealInput<2, Space> grad_weight;

  /// Both are optional.
  RealOutput<2, Space> grad_v = {};
  RealOutput<1, Space> grad_g = {};
};

/// Sets each row of each weight to g * v / |v|. A row of zeros gives NaN, as in PyTorch. On a GPU
/// it takes one launch for each 66 tensors. Throws `Error` for a wrong shape, before any work.
template <class Where>
void weight_norm(Where where, const std::vector<WeightNormTensors<SpaceOf<Where>>>& tensors);

/// It finds the norms again, and takes one launch for each 44 tensors.
template <class Where>
void weight_norm_backward(Where where,
                          const std::vector<WeightNormBackwardTensors<SpaceOf<Where>>>& tensors);

}  // namespace fasttts
