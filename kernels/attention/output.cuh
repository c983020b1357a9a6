// Writes a block's sums through shared memory, so that stores coalesce in any layout.
#pragma once

#include "attention/job.cuh"

namespace fasttts::detail::attention {

template <int width>
class Output {
 public:
  /// It takes the start of shared memory, whatever was there.
  static constexpr int shared_bytes = block_rows * (width + 8) * sizeof(float);

  explicit Output(const RealOutput<4, Device>& view)
      : view_(view), in_fours_(view.visit([](auto typed) {
          const std::int64_t start = bit_cast<std::uintptr_t>(typed.data()) / sizeof(*typed.data());
          const std::int64_t all =
              start | typed.stride(0) | typed.stride(1) | typed.stride(2) | typed.extent(3);
          return typed.stride(3) == 1 && all % 4 == 0;
        })) {}

  /// Padding becomes zero, whatever its sums are. It does nothing if the view is absent.
  FASTTTS_DEVICE void write(const Sums<width>& sums, const Place& place) const {
    if (view_.data() == nullptr) return;
    simt::sync_block();
    float* own = staged(place.warp_row + quad_index(), Cell{0}.column());
    sums.each_pair([&](Cell cell) {
      simt::store(simt::as_pack<2>(own + cell.down() * pitch + cell.across()), sums.pair(cell));
    });
    simt::sync_block();
    view_.visit([&](auto typed) {
      const auto head = typed[place.item][place.head];
      in_fours_ ? along_channels(head, place) : along_tokens(head, place);
    });
  }

 private:
  static constexpr int pitch = width + 8;

  /// The pitch suits the stores of the sums. Every second four rows swap the halves of each 8
  /// columns, so that a column of fours has no bank conflicts either.
  static FASTTTS_DEVICE float* staged(int row, int column) {
    return reinterpret_cast<float*>(simt::shared_memory()) + (row * pitch + (column ^ (row & 4)));
  }

  /// Four staged channels, rounded, or zeros for padding.
  template <class T>
  static FASTTTS_DEVICE simt::Pack<T, 4> rounded(const float* from, bool is_valid) {
    const auto four = simt::load_if(is_valid, simt::as_pack<4>(from), {});
    simt::Pack<T, 4> result;
    FASTTTS_UNROLL
    for (int i = 0; i < 4; ++i) result[i] = simt::from_float<T>(four[i]);
    return result;
  }

  /// Eight lanes take 32 channels of a token.
  template <class T>
  static FASTTTS_DEVICE void along_channels(DeviceView<T, 2> to, const Place& place) {
    constexpr int down = block_threads / 8;
    const int column = simt::thread_index() % 8 * 4;
    const int remaining = static_cast<int>(to.extent(1)) - place.first_channel - column;
    const int rows = simt::min(block_rows, static_cast<int>(to.extent(0)) - place.first);
    int row = simt::thread_index() / 8;
    T* cell = to.address(place.first + row, 0) + place.first_channel + column;
    FASTTTS_ROLLED
    for (; row < rows; row += down, cell = simt::advanced(cell, down * to.stride(0))) {
      const float* from = staged(row, column);
      FASTTTS_UNROLL
      for (int left = 0; left < width; left += 32) {
        simt::store_if(left < remaining, simt::as_pack<4>(cell + left),
                       rounded<T>(from + left, place.first + row < place.length));
      }
    }
  }

  /// A thread takes one token, and half of its channels.
  template <class T>
  static FASTTTS_DEVICE void along_tokens(DeviceView<T, 2> to, const Place& place) {
    constexpr int share = width * block_rows / block_threads;
    const int row = simt::thread_index() % block_rows;
    const int token = place.first + row;
    if (token >= static_cast<int>(to.extent(0))) return;
    int column = simt::thread_index() / block_rows * share;
    const int end = simt::min(column + share, static_cast<int>(to.extent(1)) - place.first_channel);
    T* cell = to.address(token, place.first_channel + column);
    FASTTTS_ROLLED
    for (; column + 8 <= end; column += 8) {
      const simt::Pack<T, 4> fours[] = {rounded<T>(staged(row, column), token < place.length),
                                        rounded<T>(staged(row, column + 4), token < place.length)};
      FASTTTS_UNROLL
      for (int i = 0; i < 8; ++i, cell = simt::advanced(cell, to.stride(1)))
        simt::store(cell, fours[i / 4][i % 4]);
    }
    FASTTTS_ROLLED
    for (; column < end; ++column, cell = simt::advanced(cell, to.stride(1)))
      simt::store(cell,
                  simt::from_float<T>(simt::load_if(token < place.length, staged(row, column), 0)));
  }

  RealOutput<4, Device> view_;
  bool in_fours_;  ///< Whether four channels can move as one access
};

}  // namespace fasttts::detail::attention
