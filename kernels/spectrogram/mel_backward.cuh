// From the gradients of features to that of the samples, in one kernel.
//
// A block owns a region of a clip's samples. It transforms again every frame that touches them, and
// adds those frames' gradients together in shared memory. So nothing is added atomically, at the
// price of both neighbors transforming the frames that straddle a border.
#pragma once

#include "spectrogram/spectra_backward.cuh"

namespace fasttts::detail {

template <class Fft>
struct MelBackward {
  static constexpr int max_threads = Fft::max_threads;
  static constexpr int min_blocks = Fft::min_blocks;

  TileWork<Fft> work;
  MelGradients<Device> gradients;
  DeviceView<float, 2> out;
  int region_samples;
  int regions_per_clip;
  std::int64_t regions;

  FASTTTS_DEVICE void operator()() const {
    work.fill_tables();
    simt::wait_for_copies();
    for (std::int64_t region = simt::block_index(); region < regions; region += simt::grid_size()) {
      const auto item = static_cast<int>(region / regions_per_clip);
      const int begin =
          static_cast<int>(region - std::int64_t{item} * regions_per_clip) * region_samples;
      const int end = static_cast<int>(simt::min(out.extent(1), begin + region_samples));
      const ClipSize clip = clip_of(work.source, item);
      const int clip_end = simt::min(end, clip.samples);
      const FrameRange range = frames_over(clip, begin, clip_end);
      for_each_sample(item, range.first <= range.last ? clip_end : begin, end,
                      [](int /*n*/, float* cell) { simt::store(cell, 0); });
      sweep(item, clip, range, begin, clip_end);
    }
  }

  struct FrameRange {
    int first;
    int last;
  };

  /// The frames that give a gradient to samples [begin, end). There may be none.
  FASTTTS_DEVICE FrameRange frames_over(ClipSize clip, int begin, int end) const {
    if (begin >= end) return {0, -1};
    // Samples within a padding of the clip's end are also reflected into its last frames. Sample
    // `end` counts, since pre-emphasis passes its gradient to the one before.
    const Framing& framing = work.source.tables.framing;
    const int before = begin + framing.pad - framing.n_fft;
    return {before < 0 ? 0 : before / framing.hop_length + 1,
            end >= clip.samples - 1 - framing.pad
                ? clip.frames - 1
                : simt::min((end + framing.pad) / framing.hop_length, clip.frames - 1)};
  }

  FASTTTS_DEVICE void sweep(int item, ClipSize clip, FrameRange range, int begin, int end) const {
    const float emphasis = work.source.tables.preemphasis;
    for (int frame = range.first; frame <= range.last; frame += work.tile_frames) {
      // The FFTs need all the registers, so the addresses of the item are found for each tile.
      const Tile tile{simt::opaque(item), frame,
                      simt::min(range.last + 1 - frame, work.tile_frames)};
      work.stage(tile, clip);
      stage_mel_gradient(work, tile, gradients);
      simt::wait_for_copies();
      simt::sync_block();
      frames_backward(tile);
      simt::sync_block();
      for_each_sample(simt::opaque(item), begin, end, [&](int n, float* cell) {
        float sum = gather(tile, clip, n);
        if (emphasis != 0 && n + 1 < clip.samples)
          sum = fmaf(-emphasis, gather(tile, clip, n + 1), sum);
        if (frame == range.first) {
          simt::store(cell, sum);
        } else if (sum != 0) {
          simt::store(cell, sum + simt::load(cell));
        }
      });
      simt::sync_block();
    }
  }

  /// Calls `use(n, address)` for samples [begin, end) of an item's gradient.
  template <class Use>
  FASTTTS_DEVICE void for_each_sample(int item, int begin, int end, Use use) const {
    int n = begin + simt::opaque(simt::thread_index());
    if (n >= end) return;
    const std::int64_t step = out.stride(1) * simt::block_size();
    FASTTTS_ROLLED
    for (float* cell = out.address(item, n); n < end; n += simt::block_size(), cell += step)
      use(n, cell);
  }

