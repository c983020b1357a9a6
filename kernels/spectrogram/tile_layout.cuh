// Chooses the FFT, the size of a tile, and where everything goes in shared memory.
#pragma once

#include <algorithm>
#include <cstddef>
#include <iterator>

#include "core/runtime.hpp"
#include "spectrogram/block_fft.cuh"
#include "spectrogram/tile.cuh"
#include "spectrogram/warp_fft.cuh"

namespace fasttts::detail {

template <class Fft>
struct TileLayout {
  TileWork<Fft> work;
  int threads;
  std::int64_t shared_bytes;
  std::int64_t resident_blocks;  ///< On the whole device

  /// `shared` already holds the FFT's own arrays.
  TileLayout(const MelSource<Device>& source, const DeviceLimits& device, const Fft& fft,
             simt::SharedLayout shared, int tile_frames, int thread_count)
      : work{source, fft, tile_frames, {tile_frames, thread_count}, false, {}, {}, {}, {}, {}},
        threads(thread_count) {
    const MelTables& tables = source.tables;
    constexpr int most_cached_weights = 3072;  // A bank of triangles has fewer.
    work.caches_bank = Fft::caches_tables && tables.bank.weight_count <= most_cached_weights;
    work.window = shared.take<float>(Fft::caches_tables ? tables.framing.n_fft : 0);
    work.weights = shared.take<float>(work.caches_bank ? tables.bank.weight_count : 0);
    work.bands = shared.take<SparseRow>(work.caches_bank ? tables.n_mels : 0);
    work.samples = shared.take<float>(source.is_stored ? 0 : tables.framing.span(tile_frames));
    work.mel = shared.take<float>(std::int64_t{tile_frames} * work.mel_pitch());
    shared_bytes = shared.bytes();
    const std::int64_t fitting = device.shared_bytes_per_multiprocessor /
                                 (shared_bytes + device.shared_bytes_reserved_per_block);
    resident_blocks =
        std::clamp<std::int64_t>(fitting, 1, Fft::most_blocks) * device.multiprocessors;
  }

  /// The fewest blocks that take no more rounds over these tasks than a full device would.
  std::int64_t blocks_for(std::int64_t tasks) const {
    return ceil_div(tasks, ceil_div(tasks, resident_blocks));
  }
};

/// The bytes of a `BlockFft`'s two buffers, for one frame.
inline std::int64_t buffer_bytes(const MelTables& tables) {
  return std::int64_t{2} * tables.fft.points * std::int64_t{sizeof(Complex)};
}

inline bool needs_global_buffers(const MelTables& tables, const DeviceLimits& device) {
  constexpr int other_bytes = 28 * 1024;  // One frame's samples, spectrum and mel, at the limits
  return !is_fast_fft(tables.framing.n_fft) &&
         buffer_bytes(tables) + other_bytes > device.shared_bytes_per_block;
}

inline TileLayout<BlockFft> block_layout(const MelSource<Device>& source,
                                         const DeviceLimits& device, std::byte* workspace) {
  const bool in_global = !source.is_stored && needs_global_buffers(source.tables, device);
  for (int frames = in_global ? 1 : 16;; frames /= 2) {
    BlockFft fft{source.tables.fft,
                 source.tables.framing.n_fft,
                 frames,
                 {},
                 {},
                 in_global ? reinterpret_cast<Complex*>(workspace) : nullptr};
    simt::SharedLayout shared;
    fft.spectra = shared.take<float>(std::int64_t{frames} * fft.spectrum_pitch());
    fft.shared_buffers =
        shared.take<Complex>(source.is_stored || in_global ? 0 : 2 * fft.buffer_size());
    const TileLayout layout(source, device, fft, shared, frames, BlockFft::max_threads);
    // Two blocks to a multiprocessor hide each other's barriers.
    if (frames == 1 || layout.resident_blocks > device.multiprocessors) return layout;
  }
}

/// The tile with which a multiprocessor holds the most warps. Of those it is the largest, since the
/// more frames a tile has, the less it reads twice.
template <class Fft>
TileLayout<Fft> warp_layout(const MelSource<Device>& source, const DeviceLimits& device) {
  const auto layout_for = [&](int warps) {
    simt::SharedLayout shared;
    const Fft fft = Fft::place(shared, warps);
    return TileLayout(source, device, fft, shared, warps * Fft::teams, warps * simt::warp_size);
  };
  TileLayout<Fft> best = layout_for(1);
  for (int warps = 2; warps * simt::warp_size <= Fft::max_threads; ++warps) {
    const TileLayout<Fft> layout = layout_for(warps);
    if (layout.shared_bytes > device.shared_bytes_per_block) break;
    if (layout.resident_blocks * layout.threads >= best.resident_blocks * best.threads)
      best = layout;
  }
  return best;
}

/// Calls `use(layout)`, for the FFT that suits the source.
template <std::size_t index = 0, class Use>
void with_layout(const MelSource<Device>& source, const DeviceLimits& device, std::byte* workspace,
                 Use use) {
  if constexpr (index == std::size(fast_fft_sizes)) {
    use(block_layout(source, device, workspace));
  } else {
    constexpr int n_fft = fast_fft_sizes[index];
    if (source.is_stored || source.tables.framing.n_fft != n_fft)
      return with_layout<index + 1>(source, device, workspace, use);
    use(warp_layout<WarpFft<n_fft>>(source, device));
  }
}

}  // namespace fasttts::detail
