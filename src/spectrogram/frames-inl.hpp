// From a chunk's samples to the spectra of its frames, with one frame in each SIMD lane.
// Included once for each SIMD target.
//
// Sample n of frame f is sample (n % hop) of hop (f + n / hop). So once a chunk is cut into hops
// and transposed, sample n of successive frames is one unaligned vector load, and each sample is
// transposed once however much the frames overlap.
#if defined(FASTTTS_SPECTROGRAM_FRAMES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FASTTTS_SPECTROGRAM_FRAMES_INL
#undef FASTTTS_SPECTROGRAM_FRAMES_INL
#else
#define FASTTTS_SPECTROGRAM_FRAMES_INL
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <cstdint>

#include "spectrogram/general_fft-inl.hpp"
#include "spectrogram/mel_scratch.hpp"
#include "spectrogram/pointwise-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fasttts::detail::HWY_NAMESPACE {

/// Writes positions [start, start + count) of the padded clip.
template <class Sample>
void pad_samples(const MelTables& tables, HostView<const Sample, 1> samples, ClipSize clip,
                 int start, int count, float* to) {
  constexpr float scale = sample_scale<Sample>;
  const float emphasis = tables.preemphasis;
  for (int done = 0; done < count;) {
    const int position = start + done;
    const int inside = position >= 1 ? std::min(clip.samples - position, count - done) : 0;
    if (inside >= lanes) {
      const std::int64_t stride = samples.stride(0);
      const Sample* from = samples.address(position);
      for (int i = 0; i + lanes <= inside; i += lanes, done += lanes) {
        Vector values = load_floats(from + i * stride, stride, lanes);
        if (emphasis != 0)
          values = hn::NegMulAdd(load_floats(from + (i - 1) * stride, stride, lanes),
                                 splat(emphasis), values);
        store_floats(hn::Mul(values, splat(scale)), to + done);
      }
    } else {
      const int n = tables.framing.source(clip, position);
      float value = n >= 0 ? static_cast<float>(samples(n)) : 0;
      if (emphasis != 0 && n >= 1) value -= emphasis * static_cast<float>(samples(n - 1));
      to[done++] = value * scale;
    }
  }
}

/// The sum of a sparse row's weights times `values`.
HWY_INLINE Vector dot(const SparseView& matrix, int row, const Vector* values) {
  const SparseRow run = matrix.rows[row];
  const float* weight = matrix.weights + run.first_weight;
  Vector sums[] = {splat(0), splat(0)};
  values += run.first_column;
  for (int i = 0; i < run.columns; i += row_quantum) {
    for (int j = 0; j < row_quantum; ++j)
      sums[j % 2] = hn::MulAdd(values[i + j], splat(weight[i + j]), sums[j % 2]);
  }
  return hn::Add(sums[0], sums[1]);
}

HWY_INLINE Vector power_of(Point bin) {
  return hn::MulAdd(bin.re, bin.re, hn::Mul(bin.im, bin.im));
}

class ChunkFrames {
 public:
  ChunkFrames(const MelSource<Host>& from, const Chunk& frames, const MelScratch& memory)
      : source(from),
        tables(from.tables),
        chunk(frames),
        scratch(memory),
        points(reinterpret_cast<Point*>(memory.points)),
        bins(reinterpret_cast<Point*>(memory.bins)),
        spectrum(reinterpret_cast<Vector*>(memory.spectrum)),
        mel(reinterpret_cast<Vector*>(memory.mel)) {
    std::fill_n(memory.spectrum + tables.framing.bins() * lanes, row_quantum * lanes, 0.0F);
    if (!source.is_stored) stage_samples();
  }

  /// The hops that the chunk's frames cover, if its last vector of them were full.
  int hops() const {
    return round_up(
        ceil_div(tables.framing.span(round_up(chunk.frames, lanes)), tables.framing.hop_length),
        lanes);
  }

  /// The vector of frames from `frame` in a [B,rows,F] view.
  template <class AnyTensor>
  auto window_of(const AnyTensor& view, int frame) const {
    return view[chunk.item].sliced(1, chunk.first_frame + frame,
                                   chunk.first_frame + std::min(frame + lanes, chunk.frames));
  }

