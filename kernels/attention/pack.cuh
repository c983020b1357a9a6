// Brings operands to the type and layout that tiles need, all in one launch. The trainers keep time
// contiguous and of odd length, which no 16-byte copy can read.
#pragma once

#include "attention/job.cuh"

namespace fasttts::detail::attention {

/// A table, as one item with all H heads. One that is absent has no rows.
inline RealInput<4, Device> expand_heads(const RealInput<3, Device>& table, int heads) {
  return table.visit([&](auto view) -> RealInput<4, Device> {
    return DeviceView<std::remove_pointer_t<decltype(view.data())>, 4>(
        view.data(), {1, heads, view.extent(1), view.extent(2)},
        {0, view.extent(0) > 1 ? view.stride(0) : 0, view.stride(1), view.stride(2)});
  });
}

/// Where a lane's values belong in their operand.
struct PackedRun {
  int item;
  int head;
  int row;
  int channel;
  bool exists;  ///< Whether the operand has that row
};

/// What packing does to an operand apart from copying it, which is nothing by default.
struct Unchanged {
  static constexpr int margin = 0;  ///< The rows of zeros before the first

  /// Is given some neighbouring channels of a row, by a whole warp whose rows have 32 of them.
  template <int size>
  FASTTTS_DEVICE void apply(float (&/*values*/)[size], const PackedRun& /*run*/) const {}
};

template <class T, class Change = Unchanged>
class PackOperands {
 public:
  static constexpr int max_threads = 256;
  static constexpr int min_blocks = 1;

  /// A block takes 64 rows of this many channels.
  static constexpr int columns = 32;
  static constexpr int pitch = columns + 1;
  static constexpr int shared_bytes = block_rows * pitch * sizeof(float);

  explicit PackOperands(const Problem& problem) : problem_(problem) {}

  /// `to` is dense, and what `from` lacks of it becomes zero. Tiles that are all padding are not
  /// written.
  void add(const RealInput<4, Device>& from, DeviceView<T, 4> to, bool is_ragged,
           const Change& change = {}) {
    parts_[count_++] = {from, to, is_ragged, change, blocks_};
    blocks_ += static_cast<int>(to.extent(0) * to.extent(1) * ceil_div(to.extent(2), block_rows) *
                                (to.extent(3) / columns));
  }

  constexpr int blocks() const { return blocks_; }

  FASTTTS_DEVICE void operator()() const {
    int index = count_ - 1;
    while (simt::block_index() < parts_[index].first_block) --index;
    const Part& part = parts_[index];
    int rest = simt::block_index() - part.first_block;
    const auto next = [&](std::int64_t extent) {
      const int digit = rest % static_cast<int>(extent);
      rest /= static_cast<int>(extent);
      return digit;
    };
    const int left = next(part.to.extent(3) / columns) * columns;
    const int top = next(ceil_div(part.to.extent(2), block_rows)) * block_rows;
    const int head = next(part.to.extent(1));
    const int item = rest;
    const int rows =
        part.is_ragged ? length_of(problem_, item) : static_cast<int>(part.from.extent(2));
    if (part.is_ragged && top >= rows) return;

    part.from.visit(
        [&](auto from) { read(from[item][head], top - part.change.margin, left, rows); });
    simt::sync_block();
    write(part.to[item][head], top, left, [&](auto& values, int row, int channel) {
      row -= part.change.margin;
      part.change.apply(values, {item, head, row, channel, is_within(row, rows)});
    });
  }

 private:
  struct Part {
    RealInput<4, Device> from;
    DeviceView<T, 4> to;
    bool is_ragged;
    Change change;
    int first_block;
  };

  static constexpr bool is_within(int row, int rows) {
    return static_cast<unsigned>(row) < static_cast<unsigned>(rows);
  }

  static FASTTTS_DEVICE float* staged() { return reinterpret_cast<float*>(simt::shared_memory()); }

  /// Lanes run along whichever axis is contiguous.
  template <class From>
  static FASTTTS_DEVICE void read(DeviceView<const From, 2> from, int top, int left, int rows) {
    constexpr int count = block_rows * columns / max_threads;
    const bool by_channel = from.stride(1) == 1;
    const int thread = simt::thread_index();
    const int row = by_channel ? thread / columns : thread % block_rows;
    const int column = by_channel ? thread % columns : thread / block_rows;
    const int down = by_channel ? max_threads / columns : 0;
    const int across = by_channel ? 0 : max_threads / block_rows;

    const From* cell = from.address(top + row, left + column);
    const std::int64_t stride = down * from.stride(0) + across * from.stride(1);
    From held[count];
    FASTTTS_UNROLL
    for (int i = 0; i < count; ++i, cell = simt::advanced(cell, stride)) {
      const bool exists =
          is_within(top + row + i * down, rows) && left + column + i * across < from.extent(1);
      held[i] = simt::load_if(exists, cell, From{});
    }
    FASTTTS_UNROLL
    for (int i = 0; i < count; ++i)
      simt::store(staged() + (row + i * down) * pitch + column + i * across,
                  simt::to_float(held[i]));
  }

  template <class Apply>
  static FASTTTS_DEVICE void write(DeviceView<T, 2> to, int top, int left, Apply apply) {
    constexpr int size = 16 / sizeof(T);
    for (int i = simt::thread_index() * size; i < block_rows * columns; i += max_threads * size) {
      const int row = i / columns;
      float values[size];
      FASTTTS_UNROLL
      for (int j = 0; j < size; ++j)
        values[j] = simt::load(staged() + row * pitch + i % columns + j);
      apply(values, top + row, left + i % columns);
      simt::Pack<T, size> chunk;
      FASTTTS_UNROLL
      for (int j = 0; j < size; ++j) chunk[j] = simt::from_float<T>(values[j]);
      simt::store_if(top + row < to.extent(0),
                     simt::as_pack<size>(to.address(top + row, left + i % columns)), chunk);
    }
  }

  Problem problem_;
  Part parts_[6]{};
  int count_ = 0;
  int blocks_ = 0;
};

}  // namespace fasttts::detail::attention
