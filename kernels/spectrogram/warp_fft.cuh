// The fast FFT. A team of lanes takes a frame's n_fft real samples as n_fft / 2 complex points.
#pragma once

#include "spectrogram/samples.cuh"
#include "spectrogram/team_fft.cuh"

namespace fasttts::detail {

template <int n_fft>
struct WarpFft {
  static constexpr int half = n_fft / 2;
  using Team = TeamFft<half>;
  static constexpr int lanes = Team::lanes;
  static constexpr int teams = Team::teams;
  static constexpr int pairs = Team::bins_per_lane / 2;

  /// Two blocks of 256 threads leave each thread 128 registers. That is room for 32 points, and
  /// at 800 a lane has 40.
  static constexpr int max_threads = n_fft == 800 ? 192 : 256;
  static constexpr int most_blocks = n_fft < 4096 ? 2 : 1;
  /// Before sm_80 shared memory holds one block of the larger sizes, which may as well have all the
  /// registers. So this is for launch bounds, and `most_blocks` is for the host.
  static constexpr int min_blocks = simt::copies_are_asynchronous || n_fft < 1024 ? most_blocks : 1;
  /// At 4,096 points the plan's tables would not fit beside the samples in sm_75's 64 KiB.
  static constexpr bool caches_tables = n_fft < 4096;
  static constexpr bool takes_stored_spectra = false;

  // A warp's scratch holds its teams' matrix, and then their magnitudes. These pitches spread two
  // accesses over the banks: a warp's writes of magnitudes, and float4 reads of one bin from eight
  // successive frames.
  static constexpr int spectrum_pitch = round_up(half, 32) + round_up(lanes, 4);
  static constexpr int scratch_pitch =
      round_up(simt::max(Team::matrix_size, (teams * spectrum_pitch)), 32) + 4;

  simt::SharedArray<Complex> twiddles;  ///< [half]
  simt::SharedArray<Complex> roots;     ///< [half / 2]: exp(-2 pi i k / n_fft)
  simt::SharedArray<float> scratch;     ///< [warps, scratch_pitch]

  static WarpFft place(simt::SharedLayout& layout, std::int64_t warps) {
    const auto twiddles = layout.take<Complex>(half);
    const auto roots = layout.take<Complex>(half / 2);
    return {twiddles, roots, layout.take<float>(warps * scratch_pitch)};
  }

  static FASTTTS_DEVICE int warp() { return simt::thread_index() / simt::warp_size; }

  /// The frame, counted through the block, that this thread's team transforms.
  static FASTTTS_DEVICE int own_frame() { return warp() * teams + Team::team(); }

  FASTTTS_DEVICE Team team() const {
    return {twiddles.get(), scratch.get() + warp() * scratch_pitch};
  }

  /// Bins 0 to `half` of a frame, and then three zeros.
  FASTTTS_DEVICE float* spectrum_of(int frame) const {
    return scratch.get() + frame / teams * scratch_pitch + frame % teams * spectrum_pitch;
  }

  /// The whole block calls this once, before a barrier.
  FASTTTS_DEVICE void fill_tables() const {
    FASTTTS_ROLLED
    for (int i = simt::thread_index(); i < half; i += simt::block_size()) {
      simt::store(twiddles.get() + i, Team::twiddle(i));
      if (i < half / 2) simt::store(roots.get() + i, root_of_unity<n_fft>(i));
    }
  }

  /// Whether this warp has any of a tile's valid frames. Only then does it call `analyze` and
  /// `for_each_bin`.
  static FASTTTS_DEVICE bool takes_part(int valid) { return simt::warp_index() * teams < valid; }

  /// A lane's bins: k = lane + i * lanes, half - k, and in lane 0 also half / 2.
  struct Bins {
    /// `synthesize` leaves its points here too. An array of their own would double the registers,
    /// since warps that take no part would fill it while the bins are still live.
    Complex values[Team::rows];
    Complex middle;

    constexpr Complex& low(int i) { return values[i]; }
    constexpr Complex& high(int i) { return values[pairs + i]; }
  };