  /// Reads a vector for each row, with zeros in spare lanes. They are `step` vectors apart.
  static void read(const RealInput<2, Host>& from, float* to, int step = 1) {
    const Matrix vectors(to, {from.extent(0), lanes}, {std::int64_t{step} * lanes, 1});
    convert(from, vectors);
    fill(vectors.sliced(1, from.extent(1), lanes), 0);
  }

  static void write(const float* from, Matrix to, int step = 1) {
    convert(HostView<const float, 2>(from, to.shape(), {std::int64_t{step} * lanes, 1}), to);
  }

  /// Calls `use(n, row, column)` for each sample n of the frames from `frame`, with its place in
  /// the phases.
  template <class Use>
  HWY_INLINE void for_each_sample(int frame, Use use) const {
    const Framing framing = tables.framing;
    for (int first = 0, hop = frame; first < framing.n_fft; first += framing.hop_length, ++hop) {
      const int count = std::min(framing.hop_length, framing.n_fft - first);
      for (int phase = 0; phase < count; ++phase) use(first + phase, phase, hop);
    }
  }

  /// The bytes of audio that the next chunk will stage for its frames from `frame`. They may lie
  /// past the clip, so they are only for prefetching.
  struct Upcoming {
    const std::byte* clip = nullptr;
    std::int64_t offset = 0;
    std::int64_t bytes = 0;
  };

  Upcoming upcoming(int frame) const {
    if (source.is_stored || source.audio.stride(1) != 1) return {};
    return source.audio.visit([&](auto audio) {
      const auto hop_bytes = tables.framing.hop_length * std::int64_t{sizeof(*audio.data())};
      return Upcoming{reinterpret_cast<const std::byte*>(audio.address(chunk.item, 0)),
                      (chunk.first_frame + chunk.frames + frame) * hop_bytes, lanes * hop_bytes};
    });
  }

  /// Fills `spectrum`, and if asked `bins`, for the frames from `frame`.
  template <bool keeps_bins>
  void analyze(int frame) const {
    if (source.is_stored) return read(window_of(source.stored, frame), scratch.spectrum);
    // Vector stores may alias anything, so what the loops read is copied to locals.
    const auto keep = [magnitude = tables.magnitude, all_bins = bins, linear = spectrum](
                          int k, Point bin) HWY_ATTR {
      if (keeps_bins) all_bins[k] = bin;
      linear[k] = linear_of(magnitude, power_of(bin));
    };
    const auto windowed = [phases = scratch.phases, window = tables.window](int n, int row,
                                                                            int column) HWY_ATTR {
      return hn::Mul(load_floats(phases.address(row, column)), splat(window[n]));
    };
    const int n_fft = tables.framing.n_fft;
    const FftView fft_tables = tables.fft;
    if (is_fast_fft(n_fft)) {
      auto* samples = reinterpret_cast<Vector*>(points);
      for_each_sample(frame, [=](int n, int row, int column)
                                 HWY_ATTR { samples[n] = windowed(n, row, column); });
      real_fft(points, n_fft, fft_tables, keep);
    } else {
      for_each_sample(frame, [=, to = points](int n, int row, int column) HWY_ATTR {
        to[n] = {windowed(n, row, column), splat(0)};
      });
      const Point* found = general_fft(points, n_fft, fft_tables);
      for (int k = 0; k <= n_fft / 2; ++k) keep(k, found[k]);
    }
  }

  const MelSource<Host>& source;
  const MelTables& tables;
  const Chunk chunk;
  const MelScratch& scratch;
  Point* const points;
  Point* const bins;
  Vector* const spectrum;
  Vector* const mel;

 private:
  void stage_samples() const {
    const std::int64_t hop_length = tables.framing.hop_length;
    const int span = tables.framing.span(chunk.frames);
    source.audio.visit([&](auto audio) {
      pad_samples(tables, audio[chunk.item], chunk.clip, tables.framing.start(chunk.first_frame),
                  span, scratch.padded);
    });
    // Spare lanes are discarded, but leftovers in them could be slow subnormals.
    std::fill_n(scratch.padded + span, hops() * hop_length + lanes - span, 0.0F);
    // Phases past the hop repeat the next hop's, so that every square is whole.
    convert(Matrix(scratch.padded, {round_up(hop_length, lanes), hops()}, {1, hop_length}),
            scratch.phases);
  }
};

}  // namespace fasttts::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
