// The kernel that packs a matrix of weights, and the one that runs a stage.
#pragma once

#include <utility>

#include "attention/recurrence/products.cuh"
#include "core/loops/real.cuh"

namespace fasttts::detail::stages {

/// A block writes a slab, and a thread 16 bytes of it. A warp reads 16 columns and writes 32 bytes
/// of each, so it uses whole sectors whichever axis of the weight is contiguous.
template <class T>
struct PackWeights {
  static constexpr int max_threads = 8 * tile_size;
  static constexpr int min_blocks = 4;

  RealInput<2, Device> weight;
  PackedWeights packed;

  constexpr std::int64_t blocks() const {
    return std::int64_t{ceil_div(packed.gates * packed.units, tile_size)} * Slabs<T>::count(packed);
  }

  FASTTTS_DEVICE void operator()() const {
    constexpr int size = Slabs<T>::pack;
    const int tile = simt::block_index() / Slabs<T>::count(packed);
    const int slab = simt::block_index() % Slabs<T>::count(packed);
    const int column = simt::thread_index() % tile_size;
    const int offset = simt::thread_index() / tile_size * size;
    const int unit = (tile * tile_size + column) / packed.gates;
    const int row = column % packed.gates * packed.units + unit;
    simt::Pack<T, size> values;
    weight.visit([&](auto typed) {
      FASTTTS_UNROLL
      for (int i = 0; i < size; ++i) {
        const int k = slab * Slabs<T>::depth + offset + i;
        const bool exists = unit < packed.units && k < packed.depth;
        values[i] =
            simt::from_float<T>(simt::to_float(simt::load_if(exists, typed.address(row, k), {})));
      }
    });
    T* cell = Slabs<T>::at(packed, tile, slab) + column * Slabs<T>::depth + offset;
    simt::store(simt::as_pack<size>(cell), values);
  }
};

/// One thread's item and unit. It loads the formula's inputs as bits and converts them later, so
/// that all the loads are in flight together, whatever their types.
template <class Formula>
class Unit {
 public:
  static constexpr int per_item = tile_size / Formula::gates;

  FASTTTS_DEVICE Unit(const Stage<Formula, Device>& stage, Tile tile)
      : stage_(stage),
        item_(tile.first_item + simt::thread_index() / per_item),
        unit_(tile.index * per_item + simt::thread_index() % per_item),
        exists_(simt::thread_index() < tile_size * per_item && item_ < stage.batch &&
                unit_ < stage.units) {
    FASTTTS_UNROLL
    for (int k = 0; k < Formula::inputs; ++k) {
      bits_[k] = stage.inputs[k].visit([this](auto typed) -> std::uint32_t {
        using Bits = std::conditional_t<sizeof(*typed.data()) == 4, std::uint32_t, std::uint16_t>;
        if (!exists_ || typed.data() == nullptr) return 0;
        return simt::load(reinterpret_cast<const Bits*>(typed.address(item_, unit_)));
      });
    }
  }

  /// Adds the partial sums of so many warps in order, applies the formula, and stores its results.
  FASTTTS_DEVICE void finish(int warps) const {
    if (!exists_) return;
    simt::Pack<float, Formula::gates> sums = {};
    for (int warp = 0; warp < warps; ++warp) {
      const float* cell = partial_sum(warp, simt::thread_index() / per_item,
                                      simt::thread_index() % per_item * Formula::gates);
      const auto partial = simt::load(simt::as_pack<Formula::gates>(cell));
      FASTTTS_UNROLL
      for (int gate = 0; gate < Formula::gates; ++gate) sums[gate] += partial[gate];
    }
    const auto results = apply(sums.values, std::make_index_sequence<Formula::gates>(),
                               std::make_index_sequence<Formula::inputs>());
    FASTTTS_UNROLL
    for (int k = 0; k < Formula::outputs; ++k) {
      if (stage_.outputs[k].data() == nullptr) continue;
      stage_.outputs[k].visit([&](auto typed) {
        using Element = std::remove_pointer_t<decltype(typed.data())>;
        simt::store(typed.address(item_, unit_), simt::from_float<Element>(results[k].value));
      });
    }
  }

 private:
  template <std::size_t... gate, std::size_t... input>
  FASTTTS_DEVICE auto apply(const float* sums, std::index_sequence<gate...> /*gates*/,
                            std::index_sequence<input...> /*inputs*/) const {
    return stage_.formula(std::array{loops::Real(sums[gate])...},
                          std::array{value_of(stage_.inputs[input], bits_[input])...});
  }

  FASTTTS_DEVICE static loops::Real value_of(const RealInput<2, Device>& view, std::uint32_t bits) {
    return view.visit([bits](auto typed) {
      std::remove_const_t<std::remove_pointer_t<decltype(typed.data())>> element;
      memcpy(static_cast<void*>(&element), &bits, sizeof element);
      return simt::to_float(element);
    });
  }

  const Stage<Formula, Device>& stage_;
  int item_;
  int unit_;
  bool exists_;
  std::uint32_t bits_[Formula::inputs];
};

template <class Formula>
constexpr int tiles_of(const Stage<Formula, Device>& stage) {
  return ceil_div(stage.batch, tile_size) * ceil_div(stage.units * Formula::gates, tile_size);
}

/// Neighboring blocks share their weights, which then come from the L2 cache.
template <class Formula>
constexpr Tile tile_of(const Stage<Formula, Device>& stage, int block) {
  const int item_tiles = ceil_div(stage.batch, tile_size);
  return {block / item_tiles, block % item_tiles * tile_size};
}

/// A block takes a tile. The blocks after those of `stage` take the tiles of `beside`, if any.
template <class Product, class Formula, class... Beside>
struct RunStage : Stage<Beside, Device>... {
  /// With four gates there are four times as many blocks, and a quarter of the depth going back.
  static constexpr int warps = Formula::gates == 4 ? 4 : 8;
  static constexpr int max_threads = warps * simt::warp_size;
  static constexpr int min_blocks = 12 / warps;
  static constexpr int shared_bytes = warps * tile_size * tile_size * sizeof(float);

  Stage<Formula, Device> stage;

  constexpr int blocks() const { return (tiles_of(stage) + ... + tiles_of<Beside>(*this)); }

  FASTTTS_DEVICE void operator()() const {
    if (const int block = simt::block_index() - tiles_of(stage); block >= 0) {
      (Unit<Beside>(*this, tile_of<Beside>(*this, block)).finish(0), ...);
      return;
    }
    const Tile tile = tile_of(stage, simt::block_index());
    const int warp = simt::warp_index();
    Product product;
    FASTTTS_ROLLED
    for (int k = 0; k < 2; ++k) {
      if (stage.terms[k].rows.data() != nullptr) product.add(stage.terms[k], tile, warp, warps);
    }
    const Unit<Formula> unit(stage, tile);
    product.store(warp);
    simt::sync_block();
    unit.finish(warps);
  }
};

}  // namespace fasttts::detail::stages
