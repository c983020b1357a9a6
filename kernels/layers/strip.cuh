// What a warp takes of a tile at a time: a few rows, with a few frames of each in a lane.
// src/layers/tiles/tiles.hpp describes a strip.
#pragma once

#include "core/loops/dropout.cuh"
#include "layers/reals.cuh"

namespace fasttts::detail::tiles {

using loops::Operand;

/// A warp's rows are this far apart, and so start at the same place in a sector of memory.
inline constexpr int tile_warps = 16;

/// A warp's rows, or the lines that hold them. Where the tile has too few, the first stands in for
/// the others: its thread then stores the same values twice, and no access needs a test of its row.
template <int size>
struct Rows {
  int first;
  int count;

  constexpr int operator[](int row) const { return first + (row < count ? row * tile_warps : 0); }

  friend constexpr Rows operator+(int line, Rows rows) { return {line + rows.first, rows.count}; }
};

/// A lane's frames are a warp apart. Element `row * frames + k` of a `Real` is its frame k.
template <int rows, int frames>
struct Strip {
  static constexpr int size = rows * frames;
  using Real = Reals<size>;

  int item;
  Rows<rows> channels;
  int frame;  ///< This lane's first
  bool is_in_line[frames];
  bool is_in_tensor[frames];
  float* column;
  int pitch;

  FASTTTS_DEVICE Real load(const Operand& operand) const {
    Real real;
    if (operand.data != nullptr) loops::load_each(operand.element, accesses(operand), real.values);
    return real;
  }

  FASTTTS_DEVICE void store(const Operand& operand, const Real& real) const {
    if (operand.data != nullptr) loops::store_each(operand.element, accesses(operand), real.values);
  }

  /// A line that all the rows share.
  FASTTTS_DEVICE Real read(int line, int offset = 0) const {
    const auto shared = Reals<frames>::of([&](int k) { return cell(line, k, offset); });
    return Real::of([&](int i) { return shared[i % frames]; });
  }

  FASTTTS_DEVICE Real read(Rows<rows> lines, int offset = 0) const {
    return Real::of([&](int i) { return cell(lines[i / frames], i % frames, offset); });
  }

  FASTTTS_DEVICE void write(Rows<rows> lines, const Real& real) const {
    FASTTTS_UNROLL
    for (int i = 0; i < size; ++i) set_cell(lines[i / frames], i % frames, real.values[i]);
  }

  FASTTTS_DEVICE void set_cell(int line, int k, float value) const {
    simt::store_if(is_in_line[k], column + (line * pitch + k * simt::warp_size), value);
  }

  /// Each row's sum is in its first element, so a lane adds its frames in their order.
  FASTTTS_DEVICE void add(Real& sum, const Real& terms) const {
    FASTTTS_UNROLL
    for (int i = 0; i < size; ++i) {
      if (is_in_tensor[i % frames]) sum.values[i - i % frames] += terms.values[i];
    }
  }

  /// Each half of the warp draws the groups of one row at a time, and shuffles hand them out.
  FASTTTS_DEVICE Real factors(const loops::RowDropout& dropout) const {
    constexpr int half = simt::warp_size / 2;
    constexpr int group_size = loops::Dropout::group_size;
    static_assert(rows % 2 == 0 && frames * simt::warp_size < half * group_size);
    if (!dropout.is_on()) return 1;
    const int lane = simt::lane_index();
    const int skipped = (frame - lane) & (group_size - 1);
    const int group = (frame - lane - skipped) / group_size + lane % half;
    std::uint32_t drawn = 0;
    FASTTTS_UNROLL
    for (int row = 0; row < rows; row += 2)
      drawn |= dropout.kept(channels[row + lane / half], group) << (row / 2 * group_size);
    std::uint32_t bits[2 * frames];
    FASTTTS_UNROLL
    for (int i = 0; i < 2 * frames; ++i) {
      const int place = skipped + lane + i % frames * simt::warp_size;
      bits[i] = simt::shuffle(drawn, i / frames * half + place / group_size) >> place % group_size;
    }
    return Real::of([&](int i) {
      const int pair = i / (2 * frames);
      return (bits[i % (2 * frames)] >> pair * group_size & 1) != 0 ? dropout.gain() : 0;
    });
  }

 private:
  FASTTTS_DEVICE float cell(int line, int k, int offset) const {
    return simt::load_if(is_in_line[k], column + (line * pitch + offset + k * simt::warp_size), 0);
  }

  FASTTTS_DEVICE auto accesses(const Operand& operand) const {
    return [this, &operand, start = loops::address_in(operand, item, 0, frame)](int i) {
      std::byte* row = simt::indexed(start, channels[i / frames], operand.row_stride);
      const int k = i % frames;
      return loops::Access{is_in_tensor[k],
                           k == 0 ? row : simt::indexed(row, k * simt::warp_size, operand.stride)};
    };
  }
};

}  // namespace fasttts::detail::tiles
