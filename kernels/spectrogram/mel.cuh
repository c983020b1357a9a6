// From samples to log-mel in one kernel.
//
// Blocks are persistent, so each reads the window and the bank once. A block takes one tile of
// frames at a time, with a team of lanes for each frame. From sm_80, the next tile's float samples
// arrive while the bank is applied to this one.
#pragma once

#include "core/lengths.cuh"
#include "fasttts/spectrogram/mel.hpp"
#include "spectrogram/samples.cuh"
#include "spectrogram/warp_fft.cuh"

namespace fasttts::detail {

/// A table of the plan: copied to shared memory if `cached`, or else read where it lies.
template <class T, bool cached>
struct PlanTable {
  const T* global;
  int count;
  simt::SharedArray<T> shared;

  static PlanTable place(simt::SharedLayout& layout, const T* global, int count) {
    return {global, count, layout.take<T>(cached ? count : 0)};
  }

  FASTTTS_DEVICE void fill() const {
    for (int i = simt::thread_index(); cached && i < count; i += simt::block_size()) {
      simt::store(shared.get() + i, simt::load(global + i));
    }
  }

  FASTTTS_DEVICE const T* get() const { return cached ? shared.get() : global; }
};

template <int n_fft>
struct LogMel {
  using Fft = WarpFft<n_fft>;
  static constexpr int max_warps = 8;
  static constexpr int max_threads = max_warps * simt::warp_size;
  static constexpr int min_blocks = Fft::points <= 32 ? 2 : 1;

  /// At 4,096 points the tables would not fit beside the samples in sm_75's 64 KiB.
  template <class T>
  using Table = PlanTable<T, (n_fft < 4096)>;

  struct Shared {
    Fft fft;
    Table<float> window;
    Table<float> weights;
    Table<MelBand> bands;
    simt::SharedArray<float> samples;  ///< The span of a tile's frames
    simt::SharedArray<float> mel;      ///< [tile_frames, n_mels | 1]
  };

  /// Successive frames of one clip. Those from `valid` on are padding.
  struct Tile {
    std::int64_t item;
    int first_frame;
    int valid;
  };

  MelTables tables;
  AnyAudio audio;
  Lengths<Device> lengths;
  MelOutput<Device> out;
  Shared shared;
  int tile_frames;
  int tiles_per_clip;
  std::int64_t tiles;
  bool frames_are_contiguous;

  FASTTTS_DEVICE void operator()() const {
    Tile tile = begin_tile(simt::block_index());
    shared.fft.fill_tables();
    shared.window.fill();
    shared.weights.fill();
    shared.bands.fill();
    simt::wait_for_copies();
    simt::sync_block();

    const int warp_frame = simt::warp_index() * Fft::teams;
    for (std::int64_t index = simt::block_index(); index < tiles;) {
      if (warp_frame < tile.valid) transform_frames();
      simt::sync_block();

      index += simt::grid_size();
      const Tile next = index < tiles ? begin_tile(index) : tile;
      apply_bank(tile);
      simt::wait_for_copies();
      simt::sync_block();

      write(tile);
      tile = next;
    }
  }

  /// Starts to stage a tile's samples. A clip's first tile also reports on the clip.
  FASTTTS_DEVICE Tile begin_tile(std::int64_t index) const {
    const Framing framing = tables.framing;
    const std::int64_t item = index / tiles_per_clip;
    const int first = static_cast<int>(index - item * tiles_per_clip) * tile_frames;
    const Clip clip = framing.clip(length_of(lengths, item, audio.capacity()), audio.capacity());
    const int valid = simt::min(clip.frames - first, tile_frames);
    if (valid > 0) {
      audio.stage(item, clip, framing.start(first), framing.span(valid), shared.samples.get());
    }
    if (first == 0 && simt::thread_index() == 0) {
      if (out.frame_lengths.data() != nullptr)
        simt::store(out.frame_lengths.address(item), clip.frames);
      if (out.status.data() != nullptr) simt::store(out.status.address(item), clip.status);
    }
    return {item, first, valid};
  }

  FASTTTS_DEVICE void transform_frames() const {
    const int hop_length = tables.framing.hop_length;
    const float* frame = shared.samples.get() + Fft::team_index() * hop_length;
    Complex z[Fft::points];
    if (hop_length % 2 == 0) {
      load_windowed(z, [frame](int n) { return simt::load(simt::as_pack<2>(frame + n)); });
    } else {
      load_windowed(z, [frame](int n) {
        const float even = simt::load(frame + n);
        return simt::Pack<float, 2>{even, simt::load(frame + n + 1)};
      });
    }
    shared.fft.magnitudes(z, tables.magnitude_epsilon);
  }

  template <class LoadPair>
  FASTTTS_DEVICE void load_windowed(Complex (&z)[Fft::points], LoadPair load_pair) const {
    FASTTTS_UNROLL
    for (int i = 0; i < Fft::points; ++i) {
      const int n = 2 * (Fft::team_lane() + i * Fft::lanes);
      const auto samples = load_pair(n);
      const auto window = simt::load(simt::as_pack<2>(shared.window.get() + n));
      z[i] = {samples[0] * window[0], samples[1] * window[1]};
    }
  }

  /// Neighbouring lanes take the same band of different frames, so they share its weights and its
  /// trip count.
  FASTTTS_DEVICE void apply_bank(const Tile& tile) const {
    const int frame = simt::thread_index() % tile_frames;
    if (frame >= tile.valid) return;
    const float* spectrum = shared.fft.spectrum_of(frame);
    for (int index = simt::thread_index() / tile_frames; index < tables.n_mels;
         index += Fft::lanes) {
      const MelBand band = simt::load(shared.bands.get() + index);
      const auto* bins = simt::as_pack<band_quantum>(spectrum + band.first_bin);
      const auto* weights = simt::as_pack<band_quantum>(shared.weights.get() + band.first_weight);
      float sum = 0;
      for (int i = 0; i < band.bins / band_quantum; ++i) {
        const auto magnitude = simt::load(bins + i);
        const auto weight = simt::load(weights + i);
        FASTTTS_UNROLL
        for (int j = 0; j < band_quantum; ++j) sum = fmaf(magnitude[j], weight[j], sum);
      }
      // Not fmaxf, which would hide a NaN.
      simt::store(mel_cell(frame, index), logf(sum < tables.log_floor ? tables.log_floor : sum));
    }
  }

  /// Neighbouring lanes write neighbouring memory, in either layout.
  FASTTTS_DEVICE void write(const Tile& tile) const {
    const int thread = simt::thread_index();
    const int frame = frames_are_contiguous ? thread % tile_frames : Fft::team_index();
    const int first_band = frames_are_contiguous ? thread / tile_frames : Fft::team_lane();
    if (tile.first_frame + frame >= out.mel.extent(2)) return;
    for (int band = first_band; band < tables.n_mels; band += Fft::lanes) {
      const float value = frame < tile.valid ? simt::load(mel_cell(frame, band)) : 0;
      simt::store(out.mel.address(tile.item, band, tile.first_frame + frame), value);
    }
  }

  FASTTTS_DEVICE float* mel_cell(int frame, int band) const {
    return shared.mel.get() + frame * (tables.n_mels | 1) + band;
  }
};

}  // namespace fasttts::detail
