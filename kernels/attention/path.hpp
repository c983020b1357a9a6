// A path is the kernels for one kind of tile. Each element type's are compiled in a file of their
// own.
#pragma once

#include <cstddef>
#include <cstdint>

#include "fasttts/attention/detail/problem.hpp"

namespace fasttts::detail::attention {

template <class T>
bool is_all(const AttentionProblem<Device>& problem) {
  return problem.queries.holds<T>() && problem.keys.holds<T>() && problem.values.holds<T>();
}

class Path {
 public:
  /// Whether both passes can run on the current device. They must take one path, so that the
  /// backward pass finds the very scores that the forward pass did.
  virtual bool fits(const char* operation, const AttentionProblem<Device>& problem) const = 0;

  virtual std::int64_t workspace_bytes(const AttentionProblem<Device>& problem,
                                       bool backward) const = 0;

  virtual void forward(Cuda where, const AttentionProblem<Device>& problem,
                       const AttentionOutputs<Device>& out, std::byte* workspace) const = 0;

  virtual void backward(Cuda where, const AttentionProblem<Device>& problem, const float* saved,
                        const RealInput<4, Device>& gradient, const AttentionGradients<Device>& out,
                        std::byte* workspace) const = 0;

 protected:
  ~Path() = default;
};

const Path& float16_path(int channels);
const Path& bfloat16_path(int channels);
const Path& tf32_path(int channels);
const Path& float32_path(int channels);

/// The path that reads tiles from global memory. It fits any problem.
const Path& unstaged_path();

}  // namespace fasttts::detail::attention
