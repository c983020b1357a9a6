// A real FFT by a team of lanes within a warp, with one exchange through shared memory.
//
// The n_fft samples are taken as `half` complex points, and half = points * lanes. Each lane
// transforms its own `points`; the team transposes; each lane transforms columns of `lanes`. Before
// and after, lane j holds elements j, j + lanes, j + 2 lanes, ..., so that every access to shared
// memory is to consecutive words. For n_fft = 1024 a team is 16 lanes with 32 points each.
#pragma once

#include "spectrogram/thread_fft.cuh"

namespace fasttts::detail {

template <int n_fft>
struct WarpFft {
  static constexpr int half = n_fft / 2;
  static constexpr int lanes = half >= 1024 ? 32 : half >= 256 ? 16 : half >= 64 ? 8 : 4;
  static constexpr int points = half / lanes;
  static constexpr int teams = simt::warp_size / lanes;

  // A warp's scratch holds the exchange, and then its teams' magnitudes. The three pitches keep
  // these free of bank conflicts: float4 reads of eight rows of the exchange, a warp's writes of
  // magnitudes, and float4 reads of one bin from eight successive frames.
  static constexpr int exchange_pitch = simt::warp_size + (lanes == 4 ? 8 : 4);
  static constexpr int spectrum_pitch = round_up(half, 32) + lanes;
  static constexpr int scratch_pitch =
      round_up(simt::max(points * exchange_pitch, teams* spectrum_pitch), 32) + 4;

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

  /// Writes sqrt(|2 X[k]|^2 + epsilon) to the team's spectrum. The whole warp calls it.
  FASTTTS_DEVICE void magnitudes(Complex (&z)[points], float epsilon) const {
    transform(z);

    // Bins k and half - k of the complex FFT hold the spectra of the even and the odd samples.
    // They sit in mirrored lanes and mirrored registers, except in lane 0, which has both.
    const int lane = team_lane();
    const int mirror_lane = simt::lane_index() - lane + (-lane & (lanes - 1));
    float* spectrum = spectrum_of(team_index());
    FASTTTS_UNROLL
    for (int i = 0; i < points / 2; ++i) {
      const int k = lane + i * lanes;
      const Complex low = z[i];
      const Complex own = z[(points - i) % points];
      const Complex other = z[points - 1 - i];
      const Complex high{simt::shuffle(lane == 0 ? own.re : other.re, mirror_lane),
                         simt::shuffle(lane == 0 ? own.im : other.im, mirror_lane)};
      const Complex even{low.re + high.re, low.im - high.im};
      const Complex odd = Complex{low.im + high.im, high.re - low.re} * simt::load(roots.get() + k);
      simt::store(spectrum + k, magnitude(even + odd, epsilon));
      simt::store(spectrum + half - k, magnitude(even - odd, epsilon));
    }
    const float middle = magnitude(z[points / 2] + z[points / 2], epsilon);
    if (lane == 0) simt::store(spectrum + half / 2, middle);
    if (lane > 0 && lane < 4) simt::store(spectrum + half + lane, 0);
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

  static FASTTTS_DEVICE float magnitude(Complex bin, float epsilon) {
    return simt::approximate_sqrt(fmaf(bin.re, bin.re, fmaf(bin.im, bin.im, epsilon)));
  }
};

}  // namespace fasttts::detail
