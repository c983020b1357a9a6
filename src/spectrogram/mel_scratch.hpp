// What the CPU spectrogram shares between its SIMD targets.
#pragma once

#include <cstdint>

#include "core/matrix.hpp"
#include "core/scratch.hpp"
#include "fasttts/spectrogram/detail/problem.hpp"

namespace fasttts::detail {

/// The frames that are staged at once. Neighbouring chunks both read the samples where they
/// overlap.
inline constexpr int chunk_frames = 64;

/// Frames [first_frame, first_frame + frames) of one clip.
struct Chunk {
  std::int64_t item;
  ClipSize clip;
  int first_frame;
  int frames;
};

inline ClipSize clip_of(const MelSource<Host>& source, std::int64_t item) {
  return source.clip(length_of(source.lengths, item, source.capacity()));
}

/// From `points` on, each array holds one vector for each of its numbers.
struct MelScratch {
  float* padded;       ///< The chunk's samples, padded and as floats
  Matrix phases;       ///< `padded` cut into hops and transposed: [hop_length, hops]
  Matrix grad_phases;  ///< Their gradient
  float* points;       ///< The FFT's
  float* bins;         ///< [bins, 2]
  float* spectrum;     ///< [bins], and zeros up to a multiple of `row_quantum`
  float* mel;          ///< [n_mels]
  float* loaded;       ///< [bins, 2]: a gradient that has been read

  MelScratch(Carver& carver, const MelTables& tables) {
    const Framing& framing = tables.framing;
    const std::int64_t rows = round_up(framing.hop_length, max_lanes);
    const std::int64_t hops =
        round_up(chunk_frames + ceil_div(framing.n_fft, framing.hop_length), max_lanes);
    const auto vectors = [&](std::int64_t count) { return carver.take<float>(count * max_lanes); };
    padded = carver.take<float>(hops * framing.hop_length + max_lanes);
    phases = take_matrix(carver, rows, hops);
    grad_phases = take_matrix(carver, rows, hops);
    points = vectors(is_fast_fft(framing.n_fft) ? framing.n_fft : 4 * tables.fft.points);
    bins = vectors(2 * framing.bins());
    spectrum = vectors(framing.bins() + row_quantum);
    mel = vectors(tables.n_mels);
    loaded = vectors(2 * framing.bins());
  }
};

}  // namespace fasttts::detail
