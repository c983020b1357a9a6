// The spectrogram's gradient on the CPU. One thread takes a whole clip, so that overlapping frames
// add up in a fixed order.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "spectrogram/mel_backward.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include <algorithm>
#include <cstdint>

#include "core/thread_pool.hpp"
#include "spectrogram/frames-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fasttts::detail::HWY_NAMESPACE {

/// Adds what the bands' gradients give to bins 4 quad to 4 quad + 3.
HWY_INLINE void add_bands(const SparseView& transposed_bank, int quad, const Vector* bands,
                          Vector* HWY_RESTRICT sums) {
  const SparseRow run = transposed_bank.rows[quad];
  const float* weights = transposed_bank.weights + run.first_weight;
  bands += run.first_column / row_quantum;
  for (int i = 0; i < run.columns; i += row_quantum, ++bands) {
    for (int j = 0; j < row_quantum; ++j)
      sums[j] = hn::MulAdd(*bands, splat(weights[i + j]), sums[j]);
  }
}

/// Leaves the gradient of the linear spectrum in `scratch.loaded`.
void spectrum_backward(const ChunkFrames& frames, int frame, const MelGradients<Host>& gradients) {
  const MelTables tables = frames.tables;
  const int bins = tables.framing.bins();
  const Vector* spectrum = frames.spectrum;
  Vector* const mel = frames.mel;
  auto* const grad_linear = reinterpret_cast<Vector*>(frames.scratch.loaded);
  if (gradients.linear.data() != nullptr) {
    frames.read(frames.window_of(gradients.linear, frame), frames.scratch.loaded);
    for (int k = 0; tables.compress_linear && k < bins; ++k)
      grad_linear[k] =
          hn::Mul(grad_linear[k], compression_derivative(tables.compression, spectrum[k]));
  } else {
    std::fill_n(frames.scratch.loaded, bins * lanes, 0.0F);
  }
  if (gradients.mel.data() == nullptr) return;
  std::fill(grad_linear + bins, grad_linear + round_up(bins, row_quantum), splat(0));
  frames.read(frames.window_of(gradients.mel, frame), frames.scratch.mel);
  for (int band = 0; band < tables.n_mels; ++band) {
    mel[band] = hn::Mul(
        mel[band], compression_derivative(tables.compression, dot(tables.bank, band, spectrum)));
  }
  for (int k = 0; k < bins; k += row_quantum)
    add_bands(tables.transposed_bank, k / row_quantum, mel, grad_linear + k);
}

/// Replaces the bins by their gradient.
void bins_backward(const ChunkFrames& frames, int frame, HostView<const float, 4> grad_stft) {
  const Magnitude magnitude = frames.tables.magnitude;
  const int count = frames.tables.framing.bins();
  float* const loaded = frames.scratch.loaded;
  const Vector* spectrum = frames.spectrum;
  Point* const bins = frames.bins;
  for (int k = 0; k < count; ++k) {
    const Vector factor = hn::Mul(load_floats(loaded + k * lanes),
                                  bin_derivative(magnitude, power_of(bins[k]), spectrum[k]));
    bins[k] = {hn::Mul(bins[k].re, factor), hn::Mul(bins[k].im, factor)};
  }
  if (grad_stft.data() == nullptr) return;
  for (int part = 0; part < 2; ++part)
    frames.read(frames.window_of(part_of(grad_stft, part), frame), loaded + part * lanes, 2);
  for (int k = 0; k < count; ++k) bins[k] = add(bins[k], reinterpret_cast<const Point*>(loaded)[k]);
}

