// The types that the CPU spectrogram shares between its SIMD targets.
#pragma once

#include <cstdint>
#include <variant>

#include "core/scratch.hpp"
#include "fasttts/core/half.hpp"
#include "fasttts/spectrogram/plan.hpp"

namespace fasttts::detail {

/// The frames of one task. Neighbouring tasks both read the samples where their frames overlap.
inline constexpr int chunk_frames = 64;

using ClipSamples = std::variant<HostView<const float, 1>, HostView<const Float16, 1>,
                                 HostView<const BFloat16, 1>, HostView<const std::int16_t, 1>>;

/// Frames [first_frame, first_frame + frames) of one clip.
struct Chunk {
  Clip clip;
  int first_frame;
  int frames;
};

struct MelScratch {
  float* padded;              ///< The chunk's samples, reflected and as floats
  HostView<float, 2> phases;  ///< `padded` cut into hops and transposed: [hop_length, hops]
  float* points;              ///< The FFT's n_fft vectors

  MelScratch(Carver& carver, const Framing& framing) {
    const std::int64_t rows = round_up(framing.hop_length, max_lanes);
    const std::int64_t hops =
        round_up(chunk_frames + ceil_div(framing.n_fft, framing.hop_length), max_lanes);

    padded = carver.take<float>(hops * framing.hop_length + max_lanes);
    phases = take_matrix(carver, rows, hops);
    points = carver.take<float>(std::int64_t{framing.n_fft} * max_lanes);
  }
};

}  // namespace fasttts::detail
