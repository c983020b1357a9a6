// A tile is some rows of queries, keys, values or a table, where a warp can multiply by them. The
// kernels are written once, over any kind of tile that has these operations:
//
//     Tile::fetch(buffer, rows, count)   Starts to copy `count` rows. See `wait_for_tiles`.
//     tile.below(rows)                   The same tile, from a later row
//     tile.held()                        Its first 16 rows, in registers, for a `Stepping` that
//     holds tile.dots<n>(own)                  own[16,d] * tile[n,d]^T tile.add_weighted(w, sums)
//     sums[16,width] += w[16,n] * tile[n,width] tile.add_weighted(w, sums, from)   The same for
//     fewer channels, from a multiple of 32
#pragma once

#include <type_traits>

#include "attention/sums.cuh"
#include "simt/tensor_cores.cuh"

namespace fasttts::detail::attention {

/// The first architecture that can multiply tiles of this type.
template <class T>
inline constexpr int oldest_architecture =
    std::is_same_v<T, BFloat16> || std::is_same_v<T, simt::Tf32> ? 80
    : std::is_same_v<T, Float16>                                 ? 75
                                                                 : 0;

/// How one kernel goes through the other tokens. Each kind of tile chooses these, so that two
/// blocks fit the registers and, where they can, the shared memory of sm_86 and sm_75.
struct Stepping {
  int step;               ///< The tokens that it takes at a time
  bool holds = false;     ///< Whether a warp keeps its rows of one operand in registers
  int short_step = step;  ///< For a GPU on which only this lets a second block fit
};

template <bool holds, class Tile>
FASTTTS_DEVICE auto held_if(Tile tile) {
  if constexpr (holds) {
    return tile.held();
  } else {
    return tile;
  }
}

/// Rows in global memory. Each is contiguous, and aligned to 16 bytes.
template <class T>
struct Rows {
  const T* data;
  std::int64_t pitch;
  int count;          ///< Later rows count as zeros.
  int depth;          ///< The size of a head, with its padding of zeros
  int first_channel;  ///< Of those that this block sums, if it is one of several

  constexpr Rows from(int row) const {
    return {data + row * pitch, pitch, count - row, depth, first_channel};
  }
};

/// Copies `count` rows of `chunks` times 16 bytes to a tile, with zeros for those that do not
/// exist.
template <int chunks, class T, class Tile>
FASTTTS_DEVICE void copy_rows(Rows<T> rows, int count, Tile tile) {
  constexpr int lanes = chunks % 8 == 0 ? 8 : 4;
  constexpr int rows_at_once = block_threads / lanes;
  constexpr int chunk_size = 16 / sizeof(T);
  const int first_row = simt::thread_index() / lanes;
  const int first_chunk = simt::thread_index() % lanes;
  const typename Tile::Cursor cursor{first_row, first_chunk};
  const T* from = rows.data + first_row * rows.pitch + first_chunk * chunk_size;
  for (int top = 0; top < count; top += rows_at_once) {
    const int row = top + first_row;
    if (count % rows_at_once != 0 && row >= count) break;
    FASTTTS_UNROLL
    for (int chunk = 0; chunk < chunks; chunk += lanes) {
      simt::copy_16_async(tile.below(top).at(cursor, chunk), from + chunk * chunk_size,
                          row < rows.count);
    }
    from = simt::advanced(from, rows_at_once * rows.pitch);
  }
}

/// Waits until every fetch has arrived, and every warp has finished reading the earlier tiles.
FASTTTS_DEVICE void wait_for_tiles() {
  simt::wait_for_copies();
  simt::sync_block();
}

}  // namespace fasttts::detail::attention
