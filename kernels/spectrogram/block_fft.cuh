// The FFT for any size, as fft_tables.hpp describes it. The whole block transforms a tile of frames
// between two buffers, with a barrier after each pass. It has the interface of `WarpFft`.
#pragma once

#include "spectrogram/samples.cuh"
#include "spectrogram/thread_fft.cuh"

namespace fasttts::detail {

struct BlockFft {
  static constexpr int max_threads = 256;
  static constexpr int most_blocks = 2;
  static constexpr int min_blocks = most_blocks;
  static constexpr bool caches_tables = false;
  static constexpr bool takes_stored_spectra = true;

  FftView tables;
  int n_fft;
  int tile_frames;
  simt::SharedArray<float> spectra;
  simt::SharedArray<Complex> shared_buffers;
  Complex* global_buffers;  ///< For each block, where they are too large for shared memory

  /// Four times an odd number, so that float4 reads of one bin from eight frames do not conflict.
  constexpr int spectrum_pitch() const { return round_up(n_fft / 2 + 1, 4) | 4; }
  constexpr int buffer_size() const { return tile_frames * tables.points; }

  FASTTTS_DEVICE float* spectrum_of(int frame) const {
    return spectra.get() + frame * spectrum_pitch();
  }

  FASTTTS_DEVICE void fill_tables() const { clear_spectra(); }

  /// The bank also reads the filler after a frame's bins, so that must be finite.
  FASTTTS_DEVICE void clear_spectra() const {
    for (int i = simt::thread_index(); i < tile_frames * spectrum_pitch(); i += simt::block_size())
      simt::store(spectra.get() + i, 0);
  }

  static FASTTTS_DEVICE bool takes_part(int valid) { return valid > 0; }

  struct Bins {
    Complex* points;  ///< [tile_frames, tables.points]
    Complex* spare;
  };

  FASTTTS_DEVICE void analyze(const Frames& frames, Bins& bins) const {
    bins = {buffer(0), buffer(1)};
    transform(frames, bins, [&](int frame, int n) {
      const float sample = simt::load(frames.samples + frame * frames.hop_length + n);
      return Complex{sample * simt::load(frames.window + n), 0};
    });
  }

  template <class Use>
  FASTTTS_DEVICE void for_each_bin(const Frames& frames, Bins& bins, Use use) const {
    for_each(frames, n_fft / 2 + 1, [&](int frame, int k) {
      Complex bin = simt::load(at(bins.points, frame, k));
      use(frame, k, bin);
      simt::store(at(bins.points, frame, k), bin);
    });
  }

  FASTTTS_DEVICE void synthesize(const Frames& frames, Bins& bins) const {
    simt::sync_block();
    clear_spectra();
    transform(frames, bins, [&](int frame, int k) {
      return k <= n_fft / 2 ? simt::load(at(bins.points, frame, k)).conjugate() : Complex{0, 0};
    });
    for (int i = simt::thread_index(); i < frames.span; i += simt::block_size()) {
      float sum = 0;
      int frame = simt::min(i / frames.hop_length, frames.valid - 1);
      for (int n = i - frame * frames.hop_length; frame >= 0 && n < n_fft;
           --frame, n += frames.hop_length) {
        sum = fmaf(simt::load(at(bins.points, frame, n)).re, simt::load(frames.window + n), sum);
      }
      simt::store(frames.samples + i, sum);
    }
  }

  FASTTTS_DEVICE Complex* buffer(int index) const {
    Complex* first = global_buffers != nullptr
                         ? global_buffers + std::int64_t{2} * buffer_size() * simt::block_index()
                         : shared_buffers.get();
    return first + index * buffer_size();
  }

  FASTTTS_DEVICE Complex* at(Complex* points, int frame, int n) const {
    return points + frame * tables.points + n;
  }

  template <class Use>
  static FASTTTS_DEVICE void for_each(const Frames& frames, int count, Use use) {
    for (int i = simt::thread_index(); i < frames.valid * count; i += simt::block_size())
      use(i / count, i % count);
  }

  /// Replaces the first `count` points of each frame by `value(frame, n)`, and passes a barrier.
  template <class Value>
  FASTTTS_DEVICE void assign(const Frames& frames, Bins bins, int count, Value value) const {
    for_each(frames, count,
             [&](int frame, int n) { simt::store(at(bins.points, frame, n), value(frame, n)); });
    simt::sync_block();
  }

  template <class Input>
  FASTTTS_DEVICE void transform(const Frames& frames, Bins& bins, Input input) const {
    const bool chirps = tables.chirp != nullptr;
    const auto current = [&](int frame, int n) { return simt::load(at(bins.points, frame, n)); };
    assign(frames, bins, tables.points, [&](int frame, int n) {
      if (n >= n_fft) return Complex{0, 0};
      const Complex point = input(frame, n);
      return chirps ? point * simt::load(tables.chirp + n) : point;
    });
    for (int round = 0; round < (chirps ? 2 : 1); ++round) {
      stockham(frames, bins);
      if (!chirps) return;
      // The second FFT is the inverse, between two conjugations.
      assign(frames, bins, round == 0 ? tables.points : n_fft, [&](int frame, int n) {
        const Complex point = current(frame, n);
        return round == 0 ? (point * simt::load(tables.response + n)).conjugate()
                          : point.conjugate() * simt::load(tables.chirp + n);
      });
    }
  }

  FASTTTS_DEVICE void stockham(const Frames& frames, Bins& bins) const {
    for (int stride = 1; stride < tables.points; bins = {bins.spare, bins.points}) {
      const int radix = next_radix(tables.points / stride);
      switch (radix) {
        case 2: pass<2>(frames, bins, stride); break;
        case 3: pass<3>(frames, bins, stride); break;
        case 4: pass<4>(frames, bins, stride); break;
        case 5: pass<5>(frames, bins, stride); break;
        default: pass<7>(frames, bins, stride);
      }
      stride *= radix;
      simt::sync_block();
    }
  }

  template <int radix>
  FASTTTS_DEVICE void pass(const Frames& frames, Bins bins, int stride) const {
    const int count = tables.points / radix;
    for_each(frames, count, [&](int frame, int n) {
      Complex x[radix];
      Complex y[radix];
      FASTTTS_UNROLL
      for (int i = 0; i < radix; ++i) x[i] = simt::load(at(bins.points, frame, n + i * count));
      thread_fft<radix>(x, y);
      const int first = n - n % stride;
      FASTTTS_UNROLL
      for (int k = 0; k < radix; ++k) {
        const Complex rotated = k == 0 ? y[0] : y[k] * simt::load(tables.roots + first * k);
        simt::store(at(bins.spare, frame, first * (radix - 1) + n + k * stride), rotated);
      }
    });
  }
};

}  // namespace fasttts::detail
