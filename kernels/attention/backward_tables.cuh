// The tables' gradients. Each block of queries computes a partial sum, and a last launch adds them
// up:
//
//     grad_rel_keys[r] = sum over i of dS[i,i+r] * queries[i] / sqrt(d)
//     grad_rel_values[r] = sum over i of P[i,i+r] * Z[i,i+r] * g[i]
#pragma once

#include "attention/band.cuh"

namespace fasttts::detail::attention {

/// A warp multiplies 16 slots of the band, from `top`, by 32 channels of all the block's `tokens`,
/// from `left`. It has room for no more, since the queries' gradient is still in its registers.
template <class Tile>
FASTTTS_DEVICE void table_partial(const Band& band, int top, int left, Tile tokens, float* partial,
                                  int pitch) {
  Sums<32> sums{};
  FASTTTS_ROLLED
  for (int row = 0; row < block_rows; row += 16) {
    Sums<16> weights;
    weights.each([&](Cell cell) {
      const int slot = top + cell.row();
      weights[cell] = simt::load_if(band.has(slot), band.at(slot, row + cell.column()), 0);
    });
    tokens.below(row).add_weighted(weights, sums, left);
  }
  sums.each_pair([&](Cell cell) {
    const int slot = top + cell.row();
    simt::store_if(band.has(slot), simt::as_pack<2>(partial + slot * pitch + left + cell.column()),
                   sums.pair(cell));
  });
}

/// Adds up the partial sums in a fixed order. A block takes 32 channels of one row, and its warps
/// take turns at the items.
struct SumTables {
  static constexpr int warps = 32;
  static constexpr int in_flight = 8;  ///< The tiles whose loads a lane issues together
  static constexpr int max_threads = warps * simt::warp_size;
  static constexpr int min_blocks = 1;
  static constexpr int shared_bytes = max_threads * sizeof(float);

  Problem problem;
  DeviceView<float, 5> partials;
  RealOutput<3, Device> tables[2];

  constexpr int runs() const { return ceil_div(problem.channels, simt::warp_size); }
  constexpr int blocks_for(int table) const {
    if (tables[table].data() == nullptr) return 0;
    return static_cast<int>(tables[table].extent(0)) * problem.slots * runs();
  }

  FASTTTS_DEVICE void operator()() const {
    const int table = simt::block_index() < blocks_for(0) ? 0 : 1;
    const int block = simt::block_index() - table * blocks_for(0);
    const int channel = block % runs() * simt::warp_size + simt::lane_index();
    const int slot = block / runs() % problem.slots;
    const int head = block / runs() / problem.slots;
    const int warp = simt::warp_index();

    float sum = 0;
    const int stride = static_cast<int>(tables[table].extent(0));
    FASTTTS_ROLLED
    for (int matrix = head + warp * stride; matrix < static_cast<int>(partials.extent(0));
         matrix += warps * stride) {
      const int tiles = tiles_of(length_of(problem, matrix / problem.heads));
      const float* partial = partials.address(matrix, 0, table, slot, channel);
      FASTTTS_ROLLED
      for (int tile = 0; tile < tiles; tile += in_flight) {
        float held[in_flight];
        FASTTTS_UNROLL
        for (int i = 0; i < in_flight; ++i, partial = simt::advanced(partial, partials.stride(1)))
          held[i] = simt::load_if(tile + i < tiles, partial, 0);
        FASTTTS_UNROLL
        for (const float value : held) sum += value;
      }
    }
    auto* sums = reinterpret_cast<float*>(simt::shared_memory());
    simt::store(sums + simt::thread_index(), sum);
    simt::sync_block();

    if (warp != 0 || channel >= problem.channels) return;
    for (int other = 1; other < warps; ++other)
      sum += simt::load(sums + other * simt::warp_size + simt::lane_index());
    sum *= table == 0 ? problem.scale : problem.dropout.gain;
    tables[table].visit([&](auto typed) {
      using Element = std::remove_pointer_t<decltype(typed.data())>;
      simt::store(typed.address(head, slot, channel), simt::from_float<Element>(sum));
    });
  }
};

}  // namespace fasttts::detail::attention
