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
    auto* staged = reinterpret_cast<float*>(simt::shared_memory());
    simt::sync_block();
    if (in_fours_) {
      sums.each_pair([&](Cell cell) {
        const int row = place.warp_row + cell.row();
        simt::store(simt::as_pack<2>(staged + row * row_pitch + cell.column()), sums.pair(cell));
      });
    } else {
      sums.each([&](Cell cell) {
        simt::store(staged + cell.column() * column_pitch + place.warp_row + cell.row(),
                    sums[cell]);
      });
    }
    simt::sync_block();
    view_.visit([&](auto typed) {
      const auto head = typed[place.item][place.head];
      in_fours_ ? along_channels(staged, head, place) : along_tokens(staged, head, place);
    });
  }

 private:
  static constexpr int row_pitch = width + 8;
  static constexpr int column_pitch = block_rows + 4;
  static_assert(width * column_pitch <= block_rows * row_pitch);

  template <class T>
  static FASTTTS_DEVICE void along_channels(const float* staged, DeviceView<T, 2> to,
                                            const Place& place) {
    for (int i = simt::thread_index(); i < block_rows * width / 4; i += block_threads) {
      const int row = i / (width / 4);
      const int column = i % (width / 4) * 4;
      const int token = place.first + row;
      const auto four = simt::load(simt::as_pack<4>(staged + row * row_pitch + column));
      simt::Pack<T, 4> rounded;
      FASTTTS_UNROLL
      for (int j = 0; j < 4; ++j)
        rounded[j] = simt::from_float<T>(token < place.length ? four[j] : 0);
      const int channel = place.first_channel + column;
      simt::store_if(token < to.extent(0) && channel < to.extent(1),
                     simt::as_pack<4>(to.address(token, 0) + channel), rounded);
    }
  }

  template <class T>
  static FASTTTS_DEVICE void along_tokens(const float* staged, DeviceView<T, 2> to,
                                          const Place& place) {
    constexpr int stride = block_threads / block_rows;
    const int row = simt::thread_index() % block_rows;
    const int token = place.first + row;
    if (token >= to.extent(0)) return;
    const int columns = simt::min(width, static_cast<int>(to.extent(1)) - place.first_channel);
    int column = simt::thread_index() / block_rows;
    T* cell = to.address(token, place.first_channel + column);
    for (; column < columns; column += stride, cell = simt::advanced(cell, stride * to.stride(1))) {
      const float value = simt::load(staged + column * column_pitch + row);
      simt::store(cell, simt::from_float<T>(token < place.length ? value : 0));
    }
  }

  RealOutput<4, Device> view_;
  bool in_fours_;  ///< Whether four channels can move as one access
};

}  // namespace fasttts::detail::attention
