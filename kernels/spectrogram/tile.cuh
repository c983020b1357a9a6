// What the spectrogram kernels share: a block's tile of frames, and the steps after its FFT.
#pragma once

#include "core/lengths.cuh"
#include "core/runs.cuh"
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

/// How a block's threads share out a tile's cells, with neighboring threads on neighboring rows or
/// on neighboring frames. The host finds the reciprocals, so that a thread need not divide.
struct CellShares {
  static constexpr int unit = 1 << 16;  ///< Enough for exact quotients of up to 256 threads

  int frames;
  int row_step;  ///< The threads that take one frame
  int per_frames;
  int per_row_step;

  CellShares(int frame_count, int threads)
      : frames(frame_count),
        row_step(threads / frames),
        per_frames(ceil_div(unit, frames)),
        per_row_step(ceil_div(unit, row_step)) {}

  struct Share {
    int frame;  ///< Past the tile, for a thread that is left over
    int first_row;
  };

  FASTTTS_DEVICE Share own(bool along_rows) const {
    // These few instructions cost less than keeping their results in registers through the FFT.
    const int thread = simt::opaque(simt::thread_index());
    const int quotient = thread * (along_rows ? per_row_step : per_frames) >> 16;
    if (along_rows) return {quotient, thread - quotient * row_step};
    return {quotient < row_step ? thread - quotient * frames : frames, quotient};
  }
};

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

  /// The whole block calls this once, before a barrier.
  FASTTTS_DEVICE void fill_tables() const {
    const MelTables& tables = source.tables;
    const auto cache = [](const auto* from, auto* to, int count) {
      FASTTTS_ROLLED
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
    const Framing& framing = source.tables.framing;
    return {samples.get(), Fft::caches_tables ? window.get() : source.tables.window,
            framing.hop_length, tile.valid, framing.span(tile.valid)};
  }

  FASTTTS_DEVICE void load_stored_spectra(const Tile& tile) const {
    source.stored.visit([&](auto stored) {
      for_each_element(stored, tile, tile.valid, [&](int frame, int k, const auto* element) {
        simt::store(fft.spectrum_of(frame) + k, simt::to_float(simt::load(element)));
      });
    });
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
