// A real FFT by a team of lanes within a warp, with one exchange through shared memory.
//
// The n_fft samples are taken as `half` complex points, and half = points * lanes. Each lane
// transforms its own `points`; the team transposes; each lane transforms columns of `lanes`. Before
// and after, lane j holds elements j, j + lanes, j + 2 lanes, ..., so that every access to shared
// memory is to consecutive words. For n_fft = 1024 a team is 16 lanes with 32 points each.
#pragma once

#include "spectrogram/samples.cuh"
#include "spectrogram/thread_fft.cuh"

namespace fasttts::detail {

/// With `inverts`, the scratch also has room for the frames that `synthesize` makes.
template <int n_fft, bool inverts>
struct WarpFft {
  static constexpr int half = n_fft / 2;
  static constexpr int lanes = half >= 1024 ? 32 : half >= 256 ? 16 : half >= 64 ? 8 : 4;
  static constexpr int points = half / lanes;
  static constexpr int teams = simt::warp_size / lanes;
  static constexpr int min_blocks = points <= 32 && !inverts ? 2 : 1;
  /// At 4,096 points the plan's tables would not fit beside the samples in sm_75's 64 KiB.
  static constexpr bool caches_tables = n_fft < 4096;

  // A warp's scratch holds the exchange, and then its teams' magnitudes. The three pitches keep
  // these free of bank conflicts: float4 reads of eight rows of the exchange, a warp's writes of
  // magnitudes, and float4 reads of one bin from eight successive frames.
  static constexpr int exchange_pitch = simt::warp_size + (lanes == 4 ? 8 : 4);
  static constexpr int spectrum_pitch = round_up(half, 32) + lanes;
  static constexpr int scratch_pitch =
      round_up(
          simt::max((points * exchange_pitch), (teams * (inverts ? n_fft + 32 : spectrum_pitch))),
          32) +
      4;

  simt::SharedArray<Complex> twiddles;  ///< [points, lanes]: exp(-2 pi i row column / half)
  simt::SharedArray<Complex> roots;     ///< [half / 2]: exp(-2 pi i k / n_fft)
  simt::SharedArray<float> scratch;     ///< [warps, scratch_pitch]

  static WarpFft place(simt::SharedLayout& layout, std::int64_t warps) {
    const auto twiddles = layout.take<Complex>(half);
    const auto roots = layout.take<Complex>(half / 2);
    return {twiddles, roots, layout.take<float>(warps * scratch_pitch)};
  }

  static FASTTTS_DEVICE int team_lane() { return simt::thread_index() & (lanes - 1); }

  /// The frame, counted through the block, that this thread's team transforms.
  static FASTTTS_DEVICE int team_index() { return simt::thread_index() / lanes; }

  /// Bins 0 to `half` of a team's frame, and then three zeros.
  FASTTTS_DEVICE float* spectrum_of(int team) const {
    return scratch.get() + team / teams * scratch_pitch + team % teams * spectrum_pitch;
  }

  /// The whole block calls this once, before a barrier.
  FASTTTS_DEVICE void fill_tables() const {
    for (int i = simt::thread_index(); i < half; i += simt::block_size()) {
      simt::store(twiddles.get() + i, root_of_unity(2 * (i / lanes) * (i % lanes)));
      if (i < half / 2) simt::store(roots.get() + i, root_of_unity(i));
    }
  }

  /// Whether this warp has any of a tile's valid frames. Only then does it call what follows.
  static FASTTTS_DEVICE bool takes_part(int valid) { return simt::warp_index() * teams < valid; }

  /// A lane's bins: k = lane + i * lanes, half - k, and in lane 0 also half / 2.
  struct Bins {
    Complex low[points / 2];
    Complex high[points / 2];
    Complex middle;
  };

  FASTTTS_DEVICE void analyze(const Frames& frames, Bins& bins) const {
    Complex z[points];
    frames.load_points<lanes>(team_index(), team_lane(), z);
    transform(z);

    // Bins k and half - k of the complex FFT hold the spectra of the even and the odd samples.
    // They sit in mirrored lanes and mirrored registers, except in lane 0, which has both.
    const int lane = team_lane();
    FASTTTS_UNROLL
    for (int i = 0; i < points / 2; ++i) {
      const Complex high = mirrored(z[(points - i) % points], z[points - 1 - i]).conjugate();
      const Complex difference = z[i] - high;
      const Complex even = z[i] + high;
      const Complex odd =
          Complex{difference.im, -difference.re} * simt::load(roots.get() + lane + i * lanes);
      bins.low[i] = even + odd;
      bins.high[i] = (even - odd).conjugate();
    }
    bins.middle = (z[points / 2] + z[points / 2]).conjugate();
    if (lane > 0 && lane < 4) simt::store(spectrum_of(team_index()) + half + lane, 0);
  }

