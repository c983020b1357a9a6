// How many tensors of a list one launch takes. Their addresses travel as the kernel's arguments, of
// which CUDA allows 4,096 bytes, so a launch needs no upload and can be captured in a graph.
#pragma once

namespace fasttts::detail {

inline constexpr int weights_per_launch = 66;
inline constexpr int weight_gradients_per_launch = 44;
inline constexpr int means_per_launch = 64;
inline constexpr int mean_gradients_per_launch = 48;

}  // namespace fasttts::detail
