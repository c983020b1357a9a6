// What the spectrogram kernels share: a block's tile of frames, and the steps after its FFT.
#pragma once

#include "core/lengths.cuh"
#include "core/runs.cuh"
#include "spectrogram/samples.cuh"

namespace fasttts::detail {

/// Successive frames of one clip. Those from `valid` on are padding.
struct Tile {
  std::int64_t item;
  int first_frame;
  int valid;
};

FASTTTS_DEVICE ClipSize clip_of(const MelSource<Device>& source, std::int64_t item) {
  return source.clip(length_of(source.lengths, item, source.capacity()));
}

FASTTTS_DEVICE float power_of(Complex bin) { return fmaf(bin.re, bin.re, bin.im * bin.im); }

FASTTTS_DEVICE float linear_of(const Magnitude& magnitude, float power) {
  const float radicand = magnitude.radicand(power);
  return magnitude.takes_root ? simt::approximate_sqrt(radicand) : radicand;
}

FASTTTS_DEVICE float level_of(const Compression& compression, float sum) {
  return compression.log_gain == 0 ? sum
                                   : compression.log_gain * logf(compression.log_argument(sum));
}

/// The sum of a sparse row's weights times `values`.
FASTTTS_DEVICE float dot(const SparseView& matrix, int row, const float* values) {
  const SparseRow run = simt::load(matrix.rows + row);
  const auto* fours = simt::as_pack<row_quantum>(values + run.first_column);
  const auto* weights = simt::as_pack<row_quantum>(matrix.weights + run.first_weight);
  float sum = 0;
  for (int i = 0; i < run.columns / row_quantum; ++i) {
    const auto value = simt::load(fours + i);
    const auto weight = simt::load(weights + i);
    FASTTTS_UNROLL
    for (int j = 0; j < row_quantum; ++j) sum = fmaf(value[j], weight[j], sum);
  }
  return sum;
}

template <class Fft>
struct TileWork {
  static constexpr int max_threads = 256;

  MelSource<Device> source;
  Fft fft;
  int tile_frames;
  bool caches_bank;
  simt::SharedArray<float> window;
  simt::SharedArray<float> weights;
  simt::SharedArray<SparseRow> bands;
  simt::SharedArray<float> samples;  ///< The span of a tile's frames
  simt::SharedArray<float> mel;      ///< [tile_frames, mel_pitch()]

  /// Four times an odd number, for float4 reads of one band from eight frames.
  constexpr int mel_pitch() const { return round_up(source.tables.n_mels, row_quantum) | 4; }
  FASTTTS_DEVICE float* mel_of(int frame) const { return mel.get() + frame * mel_pitch(); }

  /// The whole block calls this once, before a barrier.
  FASTTTS_DEVICE void fill_tables() const {
    const MelTables& tables = source.tables;
    const auto cache = [](const auto* from, auto* to, int count) {
      for (int i = simt::thread_index(); i < count; i += simt::block_size())
        simt::store(to + i, simt::load(from + i));
    };
    fft.fill_tables();
    if (Fft::caches_tables) cache(tables.window, window.get(), tables.framing.n_fft);
    if (caches_bank) {
      cache(tables.bank.weights, weights.get(), tables.bank.weight_count);
      cache(tables.bank.rows, bands.get(), tables.n_mels);
    }
  }

  FASTTTS_DEVICE void stage(const Tile& tile, ClipSize clip) const {
    const Framing& framing = source.tables.framing;
    stage_samples(source, tile.item, clip, framing.start(tile.first_frame),
                  framing.span(tile.valid), samples.get());
  }

  FASTTTS_DEVICE Frames frames(const Tile& tile) const {
    return {samples.get(), Fft::caches_tables ? window.get() : source.tables.window,
            source.tables.framing.hop_length, tile.valid};
  }

  FASTTTS_DEVICE void store_spectra(const Tile& tile, typename Fft::Bins& bins) const {
    fft.for_each_bin(frames(tile), bins, [&](int frame, int k, Complex bin) {
      simt::store(fft.spectrum_of(frame) + k, linear_of(source.tables.magnitude, power_of(bin)));
    });
  }

  FASTTTS_DEVICE void load_stored_spectra(const Tile& tile) const {
    source.stored.visit([&](auto stored) {
      for_each_cell(
          rows_are_adjacent(stored), tile.valid, source.tables.framing.bins(),
          [&](int frame, int k) {
            simt::store(
                fft.spectrum_of(frame) + k,
                simt::to_float(simt::load(stored.address(tile.item, k, tile.first_frame + frame))));
          });
    });
  }

  /// Calls `use(frame, row)`. Neighbouring lanes take neighbouring rows, or neighbouring frames.
  template <class Use>
  FASTTTS_DEVICE void for_each_cell(bool along_rows, int frame_count, int rows, Use use) const {
    const int thread = simt::thread_index();
    const int groups = simt::block_size() / tile_frames;
    const int frame = along_rows ? thread / groups : thread % tile_frames;
    if (frame >= frame_count) return;
    for (int row = along_rows ? thread % groups : thread / tile_frames; row < rows; row += groups)
      use(frame, row);
  }

  /// Calls `use(frame, band, sum)`. Neighbouring lanes take the same band of different frames, so
  /// they share its weights and its trip count.
  template <class Use>
  FASTTTS_DEVICE void apply_bank(const Tile& tile, Use use) const {
    const auto apply = [&](const SparseView& bank) {
      for_each_cell(false, tile.valid, source.tables.n_mels, [&](int frame, int band) {
        use(frame, band, dot(bank, band, fft.spectrum_of(frame)));
      });
    };
    // Two calls, so that the usual one is known to read shared memory.
    if (Fft::caches_tables && caches_bank) {
      apply({bands.get(), weights.get(), 0});
    } else {
      apply(source.tables.bank);
    }
  }

  /// Writes `value(frame, row)` for the tile's valid frames, and zeros for its padding.
  template <class Value>
  FASTTTS_DEVICE void write(const DeviceView<float, 3>& view, const Tile& tile, Value value) const {
    if (view.data() == nullptr) return;
    const int frame_count = static_cast<int>(view.extent(2)) - tile.first_frame;
    for_each_cell(rows_are_adjacent(view), frame_count, static_cast<int>(view.extent(1)),
                  [&](int frame, int row) {
                    simt::store(view.address(tile.item, row, tile.first_frame + frame),
                                frame < tile.valid ? value(frame, row) : 0);
                  });
  }
};

}  // namespace fasttts::detail
