// What the CPU and CUDA searches share.
#pragma once

#include <cstdint>

#include "fasttts/alignment/types.hpp"
#include "fasttts/core/check.hpp"
#include "fasttts/core/cpu.hpp"
#include "fasttts/core/cuda.hpp"
#include "fasttts/core/lengths.hpp"
#include "fasttts/core/workspace.hpp"

namespace fasttts::detail {

inline constexpr std::int64_t max_align_frames = 1 << 24;
inline constexpr std::int64_t max_align_tokens = 1 << 20;

/// Scores stay below this, so no sum overflows to +infinity and then meets -infinity to make NaN.
inline constexpr float score_limit = 1e30F;

template <class Score, class Space>
struct SearchProblem {
  View<const Score, 3, Space> scores;
  Lengths<Space> frame_lengths;
  Lengths<Space> token_lengths;
  Alignment<Space> out;
  Ties ties;
};

/// The cells of an item that lie on some path: those with token <= frame <= token + slack().
struct Band {
  int frames;
  int tokens;

  constexpr int slack() const { return frames - tokens; }
  constexpr int first_token(int frame) const { return frame > slack() ? frame - slack() : 0; }
  constexpr int last_token(int frame) const { return frame < tokens ? frame : tokens - 1; }
};

/// Whether an item with these lengths can be searched in scores of this shape.
constexpr Status check_item(std::int64_t frames, std::int64_t tokens, const Shape<3>& shape) {
  if (frames < 0 || frames > shape[1] || tokens < 0 || tokens > shape[2]) return Status::bad_length;
  if (frames == 0 || tokens == 0) return Status::empty;
  return tokens > frames ? Status::too_few_frames : Status::ok;
}

inline void check_alignment_shape(const Check& check, const Shape<3>& shape) {
  check.range("the batch size", shape[0], 0, max_batch);
  check.range("the number of frames", shape[1], 0, max_align_frames);
  check.range("the number of tokens", shape[2], 0, max_align_tokens);
}

std::int64_t search_workspace_bytes(Cpu where, const Shape<3>& shape);
std::int64_t search_workspace_bytes(Cuda where, const Shape<3>& shape);

template <class Score>
void search(Cpu where, const SearchProblem<Score, Host>& problem, std::byte* workspace);
template <class Score>
void search(Cuda where, const SearchProblem<Score, Device>& problem, std::byte* workspace);

}  // namespace fasttts::detail
