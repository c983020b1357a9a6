#include <algorithm>
#include <cstdlib>

#include "simt/launch.cuh"
#include "spectrogram/mel.cuh"

namespace fasttts::detail {
namespace {

constexpr const char* operation = "mel_spectrogram";

/// The shared memory of a block with this many warps.
template <int n_fft>
struct MelLayout {
  using Kernel = LogMel<n_fft>;

  int warps;
  int tile_frames;
  simt::SharedLayout memory;
  typename Kernel::Shared arrays{};

  MelLayout(const MelTables& tables, int warp_count)
      : warps(warp_count), tile_frames(warp_count * Kernel::Fft::teams) {
    arrays.fft = Kernel::Fft::place(memory, warps);
    arrays.window = arrays.window.place(memory, tables.window, n_fft);
    arrays.weights = arrays.weights.place(memory, tables.weights, tables.weight_count);
    arrays.bands = arrays.bands.place(memory, tables.bands, tables.n_mels);
    arrays.samples = memory.take<float>(tables.framing.span(tile_frames));
    arrays.mel = memory.take<float>(std::int64_t{tile_frames} * (tables.n_mels | 1));
  }
};

template <int n_fft = min_fft>
void launch_log_mel(Cuda where, const MelTables& tables, const AnyAudio& audio,
                    const Lengths<Device>& lengths, const MelOutput<Device>& out) {
  if constexpr (n_fft < max_fft) {
    if (tables.framing.n_fft > n_fft)
      return launch_log_mel<2 * n_fft>(where, tables, audio, lengths, out);
  }
  using Kernel = LogMel<n_fft>;
  const DeviceLimits device = device_limits(operation);

  // The largest tile that fits: the more frames it has, the less it reads twice.
  MelLayout<n_fft> layout(tables, Kernel::max_warps);
  while (layout.warps > 1 && layout.memory.bytes() > device.shared_bytes_per_block) {
    layout = {tables, layout.warps - 1};
  }

  // A clip with no frames still needs a tile, to report on it.
  const int tiles_per_clip =
      std::max(1, ceil_div(static_cast<int>(out.mel.extent(2)), layout.tile_frames));
  const std::int64_t tiles = out.mel.extent(0) * tiles_per_clip;
  const std::int64_t resident =
      std::clamp<std::int64_t>(device.shared_bytes_per_multiprocessor /
                                   (layout.memory.bytes() + device.shared_bytes_reserved_per_block),
                               1, Kernel::min_blocks);
  // The fewest blocks that need no more rounds than a full device would.
  const std::int64_t rounds = ceil_div(tiles, resident * device.multiprocessors);

  simt::launch(
      operation, where,
      {ceil_div(tiles, rounds), layout.warps * simt::warp_size, layout.memory.bytes()},
      Kernel{tables, audio, lengths, out, layout.arrays, layout.tile_frames, tiles_per_clip, tiles,
             std::abs(out.mel.stride(2)) <= std::abs(out.mel.stride(1))});
}

}  // namespace

template <class Sample>
void log_mel(Cuda where, const MelProblem<Sample, Device>& problem, std::byte* /*workspace*/) {
  const NvtxRange range("fasttts::mel_spectrogram");
  launch_log_mel(where, problem.tables, AnyAudio(problem.audio), problem.lengths, problem.out);
}

template void log_mel(Cuda, const MelProblem<float, Device>&, std::byte*);
template void log_mel(Cuda, const MelProblem<Float16, Device>&, std::byte*);
template void log_mel(Cuda, const MelProblem<BFloat16, Device>&, std::byte*);
template void log_mel(Cuda, const MelProblem<std::int16_t, Device>&, std::byte*);

}  // namespace fasttts::detail
