// From the gradients of features to that of the samples, in one kernel.
//
// A block owns a region of a clip's samples. It transforms again every frame that touches them, and
// each thread gathers what those frames give to its own samples. So nothing is added atomically, at
// the price of both neighbours transforming the frames that straddle a border.
#pragma once

#include "spectrogram/tile.cuh"

namespace fasttts::detail {

/// Replaces a tile's spectra by their gradient. The whole block calls it, and it has a barrier at
/// each end.
template <class Fft>
FASTTTS_DEVICE void spectra_backward(const TileWork<Fft>& work, const Tile& tile,
                                     const MelGradients<Device>& gradients) {
  const MelTables& tables = work.source.tables;
  const auto derivative = [&](float sum) {
    return tables.compression.finish_derivative(level_of(tables.compression, sum)) *
           tables.compression.level_derivative(sum);
  };
  const auto given = [&](const DeviceView<const float, 3>& view, int frame, int row) {
    return simt::load(view.address(tile.item, row, tile.first_frame + frame));
  };
  const bool has_mel = gradients.mel.data() != nullptr;
  simt::sync_block();
  if (has_mel) {
    work.apply_bank(tile, [&](int frame, int band, float sum) {
      simt::store(work.mel_of(frame) + band, given(gradients.mel, frame, band) * derivative(sum));
    });
    work.for_each_cell(
        false, tile.valid, work.mel_pitch() - tables.n_mels,
        [&](int frame, int spare) { simt::store(work.mel_of(frame) + tables.n_mels + spare, 0); });
  }
  simt::sync_block();
  work.for_each_cell(
      rows_are_adjacent(gradients.linear), tile.valid, tables.framing.bins(),
      [&](int frame, int k) {
        float* cell = work.fft.spectrum_of(frame) + k;
        float gradient = gradients.linear.data() != nullptr ? given(gradients.linear, frame, k) : 0;
        if (gradients.linear.data() != nullptr && tables.compress_linear)
          gradient *= derivative(simt::load(cell));
        simt::store(cell, has_mel ? gradient + dot(tables.transposed_bank, k, work.mel_of(frame))
                                  : gradient);
      });
  simt::sync_block();
}

template <class Fft>
struct MelBackward {
  static constexpr int max_threads = TileWork<Fft>::max_threads;
  static constexpr int min_blocks = Fft::min_blocks;

  TileWork<Fft> work;
  MelGradients<Device> gradients;
  DeviceView<float, 2> out;
  int region_samples;
  int regions_per_clip;
  std::int64_t regions;

  FASTTTS_DEVICE void operator()() const {
    work.fill_tables();
    for (std::int64_t region = simt::block_index(); region < regions; region += simt::grid_size()) {
      const std::int64_t item = region / regions_per_clip;
      const int begin = static_cast<int>(region - item * regions_per_clip) * region_samples;
      const int end = static_cast<int>(simt::min(out.extent(1), begin + region_samples));
      for (int n = begin + simt::thread_index(); n < end; n += simt::block_size())
        simt::store(out.address(item, n), 0);
      const ClipSize clip = clip_of(work.source, item);
      if (begin < clip.samples) sweep(item, clip, begin, simt::min(end, clip.samples));
    }
  }

  FASTTTS_DEVICE void sweep(std::int64_t item, ClipSize clip, int begin, int end) const {
    // Samples within a padding of the clip's end are also reflected into its last frames. Sample
    // `end` counts, since pre-emphasis passes its gradient to the one before.
    const Framing& framing = work.source.tables.framing;
    const int before = begin + framing.pad - framing.n_fft;
    const int first = before < 0 ? 0 : before / framing.hop_length + 1;
    const int last = end >= clip.samples - 1 - framing.pad
                         ? clip.frames - 1
                         : simt::min((end + framing.pad) / framing.hop_length, clip.frames - 1);
    const float emphasis = work.source.tables.preemphasis;

    for (int frame = first; frame <= last; frame += work.tile_frames) {
      const Tile tile{item, frame, simt::min(last + 1 - frame, work.tile_frames)};
      work.stage(tile, clip);
      simt::wait_for_copies();
      simt::sync_block();
      frames_backward(tile);
      simt::sync_block();
      for (int n = begin + simt::thread_index(); n < end; n += simt::block_size()) {
        float sum = gather(tile, clip, n);
        if (emphasis != 0 && n + 1 < clip.samples)
          sum = fmaf(-emphasis, gather(tile, clip, n + 1), sum);
        if (sum != 0)
          simt::store(out.address(item, n),
                      frame == first ? sum : sum + simt::load(out.address(item, n)));
      }
    }
  }

