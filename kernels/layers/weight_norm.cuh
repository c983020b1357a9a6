// Weight norm on a GPU. A team of 8 to 256 threads holds a row in registers while it finds the
// norm, so that each element is read once.
#pragma once

#include <cmath>

#include "core/loops/butterfly.cuh"
#include "fasttts/layers/detail/lists.hpp"
#include "fasttts/layers/weight_norm.hpp"
#include "layers/lists.cuh"
#include "layers/lists.hpp"

namespace fasttts::detail::lists {

/// A thread's share of a row. A row too long for a block has several pieces, and all but the first
/// are read twice.
class RowShare {
 public:
  static constexpr int block_size = 256;
  static constexpr int slots = 24;

  /// The elements of 16 bits in a sector of memory.
  static constexpr int sector = 16;

  /// The longest that a row is made where the tensor is only converted.
  static constexpr int longest_joined = block_size * slots - sector;

  static constexpr int blocks(int rows, int length) {
    return ceil_div(rows, block_size >> team_bits(length));
  }

  /// A team beyond the last row has no elements, and still takes part in the block's sums.
  FASTTTS_DEVICE RowShare(int block, int rows, int length) {
    const int bits = team_bits(length);
    const int own = block * (block_size >> bits) + (simt::thread_index() >> bits);
    size_ = 1 << bits;
    row_ = own < rows ? own : 0;
    length_ = own < rows ? length : 0;
    // In a contiguous tensor, this makes each team start at a sector. It uses no address, so nor
    // does the order of a sum.
    start_ = -((row_ & (sector - 1)) * (length & (sector - 1)) & (sector - 1));
    pieces_ = (threads_for(length) + size_ - 1) >> bits;
  }

  FASTTTS_DEVICE int row() const { return row_; }
  FASTTTS_DEVICE int pieces() const { return pieces_; }
  FASTTTS_DEVICE Share piece(int index) const {
    return Share::of(start_ + index * size_ * slots, member(), size_, length_);
  }

  /// The one element that a [rows,1] view has for the row.
  FASTTTS_DEVICE float load(const Rows& column) const { return column.load(row_); }

  FASTTTS_DEVICE void store(const Rows& column, float value) const {
    if (column.is_present() && length_ > 0 && member() == 0) column.store(row_, value);
  }

  /// The whole block must call it.
  FASTTTS_DEVICE float total(float sum) const {
    sum = loops::add_lanes<5>(sum, simt::min(size_, simt::warp_size) / 2);
    if (size_ <= simt::warp_size) return sum;
    auto* sums = reinterpret_cast<float*>(simt::shared_memory());
    const int warp = simt::thread_index() / simt::warp_size;
    const int warps = size_ / simt::warp_size;
    if (simt::lane_index() == 0) simt::store(sums + warp, sum);
    simt::sync_block();
    sum = simt::load(sums + (warp & -warps) + (simt::lane_index() & (warps - 1)));
    simt::sync_block();
    return loops::add_lanes<3>(sum, warps / 2);
  }

 private:
  static constexpr int threads_for(int length) {
    return loops::quotient(length + (length % sector == 0 ? 0 : sector) + slots - 1, slots);
  }

  /// The least team moves a whole sector of 16-bit elements at once.
  static constexpr int team_bits(int length) {
    const int threads = threads_for(length);
    if (threads > 32) return threads > 128 ? 8 : threads > 64 ? 7 : 6;
    return threads > 16 ? 5 : threads > 8 || !Share::has_quads(length) ? 4 : 3;
  }

  FASTTTS_DEVICE int member() const { return simt::thread_index() & (size_ - 1); }

  int size_, row_, length_, start_, pieces_;
};

/// What the two kernels have in common.
template <class Job, int capacity>
struct RowKernel {
  static constexpr int max_threads = RowShare::block_size;
  static constexpr int min_blocks = Job::min_blocks;
  static constexpr int shared_bytes = max_threads / simt::warp_size * sizeof(float);

  Jobs<Job, capacity> list;

  FASTTTS_DEVICE void operator()() const {
    const int index = list.find();
    const Job& job = list.jobs[index];
    job.run(RowShare(simt::block_index() - list.first_blocks[index], job.rows, job.length));
  }
};

struct WeightNormJob {
  static constexpr int min_blocks = 3;

