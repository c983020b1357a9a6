// How a clip is padded and cut into frames. Host and device code share it.
#pragma once

#include <cstdint>

#include "fasttts/core/status.hpp"

namespace fasttts::detail {

/// Sample positions, padding included, then fit an int.
inline constexpr std::int64_t max_samples = 2'000'000'000;

/// One item of a batch. A failed item has no samples and no frames.
struct ClipSize {
  int samples;
  int frames;
  Status status;

  /// The sample that stands at `position` of the clip's endless reflection, as in numpy.pad.
  constexpr int reflect(int position) const {
    const int last = samples - 1;
    if (position < 0) position = -position;
    if (position <= last) return position;
    if (position - last <= last) return last - (position - last);
    // Only a clip shorter than its padding folds more than once.
    if (last == 0) return 0;
    position %= 2 * last;
    return position <= last ? position : 2 * last - position;
  }
};

struct Framing {
  int n_fft;
  int hop_length;
  int pad;
  bool reflects;  ///< Else the padding is zeros.
  int dropped_frames;

  constexpr int bins() const { return n_fft / 2 + 1; }

  constexpr std::int64_t frames(std::int64_t samples) const {
    const std::int64_t spare = samples + (2 * pad - n_fft);
    return samples <= 0 || spare < 0 ? 0 : 1 + spare / hop_length - dropped_frames;
  }

  /// The clip that an untrusted `length` describes, in a row of `capacity` samples.
  constexpr ClipSize clip(std::int64_t length, std::int64_t capacity) const {
    if (length < 0 || length > capacity) return {0, 0, Status::bad_length};
    const auto count = static_cast<int>(frames(length));
    if (count == 0) return {0, 0, Status::empty};
    return {static_cast<int>(length), count, Status::ok};
  }

  /// The sample at a position of the padded clip, or -1 for a zero.
  constexpr int source(ClipSize clip, int position) const {
    if (position >= 0 && position < clip.samples) return position;
    return reflects ? clip.reflect(position) : -1;
  }

  /// The position in the unpadded clip at which a frame starts.
  constexpr int start(int frame) const { return frame * hop_length - pad; }

  /// The samples that `count` successive frames cover.
  constexpr int span(int count) const { return (count - 1) * hop_length + n_fft; }
};

}  // namespace fasttts::detail
