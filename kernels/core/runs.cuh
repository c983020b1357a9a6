// A thread's share of a tensor of any real type: a few elements in a line, held as floats.
// The branch on the type is outside the loop, so all the loads of a run are in flight together.
#pragma once

#include <cstdint>

#include "fasttts/core/any_view.hpp"
#include "fasttts/core/status.hpp"
#include "simt/simt.cuh"

namespace fasttts::detail {

/// `count` elements of a [B,rows,columns] view, `step` rows apart, from (item, row, column).
struct Run {
  std::int64_t item;
  int row;
  int column;
  int step;
  int count;

  /// The same run, cut off before the row `end`.
  constexpr Run before(int end) const {
    return {item, row, column, step, simt::min(count, ceil_div(end - row, step))};
  }
  constexpr Run only_if(bool wanted) const { return {item, row, column, step, wanted ? count : 0}; }
  constexpr Run at_column(int other) const { return {item, row, other, step, count}; }
  constexpr Run below(int rows) const { return {item, row + rows, column, step, count}; }
};

/// Values past the run's count are `filler`.
template <int size>
FASTTTS_DEVICE void load_run(const RealInput<3, Device>& view, Run run, float (&values)[size],
                             float filler = 0) {
  view.visit([&](auto typed) {
    using Element = std::remove_const_t<std::remove_pointer_t<decltype(typed.data())>>;
    const Element* cell = run.count > 0 ? typed.address(run.item, run.row, run.column) : nullptr;
    const std::int64_t stride = typed.stride(1) * run.step;
    Element held[size];
    FASTTTS_UNROLL
    for (int i = 0; i < size; ++i, cell = simt::advanced(cell, stride)) {
      held[i] = i < run.count ? simt::load(cell) : simt::from_float<Element>(filler);
    }
    FASTTTS_UNROLL
    for (int i = 0; i < size; ++i) values[i] = simt::to_float(held[i]);
  });
}

/// Does nothing if the view is absent.
template <int size>
FASTTTS_DEVICE void store_run(const RealOutput<3, Device>& view, Run run,
                              const float (&values)[size]) {
  if (view.data() == nullptr) return;
  view.visit([&](auto typed) {
    using Element = std::remove_pointer_t<decltype(typed.data())>;
    Element* cell = typed.address(run.item, run.row, run.column);
    const std::int64_t stride = typed.stride(1) * run.step;
    FASTTTS_UNROLL
    for (int i = 0; i < size; ++i, cell = simt::advanced(cell, stride)) {
      if (i < run.count) simt::store(cell, simt::from_float<Element>(values[i]));
    }
  });
}

template <int Rank, class... Indices>
FASTTTS_DEVICE std::int64_t load_integer(const IntegerInput<Rank, Device>& view,
                                         Indices... indices) {
  return view.visit(
      [=](auto typed) -> std::int64_t { return simt::load(typed.address(indices...)); });
}

/// Whether neighbouring rows of a [B,rows,columns] view are closer in memory than its columns.
template <class AnyTensor>
constexpr bool rows_are_adjacent(const AnyTensor& view) {
  const auto magnitude = [](std::int64_t stride) { return stride < 0 ? -stride : stride; };
  return view.extent(1) > 1 && magnitude(view.stride(1)) < magnitude(view.stride(2));
}

/// Cuts [B,rows,columns] into tiles, one for each block of 256 threads, and a tile into runs.
/// `lanes` neighbouring threads share a column: 1 suits memory that is contiguous along a row, and
/// 16 suits the other kind.
struct Tiling {
  static constexpr int threads = 256;
  static constexpr int run_size = 16;

  int rows;
  int columns;
  int lanes;
  int row_tiles;
  int column_tiles;

  /// An empty item still has a tile, which can report on it.
  Tiling(std::int64_t row_count, std::int64_t column_count, bool adjacent_rows)
      : rows(static_cast<int>(row_count)),
        columns(static_cast<int>(column_count)),
        lanes(adjacent_rows ? 16 : 1),
        row_tiles(simt::max(ceil_div(rows, lanes * run_size), 1)),
        column_tiles(simt::max(ceil_div(columns, width()), 1)) {}

  template <class AnyTensor>
  static Tiling of(const AnyTensor& view) {
    return {view.extent(1), view.extent(2), rows_are_adjacent(view)};
  }

  constexpr int width() const { return threads / lanes; }
  constexpr std::int64_t tiles_per_item() const { return std::int64_t{row_tiles} * column_tiles; }

  /// This thread's run in the batch's tile number `tile`. It is empty outside the tensor.
  FASTTTS_DEVICE Run run(int tile) const {
    const int band = tile / column_tiles;
    const int row = band % row_tiles * lanes * run_size + simt::thread_index() % lanes;
    const int column = tile % column_tiles * width() + simt::thread_index() / lanes;
    return Run{band / row_tiles, row, column, lanes, run_size}.before(rows).only_if(column <
                                                                                    columns);
  }
};

/// Whether this run begins its item. Its thread reports the item's status.
FASTTTS_DEVICE bool leads(Run run) { return run.row == 0 && run.column == 0; }

FASTTTS_DEVICE void report(DeviceView<Status, 1> statuses, Run run, Status status) {
  if (leads(run) && statuses.data() != nullptr) simt::store(statuses.address(run.item), status);
}

}  // namespace fasttts::detail