/// Takes the bins' gradient back through the FFT and the window, and adds it to that of the phases.
void overlap_add(const ChunkFrames& frames, int frame) {
  const FftView tables = frames.tables.fft;
  const int n_fft = frames.tables.framing.n_fft;
  Point* const points = frames.points;
  const auto accumulate = [phases = frames.scratch.grad_phases, window = frames.tables.window](
                              int n, int row, int column, Vector value) HWY_ATTR {
    float* cells = phases.address(row, column);
    store_floats(hn::MulAdd(value, splat(window[n]), load_floats(cells)), cells);
  };
  if (is_fast_fft(n_fft)) {
    real_fft_adjoint(frames.bins, n_fft, tables, points);
    frames.for_each_sample(frame, [=](int n, int row, int column) HWY_ATTR {
      const Point& point = points[tables.slots[n / 2]];
      accumulate(n, row, column, n % 2 == 0 ? point.re : hn::Neg(point.im));
    });
  } else {
    for (int k = 0; k < n_fft; ++k)
      points[k] = k <= n_fft / 2 ? conjugate(frames.bins[k]) : Point{splat(0), splat(0)};
    const Point* samples = general_fft(points, n_fft, tables);
    frames.for_each_sample(frame, [=](int n, int row, int column)
                                      HWY_ATTR { accumulate(n, row, column, samples[n].re); });
  }
}

/// Adds the gradient of each padded position to that of the sample that it came from.
void unpad(const ChunkFrames& frames, HostView<float, 1> gradient) {
  const Framing framing = frames.tables.framing;
  const float* padded = frames.scratch.padded;
  convert(
      corner(frames.scratch.grad_phases, framing.hop_length, frames.hops()),
      Matrix(frames.scratch.padded, {framing.hop_length, frames.hops()}, {1, framing.hop_length}));
  const int count = framing.span(frames.chunk.frames);
  for (int done = 0; done < count;) {
    const int position = framing.start(frames.chunk.first_frame) + done;
    if (position >= 0 && position + lanes <= frames.chunk.clip.samples && done + lanes <= count) {
      float* to = gradient.address(position);
      store_floats(hn::Add(load_floats(to, gradient.stride(0), lanes), load_floats(padded + done)),
                   to, gradient.stride(0), lanes);
      done += lanes;
    } else {
      const int n = framing.source(frames.chunk.clip, position);
      if (n >= 0) gradient(n) += padded[done];
      ++done;
    }
  }
}

void chunk_backward(const MelSource<Host>& source, const Chunk& chunk, const MelScratch& scratch,
                    const MelGradients<Host>& gradients, const SourceGradient<Host>& out) {
  const ChunkFrames frames(source, chunk, scratch);
  if (!source.is_stored)
    fill(corner(scratch.grad_phases, source.tables.framing.hop_length, frames.hops()), 0);
  for (int frame = 0; frame < chunk.frames; frame += lanes) {
    frames.analyze<true>(frame);
    spectrum_backward(frames, frame, gradients);
    if (source.is_stored) {
      frames.write(scratch.loaded, frames.window_of(out.stored, frame));
    } else {
      bins_backward(frames, frame, gradients.stft);
      overlap_add(frames, frame);
    }
  }
  if (!source.is_stored) unpad(frames, out.audio[chunk.item]);
}

}  // namespace fasttts::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fasttts::detail {

HWY_EXPORT(chunk_backward);

void frames_backward(Cpu where, const MelSource<Host>& source, const MelGradients<Host>& gradients,
                     const SourceGradient<Host>& out, std::byte* workspace) {
  for_each_item<MelScratch>(
      where, source.batch(), workspace, source.tables, [&](std::int64_t item, const auto& scratch) {
        const ClipSize clip = clip_of(source, item);
        fill(source.is_stored ? out.stored[item].sliced(1, clip.frames, source.frames())
                              : out.audio.sliced(0, item, item + 1),
             0);
        for (int first = 0; first < clip.frames; first += chunk_frames) {
          const Chunk chunk{item, clip, first, std::min(chunk_frames, clip.frames - first)};
          HWY_DYNAMIC_DISPATCH(chunk_backward)(source, chunk, scratch, gradients, out);
        }
        const float emphasis = source.is_stored ? 0 : source.tables.preemphasis;
        for (int n = 0; emphasis != 0 && n + 1 < clip.samples; ++n)
          out.audio(item, n) -= emphasis * out.audio(item, n + 1);
      });
}

}  // namespace fasttts::detail
#endif
