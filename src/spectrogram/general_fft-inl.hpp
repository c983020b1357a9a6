// The FFT for any size, as fft_tables.hpp describes it, with one frame in each SIMD lane.
// Included once for each SIMD target.
#if defined(FASTTTS_SPECTROGRAM_GENERAL_FFT_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FASTTTS_SPECTROGRAM_GENERAL_FFT_INL
#undef FASTTTS_SPECTROGRAM_GENERAL_FFT_INL
#else
#define FASTTTS_SPECTROGRAM_GENERAL_FFT_INL
#endif

#include <hwy/highway.h>

#include <utility>

#include "spectrogram/fft-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fasttts::detail::HWY_NAMESPACE {

template <int radix>
void stockham_pass(const Point* HWY_RESTRICT from, Point* HWY_RESTRICT to, int stride,
                   const FftView& tables) {
  const int count = tables.points / radix;
  Complex roots[radix];
  for (int k = 0; k < radix; ++k) roots[k] = tables.roots[k * count];
  for (int first = 0; first < count; first += stride) {
    for (int n = 0; n < stride; ++n) {
      Point x[radix];
      for (int i = 0; i < radix; ++i) x[i] = from[first + n + i * count];
      small_dft(x, roots);
      to[first * radix + n] = x[0];
      for (int k = 1; k < radix; ++k)
        to[first * radix + n + k * stride] = rotate(x[k], tables.roots[first * k]);
    }
  }
}

/// The result is in `points` on return, which may have been swapped with `spare`.
inline void stockham_fft(Point*& points, Point*& spare, const FftView& tables) {
  for (int stride = 1; stride < tables.points; std::swap(points, spare)) {
    const int radix = next_radix(tables.points / stride);
    switch (radix) {
      case 2: stockham_pass<2>(points, spare, stride, tables); break;
      case 3: stockham_pass<3>(points, spare, stride, tables); break;
      case 4: stockham_pass<4>(points, spare, stride, tables); break;
      case 5: stockham_pass<5>(points, spare, stride, tables); break;
      default: stockham_pass<7>(points, spare, stride, tables);
    }
    stride *= radix;
  }
}

/// Transforms the first n_fft of `points`, which has room for 2 * tables.points, and returns where
/// the bins are.
inline const Point* general_fft(Point* points, int n_fft, const FftView& tables) {
  Point* spare = points + tables.points;
  if (tables.chirp != nullptr) {
    for (int n = 0; n < tables.points; ++n)
      points[n] = n < n_fft ? rotate(points[n], tables.chirp[n]) : Point{splat(0), splat(0)};
    stockham_fft(points, spare, tables);
    // The inverse FFT is the forward one between two conjugations.
    for (int n = 0; n < tables.points; ++n)
      points[n] = conjugate(rotate(points[n], tables.response[n]));
  }
  stockham_fft(points, spare, tables);
  for (int n = 0; tables.chirp != nullptr && n < n_fft; ++n)
    points[n] = rotate(conjugate(points[n]), tables.chirp[n]);
  return points;
}

}  // namespace fasttts::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
