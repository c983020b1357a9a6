// Brings the samples of a run of frames into shared memory, padded and as floats.
#pragma once

#include <cstdint>
#include <type_traits>

#include "fasttts/spectrogram/detail/problem.hpp"
#include "simt/simt.cuh"

namespace fasttts::detail {

/// A tile's staged frames, as an FFT takes them.
struct Frames {
  float* samples;
  const float* window;
  int hop_length;
  int valid;
  int span;  ///< The samples that the valid frames cover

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

  /// The whole block calls this, to start the sums of `overlap_add`.
  FASTTTS_DEVICE void clear() const {
    FASTTTS_ROLLED
    for (int i = 4 * simt::thread_index(); i < span; i += 4 * simt::block_size())
      simt::store(simt::as_pack<4>(samples + i), {});
  }

  /// The adjoint of `load_points`, given the conjugates of the points. The whole block calls it,
  /// and threads whose frame is not valid add nothing.
  ///
  /// All frames add their first quarter at once, then their second, and so on, with a barrier
  /// before each. If the hop is under a quarter, neighboring frames also take turns.
  template <int lanes, int points>
  FASTTTS_DEVICE void overlap_add(int frame, int lane, const Complex (&conjugates)[points]) const {
    constexpr int quarter = points / 4;
    const int turns = ceil_div(2 * lanes * quarter, hop_length);
    const int own_turn = frame < valid ? frame % turns : -1;
    float* first = samples + frame * hop_length;
    FASTTTS_ROLLED
    for (int turn = 0; turn < simt::min(turns, valid); ++turn) {
      FASTTTS_UNROLL
      for (int begin = 0; begin < points; begin += quarter) {
        const auto add_all = [&](auto add_pair) {
          FASTTTS_UNROLL
          for (int i = begin; i < simt::min(begin + quarter, points); ++i) {
            const int n = 2 * (lane + i * lanes);
            add_pair(first + n, conjugates[i].conjugate(),
                     simt::load(simt::as_pack<2>(window + n)));
          }
        };
        simt::sync_block();
        if (turn != own_turn) continue;
        if (hop_length % 2 == 0) {
          add_all([](float* pair, Complex z, simt::Pack<float, 2> weights) {
            const auto sums = simt::load(simt::as_pack<2>(pair));
            simt::store(simt::as_pack<2>(pair),
                        {fmaf(z.re, weights[0], sums[0]), fmaf(z.im, weights[1], sums[1])});
          });
        } else {
          add_all([](float* pair, Complex z, simt::Pack<float, 2> weights) {
            simt::store(pair, fmaf(z.re, weights[0], simt::load(pair)));
            simt::store(pair + 1, fmaf(z.im, weights[1], simt::load(pair + 1)));
          });
        }
      }
    }
  }
};

template <class Sample>
FASTTTS_DEVICE float widen(Sample sample) {
  return simt::to_float(sample) * sample_scale<Sample>;
}

/// Starts a copy from global to shared memory. The whole block calls it.
template <class Sample>
FASTTTS_DEVICE void copy_as_floats(const Sample* from, int count, float* to) {
  // Starting a little early puts each warp's request on whole sectors, wherever the row begins.
  const auto skew = static_cast<int>(reinterpret_cast<std::uintptr_t>(from) % 32 / sizeof(Sample));
  // A warp takes a stretch of successive samples, so its addresses differ by constants.
  constexpr int in_flight = 8;
  const int step = in_flight * simt::block_size();
  const int thread = simt::opaque(simt::thread_index());
  const int lane = thread & (simt::warp_size - 1);
  int first = (thread - lane) * in_flight + lane - skew;
  FASTTTS_ROLLED
  for (from += first, to += first; first < count; first += step, from += step, to += step) {
    const auto wanted = [first, left = count - first](int i) {
      return i < left && (i > 0 || first >= 0);
    };
    [[maybe_unused]] Sample held[in_flight] = {};
    FASTTTS_UNROLL
    for (int n = 0, i = 0; n < in_flight; ++n, i += simt::warp_size) {
      if constexpr (std::is_same_v<Sample, float>) {
        if (wanted(i)) simt::copy_async(to + i, from + i);
      } else {
        if (wanted(i)) held[n] = simt::load(from + i);
      }
    }
    if constexpr (!std::is_same_v<Sample, float>) {
      FASTTTS_UNROLL
      for (int n = 0, i = 0; n < in_flight; ++n, i += simt::warp_size) {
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
    copy_as_floats(audio.address(item, start + begin), straight, to + begin);

    FASTTTS_ROLLED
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
