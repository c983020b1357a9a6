#include <algorithm>
#include <cstdlib>

#include "alignment/search.cuh"
#include "fasttts/core/detail/carver.hpp"
#include "simt/launch.cuh"

namespace fasttts::detail {
namespace {

using namespace search_kernel;

constexpr const char* operation = "align";

/// Where everything goes, for one shape on the current device.
struct SearchLayout {
  int groups = max_groups;
  int decision_pitch;
  simt::SharedLayout shared;
  Stages stages{};
  bool decisions_fit;
  InShared in_shared{};
  InWorkspace in_workspace{};
  DeviceView<float, 2> boundaries;

  SearchLayout(Carver& workspace, const Shape<3>& shape)
      : decision_pitch(static_cast<int>(round_up(shape[2], lane_tokens))) {
    const auto [batch, frames, tokens] = shape;
    const int shared_limit = device_limits(operation).shared_bytes_per_block;

    // Shared memory goes to groups before decisions: groups shorten the serial path, and decisions
    // are 1/32 of the traffic.
    const auto fits = [shared_limit](int count) {
      simt::SharedLayout trial;
      Stages::place(trial, count);
      return trial.bytes() <= shared_limit;
    };
    while (groups > 1 && (tokens <= std::int64_t{groups - 1} * group_tokens || !fits(groups)))
      --groups;
    stages = Stages::place(shared, groups);

    const std::int64_t tiles = ceil_div(frames, tile_frames);
    const std::int64_t words = tiles * decision_pitch;
    decisions_fit = shared.bytes() + words * std::int64_t{sizeof(std::uint32_t)} <= shared_limit;
    if (decisions_fit) {
      in_shared.words = shared.take<std::uint32_t>(words);
    } else {
      in_workspace.words = {workspace.take<std::uint32_t>(batch * words), {batch, words}};
    }
    if (tokens > std::int64_t{groups} * group_tokens) {
      const std::int64_t length = tiles * tile_frames;
      boundaries = {workspace.take<float>(batch * length), {batch, length}};
    }
  }
};

template <class Score, class DecisionStore>
void launch_search(Cuda where, const SearchProblem<Score, Device>& problem,
                   const SearchLayout& layout, DecisionStore store) {
  const auto& scores = problem.scores;
  const Lanes lanes = std::abs(scores.stride(1)) < std::abs(scores.stride(2)) ? Lanes::along_frames
                                                                              : Lanes::along_tokens;
  simt::launch(operation, where,
               {scores.extent(0), layout.groups * group_threads, layout.shared.bytes()},
               Search<Score, DecisionStore>{problem, layout.groups, lanes, layout.stages, store,
                                            layout.decision_pitch, layout.boundaries});
}

}  // namespace

std::int64_t search_workspace_bytes(Cuda /*where*/, const Shape<3>& shape) {
  Carver measure;
  [[maybe_unused]] const SearchLayout dry_run(measure, shape);
  return measure.bytes();
}

template <class Score>
void search(Cuda where, const SearchProblem<Score, Device>& problem, std::byte* workspace) {
  const NvtxRange range("fasttts::align");
  Carver carver(workspace);
  const SearchLayout layout(carver, problem.scores.shape());
  if (layout.decisions_fit) {
    launch_search(where, problem, layout, layout.in_shared);
  } else {
    launch_search(where, problem, layout, layout.in_workspace);
  }
}

template void search(Cuda, const SearchProblem<float, Device>&, std::byte*);
template void search(Cuda, const SearchProblem<Float16, Device>&, std::byte*);
template void search(Cuda, const SearchProblem<BFloat16, Device>&, std::byte*);

}  // namespace fasttts::detail
