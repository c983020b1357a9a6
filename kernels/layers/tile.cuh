// The CUDA back end of the tiles, which src/layers/tiles/tiles.hpp describes. A block takes a tile,
// and a warp takes a strip of it at a time.
#pragma once

#include <cstdio>

#include "core/loops/cuda.cuh"
#include "core/warp_reduce.cuh"
#include "layers/strip.cuh"
#include "layers/tiles/tiling.hpp"

namespace fasttts::detail::tiles {

/// The widest tile of a layer that needs all the channels. A narrower one would give more blocks,
/// but each end of a row shares a 32-byte sector with the next tile.
inline constexpr int narrow_width = 80;

/// A strip has `rows`, which are 1 or 4, and a lane has `frames` of each.
template <int rows, int frames>
class Tile {
 public:
  using Real = Reals<rows * frames>;
  static constexpr int block_size = tile_warps * simt::warp_size;

  FASTTTS_DEVICE explicit Tile(const Tiling& tiling)
      : tiling_(tiling), place_(tiling, simt::block_index()) {}

  FASTTTS_DEVICE int channels() const { return place_.channels; }
  FASTTTS_DEVICE void wait() const { simt::sync_block(); }

  FASTTTS_DEVICE loops::RowDropout dropout(const loops::Dropout& given) const {
    return {given, {place_.item, 0, 0, 0, 0}};
  }

  template <class Use>
  FASTTTS_DEVICE void for_each_row(const Use& use) const {
    for_own_rows(use);
    wait();
  }

  template <class Use, class... Dropouts>
  FASTTTS_DEVICE void for_each_strip(Rows<rows> own, const Operand& lead, const Use& use,
                                     const Dropouts&... dropouts) const {
    for_each_within(0, own, lead,
                    [&](const auto& strip) { use(strip, strip.factors(dropouts)...); });
  }

  template <class Use>
  FASTTTS_DEVICE void for_each_strip_and_halo(Rows<rows> own, const Operand& lead,
                                              const Use& use) const {
    for_each_within(tiling_.halo, own, lead, use);
  }

  /// Each warp leaves the sum over its own rows in one of the lines from `parts` on.
  template <class Term, class Finish>
  FASTTTS_DEVICE void average(int into, int parts, const Term& term, const Finish& finish) const {
    static_assert(tile_warps == average_parts);
    for_each_within(0, {}, {}, [&](const auto& strip) {
      float sums[frames] = {};
      for_own_rows([&](Rows<rows> own) {
        const Real terms = term(strip, own);
        FASTTTS_UNROLL
        for (int i = 0; i < rows * frames; ++i) {
          if (i / frames < own.count) sums[i % frames] += terms.values[i];
        }
      });
      FASTTTS_UNROLL
      for (int k = 0; k < frames; ++k) strip.set_cell(parts + warp_, k, sums[k]);
    });
    wait();
    FASTTTS_ROLLED
    for (int i = simt::thread_index(); i < place_.width; i += block_size) {
      float* column = scratch() + tiling_.halo + i;
      loops::Real sum = 0;
      FASTTTS_UNROLL
      for (int part = 0; part < tile_warps; ++part)
        sum = sum + simt::load(column + (parts + part) * tiling_.pitch);
      simt::store(column + into * tiling_.pitch,
                  finish(sum / static_cast<float>(channels())).value);
    }
    wait();
  }

  FASTTTS_DEVICE void load_line(int line, const Operand& operand, float otherwise) const {
    FASTTTS_ROLLED
    for (int i = simt::thread_index(); i < place_.width + 2 * tiling_.halo; i += block_size) {
      const int frame = place_.start - tiling_.halo + i;
      float value = otherwise;
      if (operand.data != nullptr)
        value =
            loops::is_below(frame, tiling_.length) ? element_of(operand, place_.item, 0, frame) : 0;
      simt::store(scratch() + line * tiling_.pitch + i, value);
    }
  }

  FASTTTS_DEVICE void load_values(int first, const Operand& operand, int count = 1,
                                  float otherwise = 0) const {
    for_each_value(count, [&](int k, int row) {
      const int channel = place_.first_channel + row;
      simt::store(place_of(first + k, row),
                  operand.data == nullptr ? otherwise : element_of(operand, k, channel, 0));
    });
  }

  FASTTTS_DEVICE void store_values(const Operand& partials) const {
    if (partials.data == nullptr) return;
    for_each_value(tiling_.values, [&](int k, int row) {
      std::byte* to = loops::address_in(partials, k, place_.first_channel + row, place_.term);
      simt::store(reinterpret_cast<float*>(to), simt::load(place_of(k, row)));
    });
  }

  FASTTTS_DEVICE Real value(int index, Rows<rows> own) const {
    const auto each =
        Reals<rows>::of([&](int row) { return simt::load(place_of(index, own[row])); });
    return Real::of([&](int i) { return each[i / frames]; });
  }