  /// Calls `use(frame, k, bin)`, which may change the bin. The frame may be past the valid ones.
  template <class Use>
  FASTTTS_DEVICE void for_each_bin(const Frames& /*frames*/, Bins& bins, Use use) const {
    FASTTTS_UNROLL
    for (int i = 0; i < points / 2; ++i) {
      const int k = team_lane() + i * lanes;
      use(team_index(), k, bins.low[i]);
      use(team_index(), half - k, bins.high[i]);
    }
    if (team_lane() == 0) use(team_index(), half / 2, bins.middle);
  }

  /// The adjoint of `analyze`. Its result replaces the spectra.
  FASTTTS_DEVICE void synthesize(const Frames& frames, Bins& bins) const {
    // An inverse FFT is a forward one between two conjugations.
    const int lane = team_lane();
    Complex z[points];
    FASTTTS_UNROLL
    for (int i = 0; i < points / 2; ++i) {
      const Complex root = simt::load(roots.get() + lane + i * lanes);
      const Complex even = bins.low[i] + bins.high[i].conjugate();
      const Complex odd = (bins.low[i] - bins.high[i].conjugate()) * Complex{root.im, root.re};
      z[i] = (even + odd).conjugate();
      bins.high[i] = even - odd;
    }
    if (lane == 0) z[0] = z[0] + bins.high[0];
    FASTTTS_UNROLL
    for (int i = 0; i < points / 2; ++i) {
      z[points - 1 - i] = mirrored(
          i + 1 < points / 2 ? bins.high[(i + 1) % (points / 2)] : bins.middle + bins.middle,
          bins.high[i]);
    }
    simt::sync_warp();
    transform(z);
    FASTTTS_UNROLL
    for (int i = 0; i < points; ++i) {
      const int n = 2 * (lane + i * lanes);
      const auto window = simt::load(simt::as_pack<2>(frames.window + n));
      simt::store(simt::as_pack<2>(frame_of(team_index()) + n),
                  {z[i].re * window[0], -z[i].im * window[1]});
    }
  }

  /// A sample that `synthesize` made, after a barrier.
  FASTTTS_DEVICE float sample(int frame, int n) const { return simt::load(frame_of(frame) + n); }

  FASTTTS_DEVICE float* frame_of(int team) const {
    return scratch.get() + team / teams * scratch_pitch + team % teams * (n_fft + 2 * lanes % 32);
  }

  /// Lane 0 of a team gets its `own`, and lane j gets the `other` of lane -j.
  static FASTTTS_DEVICE Complex mirrored(Complex own, Complex other) {
    const int lane = team_lane();
    const int mirror = simt::lane_index() - lane + (-lane & (lanes - 1));
    const float re = simt::shuffle(lane == 0 ? own.re : other.re, mirror);
    return {re, simt::shuffle(lane == 0 ? own.im : other.im, mirror)};
  }

  /// The complex FFT of `half` points, in place.
  FASTTTS_DEVICE void transform(Complex (&z)[points]) const {
    Complex rows[points];
    thread_fft<points>(z, rows);
    FASTTTS_UNROLL
    for (int row = 1; row < points; ++row) {
      rows[row] = rows[row] * simt::load(twiddles.get() + row * lanes + team_lane());
    }

    // One component at a time, which halves the scratch.
    exchange<&Complex::re>(rows);
    exchange<&Complex::im>(rows);

    constexpr int columns = points / lanes;
    FASTTTS_UNROLL
    for (int column = 0; column < columns; ++column) {
      Complex bins[lanes];
      thread_fft<lanes>(rows + column * lanes, bins);
      FASTTTS_UNROLL
      for (int bin = 0; bin < lanes; ++bin) z[column + bin * columns] = bins[bin];
    }
  }

  /// Lane j gives row r of column j, and gets all of rows j, j + lanes, ...
  template <float Complex::*part>
  FASTTTS_DEVICE void exchange(Complex (&values)[points]) const {
    float* matrix = scratch.get() + simt::thread_index() / simt::warp_size * scratch_pitch;
    FASTTTS_UNROLL
    for (int row = 0; row < points; ++row) {
      simt::store(matrix + row * exchange_pitch + simt::lane_index(), values[row].*part);
    }
    simt::sync_warp();
    const float* own = matrix + team_lane() * exchange_pitch + (simt::lane_index() - team_lane());
    FASTTTS_UNROLL
    for (int i = 0; i < points; i += 4) {
      const auto four =
          simt::load(simt::as_pack<4>(own + (i - i % lanes) * exchange_pitch + i % lanes));
      FASTTTS_UNROLL
      for (int j = 0; j < 4; ++j) values[i + j].*part = four[j];
    }
    simt::sync_warp();
  }

  static FASTTTS_DEVICE Complex root_of_unity(int k) {
    Complex root{};
    simt::sincospi(static_cast<float>(k) * (-2.0F / n_fft), &root.im, &root.re);
    return root;
  }
};

}  // namespace fasttts::detail
