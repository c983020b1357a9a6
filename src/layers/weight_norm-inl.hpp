// Weight norm for one SIMD target. The shared loops would convert a row again for each sum, and
// find each sum in a pass of its own.
#if defined(FASTTTS_LAYERS_WEIGHT_NORM_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FASTTTS_LAYERS_WEIGHT_NORM_INL
#undef FASTTTS_LAYERS_WEIGHT_NORM_INL
#else
#define FASTTTS_LAYERS_WEIGHT_NORM_INL
#endif

#include <hwy/highway.h>

#include <cmath>

#include "fasttts/layers/weight_norm.hpp"
#include "layers/piece-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fasttts::detail::lists::HWY_NAMESPACE {

/// Adds the products of `a` with itself and with `b`. Two sets of sums hide the additions' latency.
inline void add_products(const float* a, const float* b, int length, float& squares, float& dot) {
  Vector sums[4] = {splat(0), splat(0), splat(0), splat(0)};
  const auto add = [&](int i, int set) HWY_ATTR {
    const Vector x = load_floats(a + i);
    sums[set] = hn::MulAdd(x, x, sums[set]);
    sums[set + 2] = hn::MulAdd(x, load_floats(b + i), sums[set + 2]);
  };
  int i = 0;
  for (; i + lanes < length; i += 2 * lanes) {
    add(i, 0);
    add(i + lanes, 1);
  }
  if (i < length) add(i, 0);
  squares += hn::GetLane(hn::SumOfLanes(floats, hn::Add(sums[0], sums[1])));
  dot += hn::GetLane(hn::SumOfLanes(floats, hn::Add(sums[2], sums[3])));
}

inline float element_of(const RealInput<1, Host>& any, std::int64_t index) {
  return any.visit([&](auto view) { return static_cast<float>(view(index)); });
}

/// These two take the rows [first, end). Most rows are one piece, which is read once. The next row
/// is prefetched while this one is written.
HWY_FLATTEN inline void normalize_rows(const WeightNormTensors<Host>& tensors, std::int64_t first,
                                       std::int64_t end) {
  const auto& [v, g, weight] = tensors;
  const bool has_g = g.data() != nullptr;
  const std::int64_t pieces = Piece::count(v.extent(1));
  HWY_ALIGN Piece::Buffer buffer;
  for (std::int64_t row = first; row < end; ++row) {
    const float* values = nullptr;
    float squares = 0;
    float unused = 0;
    for (std::int64_t index = pieces - 1; has_g && index >= 0; --index) {
      const Piece piece(row, index, v.extent(1));
      values = piece.read(v, buffer);
      add_products(values, values, piece.length, squares, unused);
    }
    const float scale = has_g ? element_of(g, row) / std::sqrt(squares) : 1;
    for (std::int64_t index = 0; index < pieces; ++index) {
      const Piece piece(row, index, v.extent(1));
      if (index > 0 || !has_g) values = piece.read(v, buffer);
      piece.write(weight, [=](int i) HWY_ATTR {
        prefetch(values, i + piece.length);
        return hn::Mul(splat(scale), load_floats(values + i));
      });
    }
  }
}

HWY_FLATTEN inline void normalize_rows_backward(const WeightNormBackwardTensors<Host>& tensors,
                                                std::int64_t first, std::int64_t end) {
  const auto& [v, g, grad_weight, grad_v, grad_g] = tensors;
  const std::int64_t pieces = Piece::count(v.extent(1));
  HWY_ALIGN Piece::Buffer buffers[2];
  for (std::int64_t row = first; row < end; ++row) {
    const float* values = nullptr;
    const float* upstream = nullptr;
    float squares = 0;
    float dot = 0;
    for (std::int64_t index = pieces - 1; index >= 0; --index) {
      const Piece piece(row, index, v.extent(1));
      values = piece.read(v, buffers[0]);
      upstream = piece.read(grad_weight, buffers[1]);
      add_products(values, upstream, piece.length, squares, dot);
    }
    const float norm = std::sqrt(squares);
    if (grad_g.data() != nullptr)
      grad_g.visit([&](auto view) { view(row) = std::decay_t<decltype(view(0))>(dot / norm); });
    const float scale = element_of(g, row) / norm;
    const float along_v = dot / squares;
    for (std::int64_t index = 0; grad_v.data() != nullptr && index < pieces; ++index) {
      const Piece piece(row, index, v.extent(1));
      if (index > 0) {
        values = piece.read(v, buffers[0]);
        upstream = piece.read(grad_weight, buffers[1]);
      }
      piece.write(grad_v, [=](int i) HWY_ATTR {
        prefetch(values, i + piece.length);
        const Vector across =
            hn::NegMulAdd(splat(along_v), load_floats(values + i), load_floats(upstream + i));
        return hn::Mul(splat(scale), across);
      });
    }
  }
}

}  // namespace fasttts::detail::lists::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