  FASTTTS_DEVICE void frames_backward(const Tile& tile) const {
    const Frames frames = work.frames(tile);
    const bool takes_part = work.fft.takes_part(tile.valid);
    typename Fft::Bins bins{};
    if (takes_part) {
      work.fft.analyze(frames, bins);
      work.store_spectra(tile, bins);
    }
    spectra_backward(work, tile, gradients);
    if (!takes_part) return;

    const Magnitude& magnitude = work.source.tables.magnitude;
    work.fft.for_each_bin(frames, bins, [&](int frame, int k, Complex& bin) {
      const float power = power_of(bin);
      const float linear = linear_of(magnitude, power);
      const float derivative = power < magnitude.floor || linear == 0 ? 0
                               : magnitude.takes_root ? simt::approximate_reciprocal(linear)
                                                      : 2;
      const float factor = derivative * simt::load(work.fft.spectrum_of(frame) + k);
      bin = {bin.re * factor, bin.im * factor};
    });
    if (gradients.stft.data() != nullptr) {
      work.fft.for_each_bin(frames, bins, [&](int frame, int k, Complex& bin) {
        if (frame >= tile.valid) return;
        const float* cell = gradients.stft.address(tile.item, k, tile.first_frame + frame, 0);
        const float re = simt::load(cell);
        bin = bin + Complex{re, simt::load(cell + gradients.stft.stride(3))};
      });
    }
    work.fft.synthesize(frames, bins);
  }

  /// What the tile gives to sample n, at its own position and at each reflection of it.
  FASTTTS_DEVICE float gather(const Tile& tile, ClipSize clip, int n) const {
    const Framing& framing = work.source.tables.framing;
    const int start = framing.start(tile.first_frame);
    const int span = framing.span(tile.valid);
    const auto at = [&](std::int64_t position) {
      float sum = 0;
      if (position < start || position >= start + span) return sum;
      const auto offset = static_cast<int>(position - start);
      for (int frame = simt::min(offset / framing.hop_length, tile.valid - 1);
           frame >= 0 && offset - frame * framing.hop_length < framing.n_fft; --frame) {
        sum += work.fft.sample(frame, offset - frame * framing.hop_length);
      }
      return sum;
    };
    if (!framing.reflects || (start >= 0 && start + span <= clip.samples)) return at(n);

    // Only a clip shorter than its padding is reflected more than once.
    const std::int64_t period = simt::max(2 * std::int64_t{clip.samples - 1}, 1);
    const int folds = clip.samples > framing.pad ? 0 : framing.pad / static_cast<int>(period) + 1;
    const bool has_image = n > 0 && n < clip.samples - 1;
    float sum = 0;
    for (int fold = -folds; fold <= folds + 1; ++fold) {
      sum += at(fold * period + n);
      if (has_image) sum += at(fold * period - n);
    }
    return sum;
  }
};

/// The same for a stored linear spectrogram, where frames do not overlap.
template <class Fft>
struct MelFromLinearBackward {
  static constexpr int max_threads = TileWork<Fft>::max_threads;
  static constexpr int min_blocks = 2;

  TileWork<Fft> work;
  MelGradients<Device> gradients;
  DeviceView<float, 3> out;
  int tiles_per_clip;

  FASTTTS_DEVICE void operator()() const {
    const int item = simt::block_index() / tiles_per_clip;
    const int first = simt::block_index() % tiles_per_clip * work.tile_frames;
    const Tile tile{item, first,
                    simt::min(clip_of(work.source, item).frames - first, work.tile_frames)};
    work.fill_tables();
    simt::sync_block();
    work.load_stored_spectra(tile);
    spectra_backward(work, tile, gradients);
    work.write(out, tile,
               [&](int frame, int k) { return simt::load(work.fft.spectrum_of(frame) + k); });
  }
};

}  // namespace fasttts::detail
