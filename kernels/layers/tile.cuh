// The CUDA back end of the tiles, which src/layers/tiles/tiles.hpp describes. A block takes a tile,
// a warp takes a row, and a lane takes a frame.
#pragma once

#include <cstdio>

#include "core/loops/cuda.cuh"
#include "layers/tiles/tiling.hpp"

namespace fasttts::detail::tiles {

using loops::Operand;

/// The widest tile of a layer that needs all the channels. A narrower one would give more blocks,
/// but each end of a row shares a 32-byte sector with the next tile.
inline constexpr int narrow_width = 80;

/// There is no branch on the type, so that the loads of several operands are in flight together.
FASTTTS_DEVICE float load_element(bool wanted, const Operand& operand, const std::byte* from) {
  const bool is_wide = operand.element == loops::Element::float32;
  const bool loads = wanted && operand.data != nullptr;
  const float wide = simt::load_if(loads && is_wide, reinterpret_cast<const float*>(from), 0);
  Float16 half{};
  BFloat16 brain{};
  half.bits = brain.bits =
      simt::load_if(loads && !is_wide, reinterpret_cast<const std::uint16_t*>(from), 0);
  const bool is_half = operand.element == loops::Element::float16;
  return is_wide ? wide : is_half ? simt::to_float(half) : simt::to_float(brain);
}

struct Strip {
  int item;
  int channel;
  int frame;
  bool is_in_line;
  bool is_in_tensor;
  float* column;
  int pitch;

  FASTTTS_DEVICE loops::Real load(const Operand& operand) const {
    return load_element(is_in_tensor, operand, address_in(operand));
  }

  FASTTTS_DEVICE void store(const Operand& operand, loops::Real real) const {
    if (operand.data == nullptr) return;
    operand.visit(address_in(operand), [&](auto* to) {
      using T = std::remove_pointer_t<decltype(to)>;
      simt::store_if(is_in_tensor, to, simt::from_float<T>(real.value));
    });
  }

  FASTTTS_DEVICE loops::Real read(int line, int offset = 0) const {
    return simt::load_if(is_in_line, column + (line * pitch + offset), 0);
  }

  FASTTTS_DEVICE void write(int line, loops::Real real) const {
    simt::store_if(is_in_line, column + line * pitch, real.value);
  }

  FASTTTS_DEVICE loops::Real inside(loops::Real real) const {
    return is_in_tensor ? real.value : 0;
  }

 private:
  FASTTTS_DEVICE std::byte* address_in(const Operand& operand) const {
    return operand.address(item, channel, frame);
  }
};

class Tile {
 public:
  using Real = loops::Real;
  static constexpr int block_size = 512;

  FASTTTS_DEVICE explicit Tile(const Tiling& tiling)
      : tiling_(tiling), place_(tiling, simt::block_index()) {}

  FASTTTS_DEVICE int channels() const { return place_.channels; }
  FASTTTS_DEVICE void wait() const { simt::sync_block(); }

  FASTTTS_DEVICE loops::RowDropout dropout(const loops::Dropout& given) const {
    return {given, {place_.item, 0, 0, 0, 0}};
  }

  template <class Use>
  FASTTTS_DEVICE void for_each_row(int count, const Use& use) const {
    FASTTTS_ROLLED
    for (int row = simt::warp_index(); row < count; row += block_size / simt::warp_size) use(row);
    wait();
  }

  template <class Use, class... Dropouts>
  FASTTTS_DEVICE void for_each_strip(int row, const Operand& lead, const Use& use,
                                     const Dropouts&... dropouts) const {
    for_each_within(0, row, lead, [&](const Strip& strip) {
      use(strip, dropouts.factor(strip.channel, strip.frame)...);
    });
  }

  template <class Use>
  FASTTTS_DEVICE void for_each_strip_and_halo(int row, const Operand& lead, const Use& use) const {
    for_each_within(tiling_.halo, row, lead, use);
  }

  FASTTTS_DEVICE void load_line(int line, const Operand& operand, float otherwise) const {
    FASTTTS_ROLLED
    for (int i = simt::thread_index(); i < place_.width + 2 * tiling_.halo; i += block_size) {
      const Strip strip = strip_at(0, i - tiling_.halo, tiling_.halo);
      strip.write(line, operand.data == nullptr ? Real(otherwise) : strip.load(operand));
    }
  }

  FASTTTS_DEVICE void load_values(int first, const Operand& operand, int count = 1,
                                  float otherwise = 0) const {
    FASTTTS_ROLLED
    for (int i = simt::thread_index(); i < count * channels(); i += block_size) {
      const int k = i / channels();
      const int row = i % channels();
      const float loaded =
          load_element(true, operand, operand.address(k, place_.first_channel + row, 0));
      simt::store(place_of(first + k, row), operand.data == nullptr ? otherwise : loaded);
    }
  }

  FASTTTS_DEVICE void store_values(const Operand& partials) const {
    if (partials.data == nullptr) return;
    FASTTTS_ROLLED
    for (int i = simt::thread_index(); i < tiling_.values * channels(); i += block_size) {
      const int k = i / channels();
      const int row = i % channels();
      std::byte* to = partials.address(k, place_.first_channel + row, place_.term);
      simt::store(reinterpret_cast<float*>(to), simt::load(place_of(k, row)));
    }
  }

  FASTTTS_DEVICE Real value(int index, int row) const { return simt::load(place_of(index, row)); }

  /// A row's alignment rotates its frames among the lanes, which changes no bit of this total.
  FASTTTS_DEVICE void set_total(int index, int row, Real sum) const {
    const float total = warp_sum(sum.value);
    simt::sync_warp();
    simt::store_if(simt::lane_index() == 0, place_of(index, row), total);
  }

 private:
  /// A warp starts at a multiple of 16 elements of `lead`, so that two steps share no sector.
  template <class Use>
  FASTTTS_DEVICE void for_each_within(int halo, int row, const Operand& lead,
                                      const Use& use) const {
    const int channel = place_.first_channel + row;
    const int shift = lead.stride != lead.element_bytes()
                          ? 0
                          : loops::misalignment<16>(
                                lead, lead.address(place_.item, channel, place_.start - halo));
    FASTTTS_ROLLED
    for (int first = -halo - shift; first < place_.width + halo; first += simt::warp_size)
      use(strip_at(row, first + simt::lane_index(), halo));
  }

  FASTTTS_DEVICE Strip strip_at(int row, int index, int halo) const {
    const int frame = place_.start + index;
    const bool is_in_line = index >= -halo && index < place_.width + halo;
    const bool is_in_tensor = is_in_line && frame >= 0 && frame < tiling_.length;
    return {place_.item,  place_.first_channel + row,         frame,        is_in_line,
            is_in_tensor, scratch() + (tiling_.halo + index), tiling_.pitch};
  }

  static FASTTTS_DEVICE float* scratch() { return reinterpret_cast<float*>(simt::shared_memory()); }

  FASTTTS_DEVICE float* place_of(int index, int row) const {
    return scratch() + (tiling_.lines * tiling_.pitch + index * tiling_.tile_channels + row);
  }

  const Tiling& tiling_;
  Place place_;
};

template <class Functor>
struct TileKernel {
  static constexpr int max_threads = Tile::block_size;
  static constexpr int min_blocks = 1;

  Functor functor;
  Tiling tiling;

  FASTTTS_DEVICE void operator()() const { functor(Tile(tiling)); }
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
                 {tiling_.count(), Tile::block_size, tiling_.scratch_floats() * 4},
                 TileKernel<Functor>{functor, tiling_});
  }

 private:
  Tiling tiling_;
};

}  // namespace fasttts::detail::tiles
