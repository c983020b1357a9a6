// The means of means.hpp for one SIMD target. A task is one piece of a row.
#if defined(FASTTTS_LAYERS_MEANS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FASTTTS_LAYERS_MEANS_INL
#undef FASTTTS_LAYERS_MEANS_INL
#else
#define FASTTTS_LAYERS_MEANS_INL
#endif

#include <hwy/highway.h>

#include "layers/means.hpp"
#include "layers/piece-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fasttts::detail::lists::HWY_NAMESPACE {

/// The differences in one task.
class Differences {
 public:
  Differences(const Mean<Host>& mean, std::int64_t task, Piece::Buffer (&buffers)[2])
      : piece_(task / Piece::count(mean.x.extent(1)), task % Piece::count(mean.x.extent(1)),
               mean.x.extent(1)),
        x_(piece_.read(mean.x, buffers[0])),
        y_(mean.y.data() != nullptr ? piece_.read(mean.y, buffers[1]) : nullptr),
        target_(mean.target) {}

  const Piece& piece() const { return piece_; }

  HWY_INLINE Vector at(int i) const {
    return hn::Sub(load_floats(x_ + i), y_ != nullptr ? load_floats(y_ + i) : splat(target_));
  }

 private:
  Piece piece_;
  const float* x_;
  const float* y_;
  float target_;
};

inline std::int64_t count_tasks(const Mean<Host>& mean) {
  return mean.x.extent(0) * Piece::count(mean.x.extent(1));
}

HWY_FLATTEN inline float sum_distances(const Mean<Host>& mean, Distance distance,
                                       std::int64_t task) {
  HWY_ALIGN Piece::Buffer buffers[2];
  const Differences differences(mean, task, buffers);
  const auto term = [&](int i) HWY_ATTR {
    const Vector d = differences.at(i);
    return distance == Distance::squared ? hn::Mul(d, d) : hn::Abs(d);
  };
  const int length = differences.piece().length;
  Vector sum = splat(0);
  int i = 0;
  for (; i + 4 * lanes <= length; i += 4 * lanes) {
    const Vector later = hn::Add(term(i + 2 * lanes), term(i + 3 * lanes));
    sum = hn::Add(sum, hn::Add(hn::Add(term(i), term(i + lanes)), later));
  }
  for (; i < length; i += lanes)
    sum = hn::Add(sum, hn::IfThenElseZero(hn::FirstN(floats, length - i), term(i)));
  return hn::GetLane(hn::SumOfLanes(floats, sum));
}

HWY_FLATTEN inline void write_slopes(const Mean<Host>& mean, Distance distance, float scale,
                                     std::int64_t task) {
  HWY_ALIGN Piece::Buffer buffers[2];
  const Differences differences(mean, task, buffers);
  for (const bool is_y : {false, true}) {
    const RealOutput<2, Host>& gradient = is_y ? mean.grad_y : mean.grad_x;
    if (gradient.data() == nullptr) continue;
    const float factor = is_y ? -scale : scale;
    differences.piece().write(gradient, [=](int i) HWY_ATTR {
      const Vector d = differences.at(i);
      const Vector sign =
          hn::IfThenElseZero(hn::Gt(hn::Abs(d), splat(0)), hn::CopySign(splat(1), d));
      return hn::Mul(splat(factor), distance == Distance::squared ? hn::Add(d, d) : sign);
    });
  }
}

}  // namespace fasttts::detail::lists::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
