// What the spectrogram kernels share: a block's tile of frames, and the steps after its FFT.
#pragma once

#include "core/lengths.cuh"
#include "core/runs.cuh"
#include "spectrogram/cell_shares.cuh"
#include "spectrogram/samples.cuh"

namespace fasttts::detail {

/// Successive frames of one clip. Those from `valid` on are padding.
struct Tile {
  int item;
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
  FASTTTS_ROLLED
  for (int left = run.columns; left > 0; left -= row_quantum, ++fours, ++weights) {
    const auto value = simt::load(fours);
    const auto weight = simt::load(weights);
    FASTTTS_UNROLL
    for (int j = 0; j < row_quantum; ++j) sum = fmaf(value[j], weight[j], sum);
  }
  return sum;
}

template <class Fft>
struct TileWork {
  MelSource<Device> source;
  Fft fft;
  int tile_frames;
  CellShares shares;
  bool caches_bank;
  simt::SharedArray<float> window;
  simt::SharedArray<float> weights;
  simt::SharedArray<SparseRow> bands;
  simt::SharedArray<float> samples;  ///< The span of a tile's frames
  simt::SharedArray<float> mel;      ///< [tile_frames, mel_pitch()]

  /// An odd number, so that one band of successive frames lies in different banks.
  constexpr int mel_pitch() const { return source.tables.n_mels | 1; }
  FASTTTS_DEVICE float* mel_of(int frame) const { return mel.get() + frame * mel_pitch(); }

  /// The whole block calls this once, before `wait_for_copies` and a barrier.
  FASTTTS_DEVICE void fill_tables() const {
    const MelTables& tables = source.tables;
    if (Fft::caches_tables) copy_as_floats(tables.window, tables.framing.n_fft, window.get());
    if (Fft::caches_tables && caches_bank) {
      copy_as_floats(tables.bank.weights, tables.bank.weight_count, weights.get());
      FASTTTS_ROLLED
      for (int band = simt::thread_index(); band < tables.n_mels; band += simt::block_size())
        simt::store(bands.get() + band, simt::load(tables.bank.rows + band));
    }
    fft.fill_tables();
  }

  FASTTTS_DEVICE void stage(const Tile& tile, ClipSize clip) const {
    const Framing& framing = source.tables.framing;
    stage_samples(source, tile.item, clip, framing.start(tile.first_frame),
                  framing.span(tile.valid), samples.get());
  }

  FASTTTS_DEVICE Frames frames(const Tile& tile) const {
    const Framing& framing = source.tables.framing;
    return {samples.get(), Fft::caches_tables ? window.get() : source.tables.window,
            framing.hop_length, tile.valid, framing.span(tile.valid)};
  }

  FASTTTS_DEVICE void load_stored_spectra(const Tile& tile) const {
    const auto own = shares.own(rows_are_adjacent(source.stored));
    if (own.frame >= tile.valid) return;
    constexpr int in_flight = 8;
    const int step = shares.row_step;
    Run run{tile.item, own.first_row, tile.first_frame + own.frame, step,
            ceil_div(source.tables.framing.bins() - own.first_row, step)};
    for (; run.count > 0; run.row += in_flight * step, run.count -= in_flight) {
      float values[in_flight];
      load_run(source.stored, run, values);
      FASTTTS_UNROLL
      for (int i = 0; i < in_flight; ++i) {
        if (i < run.count) simt::store(fft.spectrum_of(own.frame) + run.row + i * step, values[i]);
      }
    }
  }

  /// Calls `use(frame, row)` for the valid frames. Neighboring lanes take neighboring frames.
  template <class Use>
  FASTTTS_DEVICE void for_each_cell(const Tile& tile, int rows, Use use) const {
    const auto own = shares.own(false);
    if (own.frame >= tile.valid) return;
    FASTTTS_ROLLED
    for (int row = own.first_row; row < rows; row += shares.row_step) use(own.frame, row);
  }

  /// Calls `use(frame, row, address)` for a tile's first `frame_count` frames in a [B,rows,F] view.
  /// Neighboring lanes take neighbors in its memory.
  template <class T, class Use>
  FASTTTS_DEVICE void for_each_element(const DeviceView<T, 3>& view, const Tile& tile,
                                       int frame_count, Use use) const {
    const auto own = shares.own(rows_are_adjacent(view));
    const auto rows = static_cast<int>(view.extent(1));
    if (own.frame >= frame_count || own.first_row >= rows) return;
    T* element = view.address(tile.item, own.first_row, tile.first_frame + own.frame);
    const std::int64_t step = view.stride(1) * shares.row_step;
    FASTTTS_ROLLED
    for (int row = own.first_row; row < rows; row += shares.row_step, element += step)
      use(own.frame, row, element);
  }

  /// Calls `use(frame, band, sum)`. Neighbouring lanes take the same band of different frames, so
  /// they share its weights and its trip count.
  template <class Use>
  FASTTTS_DEVICE void apply_bank(const Tile& tile, Use use) const {
    const auto apply = [&](const SparseView& bank) {
      for_each_cell(tile, source.tables.n_mels, [&](int frame, int band) {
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
    const int frame_count =
        simt::min(static_cast<int>(view.extent(2)) - tile.first_frame, tile_frames);
    for_each_element(view, tile, frame_count, [&](int frame, int row, float* element) {
      simt::store(element, frame < tile.valid ? value(frame, row) : 0);
    });
  }
};

}  // namespace fasttts::detail
