// Spectrograms on the CPU: a chunk of frames for each task.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "spectrogram/mel.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include <algorithm>
#include <cstdint>

#include "core/thread_pool.hpp"
#include "spectrogram/frames-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fasttts::detail::HWY_NAMESPACE {

/// Fills `frames.mel` from `frames.spectrum`.
void find_mel(const ChunkFrames& frames, int frame) {
  const Compression compression = frames.tables.compression;
  const SparseView bank = frames.tables.bank;
  const int bands = frames.tables.n_mels;
  const Vector* spectrum = frames.spectrum;
  Vector* const mel = frames.mel;
  for (int band = 0; band < bands; ++band) mel[band] = dot(bank, band, spectrum);

  // The logarithms leave the memory idle, so the next chunk's samples are fetched meanwhile.
  constexpr int cache_line = 64;
  const auto next = frames.upcoming(frame);
  const std::int64_t share = ceil_div(next.bytes, std::max(bands, 1));
  std::int64_t fetched = 0;
  for (int band = 0; band < bands; ++band) {
    for (; fetched < (band + 1) * share; fetched += cache_line)
      prefetch(next.clip, next.offset + fetched);
    mel[band] = finish(compression, level_of(compression, mel[band]));
  }
}

void analyze_chunk(const MelSource<Host>& source, const Chunk& chunk, const MelScratch& scratch,
                   const MelOutput<Host>& out) {
  const ChunkFrames frames(source, chunk, scratch);
  const MelTables tables = source.tables;
  Vector* const spectrum = frames.spectrum;
  for (int frame = 0; frame < chunk.frames; frame += lanes) {
    if (out.stft.data() != nullptr) {
      frames.analyze<true>(frame);
      for (int part = 0; part < 2; ++part)
        frames.write(scratch.bins + part * lanes, frames.window_of(part_of(out.stft, part), frame),
                     2);
    } else {
      frames.analyze<false>(frame);
    }
    if (out.mel.data() != nullptr) {
      find_mel(frames, frame);
      frames.write(scratch.mel, frames.window_of(out.mel, frame));
    }
    if (out.linear.data() != nullptr) {
      for (int k = 0; tables.compress_linear && k < tables.framing.bins(); ++k) {
        spectrum[k] = finish(tables.compression, level_of(tables.compression, spectrum[k]));
      }
      frames.write(scratch.spectrum, frames.window_of(out.linear, frame));
    }
  }
}

}  // namespace fasttts::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fasttts::detail {

HWY_EXPORT(analyze_chunk);

std::int64_t frame_pass_bytes(Cpu where, const MelTables& tables) {
  return worker_count(where, INT64_MAX) * scratch_bytes<MelScratch>(tables);
}

void analyze_frames(Cpu where, const MelSource<Host>& source, const MelOutput<Host>& out,
                    std::byte* workspace) {
  const int chunks = std::max(1, ceil_div(source.frames(), chunk_frames));
  for_each_item<MelScratch>(
      where, source.batch() * chunks, workspace, source.tables,
      [&](std::int64_t task, const auto& scratch) {
        const std::int64_t item = task / chunks;
        const int first = static_cast<int>(task % chunks) * chunk_frames;
        const int end = std::min(first + chunk_frames, source.frames());
        const ClipSize clip = clip_of(source, item);
        if (first == 0 && out.frame_lengths.data() != nullptr)
          out.frame_lengths(item) = clip.frames;
        if (first == 0 && out.status.data() != nullptr) out.status(item) = clip.status;

        const int valid_end = std::clamp(clip.frames, first, end);
        if (valid_end > first) HWY_DYNAMIC_DISPATCH(analyze_chunk)
        (source, {item, clip, first, valid_end - first}, scratch, out);
        for (const auto& view : {out.mel, out.linear, part_of(out.stft, 0), part_of(out.stft, 1)}) {
          if (view.data() != nullptr && valid_end < end)
            fill(view[item].sliced(1, valid_end, end), 0);
        }
      });
}

}  // namespace fasttts::detail
#endif
