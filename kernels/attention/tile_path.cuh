// Launches the kernels for one kind of tile.
#pragma once

#include "attention/backward_keys.cuh"
#include "attention/backward_tables.cuh"
#include "attention/forward.cuh"
#include "attention/launch.cuh"
#include "attention/pack.cuh"
#include "attention/path.hpp"
#include "fasttts/core/detail/carver.hpp"

namespace fasttts::detail::attention {

/// The workspace. It has room to pack every operand, so that its size does not depend on strides.
template <class Tile>
struct Memory {
  using T = typename Tile::Element;

  DeviceView<T, 4> tokens[4];  ///< For the queries, keys, values and gradient
  DeviceView<T, 4> tables[2];
  BackwardBuffers buffers;

  Memory(Carver& carver, const Problem& problem, int depth, bool backward) {
    const std::int64_t tiles = tiles_of(problem.tokens);
    const std::int64_t matrices = problem.batch * problem.heads;
    const std::int64_t rows = round_up(problem.tokens, packing_granule<Tile>);
    for (int i = 0; i < (backward ? 4 : 3); ++i)
      tokens[i] = take_array<T, 4, Device>(carver, {problem.batch, problem.heads, rows, depth});
    for (auto& table : tables)
      table = take_array<T, 4, Device>(carver, {1, problem.heads, table_rows(problem), depth});
    if (!backward) return;
    buffers = {
        take_array<float, 3, Device>(carver, {matrices, 3, tiles * block_rows}),
        take_array<float, 4, Device>(carver, {matrices, 2, problem.slots, tiles * block_rows}),
        take_array<float, 5, Device>(carver, {matrices, tiles, 2, problem.slots, depth})};
  }
};

template <class Tile>
class TilePath final : public Path {
  using T = typename Tile::Element;

 public:
  bool fits(const char* operation, const Problem& problem) const override {
    const Job<Tile> job{problem, {}, depth(problem)};
    const std::int64_t bytes = std::max({AttentionForward<Tile>(job, {}).shared_bytes(),
                                         BackwardQueries<Tile>(job, nullptr, {}, {}).shared_bytes(),
                                         BackwardKeys<Tile>(job, {}, {}).shared_bytes()});
    return bytes <= device_limits(operation).shared_bytes_per_block &&
           simt::compiled_architecture<AttentionForward<Tile>>(operation) >= oldest_architecture<T>;
  }

  std::int64_t workspace_bytes(const Problem& problem, bool backward) const override {
    Carver measure;
    [[maybe_unused]] const Memory<Tile> dry_run(measure, problem, depth(problem), backward);
    return measure.bytes();
  }

  void forward(Cuda where, const Problem& problem, const AttentionOutputs<Device>& out,
               std::byte* workspace) const override {
    constexpr const char* operation = "relative_attention";
    Carver carver(workspace);
    const Memory<Tile> memory(carver, problem, depth(problem), false);
    const Job<Tile> job = prepare(operation, where, problem, {}, memory);
    launch_either(operation, where, job.blocks(), AttentionForward<Tile>(job, out),
                  AttentionForward<Tile, Tile::forward.short_step>(job, out));
  }

  void backward(Cuda where, const Problem& problem, const float* saved,
                const RealInput<4, Device>& gradient, const AttentionGradients<Device>& out,
                std::byte* workspace) const override {
    constexpr const char* operation = "relative_attention_backward";
    Carver carver(workspace);
    const Memory<Tile> memory(carver, problem, depth(problem), true);
    const Job<Tile> job = prepare(operation, where, problem, gradient, memory);
    launch_blocks(operation, where, job.blocks(),
                  BackwardQueries<Tile>(job, saved, memory.buffers, out));
    if (out.keys.data() != nullptr || out.values.data() != nullptr) {
      launch_either(operation, where, job.blocks(), BackwardKeys<Tile>(job, memory.buffers, out),
                    BackwardKeys<Tile, Tile::backward_keys.short_step>(job, memory.buffers, out));
    }
    const SumTables sum{problem, memory.buffers.tables, {out.rel_keys, out.rel_values}};
    if (const int blocks = sum.blocks_for(0) + sum.blocks_for(1); blocks > 0)
      simt::launch(operation, where, {blocks, SumTables::max_threads, SumTables::shared_bytes},
                   sum);
  }

 private:
  static int depth(const Problem& problem) { return round_up(problem.channels, Tile::width); }

  /// Whether tiles can be fetched straight from the caller's memory.
  static bool is_ready(const RealInput<4, Device>& view) {
    const std::int64_t strides = view.stride(0) | view.stride(1) | view.stride(2);
    return Tile::pitch != 0 && view.holds<T>() && view.extent(3) == Tile::width &&
           view.stride(3) == 1 &&
           (bit_cast<std::uintptr_t>(view.data()) | strides * sizeof(T)) % 16 == 0;
  }

  static Job<Tile> prepare(const char* operation, Cuda where, const Problem& problem,
                           const RealInput<4, Device>& gradient, const Memory<Tile>& memory) {
    PackOperands<T> pack(problem, packing_granule<Tile>);
    const auto tokens = [&](const RealInput<4, Device>& view,
                            DeviceView<T, 4> room) -> DeviceView<const T, 4> {
      if (view.data() == nullptr) return {};
      if (is_ready(view)) {
        return {static_cast<const T*>(view.data()),
                view.shape(),
                {view.stride(0), view.stride(1), view.stride(2), 1}};
      }
      pack.add_tokens(view, room);
      return room;
    };
    const auto table = [&](const RealInput<3, Device>& view,
                           DeviceView<T, 4> room) -> DeviceView<const T, 4> {
      if (problem.slots == 0) return {};
      pack.add_table(view, room);
      return {room.data(), room.shape(), {0, room.stride(1), room.stride(2), 1}};
    };
    const Operands<T> operands{
        tokens(problem.queries, memory.tokens[0]), tokens(problem.keys, memory.tokens[1]),
        tokens(problem.values, memory.tokens[2]),  tokens(gradient, memory.tokens[3]),
        table(problem.rel_keys, memory.tables[0]), table(problem.rel_values, memory.tables[1])};
    if (pack.blocks() > 0)
      simt::launch(operation, where, {pack.blocks(), pack.max_threads, pack.shared_bytes}, pack);
    return {problem, operands, depth(problem)};
  }
};

template <class Tile>
inline constexpr TilePath<Tile> path_of{};

/// The narrowest of the four depths that holds the channels.
template <template <int> class Tile>
const Path& narrowest_path(int channels) {
  if (channels <= 32) return path_of<Tile<32>>;
  if (channels <= 64) return path_of<Tile<64>>;
  if (channels <= 96) return path_of<Tile<96>>;
  return path_of<Tile<max_staged_channels>>;
}

}  // namespace fasttts::detail::attention
