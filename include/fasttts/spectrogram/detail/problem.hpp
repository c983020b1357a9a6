// What the CPU and CUDA spectrograms share.
#pragma once

#include <cstdint>
#include <type_traits>

#include "fasttts/core/lengths.hpp"
#include "fasttts/spectrogram/plan.hpp"
#include "fasttts/spectrogram/types.hpp"

namespace fasttts::detail {

template <class Sample>
inline constexpr float sample_scale = std::is_integral_v<Sample> ? 1.0F / 32768 : 1.0F;

/// The real (0) or imaginary (1) parts of an STFT, which may be absent.
template <class T, class Space>
constexpr View<T, 3, Space> part_of(const View<T, 4, Space>& stft, int part) {
  if (stft.data() == nullptr) return {};
  return {stft.address(0, 0, 0, part),
          {stft.extent(0), stft.extent(1), stft.extent(2)},
          {stft.stride(0), stft.stride(1), stft.stride(2)}};
}

/// Where the frames come from: samples, or a stored linear spectrogram.
template <class Space>
struct MelSource {
  MelTables tables;
  bool is_stored;
  Audio<Space> audio;
  RealInput<3, Space> stored;
  Lengths<Space> lengths;

  constexpr std::int64_t batch() const { return is_stored ? stored.extent(0) : audio.extent(0); }
  constexpr std::int64_t capacity() const { return is_stored ? stored.extent(2) : audio.extent(1); }
  constexpr int frames() const {
    return static_cast<int>(is_stored ? capacity() : tables.framing.frames(capacity()));
  }

  /// The clip that an untrusted `length` describes.
  constexpr ClipSize clip(std::int64_t length) const {
    return (is_stored ? Framing{1, 1, 0, false, 0} : tables.framing).clip(length, capacity());
  }
};

/// `audio` or `stored`, whichever the source has.
template <class Space>
struct SourceGradient {
  View<float, 2, Space> audio;
  View<float, 3, Space> stored;
};

/// The pass over whole clips. Forward it reads `levels` and writes `out`; backward it also reads
/// `gradients`, and writes `grad_levels`.
template <class Space>
struct ClipPass {
  MelSource<Space> source;
  View<const float, 3, Space> levels;  ///< The mel's rows, and then any of the linear spectrum
  MelOutput<Space> out;
  MelGradients<Space> gradients;
  View<float, 3, Space> grad_levels;

  constexpr int groups() const { return levels.extent(1) > source.tables.n_mels ? 2 : 1; }
  constexpr int first_row(int group) const { return group == 0 ? 0 : source.tables.n_mels; }
  constexpr int rows(int group) const {
    return group == 0 ? source.tables.n_mels : source.tables.framing.bins();
  }
};

std::int64_t frame_pass_bytes(Cpu where, const MelTables& tables);
std::int64_t frame_pass_bytes(Cuda where, const MelTables& tables);
void analyze_frames(Cpu where, const MelSource<Host>& source, const MelOutput<Host>& out,
                    std::byte* workspace);
void analyze_frames(Cuda where, const MelSource<Device>& source, const MelOutput<Device>& out,
                    std::byte* workspace);
void frames_backward(Cpu where, const MelSource<Host>& source, const MelGradients<Host>& gradients,
                     const SourceGradient<Host>& out, std::byte* workspace);
void frames_backward(Cuda where, const MelSource<Device>& source,
                     const MelGradients<Device>& gradients, const SourceGradient<Device>& out,
                     std::byte* workspace);
void finish_clips(Cpu where, const ClipPass<Host>& pass);
void finish_clips(Cuda where, const ClipPass<Device>& pass);
void clips_backward(Cpu where, const ClipPass<Host>& pass);
void clips_backward(Cuda where, const ClipPass<Device>& pass);

}  // namespace fasttts::detail
