// Brings operands to the type and layout that tiles need, all in one launch. The trainers keep time
// contiguous and of odd length, which no 16-byte copy can read.
//
// A warp takes a strip of 32 rows through all their channels, a square at a time, so that it finds
// its place only once. The warps of a block do not meet.
#pragma once

#include "attention/job.cuh"
#include "attention/pack_square.cuh"

namespace fasttts::detail::attention {

/// A table, as one item with all H heads. One that is absent has no rows.
inline RealInput<4, Device> expand_heads(const RealInput<3, Device>& table, int heads) {
  return table.visit([&](auto view) -> RealInput<4, Device> {
    return DeviceView<std::remove_pointer_t<decltype(view.data())>, 4>(
        view.data(), {1, heads, view.extent(1), view.extent(2)},
        {0, view.extent(0) > 1 ? view.stride(0) : 0, view.stride(1), view.stride(2)});
  });
}

FASTTTS_DEVICE float load_real(const RealInput<2, Device>& view, int row, int column) {
  return view.visit(
      [=](auto typed) { return simt::to_float(simt::load(typed.address(row, column))); });
}

FASTTTS_DEVICE bool is_shown(const RealInput<2, Device>& mask, int item, int token) {
  return mask.data() == nullptr || load_real(mask, item, token) != 0;
}

/// Each destination is dense, and what its source lacks of it becomes zero.
template <class T>
class PackOperands {
  static constexpr int warps = 4;
  static constexpr int side = simt::warp_size;

 public:
  static constexpr int max_threads = warps * simt::warp_size;
  static constexpr int min_blocks = 4;
  static constexpr int shared_bytes = warps * side * side * sizeof(float);

  /// An item is written only up to its length, rounded up to a multiple of `granule`.
  PackOperands(const Problem& problem, int granule)
      : lengths_(problem.lengths),
        tokens_(problem.tokens),
        heads_(problem.heads),
        granule_(granule) {}

  /// It adds `bias` [H,d] to every token, and zeroes those that `mask` [B,T] hides.
  void add_tokens(const RealInput<4, Device>& from, DeviceView<T, 4> to,
                  const RealInput<2, Device>& bias = {}, const RealInput<2, Device>& mask = {}) {
    add({from, to, bias, mask, true, 0});
  }

  /// It puts `margin` rows of zeros before the first.
  void add_table(const RealInput<3, Device>& from, DeviceView<T, 4> to, int margin = 0) {
    add({expand_heads(from, heads_), to, {}, {}, false, margin});
  }

  constexpr int blocks() const { return ceil_div(strips_, warps); }

  FASTTTS_DEVICE void operator()() const {
    const int warp = simt::warp_index();
    const int strip = simt::block_index() * warps + warp;
    if (strip >= strips_) return;
    int index = 0;
    while (strip >= parts_[index].strips.end) ++index;
    const Part& part = parts_[index];
    const unsigned own = strip - part.strips.begin;
    const unsigned matrix = own / part.strips_per_matrix;
    const auto top = static_cast<int>(own % part.strips_per_matrix * side);
    const auto item = static_cast<int>(matrix / heads_);
    const auto head = static_cast<int>(matrix % heads_);

    auto rows = static_cast<int>(part.from.extent(2));
    auto end = static_cast<int>(part.to.extent(2));
    if (part.is_ragged) {
      rows = usable_length(detail::length_of(lengths_, item, tokens_), tokens_);
      end = (rows + granule_ - 1) & -granule_;
    }
    if (top >= end) return;
    const int row = top - part.margin + simt::lane_index();
    const bool exists = row >= 0 && row < rows && is_shown(part.mask, item, row);

    part.from.visit([&](auto from) {
      using From = std::remove_const_t<std::remove_pointer_t<decltype(from.data())>>;
      PackSquare<From, T> square(from[item][head].sliced(0, top - part.margin, rows), exists,
                                 simt::shared_memory() + warp * (shared_bytes / warps));
      const auto to = part.to[item][head].sliced(0, top, end);
      FASTTTS_ROLLED
      for (int left = 0; left < static_cast<int>(to.extent(1)); left += side) {
        square.read(part.order, left);
        if (part.bias.data() == nullptr) {
          square.write(to, left);
        } else {
          const int channel = left + simt::lane_index();
          square.write_with_bias(
              to, left, channel < from.extent(3) ? load_real(part.bias, head, channel) : 0);
        }
      }
    });
  }

 private:
  struct Part {
    RealInput<4, Device> from;
    DeviceView<T, 4> to;
    RealInput<2, Device> bias;
    RealInput<2, Device> mask;
    bool is_ragged;
    int margin;
    ReadOrder order{};
    int strips_per_matrix = 0;
    Span strips{};
  };

  void add(Part part) {
    part.order = read_order<T>(part.from);
    part.strips_per_matrix = static_cast<int>(ceil_div(part.to.extent(2), side));
    part.strips.begin = strips_;
    strips_ += static_cast<int>(part.to.extent(0)) * heads_ * part.strips_per_matrix;
    part.strips.end = strips_;
    parts_[count_++] = part;
  }

  Lengths<Device> lengths_;
  int tokens_;
  int heads_;
  int granule_;  ///< A power of two
  Part parts_[6]{};
  int count_ = 0;
  int strips_ = 0;
};

}  // namespace fasttts::detail::attention
