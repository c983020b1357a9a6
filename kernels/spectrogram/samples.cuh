// Brings the samples of a run of frames into shared memory, padded and as floats.
#pragma once

#include <cstdint>
#include <type_traits>

#include "fasttts/spectrogram/detail/problem.hpp"
#include "simt/simt.cuh"

namespace fasttts::detail {

/// A tile's staged frames, as an FFT takes them.
struct Frames {
  const float* samples;
  const float* window;
  int hop_length;
  int valid;

  /// Every `lanes`-th pair of a frame's windowed samples, from pair `lane`. With fewer than 16
  /// lanes to a frame, the bank conflicts depend on the hop.
  template <int lanes, int points>
  FASTTTS_DEVICE void load_points(int frame, int lane, Complex (&z)[points]) const {
    const float* first = samples + frame * hop_length;
    const auto load_all = [&](auto load_pair) {
      FASTTTS_UNROLL
      for (int i = 0; i < points; ++i) {
        const int n = 2 * (lane + i * lanes);
        const auto pair = load_pair(first + n);
        const auto weights = simt::load(simt::as_pack<2>(window + n));
        z[i] = {pair[0] * weights[0], pair[1] * weights[1]};
      }
    };
    if (hop_length % 2 == 0) {
      load_all([](const float* pair) { return simt::load(simt::as_pack<2>(pair)); });
    } else {
      load_all([](const float* pair) {
        const float even = simt::load(pair);
        return simt::Pack<float, 2>{even, simt::load(pair + 1)};
      });
    }
  }
};

template <class Sample>
FASTTTS_DEVICE float widen(Sample sample) {
  return simt::to_float(sample) * sample_scale<Sample>;
}

template <class Sample>
FASTTTS_DEVICE void copy_samples(const Sample* from, int count, float* to) {
  // Starting a little early puts each warp's request on whole sectors, wherever the row begins.
  const auto skew = static_cast<int>(reinterpret_cast<std::uintptr_t>(from) % 32 / sizeof(Sample));
  const int threads = simt::block_size();
  const auto wanted = [count](int i) {
    return static_cast<unsigned>(i) < static_cast<unsigned>(count);
  };
  constexpr int in_flight = 8;
  for (int first = simt::thread_index() - skew; first < count; first += in_flight * threads) {
    [[maybe_unused]] Sample held[in_flight] = {};
    FASTTTS_UNROLL
    for (int n = 0, i = first; n < in_flight; ++n, i += threads) {
      if constexpr (std::is_same_v<Sample, float>) {
        if (wanted(i)) simt::copy_async(to + i, from + i);
      } else {
        if (wanted(i)) held[n] = simt::load(from + i);
      }
    }
    if constexpr (!std::is_same_v<Sample, float>) {
      FASTTTS_UNROLL
      for (int n = 0, i = first; n < in_flight; ++n, i += threads) {
        if (wanted(i)) simt::store(to + i, widen(held[n]));
      }
    }
  }
}

/// Starts to copy positions [start, start + count) of a padded clip. The whole block calls it, and
/// has the samples after `wait_for_copies` and a barrier.
FASTTTS_DEVICE void stage_samples(const MelSource<Device>& source, std::int64_t item, ClipSize clip,
                                  int start, int count, float* to) {
  source.audio.visit([&](auto audio) {
    // The part inside the clip is usually a straight copy.
    const float emphasis = source.tables.preemphasis;
    const int begin = simt::min(simt::max(-start, 0), count);
    const int straight = emphasis == 0 && audio.stride(1) == 1
                             ? simt::max(simt::min(clip.samples - start, count) - begin, 0)
                             : 0;
    copy_samples(audio.address(item, start + begin), straight, to + begin);

    for (int rest = simt::thread_index(); rest < count - straight; rest += simt::block_size()) {
      const int i = rest < begin ? rest : rest + straight;
      const int n = source.tables.framing.source(clip, start + i);
      float value = n >= 0 ? widen(simt::load(audio.address(item, n))) : 0;
      if (emphasis != 0 && n >= 1)
        value = fmaf(-emphasis, widen(simt::load(audio.address(item, n - 1))), value);
      simt::store(to + i, value);
    }
  });
}

}  // namespace fasttts::detail
