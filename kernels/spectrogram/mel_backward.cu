#include "simt/launch.cuh"
#include "spectrogram/mel_backward.cuh"
#include "spectrogram/tile_layout.cuh"

namespace fasttts::detail {
namespace {

constexpr const char* operation = "mel_spectrogram_backward";

template <class Fft>
void launch_regions(Cuda where, const TileLayout<Fft>& layout,
                    const MelGradients<Device>& gradients, DeviceView<float, 2> out) {
  // A region's frames fill whole tiles, and at most a quarter of them are shared with a neighbour.
  // Its size must not depend on the batch, since it decides the order of the sums.
  const Framing& framing = layout.work.source.tables.framing;
  const int shared_frames = ceil_div(framing.n_fft, framing.hop_length);
  const int samples =
      (round_up(4 * shared_frames, layout.work.tile_frames) - shared_frames) * framing.hop_length;
  const int regions_per_clip = ceil_div(static_cast<int>(out.extent(1)), samples);
  const std::int64_t regions = out.extent(0) * regions_per_clip;
  simt::launch(operation, where, {layout.blocks_for(regions), layout.threads, layout.shared_bytes},
               MelBackward<Fft>{layout.work, gradients, out, samples, regions_per_clip, regions});
}

}  // namespace

void frames_backward(Cuda where, const MelSource<Device>& source,
                     const MelGradients<Device>& gradients, const SourceGradient<Device>& out,
                     std::byte* workspace) {
  const NvtxRange range("fasttts::mel_spectrogram_backward");
  if (source.capacity() == 0) return;
  const DeviceLimits device = device_limits(operation);
  if (!source.is_stored) {
    return with_layout(source, device, workspace, [&](const auto& layout) {
      launch_regions(where, layout, gradients, out.audio);
    });
  }
  const TileLayout<BlockFft> layout = block_layout(source, device, workspace);
  const int tiles_per_clip = ceil_div(source.frames(), layout.work.tile_frames);
  simt::launch(operation, where,
               {source.batch() * tiles_per_clip, layout.threads, layout.shared_bytes},
               MelFromLinearBackward<BlockFft>{layout.work, gradients, out.stored, tiles_per_clip});
}

}  // namespace fasttts::detail
