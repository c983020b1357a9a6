// A complex FFT by a team of lanes within a warp, with one exchange through shared memory.
//
// The points form a matrix of rows x columns. Each lane transforms a column, the team transposes,
// and each lane transforms whole rows. Lane j starts with points j, j + columns, ..., and ends with
// bins j, j + lanes, ..., so that every access to shared memory is to consecutive words. For 512
// points a team is 16 lanes with 32 points each.
#pragma once

#include "spectrogram/thread_fft.cuh"

namespace fasttts::detail {

/// `columns` is at most `lanes`, and the number of rows is a multiple of `lanes`.
struct TeamShape {
  int lanes;
  int columns;
};

/// Sizes with odd factors leave some lanes idle. These shapes leave the fewest, of those whose
/// points fit in the registers of two blocks.
constexpr TeamShape team_shape(int size) {
  if (size == 200 || size == 400) return {10, 10};
  if (size == 600) return {30, 20};
  if (size == 640) return {32, 20};
  const int lanes = size >= 1024 ? 32 : size >= 256 ? 16 : size >= 64 ? 8 : 4;
  return {lanes, lanes};
}

/// exp(-2 pi i k / n)
template <int n>
FASTTTS_DEVICE Complex root_of_unity(int k) {
  const auto numerator = static_cast<float>(-2 * k);
  const float half_turns = numerator * (1.0F / n);
  Complex root{};
  simt::sincospi(half_turns, &root.im, &root.re);
  if constexpr (is_power_of_two(n)) return root;
  // The quotient was rounded, so the root is rotated by the angle that this lost.
  const float lost = fmaf(-half_turns, n, numerator) * static_cast<float>(pi / n);
  return {fmaf(-lost, root.im, root.re), fmaf(lost, root.re, root.im)};
}

template <int size>
struct TeamFft {
  static constexpr int lanes = team_shape(size).lanes;
  static constexpr int columns = team_shape(size).columns;
  static constexpr int rows = size / columns;
  static constexpr int rows_per_lane = rows / lanes;
  static constexpr int bins_per_lane = size / lanes;
  static constexpr int teams = simt::warp_size / lanes;
  static_assert(columns <= lanes && rows_per_lane * lanes * columns == size);

  /// A lane moves its rows in vectors of this many floats. The pitch keeps those of neighboring
  /// lanes in different banks.
  static constexpr int width = columns % 4 == 0 ? 4 : 1;
  static constexpr int matrix_pitch = simt::warp_size + (lanes == 4 ? 8 : width);
  static constexpr int matrix_size = rows * matrix_pitch;

  const Complex* twiddles;  ///< [rows, columns]: exp(-2 pi i row column / size)
  float* matrix;            ///< The warp's own [rows, matrix_pitch]

  static FASTTTS_DEVICE Complex twiddle(int index) {
    return root_of_unity<size>((index / columns) * (index % columns));
  }

  /// Lanes beyond a warp's last team repeat the work of its last lane, and store nothing.
  static FASTTTS_DEVICE bool has_bins() { return simt::lane_index() < teams * lanes; }
  static FASTTTS_DEVICE int working_lane() {
    return simt::min(simt::lane_index(), teams * lanes - 1);
  }
  static FASTTTS_DEVICE int team() { return working_lane() / lanes; }
  static FASTTTS_DEVICE int lane() { return working_lane() % lanes; }

  /// Likewise, lanes beyond a team's last column repeat that one.
  static FASTTTS_DEVICE bool has_column() { return has_bins() && lane() < columns; }
  static FASTTTS_DEVICE int column() { return simt::min(lane(), columns - 1); }

  FASTTTS_DEVICE void transform(const Complex (&points)[rows],
                                Complex (&bins)[bins_per_lane]) const {
    Complex in_column[rows];
    thread_fft<rows>(points, in_column);
    apply_twiddles(in_column);

    // One component at a time, which halves the matrix.
    Complex in_rows[bins_per_lane];
    column_to_rows<&Complex::re>(in_column, in_rows);
    column_to_rows<&Complex::im>(in_column, in_rows);

    FASTTTS_UNROLL
    for (int row = 0; row < rows_per_lane; ++row) {
      Complex found[columns];
      thread_fft<columns>(in_rows + row * columns, found);
      FASTTTS_UNROLL
      for (int i = 0; i < columns; ++i) bins[row + i * rows_per_lane] = found[i];
    }
  }

  /// The same steps in reverse order. The DFT's matrix is symmetric, so this is also a forward FFT,
  /// from the layout of the bins to that of the points.
  FASTTTS_DEVICE void transform_transposed(const Complex (&bins)[bins_per_lane],
                                           Complex (&points)[rows]) const {
    Complex in_rows[bins_per_lane];
    FASTTTS_UNROLL
    for (int row = 0; row < rows_per_lane; ++row)
      thread_fft<columns, rows_per_lane>(bins + row, in_rows + row * columns);

    Complex in_column[rows];
    rows_to_column<&Complex::re>(in_rows, in_column);
    rows_to_column<&Complex::im>(in_rows, in_column);

    apply_twiddles(in_column);
    thread_fft<rows>(in_column, points);
  }

  FASTTTS_DEVICE void apply_twiddles(Complex (&in_column)[rows]) const {
    FASTTTS_UNROLL
    for (int row = 1; row < rows; ++row)
      in_column[row] = in_column[row] * simt::load(twiddles + row * columns + column());
  }

  /// Lane j holds rows j, j + lanes, ... one after another. This is their vector from element i.
  FASTTTS_DEVICE simt::Pack<float, width>* row_vector(int i) const {
    float* first = matrix + lane() * matrix_pitch + team() * lanes;
    return simt::as_pack<width>(first + i / columns * lanes * matrix_pitch + i % columns);
  }

  template <float Complex::*part>
  FASTTTS_DEVICE void column_to_rows(const Complex (&in_column)[rows],
                                     Complex (&in_rows)[bins_per_lane]) const {
    FASTTTS_UNROLL
    for (int row = 0; row < rows; ++row)
      simt::store(matrix + row * matrix_pitch + simt::lane_index(), in_column[row].*part);
    simt::sync_warp();
    FASTTTS_UNROLL
    for (int i = 0; i < bins_per_lane; i += width) {
      const auto vector = simt::load(row_vector(i));
      FASTTTS_UNROLL
      for (int j = 0; j < width; ++j) in_rows[i + j].*part = vector[j];
    }
    simt::sync_warp();
  }

  template <float Complex::*part>
  FASTTTS_DEVICE void rows_to_column(const Complex (&in_rows)[bins_per_lane],
                                     Complex (&in_column)[rows]) const {
    if (has_bins()) {
      FASTTTS_UNROLL
      for (int i = 0; i < bins_per_lane; i += width) {
        simt::Pack<float, width> vector{};
        FASTTTS_UNROLL
        for (int j = 0; j < width; ++j) vector[j] = in_rows[i + j].*part;
        simt::store(row_vector(i), vector);
      }
    }
    simt::sync_warp();
    FASTTTS_UNROLL
    for (int row = 0; row < rows; ++row)
      in_column[row].*part = simt::load(matrix + row * matrix_pitch + team() * lanes + column());
    simt::sync_warp();
  }
};

}  // namespace fasttts::detail
