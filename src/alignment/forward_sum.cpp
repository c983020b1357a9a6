// The forward sum on the CPU: one item for each thread. detail/forward_sum.hpp has the method.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "alignment/forward_sum.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include <algorithm>
#include <cmath>

#include "alignment/extended_float-inl.hpp"
#include "alignment/forward_sum_scratch.hpp"
#include "core/thread_pool.hpp"

HWY_BEFORE_NAMESPACE();
namespace fasttts::detail::HWY_NAMESPACE {

class ForwardSumItem {
 public:
  ForwardSumItem(const ForwardSumProblem<Host>& problem, Band band,
                 const ForwardSumScratch& scratch)
      : problem_(problem),
        scratch_(scratch),
        band_(band),
        width_(round_up(band.tokens + 1, lanes)) {}

  /// Copies the scores that matter, and returns whether they are all valid.
  bool load(const RealInput<2, Host>& scores) {
    convert(corner(scores, band_.frames, band_.tokens), scratch_.cells);
    auto valid = hn::FirstN(floats, lanes);
    for (int frame = 0; frame < band_.frames; ++frame) {
      float* row = scratch_.cells.address(frame, 0);
      // The softmax includes the cells that no path reaches.
      const int first = problem_.has_blank ? 0 : band_.first_token(frame);
      const int end = problem_.has_blank ? band_.tokens : band_.last_token(frame) + 1;
      std::fill(row, row + first, minus_infinity);
      std::fill(row + end, row + width_, minus_infinity);
      for (int t = 0; t < width_; t += lanes)
        valid = hn::And(valid, hn::Lt(load_floats(row + t), splat(score_limit)));
    }
    std::fill_n(scratch_.cells.address(band_.frames, 0), width_, minus_infinity);
    scratch_.cells(band_.frames, band_.tokens) = 0;
    return hn::AllTrue(floats, valid);
  }

  /// Returns whether there is any path.
  bool forward() {
    float* mantissas = scratch_.state(0);
    float* exponents = scratch_.state(1);
    for (int row = 0; row < 4; ++row)
      std::fill_n(scratch_.state(row) - 1, width_ + 1, row % 2 == 0 ? 1 : zero_exponent);
    for (int frame = 0; frame <= band_.frames; ++frame) {
      exponents[-1] = frame == 0 ? 0 : zero_exponent;
      advance(frame);
    }
    log_total = exponents[band_.tokens] * ln_2 + std::log(double{mantissas[band_.tokens]});
    return exponents[band_.tokens] > zero_exponent / 2;
  }

  /// Leaves the gradient in the cells.
  void backward() {
    float* stayed = scratch_.state(0);
    float* moved = scratch_.state(1);
    float* blank = scratch_.state(2);
    for (float* masses : {stayed, moved, blank}) std::fill_n(masses, width_ + 1, 0.0F);
    stayed[band_.tokens] = 1;
    const Vector weight = splat(problem_.has_blank ? 1.0F / static_cast<float>(band_.tokens) : 1);
    const auto keep = [](Vector mass, float* to) HWY_ATTR {
      store_floats(hn::IfThenElseZero(hn::Gt(mass, splat(0x1p-60F)), mass), to);  // No subnormals
    };

    for (int frame = band_.frames; frame >= 0; --frame) {
      float* cells = scratch_.cells.address(frame, 0);
      const float* stay_shares = scratch_.stay_shares.address(frame, 0);
      const float* move_shares = scratch_.move_shares.address(frame, 0);
      const Vector scale = splat(scratch_.softmax_scales[frame]);
      for (int t = 0; t < width_; t += lanes) {
        const Vector posterior = hn::Add(load_floats(stayed + t), load_floats(moved + t + 1));
        store_floats(hn::Mul(hn::MulSub(load_floats(cells + t), scale, posterior), weight),
                     cells + t);
        const Vector stay = hn::Mul(posterior, load_floats(stay_shares + t));
        const Vector arrived = hn::Add(hn::Sub(posterior, stay), load_floats(blank + t));
        const Vector move = hn::Mul(arrived, load_floats(move_shares + t));
        keep(stay, stayed + t);
        keep(move, moved + t);
        keep(hn::Sub(arrived, move), blank + t);
      }
    }
  }

  double log_total = 0;
  double correction = 0;

