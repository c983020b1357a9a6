// From samples to features in one kernel.
//
// Blocks are persistent, so each reads the window and the bank once, and takes one tile of frames
// at a time. From sm_80, the next tile's float samples arrive while the bank is applied to this
// one.
#pragma once

#include "spectrogram/tile.cuh"

namespace fasttts::detail {

template <class Fft>
struct MelForward {
  static constexpr int max_threads = Fft::max_threads;
  static constexpr int min_blocks = Fft::min_blocks;

  TileWork<Fft> work;
  MelOutput<Device> out;
  int frame_count;
  int tiles_per_clip;
  std::int64_t tiles;

  FASTTTS_DEVICE void operator()() const {
    const MelTables& tables = work.source.tables;
    work.fill_tables();

    // The first round only stages, since its tile lies past the last frame.
    Tile tile{0, frame_count, 0};
    for (std::int64_t index = simt::block_index();; index += simt::grid_size()) {
      const Tile next = index < tiles ? begin_tile(index) : tile;
      if (out.mel.data() != nullptr) {
        work.apply_bank(tile, [&](int frame, int band, float sum) {
          simt::store(work.mel_of(frame) + band,
                      tables.compression.finish(level_of(tables.compression, sum)));
        });
      }
      work.write(out.linear, tile, [&](int frame, int k) {
        const float linear = simt::load(work.fft.spectrum_of(frame) + k);
        return tables.compress_linear
                   ? tables.compression.finish(level_of(tables.compression, linear))
                   : linear;
      });
      simt::wait_for_copies();
      simt::sync_block();

      work.write(out.mel, tile,
                 [&](int frame, int band) { return simt::load(work.mel_of(frame) + band); });
      if (index >= tiles) return;

      tile = next;
      find_spectra(tile);
      simt::sync_block();
    }
  }

  /// Starts to stage a tile's samples. A clip's first tile also reports on the clip.
  FASTTTS_DEVICE Tile begin_tile(std::int64_t index) const {
    const auto item = static_cast<int>(index / tiles_per_clip);
    const int first =
        static_cast<int>(index - std::int64_t{item} * tiles_per_clip) * work.tile_frames;
    const ClipSize clip = clip_of(work.source, item);
    const Tile tile{item, first, simt::min(clip.frames - first, work.tile_frames)};
    if (tile.valid > 0 && !work.source.is_stored) work.stage(tile, clip);
    if (first == 0 && simt::thread_index() == 0) {
      if (out.frame_lengths.data() != nullptr)
        simt::store(out.frame_lengths.address(item), clip.frames);
      if (out.status.data() != nullptr) simt::store(out.status.address(item), clip.status);
    }
    return tile;
  }

  FASTTTS_DEVICE void find_spectra(const Tile& tile) const {
    if constexpr (Fft::takes_stored_spectra) {
      if (work.source.is_stored) return work.load_stored_spectra(tile);
    }
    const bool with_stft = out.stft.data() != nullptr;
    if (work.fft.takes_part(tile.valid)) {
      typename Fft::Bins bins;
      work.fft.analyze(work.frames(tile), bins);
      if (with_stft) {
        work.fft.for_each_bin(work.frames(tile), bins, [&](int frame, int k, Complex bin) {
          if (frame < tile.valid)
            store_bin(out.stft.address(tile.item, k, tile.first_frame + frame, 0), bin);
        });
      }
      work.fft.for_each_bin(work.frames(tile), bins, [&](int frame, int k, Complex bin) {
        simt::store(work.fft.spectrum_of(frame) + k,
                    linear_of(work.source.tables.magnitude, power_of(bin)));
      });
    }
    if (!with_stft || tile.valid == work.tile_frames) return;
    work.for_each_element(part_of(out.stft, 0), tile,
                          simt::min(frame_count - tile.first_frame, work.tile_frames),
                          [&](int frame, int /*k*/, float* real) {
                            if (frame >= tile.valid) store_bin(real, {0, 0});
                          });
  }

  FASTTTS_DEVICE void store_bin(float* real, Complex bin) const {
    simt::store(real, bin.re);
    simt::store(real + out.stft.stride(3), bin.im);
  }
};

}  // namespace fasttts::detail
