#include "simt/launch.cuh"
#include "spectrogram/mel.cuh"
#include "spectrogram/tile_layout.cuh"

namespace fasttts::detail {
namespace {

constexpr const char* operation = "mel_spectrogram";

template <class Fft>
void launch_analysis(Cuda where, const TileLayout<Fft>& layout, const MelOutput<Device>& out) {
  // A clip with no frames still needs a tile, to report on it.
  const int frames = layout.work.source.frames();
  const int tiles_per_clip = std::max(1, ceil_div(frames, layout.work.tile_frames));
  const std::int64_t tiles = layout.work.source.batch() * tiles_per_clip;
  simt::launch(operation, where, {layout.blocks_for(tiles), layout.threads, layout.shared_bytes},
               MelForward<Fft>{layout.work, out, frames, tiles_per_clip, tiles});
}

}  // namespace

std::int64_t frame_pass_bytes(Cuda /*where*/, const MelTables& tables) {
  const DeviceLimits device = device_limits(operation);
  return needs_global_buffers(tables, device)
             ? buffer_bytes(tables) * BlockFft::most_blocks * device.multiprocessors
             : 0;
}

void analyze_frames(Cuda where, const MelSource<Device>& source, const MelOutput<Device>& out,
                    std::byte* workspace) {
  const NvtxRange range("fasttts::mel_spectrogram");
  with_layout(source, device_limits(operation), workspace,
              [&](const auto& layout) { launch_analysis(where, layout, out); });
}

}  // namespace fasttts::detail
