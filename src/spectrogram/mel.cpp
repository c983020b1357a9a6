// Log-mel spectrograms on the CPU, with one frame in each SIMD lane.
//
// Sample n of frame f is sample (n % hop) of hop (f + n / hop). So once a chunk is cut into hops
// and transposed, sample n of successive frames is one unaligned vector load, and each sample is
// transposed once however much the frames overlap.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "spectrogram/mel.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// Per-target headers follow highway.h.
#include <hwy/contrib/math/math-inl.h>

#include <algorithm>
#include <cstdint>

#include "core/simd-inl.hpp"
#include "core/thread_pool.hpp"
#include "fasttts/spectrogram/mel.hpp"
#include "spectrogram/fft-inl.hpp"
#include "spectrogram/mel_scratch.hpp"

HWY_BEFORE_NAMESPACE();
namespace fasttts::detail::HWY_NAMESPACE {

/// Writes positions [start, start + count) of the reflected clip.
template <class Sample>
void pad_samples(HostView<const Sample, 1> samples, Clip clip, int start, int count, float* to) {
  constexpr float scale = sample_scale<Sample>;
  for (int done = 0; done < count;) {
    const int position = start + done;
    if (position >= 0 && position + lanes <= clip.samples && done + lanes <= count) {
      const Vector values = load_floats(samples.address(position), samples.stride(0), lanes);
      hn::StoreU(hn::Mul(values, splat(scale)), floats, to + done);
      done += lanes;
    } else {
      to[done++] = static_cast<float>(samples(clip.reflect(position))) * scale;
    }
  }
}

void split_phases(const float* padded, std::int64_t hop_length, int hops,
                  HostView<float, 2> phases) {
  for (int hop = 0; hop < hops; hop += lanes) {
    for (int phase = 0; phase < hop_length; phase += lanes) {
      Vector square[lanes];
#pragma GCC unroll 16
      for (int i = 0; i < lanes; ++i)
        square[i] = load_floats(padded + (hop + i) * hop_length + phase);
      transpose(square);
#pragma GCC unroll 16
      for (int i = 0; i < lanes; ++i) hn::Store(square[i], floats, phases.address(phase + i, hop));
    }
  }
}

void load_windowed(const MelTables& tables, HostView<const float, 2> phases, int frame,
                   float* points) {
  const Framing framing = tables.framing;
  const float* window = tables.window;
  for (int first = 0, hop = frame; first < framing.n_fft; first += framing.hop_length, ++hop) {
    const int count = std::min(framing.hop_length, framing.n_fft - first);
    for (int phase = 0; phase < count; ++phase, points += lanes) {
      const Vector samples = load_floats(phases.address(phase, hop));
      hn::Store(hn::Mul(samples, splat(*window++)), floats, points);
    }
  }
}

HWY_INLINE Vector sum_band(const MelTables& tables, MelBand band, const Complex* spectrum) {
  const int last_bin = tables.framing.n_fft / 2;
  const int end = band.first_bin + band.bins;
  const float* weight = tables.weights + band.first_weight;
  Vector even = hn::Zero(floats);
  Vector odd = hn::Zero(floats);
  for (int bin = band.first_bin; bin < std::min(end, last_bin); bin += 2, weight += 2) {
    even = hn::MulAdd(spectrum[tables.fft[bin].slot].re, splat(weight[0]), even);
    odd = hn::MulAdd(spectrum[tables.fft[bin + 1].slot].re, splat(weight[1]), odd);
  }
  if (end > last_bin) even = hn::MulAdd(spectrum[0].im, splat(*weight), even);
  return hn::Add(even, odd);
}

/// ln max(value, floor). NaN and infinity pass through, as they do in PyTorch.
HWY_INLINE Vector clamped_log(Vector value, float floor) {
  const Vector logarithm = hn::Log(floats, hn::Max(value, splat(floor)));
  return hn::IfThenElse(hn::IsFinite(value), logarithm, value);
}

void log_mel_chunk(const MelTables& tables, const ClipSamples& samples, Chunk chunk,
                   const MelScratch& scratch, HostView<float, 2> mel) {
  const Framing framing = tables.framing;
  const int span = framing.span(chunk.frames);
  const int lane_span = framing.span(round_up(chunk.frames, lanes));
  const int hops = round_up(ceil_div(lane_span, framing.hop_length), lanes);
  std::visit(
      [&](auto typed) {
        pad_samples(typed, chunk.clip, framing.start(chunk.first_frame), span, scratch.padded);
      },
      samples);
  // Spare lanes are discarded, but leftovers in them could be slow subnormals.
  std::fill_n(scratch.padded + span, hops * framing.hop_length + lanes - span, 0.0F);
  split_phases(scratch.padded, framing.hop_length, hops, scratch.phases);

  auto* spectrum = reinterpret_cast<Complex*>(scratch.points);
  for (int frame = 0; frame < chunk.frames; frame += lanes) {
    load_windowed(tables, scratch.phases, frame, scratch.points);
    real_fft_magnitudes(spectrum, framing.n_fft, tables.fft, tables.magnitude_epsilon);
    for (int band = 0; band < tables.n_mels; ++band) {
      const Vector sum = sum_band(tables, tables.bands[band], spectrum);
      store_floats(clamped_log(sum, tables.log_floor), mel.address(band, chunk.first_frame + frame),
                   mel.stride(1), chunk.frames - frame);
    }
  }
}

}  // namespace fasttts::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fasttts::detail {

HWY_EXPORT(log_mel_chunk);

std::int64_t log_mel_workspace_bytes(Cpu where, const MelTables& tables) {
  return worker_count(where, INT64_MAX) * scratch_bytes<MelScratch>(tables.framing);
}

template <class Sample>
void log_mel(Cpu where, const MelProblem<Sample, Host>& problem, std::byte* workspace) {
  const MelTables& tables = problem.tables;
  const MelOutput<Host>& out = problem.out;
  const std::int64_t samples = problem.audio.extent(1);
  const auto frames = static_cast<int>(out.mel.extent(2));
  const int chunks = std::max(1, ceil_div(frames, chunk_frames));
  const std::int64_t tasks = problem.audio.extent(0) * chunks;

  parallel_for(worker_count(where, tasks), tasks, [&](std::int64_t task, int worker) {
    const std::int64_t item = task / chunks;
    const int first = static_cast<int>(task % chunks) * chunk_frames;
    const int end = std::min(first + chunk_frames, frames);
    const Clip clip = tables.framing.clip(length_of(problem.lengths, item, samples), samples);
    if (first == 0 && out.frame_lengths.data() != nullptr) out.frame_lengths(item) = clip.frames;
    if (first == 0 && out.status.data() != nullptr) out.status(item) = clip.status;

    const int valid_end = std::clamp(clip.frames, first, end);
    if (valid_end > first) {
      HWY_DYNAMIC_DISPATCH(log_mel_chunk)
      (tables, problem.audio[item], {clip, first, valid_end - first},
       scratch_of<MelScratch>(worker, workspace, tables.framing), out.mel[item]);
    }
    for (int band = 0; band < tables.n_mels; ++band) {
      for (int frame = valid_end; frame < end; ++frame) out.mel(item, band, frame) = 0;
    }
  });
}

template void log_mel(Cpu, const MelProblem<float, Host>&, std::byte*);
template void log_mel(Cpu, const MelProblem<Float16, Host>&, std::byte*);
template void log_mel(Cpu, const MelProblem<BFloat16, Host>&, std::byte*);
template void log_mel(Cpu, const MelProblem<std::int16_t, Host>&, std::byte*);

}  // namespace fasttts::detail
#endif
