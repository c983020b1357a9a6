// The tanh that both passes find for a block of tokens. Included once for each SIMD target.
#if defined(FASTTTS_ATTENTION_TANHS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FASTTTS_ATTENTION_TANHS_INL
#undef FASTTTS_ATTENTION_TANHS_INL
#else
#define FASTTTS_ATTENTION_TANHS_INL
#endif

#include <hwy/highway.h>

#include "attention/location/scratch.hpp"
#include "core/exp2-inl.hpp"
#include "core/product-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fasttts::detail::HWY_NAMESPACE {

/// The tanh to within 2e-7.
HWY_INLINE Vector hyperbolic_tangent(Vector x) {
  const Vector small = exp2_of_nonpositive(hn::Mul(hn::Abs(x), splat(-2 * log2_e)));
  return hn::CopySign(hn::Div(hn::Sub(splat(1), small), hn::Add(splat(1), small)), x);
}

HWY_INLINE float sum_of(Vector values) { return hn::GetLane(hn::SumOfLanes(floats, values)); }

/// Rows of a [B,T,channels] tensor that are needed soon. The memory bus is idle during the tanh, so
/// that loop prefetches them a few cache lines at a time.
class RowPrefetcher {
 public:
  RowPrefetcher() = default;

  template <class Tensor>
  RowPrefetcher(const Tensor& tensor, const location::Item& item, int first) {
    const int count = std::min(location::block_tokens, item.length - first);
    if (tensor.data() == nullptr || count <= 0 || tensor.stride(1) != tensor.extent(2)) return;
    tensor.visit([&](auto typed) {
      next_ = reinterpret_cast<const char*>(typed.address(item.index, first, 0));
      end_ = next_ + count * typed.extent(2) * sizeof(*typed.data());
    });
  }

  HWY_INLINE void fetch(int lines) {
    for (; lines > 0 && next_ < end_; --lines, next_ += 64) __builtin_prefetch(next_, 0, 2);
  }

 private:
  const char* next_ = nullptr;
  const char* end_ = nullptr;
};

/// Returns the tanh of `count` tokens from `first`, and leaves their features in the scratch.
inline Matrix compute_tanhs(const location::Item& item, const location::Scratch& scratch, int first,
                            int count, RowPrefetcher wide, RowPrefetcher narrow = {}) {
  const location::Problem& problem = item.problem;
  const Matrix features = scratch.features.sliced(0, 0, count);
  for (int h = 0; h < problem.histories; ++h) {
    multiply(item.patches(scratch, h, first, count), item.parameters.filters_of(problem, h),
             features, h == 0 ? Product::sets : Product::adds);
  }
  const Matrix tanhs =
      pack_panels(problem.keys[item.index].sliced(0, first, first + count), scratch.tanhs);
  if (problem.features > 0) multiply(features, item.parameters.projection, tanhs, Product::adds);
  RowPrefetcher keys(problem.keys, item, first + count);
  for (int channel = 0; channel < problem.channels; channel += lanes) {
    const Vector query = load_floats(scratch.query.data() + channel);
    for (int token = 0; token < count; ++token) {
      float* cell = tanhs.data() + token * tanhs.stride(0) + channel;
      store_floats(hyperbolic_tangent(hn::Add(load_floats(cell), query)), cell);
      keys.fetch(1);
      narrow.fetch(1);
      wide.fetch(std::max(lanes / 4, 1));
    }
  }
  return tanhs;
}

}  // namespace fasttts::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
