// Operations on durations on the CPU: one item for each thread, and a block of channels at a time.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "alignment/durations.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include <algorithm>

#include "alignment/durations_scratch.hpp"
#include "core/simd-inl.hpp"
#include "core/thread_pool.hpp"

HWY_BEFORE_NAMESPACE();
namespace fasttts::detail::HWY_NAMESPACE {

HWY_INLINE Vector divide_or_zero(Vector value, Vector divisor) {
  return hn::IfThenZeroElse(hn::Eq(divisor, splat(0)), hn::Div(value, divisor));
}

/// 1 for each value that is not zero.
HWY_INLINE Vector nonzero(Vector values) {
  return hn::IfThenZeroElse(hn::Eq(values, splat(0)), splat(1));
}

/// Each token stores whole vectors, and the next overwrites the excess. Most need only one.
void repeat_row(const float* values, const int* starts, int tokens, float* to) {
  for (int token = 0; token < tokens; ++token) {
    const Vector value = splat(values[token]);
    int frame = starts[token];
    do {
      store_floats(value, to + frame);
      frame += lanes;
    } while (frame < starts[token + 1]);
  }
}

void expand_item(const ExpandProblem<Host>& problem, std::int64_t item, ItemSize size,
                 const DurationsScratch& scratch) {
  const std::int64_t channels = problem.expanded.extent(1);
  for (std::int64_t first = 0; first < channels; first += channel_block) {
    const std::int64_t rows = std::min<std::int64_t>(channel_block, channels - first);
    const auto block = [&](const auto& view) { return view[item].sliced(0, first, first + rows); };
    convert(block(problem.values).sliced(1, 0, size.tokens), scratch.by_token);
    const bool divides = problem.divisors.data() != nullptr;
    if (divides) convert(block(problem.divisors).sliced(1, 0, size.tokens), scratch.divisors);
    for (int row = 0; row < rows; ++row) {
      float* values = scratch.by_token.address(row, 0);
      for (int token = 0; divides && token < size.tokens; token += lanes) {
        const Vector divisor = load_floats(scratch.divisors.address(row, token));
        store_floats(divide_or_zero(load_floats(values + token), divisor), values + token);
      }
      repeat_row(values, scratch.starts, size.tokens, scratch.by_frame.address(row, 0));
    }
    convert(corner(scratch.by_frame, rows, size.frames), block(problem.expanded));
    pad(block(problem.expanded), rows, size.frames);
  }
}

/// Lanes are channels here, so each sum is in the order of its frames.
void pool_item(const PoolProblem<Host>& problem, std::int64_t item, ItemSize size,
               const DurationsScratch& scratch) {
  const Matrix frames(scratch.by_frame.data(), {lanes, size.frames}, {1, lanes});
  const Matrix pooled(scratch.by_token.data(), {lanes, size.tokens}, {1, lanes});
  const Matrix counts(scratch.divisors.data(), {lanes, size.tokens}, {1, lanes});
  const std::int64_t channels = problem.pooled.extent(1);
  for (std::int64_t first = 0; first < channels; first += lanes) {
    const std::int64_t rows = std::min<std::int64_t>(lanes, channels - first);
    const auto block = [&](const auto& view) { return view[item].sliced(0, first, first + rows); };
    convert(block(problem.values).sliced(1, 0, size.frames), frames);
    for (int token = 0; token < size.tokens; ++token) {
      Vector sum = splat(0);
      Vector count = splat(0);
      for (int frame = scratch.starts[token]; frame < scratch.starts[token + 1]; ++frame) {
        const Vector values = load_floats(frames.address(0, frame));
        sum = hn::Add(sum, values);
        count = hn::Add(count,
                        problem.pooling == Pooling::mean_of_nonzero ? nonzero(values) : splat(1));
      }
      store_floats(problem.pooling == Pooling::sum ? sum : divide_or_zero(sum, count),
                   pooled.address(0, token));
      store_floats(count, counts.address(0, token));
    }
    const auto write = [&](Matrix from, const RealOutput<2, Host>& to) {
      convert(from.sliced(0, 0, rows), to);
      pad(to, rows, size.tokens);
    };
    write(pooled, block(problem.pooled));
    if (problem.counts.data() != nullptr) write(counts, block(problem.counts));
  }
}

void count_item(const CountProblem<Host>& problem, std::int64_t item, ItemSize size,
                const DurationsScratch& scratch) {
  float* counts = scratch.divisors.data();
  std::fill_n(counts, round_up(size.tokens, lanes), 0.0F);
  for (int first = 0; first < size.frames; first += channel_block) {
    const int rows = std::min(channel_block, size.frames - first);
    convert(problem.path[item].sliced(0, first, first + rows).sliced(1, 0, size.tokens),
            scratch.by_token);
    for (int token = 0; token < size.tokens; token += lanes) {
      Vector count = load_floats(counts + token);
      for (int row = 0; row < rows; ++row)
        count = hn::Add(count, nonzero(load_floats(scratch.by_token.address(row, token))));
      store_floats(count, counts + token);
    }
  }
  for (int token = 0; token < problem.ragged.tokens(); ++token) {
    problem.durations(item, token) = token < size.tokens ? static_cast<int>(counts[token]) : 0;
  }
}

}  // namespace fasttts::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fasttts::detail {

HWY_EXPORT(expand_item);
HWY_EXPORT(pool_item);
HWY_EXPORT(count_item);

std::int64_t durations_scratch_bytes(Cpu where, const Shape<3>& shape) {
  return worker_count(where, shape[0]) * scratch_bytes<DurationsScratch>(shape);
}

void expand_tokens(Cpu where, const ExpandProblem<Host>& problem, std::byte* workspace) {
  const Ragged<Host>& ragged = problem.ragged;
  for_each_item<DurationsScratch>(
      where, ragged.batch(), workspace, ragged.shape, [&](std::int64_t item, const auto& scratch) {
        const ItemSize size = find_starts(ragged, problem.durations, item, scratch.starts);
        if (problem.status.data() != nullptr) problem.status(item) = size.status;
        HWY_DYNAMIC_DISPATCH(expand_item)(problem, item, size, scratch);
        for (int frame = 0, token = 0; frame < problem.frame_tokens.extent(1); ++frame) {
          while (frame < size.frames && frame >= scratch.starts[token + 1]) ++token;
          problem.frame_tokens(item, frame) = frame < size.frames ? token : -1;
        }
      });
}

void pool(Cpu where, const PoolProblem<Host>& problem, std::byte* workspace) {
  const Ragged<Host>& ragged = problem.ragged;
  for_each_item<DurationsScratch>(
      where, ragged.batch(), workspace, ragged.shape, [&](std::int64_t item, const auto& scratch) {
        const ItemSize size = find_starts(ragged, problem.durations, item, scratch.starts);
        if (problem.status.data() != nullptr) problem.status(item) = size.status;
        HWY_DYNAMIC_DISPATCH(pool_item)(problem, item, size, scratch);
      });
}

void count_frames(Cpu where, const CountProblem<Host>& problem, std::byte* workspace) {
  const Ragged<Host>& ragged = problem.ragged;
  for_each_item<DurationsScratch>(where, ragged.batch(), workspace, ragged.shape,
                                  [&](std::int64_t item, const auto& scratch) {
                                    const ItemSize size = size_of(ragged, item);
                                    if (problem.status.data() != nullptr)
                                      problem.status(item) = size.status;
                                    HWY_DYNAMIC_DISPATCH(count_item)(problem, item, size, scratch);
                                  });
}

}  // namespace fasttts::detail
#endif