  Rows v, g, weight;
  int rows, length;

  FASTTTS_DEVICE void run(const RowShare& share) const {
    float values[RowShare::slots];
    float scale = 1;
    if (g.is_present()) {
      float squares = 0;
      FASTTTS_ROLLED
      for (int piece = share.pieces() - 1; piece >= 0; --piece) {
        v.load(share.row(), share.piece(piece), values);
        FASTTTS_UNROLL
        for (const float value : values) squares += value * value;
      }
      scale = share.load(g) / std::sqrt(share.total(squares));
    }
    FASTTTS_ROLLED
    for (int piece = 0; piece < share.pieces(); ++piece) {
      if (piece > 0 || !g.is_present()) v.load(share.row(), share.piece(piece), values);
      FASTTTS_UNROLL
      for (float& value : values) value *= scale;
      weight.store(share.row(), share.piece(piece), values);
    }
  }
};

struct WeightNormBackwardJob {
  static constexpr int min_blocks = 2;

  Rows v, g, grad_weight, grad_v, grad_g;
  int rows, length;

  FASTTTS_DEVICE void run(const RowShare& share) const {
    float values[RowShare::slots];
    float upstream[RowShare::slots];
    const auto load = [&](int piece) {
      v.load(share.row(), share.piece(piece), values);
      grad_weight.load(share.row(), share.piece(piece), upstream);
    };
    float scale = 1;
    float along_v = 0;
    if (g.is_present()) {
      float squares = 0;
      float dot = 0;
      FASTTTS_ROLLED
      for (int piece = share.pieces() - 1; piece >= 0; --piece) {
        load(piece);
        FASTTTS_UNROLL
        for (int slot = 0; slot < RowShare::slots; ++slot) {
          squares += values[slot] * values[slot];
          dot += values[slot] * upstream[slot];
        }
      }
      squares = share.total(squares);
      dot = share.total(dot);
      share.store(grad_g, dot / std::sqrt(squares));
      scale = share.load(g) / std::sqrt(squares);
      along_v = dot / squares;
    }
    if (!grad_v.is_present()) return;
    FASTTTS_ROLLED
    for (int piece = 0; piece < share.pieces(); ++piece) {
      if (piece > 0 || !g.is_present()) load(piece);
      FASTTTS_UNROLL
      for (int slot = 0; slot < RowShare::slots; ++slot)
        values[slot] = scale * (upstream[slot] - along_v * values[slot]);
      grad_v.store(share.row(), share.piece(piece), values);
    }
  }
};

inline WeightNormJob job_of(WeightNormTensors<Device> each) {
  Shape<2> shape = each.v.shape();
  if (each.g.data() == nullptr)
    shape = join_rows(shape, RowShare::longest_joined, each.v, each.weight);
  return {Rows(each.v), Rows(as_column(each.g)), Rows(each.weight), static_cast<int>(shape[0]),
          static_cast<int>(shape[1])};
}

inline WeightNormBackwardJob job_of(WeightNormBackwardTensors<Device> each) {
  Shape<2> shape = each.grad_weight.shape();
  if (each.g.data() == nullptr) {
    each.v = {};
    shape = join_rows(shape, RowShare::longest_joined, each.grad_weight, each.grad_v);
  }
  return {Rows(each.v),
          Rows(as_column(each.g)),
          Rows(each.grad_weight),
          Rows(each.grad_v),
          Rows(as_column(each.grad_g)),
          static_cast<int>(shape[0]),
          static_cast<int>(shape[1])};
}

template <class Tensors>
void run_weight_norm(const char* operation, Cuda where, const std::vector<Tensors>& tensors) {
  using Job = decltype(job_of(tensors[0]));
  constexpr bool is_forward = std::is_same_v<Job, WeightNormJob>;
  RowKernel<Job, is_forward ? weights_per_launch : weight_gradients_per_launch> kernel{};
  for (const Tensors& each : tensors) {
    const Job job = job_of(each);
    kernel.list.add(operation, job, RowShare::blocks(job.rows, job.length));
    if (kernel.list.is_full() || &each == &tensors.back()) {
      launch(operation, where, kernel.list.blocks(), kernel);
      kernel.list.count = 0;
    }
  }
}

}  // namespace fasttts::detail::lists
