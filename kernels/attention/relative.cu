// Chooses the quickest path that a problem and a GPU allow.
#include "attention/path.hpp"
#include "core/lengths.cuh"
#include "simt/launch.cuh"

namespace fasttts::detail {
namespace {

using attention::is_all;
using attention::Path;

const Path& path_for(const char* operation, const AttentionProblem<Device>& problem) {
  const int channels = problem.channels;
  if (channels <= max_staged_channels) {
    const Path* const choices[] = {
        is_all<Float16>(problem) ? &attention::float16_path(channels) : nullptr,
        is_all<BFloat16>(problem) ? &attention::bfloat16_path(channels) : nullptr,
        problem.allow_tf32 ? &attention::tf32_path(channels) : nullptr,
        &attention::float32_path(channels)};
    for (const Path* path : choices) {
      if (path != nullptr && path->fits(operation, problem)) return *path;
    }
  }
  return attention::unstaged_path();
}

}  // namespace

/// With no tokens there are no tiles, but each item still has a status.
struct ReportNoTokens {
  static constexpr int max_threads = 256;
  static constexpr int min_blocks = 1;

  AttentionProblem<Device> problem;
  DeviceView<Status, 1> status;

  FASTTTS_DEVICE void operator()() const {
    for (std::int64_t item = simt::thread_index(); item < problem.batch; item += max_threads)
      simt::store(status.address(item), problem.status_of(length_of(problem.lengths, item, 0)));
  }
};

std::int64_t attention_bytes(Cuda /*where*/, const AttentionProblem<Device>& problem) {
  return path_for("relative_attention", problem).workspace_bytes(problem, false);
}

std::int64_t attention_backward_bytes(Cuda /*where*/, const AttentionProblem<Device>& problem) {
  return path_for("relative_attention_backward", problem).workspace_bytes(problem, true);
}

void attend(Cuda where, const AttentionProblem<Device>& problem,
            const AttentionOutputs<Device>& out, std::byte* workspace) {
  constexpr const char* operation = "relative_attention";
  const NvtxRange range("fasttts::relative_attention");
  if (problem.tokens > 0)
    return path_for(operation, problem).forward(where, problem, out, workspace);
  if (out.status.data() != nullptr)
    simt::launch(operation, where, {1, ReportNoTokens::max_threads},
                 ReportNoTokens{problem, out.status});
}

void attend_backward(Cuda where, const AttentionProblem<Device>& problem, const float* saved,
                     const RealInput<4, Device>& gradient, const AttentionGradients<Device>& out,
                     std::byte* workspace) {
  const NvtxRange range("fasttts::relative_attention_backward");
  path_for("relative_attention_backward", problem)
      .backward(where, problem, saved, gradient, out, workspace);
}

}  // namespace fasttts::detail
