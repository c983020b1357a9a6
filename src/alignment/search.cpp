// Monotonic alignment search on the CPU: one item per thread, and one row of Q kept in place.
// Each vector of tokens leaves its compare mask as decision bits, and only the band is visited.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "alignment/search.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include <algorithm>
#include <cstdint>

#include "alignment/search_rows-inl.hpp"
#include "alignment/search_scratch.hpp"
#include "core/simd-inl.hpp"
#include "core/thread_pool.hpp"
#include "fasttts/alignment/search_problem.hpp"

HWY_BEFORE_NAMESPACE();
namespace fasttts::detail::HWY_NAMESPACE {

/// [F,T] memory is searched where it lies.
template <class Score, class Rows>
void sweep_in_place(HostView<const Score, 2> scores, Band band, Rows& rows) {
  // A row's last vector may run on into the next row, but never past the item's last score.
  const Score* end = scores.address(band.frames - 1, band.tokens - 1) + 1;
  for (int frame = 0; frame < band.frames; ++frame) {
    const Score* row = scores.address(frame, 0);
    rows.advance(frame, row, static_cast<int>(std::min<std::int64_t>(end - row, INT32_MAX)));
  }
}

/// Turns `lanes` tokens of up to `tile_frames` frames into columns of the tile.
template <class Score>
HWY_INLINE void stage_tokens(HostView<const Score, 2> scores, Band band, int first_frame,
                             int first_token, HostView<float, 2> tile) {
  const bool whole_tokens = first_token + lanes <= band.tokens && scores.stride(0) == 1;
  for (int row = 0; row < tile_frames && first_frame + row < band.frames; row += lanes) {
    const int frames_left = band.frames - first_frame - row;
    const Score* corner = scores.address(first_frame + row, first_token);
    Vector square[lanes];
    if (HWY_LIKELY(whole_tokens && frames_left >= lanes)) {
#pragma GCC unroll 16
      for (int token = 0; token < lanes; ++token) {
        const Score* line = corner + token * scores.stride(1);
        square[token] = load_floats(line);
        // Every token is a stream of its own: more than a hardware prefetcher follows.
        if (frames_left > tile_frames) __builtin_prefetch(line + tile_frames, 0, 2);
      }
    } else {
      for (int token = 0; token < lanes; ++token) {
        square[token] =
            first_token + token < band.tokens
                ? load_floats(corner + token * scores.stride(1), scores.stride(0), frames_left)
                : hn::Zero(floats);
      }
    }
    transpose(square);
#pragma GCC unroll 16
    for (int frame = 0; frame < lanes; ++frame) {
      hn::Store(square[frame], floats, tile.address(row + frame, first_token));
    }
  }
}

/// [T,F] memory, and any other strides, pass through a transposed tile.
template <class Score, class Rows>
void sweep_by_tiles(HostView<const Score, 2> scores, Band band, HostView<float, 2> tile,
                    Rows& rows) {
  for (int first = 0; first < band.frames; first += tile_frames) {
    const int end = std::min(first + tile_frames, band.frames);
    for (int token = round_down(band.first_token(first), lanes); token <= band.last_token(end - 1);
         token += lanes) {
      stage_tokens(scores, band, first, token, tile);
    }
    for (int frame = first; frame < end; ++frame) {
      rows.advance(frame, tile.address(frame - first, 0), INT32_MAX);
    }
  }
}

template <Ties ties, class Score>
Status search_with(HostView<const Score, 2> scores, Band band, const SearchScratch& scratch,
                   ItemPath path) {
  SearchRows<ties> rows(band, scratch);
  if (scores.stride(1) == 1 && scores.stride(0) >= 0) {
    sweep_in_place(scores, band, rows);
  } else {
    sweep_by_tiles(scores, band, scratch.tile, rows);
  }
  const Status status = rows.status();
  if (status == Status::ok) rows.walk_back(path);
  return status;
}

Status search_item(const ItemScores& scores, Band band, Ties ties, const SearchScratch& scratch,
                   ItemPath path) {
  return std::visit(
      [&](auto typed) {
        return ties == Ties::stay ? search_with<Ties::stay>(typed, band, scratch, path)
                                  : search_with<Ties::move>(typed, band, scratch, path);
      },
      scores);
}

}  // namespace fasttts::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fasttts::detail {

HWY_EXPORT(search_item);

std::int64_t search_workspace_bytes(Cpu where, const Shape<3>& shape) {
  return worker_count(where, shape[0]) * scratch_bytes<SearchScratch>(shape);
}

template <class Score>
void search(Cpu where, const SearchProblem<Score, Host>& problem, std::byte* workspace) {
  const Shape<3>& shape = problem.scores.shape();

  parallel_for(worker_count(where, shape[0]), shape[0], [&](std::int64_t item, int worker) {
    const Alignment<Host>& out = problem.out;
    for (int token = 0; token < shape[2]; ++token) out.durations(item, token) = 0;
    for (int frame = 0; frame < shape[1]; ++frame) out.frame_tokens(item, frame) = -1;

    const std::int64_t frames = length_of(problem.frame_lengths, item, shape[1]);
    const std::int64_t tokens = length_of(problem.token_lengths, item, shape[2]);
    Status status = check_item(frames, tokens, shape);
    if (status == Status::ok) {
      const Band band{static_cast<int>(frames), static_cast<int>(tokens)};
      status =
          HWY_DYNAMIC_DISPATCH(search_item)(problem.scores[item], band, problem.ties,
                                            scratch_of<SearchScratch>(worker, workspace, shape),
                                            {out.durations[item], out.frame_tokens[item]});
    }
    out.status(item) = status;
  });
}

template void search(Cpu, const SearchProblem<float, Host>&, std::byte*);
template void search(Cpu, const SearchProblem<Float16, Host>&, std::byte*);
template void search(Cpu, const SearchProblem<BFloat16, Host>&, std::byte*);

}  // namespace fasttts::detail
#endif