  FASTTTS_DEVICE void analyze(const Frames& frames, Bins& bins) const {
    Complex points[Team::rows];
    frames.load_points<Team::columns>(own_frame(), Team::column(), points);
    Complex z[2 * pairs];
    team().transform(points, z);

    // Bins k and half - k of the complex FFT hold the spectra of the even and the odd samples.
    // They sit in mirrored lanes and mirrored registers, except in lane 0, which has both.
    const int lane = Team::lane();
    FASTTTS_UNROLL
    for (int i = 0; i < pairs; ++i) {
      const Complex high =
          mirrored(z[i == 0 ? 0 : 2 * pairs - i], z[2 * pairs - 1 - i]).conjugate();
      const Complex difference = z[i] - high;
      const Complex even = z[i] + high;
      const Complex odd =
          Complex{difference.im, -difference.re} * simt::load(roots.get() + lane + i * lanes);
      bins.low(i) = even + odd;
      bins.high(i) = (even - odd).conjugate();
    }
    bins.middle = (z[pairs] + z[pairs]).conjugate();
    if (lane > 0 && lane < 4) simt::store(spectrum_of(own_frame()) + half + lane, 0);
  }

  /// Calls `use(frame, k, bin)`, which may change the bin. The frame may be past the valid ones.
  template <class Use>
  FASTTTS_DEVICE void for_each_bin(const Frames& /*frames*/, Bins& bins, Use use) const {
    if (!Team::has_bins()) return;
    // Else the compiler would keep each k in a register of its own, from one tile to the next.
    const int lane = simt::opaque(Team::lane());
    FASTTTS_UNROLL
    for (int i = 0; i < pairs; ++i) {
      const int k = lane + i * lanes;
      use(own_frame(), k, bins.low(i));
      use(own_frame(), half - k, bins.high(i));
    }
    if (lane == 0) use(own_frame(), half / 2, bins.middle);
  }

  /// The adjoint of `analyze`. The whole block calls it, and after a barrier the staged samples
  /// have been replaced by their gradient.
  FASTTTS_DEVICE void synthesize(const Frames& frames, Bins& bins) const {
    frames.clear();
    // An inverse FFT is a forward one between two conjugations.
    if (takes_part(frames.valid)) {
      Complex z[2 * pairs];
      join_conjugates(bins, z);
      simt::sync_warp();  // The matrix overwrites the spectra.
      team().transform_transposed(z, bins.values);
    }
    frames.overlap_add<Team::columns>(Team::has_column() ? own_frame() : frames.valid,
                                      Team::column(), bins.values);
  }

  /// From the bins of the real FFT, back to the conjugates of those of the complex one.
  FASTTTS_DEVICE void join_conjugates(Bins& bins, Complex (&z)[2 * pairs]) const {
    const int lane = Team::lane();
    FASTTTS_UNROLL
    for (int i = 0; i < pairs; ++i) {
      const Complex root = simt::load(roots.get() + lane + i * lanes);
      const Complex even = bins.low(i) + bins.high(i).conjugate();
      const Complex odd = (bins.low(i) - bins.high(i).conjugate()) * Complex{root.im, root.re};
      z[i] = (even + odd).conjugate();
      bins.high(i) = even - odd;
    }
    if (lane == 0) z[0] = z[0] + bins.high(0);
    FASTTTS_UNROLL
    for (int i = 0; i < pairs; ++i) {
      z[2 * pairs - 1 - i] =
          mirrored(i + 1 < pairs ? bins.high(i + 1) : bins.middle + bins.middle, bins.high(i));
    }
  }

  /// Lane 0 of a team gets its `own`, and lane j gets the `other` of lane -j.
  static FASTTTS_DEVICE Complex mirrored(Complex own, Complex other) {
    const int lane = Team::lane();
    const int mirror = Team::team() * lanes + (lanes - lane) % lanes;
    const float re = simt::shuffle(lane == 0 ? own.re : other.re, mirror);
    return {re, simt::shuffle(lane == 0 ? own.im : other.im, mirror)};
  }
};

}  // namespace fasttts::detail