  /// After a barrier, the tile's staged samples have been replaced by their gradient.
  FASTTTS_DEVICE void frames_backward(const Tile& tile) const {
    const Frames frames = work.frames(tile);
    const bool takes_part = work.fft.takes_part(tile.valid);
    typename Fft::Bins bins{};
    if (takes_part) {
      // Each bin becomes the derivative of its magnitude, so that nothing else need be kept.
      const Magnitude& magnitude = work.source.tables.magnitude;
      work.fft.analyze(frames, bins);
      work.fft.for_each_bin(frames, bins, [&](int frame, int k, Complex& bin) {
        const float power = power_of(bin);
        const float linear = linear_of(magnitude, power);
        simt::store(work.fft.spectrum_of(frame) + k, linear);
        const float factor = magnitude.takes_root ? simt::approximate_reciprocal(linear) : 2;
        bin = scaled(bin, power < magnitude.floor || linear == 0 ? 0 : factor);
      });
    }
    spectra_backward(work, tile, gradients);
    if (takes_part) {
      work.fft.for_each_bin(frames, bins, [&](int frame, int k, Complex& bin) {
        bin = scaled(bin, simt::load(work.fft.spectrum_of(frame) + k));
      });
    }
    for (int part = 0; gradients.stft.data() != nullptr && part < 2; ++part)
      add_stft_gradient(tile, part, bins);
    work.fft.synthesize(frames, bins);
  }

  /// Adds the real (0) or imaginary (1) parts. They pass through the spectra, so that a warp reads
  /// neighbors in any layout, and no thread holds an address for each of its bins.
  FASTTTS_DEVICE void add_stft_gradient(const Tile& tile, int part,
                                        typename Fft::Bins& bins) const {
    simt::sync_block();
    work.for_each_element(part_of(gradients.stft, part), tile, tile.valid,
                          [&](int frame, int k, const float* given) {
                            simt::copy_async(work.fft.spectrum_of(frame) + k, given);
                          });
    simt::wait_for_copies();
    simt::sync_block();
    if (!work.fft.takes_part(tile.valid)) return;
    work.fft.for_each_bin(work.frames(tile), bins, [&](int frame, int k, Complex& bin) {
      const float given = simt::load(work.fft.spectrum_of(frame) + k);
      if (part == 0) bin.re += given;
      if (part == 1) bin.im += given;
    });
  }

  static FASTTTS_DEVICE Complex scaled(Complex bin, float factor) {
    return {bin.re * factor, bin.im * factor};
  }

  /// What the tile gives to sample n, at its own position and at each reflection of it.
  FASTTTS_DEVICE float gather(const Tile& tile, ClipSize clip, int n) const {
    const Framing& framing = work.source.tables.framing;
    const Frames frames = work.frames(tile);
    const auto at = [&, start = framing.start(tile.first_frame)](auto position) {
      const auto offset = position - start;
      return offset >= 0 && offset < frames.span ? simt::load(frames.samples + offset) : 0;
    };
    if (!framing.reflects || (n > framing.pad && n < clip.samples - 1 - framing.pad)) return at(n);

    // Only a clip shorter than its padding is reflected more than once. Few samples come here, so
    // the period is not worth its registers during the FFT.
    const int last = simt::opaque(clip.samples) - 1;
    const std::int64_t period = simt::max(2 * std::int64_t{last}, 1);
    const int folds = last >= framing.pad ? 0 : framing.pad / static_cast<int>(period) + 1;
    const bool has_image = n > 0 && n < last;
    float sum = 0;
    FASTTTS_ROLLED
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
  static constexpr int max_threads = Fft::max_threads;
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
    stage_mel_gradient(work, tile, gradients);
    work.load_stored_spectra(tile);
    simt::wait_for_copies();
    spectra_backward(work, tile, gradients);
    work.write(out, tile,
               [&](int frame, int k) { return simt::load(work.fft.spectrum_of(frame) + k); });
  }
};

}  // namespace fasttts::detail
