// The limits of the alignment operations, and the checks on one item's lengths.
#pragma once

#include <cstdint>

#include "fasttts/core/detail/check.hpp"
#include "fasttts/core/status.hpp"

namespace fasttts::detail {

inline constexpr std::int64_t max_align_frames = 1 << 24;
inline constexpr std::int64_t max_align_tokens = 1 << 20;
inline constexpr std::int64_t max_channels = 1 << 20;

/// Scores stay below this, so no sum overflows to +infinity and then meets -infinity to make NaN.
inline constexpr float score_limit = 1e30F;

/// The cells of an item that lie on some path: those with token <= frame <= token + slack().
struct Band {
  int frames;
  int tokens;

  constexpr int slack() const { return frames - tokens; }
  constexpr int first_token(int frame) const { return frame > slack() ? frame - slack() : 0; }
  constexpr int last_token(int frame) const { return frame < tokens ? frame : tokens - 1; }
  constexpr bool contains(int frame, int token) const {
    return token >= first_token(frame) && token <= last_token(frame);
  }
};

/// An item's lengths once checked. If either is outside its view, both are zero.
struct ItemSize {
  int frames;
  int tokens;
  Status status;

  /// `shape` is [B,F,T].
  static constexpr ItemSize checked(std::int64_t frames, std::int64_t tokens,
                                    const Shape<3>& shape) {
    if (frames < 0 || frames > shape[1] || tokens < 0 || tokens > shape[2]) {
      return {0, 0, Status::bad_length};
    }
    return {static_cast<int>(frames), static_cast<int>(tokens), Status::ok};
  }

  constexpr Band band() const { return {frames, tokens}; }

  /// Whether any path has these lengths.
  constexpr Status path_status() const {
    if (status != Status::ok) return status;
    if (frames == 0 || tokens == 0) return Status::empty;
    return tokens > frames ? Status::too_few_frames : Status::ok;
  }
};

/// The shape [B,F,T] of a batch, and the lengths of its items.
template <class Space>
struct Ragged {
  Shape<3> shape;
  Lengths<Space> frame_lengths;
  Lengths<Space> token_lengths;

  constexpr std::int64_t batch() const { return shape[0]; }
  constexpr int frames() const { return static_cast<int>(shape[1]); }
  constexpr int tokens() const { return static_cast<int>(shape[2]); }
};

inline ItemSize size_of(const Ragged<Host>& ragged, std::int64_t item) {
  return ItemSize::checked(length_of(ragged.frame_lengths, item, ragged.frames()),
                           length_of(ragged.token_lengths, item, ragged.tokens()), ragged.shape);
}

inline void check_alignment_shape(const Check& check, const Shape<3>& shape) {
  check.range("the batch size", shape[0], 0, max_batch);
  check.range("the number of frames", shape[1], 0, max_align_frames);
  check.range("the number of tokens", shape[2], 0, max_align_tokens);
}

inline void check_channels(const Check& check, std::int64_t channels) {
  check.range("the number of channels", channels, 0, max_channels);
}

template <class Space>
void check_ragged(const Check& check, const Ragged<Space>& ragged) {
  check_alignment_shape(check, ragged.shape);
  check.lengths("frame_lengths", ragged.frame_lengths, ragged.batch());
  check.lengths("token_lengths", ragged.token_lengths, ragged.batch());
}

}  // namespace fasttts::detail
