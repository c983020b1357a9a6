// Runs a functor over tiles of frames on a CPU. Included once for each SIMD target.
#if defined(FASTTTS_LAYERS_FRAME_TILES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FASTTTS_LAYERS_FRAME_TILES_INL
#undef FASTTTS_LAYERS_FRAME_TILES_INL
#else
#define FASTTTS_LAYERS_FRAME_TILES_INL
#endif

#include <hwy/highway.h>

#include "core/loops/row-inl.hpp"
#include "layers/frame_tiles_job.hpp"

HWY_BEFORE_NAMESPACE();
namespace fasttts::detail::loops::HWY_NAMESPACE {

struct Constants {
  float* first;

  float operator[](int index) const { return first[index]; }
  void set(int index, float value) const { first[index] = value; }
};

/// One vector of a tile's frames. frame_tiles.hpp describes it.
struct Frame {
  using Number = Real;

  float* first;
  std::int64_t pitch;
  Constants constants;
  int group;

  Real operator[](int slot) const { return Real(load_floats(first + slot * pitch)); }
  void set(int slot, const Real& value) const { store_floats(value.value, first + slot * pitch); }
};

/// Lanes beyond the tile's length are zero.
HWY_NOINLINE inline void read_band(const Band& band, const Tile& tile, float* slots,
                                   std::int64_t pitch) {
  const std::int64_t stride = band.operand.in_elements(band.operand.stride);
  const int length = tile.length;
  for (int row = 0; row < band.rows_in(tile.group); ++row) {
    float* to = slots + (band.slot + row) * pitch;
    const auto fill = [&](float value) HWY_ATTR {
      for (int t = 0; t < length; t += lanes)
        store_floats(hn::IfThenElseZero(hn::FirstN(floats, length - t), splat(value)), to + t);
    };
    if (band.operand.data == nullptr) {
      fill(band.otherwise);
      continue;
    }
    band.operand.visit(tile.address(band, row, 0), [&](const auto* from) HWY_ATTR {
      if (stride == 0) return fill(static_cast<float>(*from));
      int t = 0;
      for (; stride == 1 && t + lanes <= length; t += lanes)
        store_floats(load_floats(from + t), to + t);
      for (; t < length; t += lanes)
        store_floats(load_floats(from + t * stride, stride, length - t), to + t);
    });
  }
}

HWY_NOINLINE inline void write_band(const Band& band, const Tile& tile, const float* slots,
                                    std::int64_t pitch) {
  const std::int64_t stride = band.operand.in_elements(band.operand.stride);
  const int length = tile.length;
  for (int row = 0; row < band.rows_in(tile.group); ++row) {
    const float* from = slots + (band.slot + row) * pitch;
    band.operand.visit(tile.address(band, row, 0), [&](auto* to) HWY_ATTR {
      int t = 0;
      for (; stride == 1 && t + lanes <= length; t += lanes)
        store_floats(load_floats(from + t), to + t);
      for (; t < length; t += lanes)
        store_floats(load_floats(from + t), to + t * stride, stride, length - t);
    });
  }
}

inline constexpr int line = 16;  ///< The floats of a cache line.
inline constexpr int most_slots = tile_capacity / (max_tile_width / 2);

template <class Functor>
HWY_FLATTEN void run_block(Target /*target*/, const Functor& functor, const TileJob& job, int item,
                           int block) {
  HWY_ALIGN float slots[cpu_tile_scale * tile_capacity + most_slots * line];
  float constants[max_tile_constants];
  const std::int64_t width = round_up(job.width, lanes);
  // An odd number of cache lines keeps a frame's slots from competing for one set of the cache.
  const std::int64_t pitch = round_up(width, 2 * line) + line;
  float* sums = slots + job.first_sum * pitch;
  std::fill_n(sums, job.sums_count * pitch, 0.0F);
  if constexpr (Functor::has_matrix) {
    for (int k = 0; k < job.order * job.order; ++k) {
      constants[k] = job.matrix.visit(job.matrix.address(0, k / job.order, k % job.order),
                                      [](const auto* from) { return static_cast<float>(*from); });
    }
    if (block * job.block_tiles < job.row_tiles) functor.prepare(Constants{constants});
  }

  const Functor own = functor;  // A vector store could alias the caller's, and force it to reload.
  for (int index = block * job.block_tiles; index < job.end_of(block); ++index) {
    const Tile tile = job.tile(item, index);
    for (int k = 0; k < job.inputs_count; ++k) read_band(job.inputs[k], tile, slots, pitch);
    for (int t = 0; t < tile.length; t += lanes)
      own(Frame{slots + t, pitch, {constants}, tile.group});
    for (int k = 0; k < job.outputs_count; ++k) write_band(job.outputs[k], tile, slots, pitch);
  }

  for (int k = 0; block < job.summing_blocks && k < job.sums_count; ++k) {
    Vector sum = splat(0);
    for (int t = 0; t < width; t += lanes) sum = hn::Add(sum, load_floats(sums + k * pitch + t));
    job.sums.visit(job.sums.address(item, k, block),
                   [&](auto* to) HWY_ATTR { store_floats(hn::SumOfLanes(floats, sum), to, 1, 1); });
  }
}

}  // namespace fasttts::detail::loops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