  /// A row's alignment rotates its frames among the lanes, which changes no bit of this total.
  FASTTTS_DEVICE void set_total(int index, Rows<rows> own, const Real& sum) const {
    const auto sums = Reals<rows>::of([&](int row) { return sum[row * frames]; });
    float total;
    if constexpr (rows == 1) {
      total = warp_sum(sums.values[0]);
    } else {
      total = loops::add_lanes_by_quarter(sums.values, simt::warp_size);
    }
    simt::sync_warp();
    constexpr int lanes = simt::warp_size / rows;
    const int row = simt::lane_index() / lanes;
    simt::store_if(simt::lane_index() % lanes == 0 && row < own.count, place_of(index, own[row]),
                   total);
  }

 private:
  template <class Use>
  FASTTTS_DEVICE void for_own_rows(const Use& use) const {
    FASTTTS_ROLLED
    for (int first = warp_; first < channels(); first += rows * tile_warps)
      use(Rows<rows>{first, ceil_div(channels() - first, tile_warps)});
  }

  /// A warp starts at a multiple of 16 elements of `lead`, so that two loads share no sector.
  template <class Use>
  FASTTTS_DEVICE void for_each_within(int halo, Rows<rows> own, const Operand& lead,
                                      const Use& use) const {
    const Rows<rows> of_tensor = place_.first_channel + own;
    const std::byte* start =
        loops::address_in(lead, place_.item, of_tensor.first, place_.start - halo);
    const int shift =
        lead.stride == lead.element_bytes() ? loops::misalignment<16>(lead.element, start) : 0;
    FASTTTS_ROLLED
    for (int first = -halo - shift; first < place_.width + halo;
         first += frames * simt::warp_size) {
      const int index = first + simt::lane_index();
      Strip<rows, frames> strip{place_.item,  of_tensor, place_.start + index,
                                {},           {},        scratch() + (tiling_.halo + index),
                                tiling_.pitch};
      FASTTTS_UNROLL
      for (int k = 0; k < frames; ++k) {
        const int ahead = k * simt::warp_size;
        strip.is_in_line[k] = loops::is_below(halo + index + ahead, place_.width + 2 * halo);
        strip.is_in_tensor[k] = strip.is_in_line[k] &&
                                (halo == 0 || loops::is_below(strip.frame + ahead, tiling_.length));
      }
      use(strip);
    }
  }

  /// Calls `use(k, row)` for `count` values of each row.
  template <class Use>
  FASTTTS_DEVICE void for_each_value(int count, const Use& use) const {
    FASTTTS_ROLLED
    for (int i = simt::thread_index(); i < count * channels(); i += block_size) {
      const int k = count == 1 ? 0 : loops::quotient(i, channels());
      use(k, i - k * channels());
    }
  }

  static FASTTTS_DEVICE float element_of(const Operand& operand, int item, int row, int index) {
    return loops::load_one(operand.element, loops::address_in(operand, item, row, index));
  }

  static FASTTTS_DEVICE float* scratch() { return reinterpret_cast<float*>(simt::shared_memory()); }

  FASTTTS_DEVICE float* place_of(int index, int row) const {
    return scratch() + (tiling_.lines * tiling_.pitch + index * tiling_.tile_channels + row);
  }

  const Tiling& tiling_;
  Place place_;
  int warp_ = simt::warp_index();
};

template <class Functor>
struct TileKernel {
  static constexpr int rows = Functor::strip_rows;
  using OwnTile = Tile<rows, Functor::strip_frames>;

  static constexpr int max_threads = OwnTile::block_size;
  static constexpr int min_blocks = rows == 1 ? 2 : 1;

  Functor functor;
  Tiling tiling;

  FASTTTS_DEVICE void operator()() const { functor(OwnTile(tiling)); }
};

/// A tiling that fits the current device's shared memory.
class Tiles {
 public:
  Tiles(const char* operation, Cuda /*where*/, const Shape<3>& shape, const Needs& needs,
        Carver& /*carver*/)
      : tiling_(tiling_of(Check(operation), shape, needs,
                          device_limits(operation).shared_bytes_per_block / 4, 1)) {}

  const Tiling& tiling() const { return tiling_; }

  template <class Functor>
  void run(const loops::Call& call, const Functor& functor) const {
    if (tiling_.count() == 0) return;
    char name[80];
    std::snprintf(name, sizeof name, "fasttts::%s", call.operation);
    const NvtxRange range(name);
    simt::launch(call.operation, call.where,
                 {tiling_.count(), TileKernel<Functor>::max_threads, tiling_.scratch_floats() * 4},
                 TileKernel<Functor>{functor, tiling_});
  }

 private:
  Tiling tiling_;
};

}  // namespace fasttts::detail::tiles
