// How a warp moves 32 rows of 32 channels from any layout and type to dense rows.
#pragma once

#include <cstdlib>
#include <cstring>

#include "attention/tiles.cuh"
#include "fasttts/core/any_view.hpp"

namespace fasttts::detail::attention {

/// The channels of a run, which a lane moves as one access of up to 16 bytes.
template <class From, class To>
inline constexpr int run_size = 16 / simt::max(sizeof(From), sizeof(To));

enum class ReadOrder {
  runs,      ///< Channels are contiguous and aligned.
  rows,      ///< A lane reads a row, and the square is transposed in shared memory.
  elements,  ///< A lane reads its runs an element at a time, which serves any strides.
};

template <class To>
ReadOrder read_order(const RealInput<4, Device>& view) {
  if (std::abs(view.stride(2)) < std::abs(view.stride(3))) return ReadOrder::rows;
  return view.visit([](auto typed) {
    using From = std::remove_pointer_t<decltype(typed.data())>;
    const std::int64_t start = bit_cast<std::uintptr_t>(typed.data()) / sizeof(From);
    const std::int64_t all =
        start | typed.stride(0) | typed.stride(1) | typed.stride(2) | typed.extent(3);
    const bool is_aligned = typed.stride(3) == 1 && all % run_size<From, To> == 0;
    return is_aligned ? ReadOrder::runs : ReadOrder::elements;
  });
}

/// Neighboring lanes hold the runs of one row, so that the stores fill whole sectors.
template <class From, class To>
class PackSquare {
  static constexpr int side = simt::warp_size;
  static constexpr int size = run_size<From, To>;
  static constexpr int runs = side / size;  ///< Of a row, and also of a lane

  /// Held as whole words, since the compiler would give each 16-bit element a register of its own.
  using Run = simt::Pack<std::uint32_t, size * sizeof(From) / 4>;

 public:
  /// Each lane says whether its row of `from` exists. One that does not is never read.
  FASTTTS_DEVICE PackSquare(DeviceView<const From, 2> from, bool exists, std::byte* staging)
      : from_(from), staging_(reinterpret_cast<Run*>(staging)), own_row_exists_(exists) {
    FASTTTS_UNROLL
    for (int i = 0; i < runs; ++i) exists_[i] = simt::shuffle(int{exists}, row(i)) != 0;
  }

  /// Reads the square whose first channel is `left`.
  FASTTTS_DEVICE void read(ReadOrder order, int left) {
    const int channels = static_cast<int>(from_.extent(1));
    if (order == ReadOrder::rows && left + side <= channels) return read_rows(left);

    const int remaining = channels - (left + column());
    const From* cell = from_.address(row(0), left + column());
    if (order == ReadOrder::runs) {
      FASTTTS_UNROLL
      for (int i = 0; i < runs; ++i, cell = simt::advanced(cell, size * from_.stride(0)))
        held_[i] =
            simt::load_if(exists_[i] && remaining > 0, reinterpret_cast<const Run*>(cell), {});
    } else {
      FASTTTS_UNROLL
      for (int i = 0; i < runs; ++i, cell = simt::advanced(cell, size * from_.stride(0)))
        read_run(cell, exists_[i] ? remaining : 0, held_[i]);
    }
  }

  /// Rows beyond those of `to` are left out.
  FASTTTS_DEVICE void write(DeviceView<To, 2> to, int left) const {
    write_each(to, left, [&](int i) {
      if constexpr (std::is_same_v<From, To>) {
        return held_[i];
      } else {
        return converted(held_[i], [](float value, int /*j*/) { return value; });
      }
    });
  }

  /// Each lane gives the bias of one channel.
  FASTTTS_DEVICE void write_with_bias(DeviceView<To, 2> to, int left, float bias) const {
    float biases[size];
    FASTTTS_UNROLL
    for (int j = 0; j < size; ++j) biases[j] = simt::shuffle(bias, column() + j);
    write_each(to, left, [&](int i) {
      return converted(held_[i],
                       [&](float value, int j) { return exists_[i] ? value + biases[j] : 0; });
    });
  }

 private:
  /// Where a lane's run number `i` lies in the square.
  static FASTTTS_DEVICE int row(int i) { return simt::lane_index() / runs + i * size; }
  static FASTTTS_DEVICE int column() { return simt::lane_index() % runs * size; }

  /// Reads `count` elements and then zeros, and returns where the next run starts.
  FASTTTS_DEVICE const From* read_run(const From* cell, int count, Run& run) const {
    simt::Pack<From, size> elements;
    FASTTTS_UNROLL
    for (int j = 0; j < size; ++j, cell = simt::advanced(cell, from_.stride(1)))
      elements[j] = simt::load_if(j < count, cell, From{});
    std::memcpy(&run, &elements, sizeof run);
    return cell;
  }

  template <class Change>
  static FASTTTS_DEVICE simt::Pack<To, size> converted(const Run& run, Change change) {
    simt::Pack<From, size> elements;
    std::memcpy(static_cast<void*>(&elements), &run, sizeof run);
    simt::Pack<To, size> result;
    FASTTTS_UNROLL
    for (int j = 0; j < size; ++j)
      result[j] = simt::from_float<To>(change(simt::to_float(elements[j]), j));
    return result;
  }

  FASTTTS_DEVICE void read_rows(int left) {
    const int lane = simt::lane_index();
    FASTTTS_UNROLL
    for (Run& run : held_) run = {};
    if (own_row_exists_) {
      const From* cell = from_.address(lane, left);
      FASTTTS_UNROLL
      for (Run& run : held_) cell = read_run(cell, size, run);
    }
    simt::sync_warp();
    FASTTTS_UNROLL
    for (int i = 0; i < runs; ++i) simt::store(staged(lane, i), held_[i]);
    simt::sync_warp();
    FASTTTS_UNROLL
    for (int i = 0; i < runs; ++i) held_[i] = simt::load(staged(row(i), lane % runs));
  }

  /// Each row's runs are permuted, so that neither rows nor columns have bank conflicts.
  constexpr Run* staged(unsigned row, int run) const {
    constexpr int rows_per_line = sizeof(float) / sizeof(From);
    return staging_ + (row * runs + (run ^ row / rows_per_line % runs));
  }

  template <class RunOf>
  static FASTTTS_DEVICE void write_each(DeviceView<To, 2> to, int left, RunOf run_of) {
    const auto pitch = static_cast<int>(to.stride(0));
    To* cell = to.data() + (row(0) * pitch + left + column());
    FASTTTS_UNROLL
    for (int i = 0; i < runs; ++i, cell = simt::advanced(cell, size * pitch)) {
      simt::store_if(row(i) < static_cast<int>(to.extent(0)),
                     reinterpret_cast<decltype(run_of(i))*>(cell), run_of(i));
    }
  }

  DeviceView<const From, 2> from_;
  Run* staging_;
  bool own_row_exists_;
  bool exists_[runs];
  Run held_[runs];
};

}  // namespace fasttts::detail::attention
