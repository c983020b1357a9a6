// Runs a functor over tiles of frames on a GPU, with one thread for each frame. A tile passes
// through shared memory, so that each row moves in whole sectors however it is aligned.
#pragma once

#include "core/loops/cuda.cuh"
#include "core/warp_reduce.cuh"
#include "layers/frame_tiles_job.hpp"

namespace fasttts::detail::loops {

/// Floats in shared memory, which are the same for all frames.
struct Constants {
  float* first;

  FASTTTS_DEVICE float operator[](int index) const { return simt::load(first + index); }
  FASTTTS_DEVICE void set(int index, float value) const { simt::store(first + index, value); }
};

/// frame_tiles.hpp describes it.
struct Frame {
  using Number = Real;

  float* first;
  int pitch;
  Constants constants;
  int group;

  FASTTTS_DEVICE Real operator[](int slot) const { return simt::load(first + slot * pitch); }
  FASTTTS_DEVICE void set(int slot, Real value) const {
    simt::store(first + slot * pitch, value.value);
  }
};

template <class Functor>
struct TileLoop {
  static constexpr int max_threads = max_tile_width;
  static constexpr int min_blocks = 2;

  /// The elements that a thread loads before it waits for any of them. A warp's are enough for a
  /// row of the widest tile, wherever in a sector it starts.
  static constexpr int in_flight = max_tile_width / simt::warp_size + 1;
  static constexpr int in_flight_across = 4;

  Functor functor;
  TileJob job;
  simt::SharedArray<float> slots;
  simt::SharedArray<float> constants;
  int pitch;  ///< It is odd, so that neighboring slots lie in different banks.

  FASTTTS_DEVICE void operator()() const {
    const int item = simt::block_index() / job.item_blocks;
    const int block = simt::block_index() % job.item_blocks;
    const int thread = simt::thread_index();
    float* own = slots.get() + thread;
    for (int k = 0; k < job.sums_count; ++k) simt::store(own + (job.first_sum + k) * pitch, 0.0F);
    if constexpr (Functor::has_matrix) prepare(block);

    FASTTTS_ROLLED
    for (int index = block * job.block_tiles; index < job.end_of(block); ++index) {
      const Tile tile = job.tile(item, index);
      FASTTTS_ROLLED
      for (int k = 0; k < job.inputs_count; ++k) move<true>(job.inputs[k], tile);
      simt::sync_block();
      if (thread < tile.length) functor(Frame{own, pitch, {constants.get()}, tile.group});
      simt::sync_block();
      FASTTTS_ROLLED
      for (int k = 0; k < job.outputs_count; ++k) move<false>(job.outputs[k], tile);
      simt::sync_block();
    }
    if (block < job.summing_blocks) store_sums(item, block);
  }

 private:
  static FASTTTS_DEVICE int warps() { return simt::block_size() / simt::warp_size; }

  FASTTTS_DEVICE void prepare(int block) const {
    for (int k = simt::thread_index(); k < job.order * job.order; k += simt::block_size()) {
      job.matrix.visit(job.matrix.address(0, k / job.order, k % job.order), [&](const auto* from) {
        simt::store(constants.get() + k, simt::to_float(simt::load(from)));
      });
    }
    simt::sync_block();
    if (simt::thread_index() == 0 && block * job.block_tiles < job.row_tiles)
      functor.prepare(Constants{constants.get()});
  }

