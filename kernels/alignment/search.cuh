// Monotonic alignment search, one block for each item. search_geometry.cuh has the picture.
#pragma once

#include "alignment/item_size.cuh"
#include "alignment/search_loader.cuh"
#include "alignment/search_recurrence.cuh"
#include "alignment/search_walk.cuh"

namespace fasttts::detail::search_kernel {

/// Decisions stay on the chip if they fit.
struct InShared {
  simt::SharedArray<std::uint32_t> words;

  FASTTTS_DEVICE std::uint32_t* of_item(int /*item*/) const { return words.get(); }
};

struct InWorkspace {
  DeviceView<std::uint32_t, 2> words;

  FASTTTS_DEVICE std::uint32_t* of_item(int item) const { return words.address(item, 0); }
};

template <class Score, class DecisionStore>
struct Search {
  static constexpr int max_threads = max_groups * group_threads;
  static constexpr int min_blocks = 1;

  SearchProblem<Score, Device> problem;
  int groups;
  Lanes lanes;
  Stages stages;
  DecisionStore decision_store;
  int decision_pitch;
  DeviceView<float, 2> boundaries;  ///< [B,F]: the edge that one strip leaves for the next

  FASTTTS_DEVICE void operator()() const {
    const int item = simt::block_index();
    const int warp = simt::warp_index();
    const ItemSize size = size_of(problem.ragged, item);
    const Band band = size.band();
    const Decisions decisions{decision_store.of_item(item), decision_pitch};

    Status status = size.path_status();
    if (status == Status::ok) status = sweep(item, warp, band, decisions);

    // Warp 0 writes the path, and the others write the padding.
    const bool found = status == Status::ok;
    const auto durations = problem.out.durations[item];
    const auto frame_tokens = problem.out.frame_tokens[item];
    if (warp == 0) {
      if (found) walk_back(band, decisions, durations, frame_tokens);
      if (simt::thread_index() == 0) simt::store(problem.out.status.address(item), status);
    } else {
      pad(durations, found ? band.tokens : 0, 0);
      pad(frame_tokens, found ? band.frames : 0, -1);
    }
  }

  /// Fills in the decisions. The first `groups` warps search, and the rest load.
  FASTTTS_DEVICE Status sweep(int item, int warp, Band band, Decisions decisions) const {
    const auto scores = problem.scores[item];
    float* boundary = boundaries.address(item, 0);
    const int loader = warp - groups;
    bool valid = true;
    bool blocked = false;
    for (int first = 0; first < band.tokens; first += groups * group_tokens) {
      const Strip strip(band, first, groups * group_tokens);
      if (warp < strip.groups) {
        blocked = problem.ties == Ties::stay
                      ? search_strip<Ties::stay>(band, strip, warp, stages, decisions, boundary)
                      : search_strip<Ties::move>(band, strip, warp, stages, decisions, boundary);
      } else if (loader >= 0 && loader < strip.groups * group_loaders) {
        valid &=
            lanes == Lanes::along_tokens
                ? load_strip<Lanes::along_tokens>(scores, band, strip, loader, stages, boundary)
                : load_strip<Lanes::along_frames>(scores, band, strip, loader, stages, boundary);
      } else {
        idle(strip.steps());
      }
    }
    if (simt::sync_block_any(!valid)) return Status::bad_score;
    return simt::sync_block_any(blocked) ? Status::no_path : Status::ok;
  }

  static FASTTTS_DEVICE void pad(DeviceView<std::int32_t, 1> row, int length, std::int32_t value) {
    const int threads = simt::block_size() - simt::warp_size;
    for (int i = length + simt::thread_index() - simt::warp_size; i < row.extent(0); i += threads) {
      simt::store(row.address(i), value);
    }
  }
};

}  // namespace fasttts::detail::search_kernel
