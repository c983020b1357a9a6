#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "gradients/rescale.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "core/simd-inl.hpp"
#include "core/thread_pool.hpp"
#include "fasttts/gradients/detail/rescale.hpp"

HWY_BEFORE_NAMESPACE();
namespace fasttts::detail::HWY_NAMESPACE {

template <class From, class To>
void scale_typed(const From* from, To* to, std::int64_t count, float factor) {
  for (std::int64_t i = 0; i < count; i += lanes)
    store_floats(hn::Mul(load_floats(from + i, 1, count - i), splat(factor)), to + i, 1, count - i);
}

void scale_piece(const RealInput<1, Host>& from, const RealOutput<1, Host>& to, float factor) {
  from.visit([&](auto source) {
    to.visit(
        [&](auto target) { scale_typed(source.data(), target.data(), target.size(), factor); });
  });
}

}  // namespace fasttts::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fasttts::detail {

HWY_EXPORT(scale_piece);

void rescale(Cpu where, const Rescaling<Host>& job) {
  constexpr std::int64_t piece_size = 1 << 18;
  const std::int64_t pieces = ceil_div(job.to.extent(0), piece_size);
  const bool is_constant =
      job.from.data() == nullptr || (job.weights != nullptr && job.weights[0] == 0);
  parallel_for(worker_count(where, pieces), pieces, [&](std::int64_t piece, int) {
    const std::int64_t first = piece * piece_size;
    const std::int64_t end = std::min(first + piece_size, job.to.extent(0));
    if (is_constant) {
      job.to.sliced(0, first, end).visit([&](auto to) {
        std::fill_n(to.data(), to.size(), std::remove_pointer_t<decltype(to.data())>(job.constant));
      });
    } else {
      const float factor = job.weights != nullptr ? job.weights[0] / job.weights[1] : 1;
      HWY_DYNAMIC_DISPATCH(scale_piece)
      (job.from.sliced(0, first, end), job.to.sliced(0, first, end), factor);
    }
  });
}

}  // namespace fasttts::detail
#endif
