// The CUDA back end of src/layers/mixed_layouts.hpp. A block takes a square tile, and transposes in
// shared memory.
#pragma once

#include <tuple>
#include <utility>

#include "core/block_reduce.cuh"
#include "core/loops/loops.hpp"
#include "layers/lists.cuh"

namespace fasttts::detail::loops::mixed {

/// For the arithmetic, a lane has one frame, and its slots have channels.
class Tile {
 public:
  static constexpr int size = simt::warp_size;
  static constexpr int warps = 4;
  static constexpr int slots = size / warps;
  static constexpr int pitch = size + 1;
  using Values = float[slots];

  FASTTTS_DEVICE Tile(int channels, int frames) : channels_(channels), frames_(frames) {
    const int across = (frames + size - 1) / size;
    const int down = (channels + size - 1) / size;
    const int band = quotient(simt::block_index(), across);
    item_ = quotient(band, down);
    frame_ = (simt::block_index() - band * across) * size;
    channel_ = (band - item_ * down) * size;
  }

  FASTTTS_DEVICE bool has(int slot) const { return own(false).has(slot); }

  /// Starts the loads, for which `arrange` waits. An absent operand reads as `otherwise`. What is
  /// the same for every channel is read only for the first slot.
  FASTTTS_DEVICE void fetch(const Operand& operand, float otherwise, Values& values) const {
    FASTTTS_UNROLL
    for (float& value : values) value = otherwise;
    if (operand.data == nullptr) return;
    if (operand.row_stride != 0) return fetch_each(operand.element, accesses(operand), values);
    const int frame = frame_ + simt::lane_index();
    float bits[1];
    fetch_one(operand.element, {frame < frames_, address_in(operand, item_, 0, frame)}, bits);
    values[0] = bits[0];
  }

  FASTTTS_DEVICE void arrange(const Operand& operand, Values& values) const {
    if (operand.data == nullptr) return;
    if (operand.row_stride == 0) {
      const float shared = widened(operand.element, values[0]);
      FASTTTS_UNROLL
      for (float& value : values) value = shared;
      return;
    }
    widen(operand.element, values);
    if (is_transposed(operand)) transpose(values);
  }

  FASTTTS_DEVICE void store(const Operand& operand, Values& values) const {
    if (operand.data == nullptr) return;
    if (is_transposed(operand)) transpose(values);
    store_each(operand.element, accesses(operand), values);
  }

 private:
  static FASTTTS_DEVICE int line(int slot) { return simt::thread_index() / size + slot * warps; }

  static FASTTTS_DEVICE bool is_transposed(const Operand& operand) {
    return operand.row_stride == operand.element_bytes();
  }

  /// The frames of this lane's channel if the tensor `is_transposed`, and else the channels of its
  /// frame.
  FASTTTS_DEVICE Slots own(bool is_transposed) const {
    const int lane = simt::lane_index();
    if (is_transposed) return {frame_ + line(0), warps, channel_ + lane < channels_ ? frames_ : 0};
    return {channel_ + line(0), warps, frame_ + lane < frames_ ? channels_ : 0};
  }

  FASTTTS_DEVICE Slots::Accesses accesses(const Operand& operand) const {
    const bool transposed = is_transposed(operand);
    const int lane = simt::lane_index();
    std::byte* start = address_in(operand, item_, transposed ? channel_ + lane : 0,
                                  transposed ? 0 : frame_ + lane);
    return own(transposed).in(start, transposed ? operand.stride : operand.row_stride);
  }

  static FASTTTS_DEVICE void transpose(Values& values) {
    auto* shared = reinterpret_cast<float*>(simt::shared_memory());
    FASTTTS_UNROLL
    for (int slot = 0; slot < slots; ++slot)
      simt::store(shared + line(slot) * pitch + simt::lane_index(), values[slot]);
    simt::sync_block();
    FASTTTS_UNROLL
    for (int slot = 0; slot < slots; ++slot)
      values[slot] = simt::load(shared + simt::lane_index() * pitch + line(slot));
    simt::sync_block();
  }

  int channels_, frames_, item_, channel_, frame_;
};

template <class Formula, int inputs_count, int outputs_count, bool sums>
struct TiledLoop {
  static constexpr int max_threads = Tile::warps * simt::warp_size;
  static constexpr int min_blocks = 4;
  static constexpr int shared_bytes = Tile::size * Tile::pitch * sizeof(float);

  Formula formula;
  Job<inputs_count, outputs_count> job;

  FASTTTS_DEVICE void operator()() const {
    const Tile tile(job.partition.rows, job.partition.length);
    Tile::Values values[inputs_count + 1];
    FASTTTS_UNROLL
    for (int k = 0; k <= inputs_count; ++k) tile.fetch(job.inputs[k], k == inputs_count, values[k]);
    FASTTTS_UNROLL
    for (int k = 0; k <= inputs_count; ++k) tile.arrange(job.inputs[k], values[k]);

    Tile::Values results[outputs_count];
    FASTTTS_UNROLL
    for (int slot = 0; slot < Tile::slots; ++slot) {
      const auto found = apply(values, slot, std::make_index_sequence<inputs_count>());
      const float mask = tile.has(slot) ? values[inputs_count][slot] : 0;
      FASTTTS_UNROLL
      for (int k = 0; k < outputs_count; ++k)
        results[k][slot] = mask == 0 ? 0 : mask * found[k].value;
    }

    FASTTTS_UNROLL
    for (int k = 0; k < outputs_count; ++k) {
      if constexpr (sums) {
        float sum = 0;
        FASTTTS_UNROLL
        for (const float result : results[k]) sum += result;
        sum = block_sum(sum);
        if (simt::thread_index() == 0)
          simt::store(reinterpret_cast<float*>(job.outputs[k].data) + simt::block_index(), sum);
      } else {
        tile.store(job.outputs[k], results[k]);
      }
    }
  }

  template <std::size_t... k>
  FASTTTS_DEVICE auto apply(const Tile::Values* values, int slot,
                            std::index_sequence<k...> /*inputs*/) const {
    return formula(Real(values[k][slot])...);
  }
};

inline std::int64_t tile_count(Cuda /*where*/, const Partition& partition) {
  return std::int64_t{partition.items} * ceil_div(partition.rows, Tile::size) *
         ceil_div(partition.length, Tile::size);
}

template <bool sums, class Formula, int inputs_count, int outputs_count>
void run_job(const Call& call, const Formula& formula, const Job<inputs_count, outputs_count>& job,
             int tiles) {
  lists::launch(call.operation, call.where, tiles,
                TiledLoop<Formula, inputs_count, outputs_count, sums>{formula, job});
}

}  // namespace fasttts::detail::loops::mixed
