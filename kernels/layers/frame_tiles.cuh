// Runs a functor over tiles of frames on a GPU, with one thread for each frame. A tile passes
// through shared memory, so that each row moves in whole sectors however it is aligned.
#pragma once

#include "core/loops/cuda.cuh"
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

  /// The elements that a thread loads before it waits for any of them.
  static constexpr int in_flight = 4;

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

  /// A warp takes one row at a time, or if the channels are closer in memory than the frames, the
  /// block takes the tile in the order of its memory.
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
    const bool is_by_rows = rows == 1 || std::abs(operand.stride) <= std::abs(operand.row_stride);
    operand.visit(nullptr, [&](auto* type) {
      using T = std::remove_pointer_t<decltype(type)>;
      // `place(i)` gives the row and the frame of element i, for i from 0 to `count`. All the
      // members take the same number of turns, so a warp does not split.
      const auto move_run = [&](int begin, int member, int step, int count, auto place) {
        FASTTTS_ROLLED
        for (int base = begin; base < count; base += in_flight * step) {
          [[maybe_unused]] T values[in_flight];
          int offsets[in_flight];
          FASTTTS_UNROLL
          for (int k = 0; k < in_flight; ++k) {
            const int i = base + k * step + member;
            const bool is_inside = i >= 0 && i < count;
            const auto [row, frame] = place(is_inside ? i : 0);
            T* address = reinterpret_cast<T*>(tile.address(band, row, frame));
            offsets[k] = is_inside ? row * pitch + frame : -1;
            if constexpr (reads) {
              values[k] = simt::load_if(is_inside, address, T{});
            } else {
              const float value = simt::load_if(is_inside, first + row * pitch + frame, 0.0F);
              simt::store_if(is_inside, address, simt::from_float<T>(value));
            }
          }
          if constexpr (reads) {
            FASTTTS_UNROLL
            for (int k = 0; k < in_flight; ++k)
              simt::store_if(offsets[k] >= 0, first + offsets[k], simt::to_float(values[k]));
          }
        }
      };
      if (!is_by_rows) {
        return move_run(0, simt::thread_index(), simt::block_size(), rows * tile.length,
                        [&](int i) {
                          return std::array{i % rows, i / rows};
                        });
      }
      FASTTTS_ROLLED
      for (int row = simt::thread_index() / simt::warp_size; row < rows; row += warps()) {
        const auto start = reinterpret_cast<std::uintptr_t>(tile.address(band, row, 0));
        const auto past_sector = static_cast<int>(start % 32 / sizeof(T));
        move_run(-past_sector, simt::lane_index(), simt::warp_size, tile.length, [&](int i) {
          return std::array{row, i};
        });
      }
    });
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