 private:
  void advance(int frame) {
    float* cells = scratch_.cells.address(frame, 0);
    float* stay_shares = scratch_.stay_shares.address(frame, 0);
    float* move_shares = scratch_.move_shares.address(frame, 0);
    float* const states[] = {scratch_.state(0), scratch_.state(1), scratch_.state(2),
                             scratch_.state(3)};
    const auto get = [&](int row, int t) HWY_ATTR {
      return ExtendedFloat{load_floats(states[row] + t), load_floats(states[row + 1] + t)};
    };
    const auto set = [&](int row, int t, ExtendedFloat value) HWY_ATTR {
      store_floats(value.mantissa, states[row] + t);
      store_floats(value.exponent, states[row + 1] + t);
    };
    constexpr int token = 0;
    constexpr int blank = 2;

    const Vector blank_score = splat(problem_.has_blank ? problem_.blank_score : minus_infinity);
    Vector highest = hn::Max(blank_score, splat(-score_limit));
    for (int t = 0; t < width_; t += lanes) highest = hn::Max(highest, load_floats(cells + t));
    const Vector offset = hn::MaxOfLanes(floats, highest);
    const ExtendedFloat blank_factor = extended_exp(blank_score, offset);
    const auto as_float = [](ExtendedFloat value) HWY_ATTR {
      return hn::Mul(value.mantissa, power_of_two(value.exponent));
    };

    // Right to left, so that the states update in place.
    Vector sum = splat(0);
    for (int t = width_ - lanes; t >= 0; t -= lanes) {
      const ExtendedFloat factor = extended_exp(load_floats(cells + t), offset);
      const Vector softmax = as_float(factor);
      store_floats(softmax, cells + t);
      sum = hn::Add(sum, softmax);

      Vector share;
      const ExtendedFloat arriving = add(get(token, t - 1), get(blank, t), share);
      store_floats(share, move_shares + t);
      set(blank, t, multiply(arriving, blank_factor));
      set(token, t, multiply(add(get(token, t), arriving, share), factor));
      store_floats(share, stay_shares + t);
    }

    const bool has_softmax = problem_.has_blank && frame < band_.frames;
    const float total = hn::GetLane(hn::Add(hn::SumOfLanes(floats, sum), as_float(blank_factor)));
    scratch_.softmax_scales[frame] = has_softmax ? 1 / total : 0;
    correction += has_softmax ? -std::log(double{total}) : hn::GetLane(offset);
  }

  const ForwardSumProblem<Host>& problem_;
  const ForwardSumScratch& scratch_;
  const Band band_;
  const int width_;
};

void forward_sum_item(const ForwardSumProblem<Host>& problem, std::int64_t item,
                      const ForwardSumScratch& scratch) {
  const ItemSize size = size_of(problem.ragged, item);
  ForwardSumItem sum(problem, size.band(), scratch);
  Status status = size.path_status();
  if (status == Status::ok && !sum.load(problem.scores[item])) status = Status::bad_score;
  if (status == Status::ok && !sum.forward()) status = Status::no_path;

  const ForwardSum<Host>& out = problem.out;
  out.loss(item) = problem.loss(status, sum.log_total, sum.correction, size.tokens);
  if (out.status.data() != nullptr) out.status(item) = status;
  if (out.gradient.data() == nullptr) return;
  if (status == Status::ok) {
    sum.backward();
    convert(corner(scratch.cells, size.frames, size.tokens), out.gradient[item]);
  } else {
    fill(corner(out.gradient[item], size.frames, size.tokens), problem.failed_value(status));
  }
  pad(out.gradient[item], size.frames, size.tokens);
}

}  // namespace fasttts::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fasttts::detail {

HWY_EXPORT(forward_sum_item);

std::int64_t forward_sum_scratch_bytes(Cpu where, const Shape<3>& shape) {
  return worker_count(where, shape[0]) * scratch_bytes<ForwardSumScratch>(shape);
}

void forward_sum(Cpu where, const ForwardSumProblem<Host>& problem, std::byte* workspace) {
  const Shape<3>& shape = problem.ragged.shape;
  for_each_item<ForwardSumScratch>(where, shape[0], workspace, shape,
                                   [&](std::int64_t item, const auto& scratch) {
                                     HWY_DYNAMIC_DISPATCH(forward_sum_item)(problem, item, scratch);
                                   });
}

}  // namespace fasttts::detail
#endif