  /// If the rows are contiguous, a warp takes one at a time. Otherwise the block takes the tile
  /// frame by frame, which is the order of memory that has its channels last.
  template <bool reads>
  FASTTTS_DEVICE void move(const Band& band, const Tile& tile) const {
    const Operand& operand = band.operand;
    const int rows = band.rows_in(tile.group);
    float* first = slots.get() + band.slot * pitch;
    if (operand.data == nullptr) {
      for (int row = 0; row < rows; ++row)
        simt::store(first + row * pitch + simt::thread_index(), band.otherwise);
      return;
    }
    std::byte* corner = address_in(operand, tile.item, tile.group * band.step, tile.start);
    if (operand.stride != operand.element_bytes()) {
      FASTTTS_ROLLED
      for (int base = 0; base < rows * tile.length; base += in_flight_across * simt::block_size())
        move_across<reads>(operand, corner, first, rows,
                           {base + simt::thread_index(), simt::block_size(), rows * tile.length});
      return;
    }
    FASTTTS_ROLLED
    for (int row = simt::thread_index() / simt::warp_size; row < rows; row += warps()) {
      std::byte* start = simt::indexed(corner, row, operand.row_stride);
      const int shift = misalignment<16>(operand.element, start);
      const Slots own{simt::lane_index() - shift, simt::warp_size, tile.length};
      float* cells = first + row * pitch + own.first;
      start = simt::indexed(start, own.first, operand.stride);
      const auto access = [&](int k, int bytes) {
        return Access{own.has(k), start + k * simt::warp_size * bytes};
      };
      move_each<reads, in_flight>(operand.element, own, access,
                                  [&](int k) { return cells + k * simt::warp_size; });
    }
  }

  /// `own` counts the elements of a tile frame by frame.
  template <bool reads>
  FASTTTS_DEVICE void move_across(const Operand& operand, std::byte* corner, float* first, int rows,
                                  Slots own) const {
    const auto frame = [&](int k) { return quotient(own.index(k), rows); };
    const auto row = [&](int k) { return own.index(k) - frame(k) * rows; };
    const auto access = [&](int k) {
      std::byte* start = simt::indexed(corner, row(k), operand.row_stride);
      return Access{own.has(k), simt::indexed(start, frame(k), operand.stride)};
    };
    move_each<reads, in_flight_across>(operand.element, own, access,
                                       [&](int k) { return first + row(k) * pitch + frame(k); });
  }

  /// Copies between `access(k)` and `cell(k)`, in shared memory, for each slot that `own` has.
  template <bool reads, int count, class Accesses, class Cell>
  static FASTTTS_DEVICE void move_each(Element element, Slots own, const Accesses& access,
                                       const Cell& cell) {
    float values[count];
    if constexpr (reads) {
      load_each(element, access, values);
      FASTTTS_UNROLL
      for (int k = 0; k < count; ++k) simt::store_if(own.has(k), cell(k), values[k]);
    } else {
      FASTTTS_UNROLL
      for (int k = 0; k < count; ++k) values[k] = simt::load_if(own.has(k), cell(k), 0);
      store_each(element, access, values);
    }
  }

  FASTTTS_DEVICE void store_sums(int item, int block) const {
    simt::sync_block();
    for (int k = simt::warp_index(); k < job.sums_count; k += warps()) {
      float sum = 0;
      for (int t = simt::lane_index(); t < simt::block_size(); t += simt::warp_size)
        sum += simt::load(slots.get() + (job.first_sum + k) * pitch + t);
      sum = warp_sum(sum);
      job.sums.visit(job.sums.address(item, k, block), [&](auto* to) {
        using T = std::remove_pointer_t<decltype(to)>;
        simt::store_if(simt::lane_index() == 0, to, simt::from_float<T>(sum));
      });
    }
  }
};

template <class Functor>
void run_tiles(const char* operation, Cuda where, const Functor& functor, const TileJob& job) {
  char name[80];
  std::snprintf(name, sizeof name, "fasttts::%s", operation);
  const NvtxRange range(name);

  const int threads = round_up(job.width, simt::warp_size);
  simt::SharedLayout shared;
  const TileLoop<Functor> loop{functor, job, shared.take<float>(job.slots * (threads + 1L)),
                               shared.take<float>(max_tile_constants), threads + 1};
  simt::launch(operation, where,
               {std::int64_t{job.items} * job.item_blocks, threads, shared.bytes()}, loop);
}

}  // namespace fasttts::detail::loops
