// The norm and clipping on the CPU. Tensors are cut into pieces, so that the threads share a large
// one, and the pieces' sums are added in order.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "gradients/clip.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "core/simd-inl.hpp"
#include "core/thread_pool.hpp"
#include "fasttts/gradients/clip.hpp"

HWY_BEFORE_NAMESPACE();
namespace fasttts::detail::HWY_NAMESPACE {

template <class T>
float sum_typed(const T* values, std::int64_t count) {
  constexpr int chains = 8;  // Enough to hide the latency of a multiply-add.
  Vector sums[chains];
  for (Vector& sum : sums) sum = splat(0);
  std::int64_t i = 0;
  for (; i + chains * lanes <= count; i += chains * lanes) {
#pragma GCC unroll 8
    for (int chain = 0; chain < chains; ++chain) {
      const Vector value = load_floats(values + i + chain * lanes);
      sums[chain] = hn::MulAdd(value, value, sums[chain]);
    }
  }
  Vector total = splat(0);
  for (; i < count; i += lanes) {
    const Vector value = load_floats(values + i, 1, count - i);
    total = hn::MulAdd(value, value, total);
  }
  for (const Vector& sum : sums) total = hn::Add(total, sum);
  return hn::GetLane(hn::SumOfLanes(floats, total));
}

/// A float's rounding grows with the length of a chain, so runs are short for any width of vector.
template <class T>
float sum_in_runs(const T* values, std::int64_t count) {
  constexpr std::int64_t run = 1024 * lanes;
  double total = 0;
  for (std::int64_t i = 0; i < count; i += run)
    total += sum_typed(values + i, std::min(run, count - i));
  return static_cast<float>(total);
}

template <class T>
void clip_typed(T* values, std::int64_t count, float multiplier, float max_value) {
  for (std::int64_t i = 0; i < count; i += lanes) {
    const Vector value = hn::Mul(load_floats(values + i, 1, count - i), splat(multiplier));
    const Vector limit = hn::CopySignToAbs(splat(max_value), value);
    store_floats(hn::IfThenElse(hn::Gt(hn::Abs(value), splat(max_value)), limit, value), values + i,
                 1, count - i);
  }
}

float sum_squares(const RealOutput<1, Host>& piece) {
  return piece.visit([](auto view) { return sum_in_runs(view.data(), view.size()); });
}

void clip_piece(const RealOutput<1, Host>& piece, float multiplier, float max_value) {
  piece.visit([&](auto view) { clip_typed(view.data(), view.size(), multiplier, max_value); });
}

}  // namespace fasttts::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fasttts::detail {

HWY_EXPORT(sum_squares);
HWY_EXPORT(clip_piece);

namespace {

constexpr std::int64_t piece_size = 1 << 16;

struct Piece {
  RealOutput<1, Host> values;
  float squares;
};

std::int64_t pieces_in(const Gradients<Host>& gradients) {
  std::int64_t count = 0;
  for (const auto& gradient : gradients) count += ceil_div(gradient.extent(0), piece_size);
  return count;
}

}  // namespace

std::int64_t clip_bytes(Cpu /*where*/, const Gradients<Host>& gradients) {
  Carver measure;
  measure.take<Piece>(pieces_in(gradients));
  return measure.bytes();
}

void clip(Cpu where, const Gradients<Host>& gradients, const ClipProblem<Host>& problem,
          std::byte* workspace) {
  auto* pieces = Carver(workspace).take<Piece>(pieces_in(gradients));
  std::int64_t count = 0;
  for (const auto& gradient : gradients) {
    for (std::int64_t first = 0; first < gradient.extent(0); first += piece_size)
      pieces[count++] = {
          gradient.sliced(0, first, std::min(first + piece_size, gradient.extent(0))), 0};
  }
  const int workers = worker_count(where, count);
  parallel_for(workers, count, [&](std::int64_t i, int) {
    pieces[i].squares = HWY_DYNAMIC_DISPATCH(sum_squares)(pieces[i].values);
  });

  double total = 0;
  for (std::int64_t i = 0; i < count; ++i) total += pieces[i].squares;
  const float loss_scale = problem.loss_scale.data() != nullptr ? problem.loss_scale(0) : 1;
  const ClipFactors factors(static_cast<float>(std::sqrt(total)), loss_scale, problem.max_norm);
  if (problem.out.norm.data() != nullptr) problem.out.norm(0) = factors.norm;
  if (problem.out.non_finite.data() != nullptr) problem.out.non_finite(0) = factors.non_finite();
  if (problem.out.factor.data() != nullptr) problem.out.factor(0) = factors.factor;

  if (factors.multiplier == 1 && problem.max_value == HUGE_VALF) return;
  parallel_for(workers, count, [&](std::int64_t i, int) {
    HWY_DYNAMIC_DISPATCH(clip_piece)(pieces[i].values, factors.multiplier, problem.max_value);
  });
}

}  // namespace fasttts::detail
#endif
