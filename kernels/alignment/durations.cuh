// Operations on durations. Every block scans its item's durations for itself: for a few hundred
// tokens that costs less than a second launch would.
#pragma once

#include "alignment/item_size.cuh"
#include "core/columns.cuh"
#include "fasttts/alignment/detail/durations.hpp"

namespace fasttts::detail {

struct DurationScan {
  static constexpr int warps = Tiling::threads / simt::warp_size;

  simt::SharedArray<int> warp_totals;

  /// Calls `use(token, start, end)` for each token, in some thread, and then passes a barrier.
  /// Returns the frames that the durations cover. A failed item has none.
  template <class Use>
  FASTTTS_DEVICE ItemSize run(const Ragged<Device>& ragged,
                              const IntegerInput<2, Device>& durations, std::int64_t item,
                              Use use) const {
    const ItemSize size = size_of(ragged, item);
    // Sums stop at one frame too many, which a negative duration also counts as.
    const int overrun = size.frames + 1;
    const auto add = [overrun](int a, int b) { return simt::min(a + b, overrun); };
    const int lane = simt::lane_index();
    const int warp = simt::warp_index();
    int total = 0;
    for (int first = 0; first < size.tokens; first += Tiling::threads) {
      const int token = first + simt::thread_index();
      const std::int64_t given = token < size.tokens ? load_integer(durations, item, token) : 0;
      const int duration = given >= 0 && given < overrun ? static_cast<int>(given) : overrun;
      int end = duration;
      FASTTTS_UNROLL
      for (int distance = 1; distance < simt::warp_size; distance *= 2) {
        const int earlier = simt::shuffle(end, lane - distance);
        if (lane >= distance) end = add(end, earlier);
      }
      if (lane == simt::warp_size - 1) simt::store(warp_totals.get() + warp, end);
      simt::sync_block();

      FASTTTS_UNROLL
      for (int other = 0; other < warps; ++other) {
        if (other == warp) end = add(end, total);
        total = add(total, simt::load(warp_totals.get() + other));
      }
      if (token < size.tokens && end < overrun) use(token, end - duration, end);
      simt::sync_block();
    }
    return total < overrun ? ItemSize{total, size.tokens, size.status}
                           : ItemSize{0, 0, Status::bad_duration};
  }
};

/// Tiles the output, [B,C,F].
struct Expand {
  static constexpr int max_threads = Tiling::threads;
  static constexpr int min_blocks = 3;

  ExpandProblem<Device> problem;
  Tiling tiling;
  DurationScan scan;
  simt::SharedArray<int> tile_tokens;

  FASTTTS_DEVICE void operator()() const {
    const Run run = tiling.run(simt::block_index());
    const int first = round_down(run.column, tiling.width());
    const ItemSize size =
        scan.run(problem.ragged, problem.durations, run.item, [&](int token, int start, int end) {
          for (int frame = simt::max(start, first); frame < simt::min(end, first + tiling.width());
               ++frame) {
            simt::store(tile_tokens.get() + (frame - first), token);
          }
        });
    const int token =
        run.column < size.frames ? simt::load(tile_tokens.get() + (run.column - first)) : -1;
    report(problem.status, run, size.status);
    if (run.row == 0 && run.column < problem.frame_tokens.extent(1)) {
      simt::store(problem.frame_tokens.address(run.item, run.column), token);
    }

    const Run source = run.at_column(token).only_if(token >= 0);
    float values[Tiling::run_size];
    load_run(problem.values, source, values);
    if (problem.divisors.data() != nullptr) {
      float divisors[Tiling::run_size];
      load_run(problem.divisors, source, divisors);
      divide_or_zero(values, divisors);
    }
    store_run(problem.expanded, run, values);
  }

  static FASTTTS_DEVICE void divide_or_zero(float (&values)[Tiling::run_size],
                                            const float (&divisors)[Tiling::run_size]) {
    FASTTTS_UNROLL
    for (int i = 0; i < Tiling::run_size; ++i) {
      values[i] = divisors[i] == 0 ? 0 : values[i] * simt::approximate_reciprocal(divisors[i]);
    }
  }
};

/// Tiles the output, [B,C,T]. Each thread sums one token's frames in order, for a run of channels.
struct PoolFrames {
  static constexpr int max_threads = Tiling::threads;
  static constexpr int min_blocks = 2;
  static constexpr int run_size = Tiling::run_size;
  using Span = simt::Pack<int, 2>;

  PoolProblem<Device> problem;
  Tiling tiling;
  DurationScan scan;
  simt::SharedArray<Span> tile_spans;
  simt::SharedArray<float> stage;  ///< [run_size, threads], if frames are contiguous

  struct Totals {
    float sums[run_size] = {};
    float counts[run_size] = {};

    FASTTTS_DEVICE void add(int i, float value, Pooling pooling) {
      sums[i] += value;
      if (pooling != Pooling::mean_of_nonzero || value != 0) counts[i] += 1;
    }
  };

  FASTTTS_DEVICE void operator()() const {
    const Run run = tiling.run(simt::block_index());
    const int first = round_down(run.column, tiling.width());
    const ItemSize size =
        scan.run(problem.ragged, problem.durations, run.item, [&](int token, int start, int end) {
          if (token >= first && token < first + tiling.width())
            simt::store(tile_spans.get() + (token - first), {start, end});
        });
    report(problem.status, run, size.status);

    Totals totals;
    const int tokens = simt::min(size.tokens - first, tiling.width());
    if (tokens > 0) {
      const Span own =
          run.column < size.tokens ? simt::load(tile_spans.get() + (run.column - first)) : Span{};
      if (tiling.lanes == 1) {
        const int start = simt::load(tile_spans.get())[0];
        add_staged(run, own, {start, simt::load(tile_spans.get() + tokens - 1)[1]}, totals);
      } else {
        add_directly(run, own, totals);
      }
    }
    if (problem.pooling != Pooling::sum) Expand::divide_or_zero(totals.sums, totals.counts);
    store_run(problem.pooled, run, totals.sums);
    store_run(problem.counts, run, totals.counts);
  }

  FASTTTS_DEVICE void add_directly(Run run, Span own, Totals& totals) const {
    for (int frame = own[0]; frame < own[1]; ++frame) {
      float values[run_size];
      load_run(problem.values, run.at_column(frame), values);
      FASTTTS_UNROLL
      for (int i = 0; i < run_size; ++i) totals.add(i, values[i], problem.pooling);
    }
  }

  /// Neighbouring tokens start several frames apart, so their threads cannot load neighbouring
  /// memory. The block loads all its tokens' frames in order instead, through shared memory.
  FASTTTS_DEVICE void add_staged(Run run, Span own, Span all, Totals& totals) const {
    for (int first = all[0]; first < all[1]; first += max_threads) {
      const int frame = first + simt::thread_index();
      float values[run_size];
      load_run(
          problem.values,
          Run{run.item, run.row, frame, 1, run_size}.before(tiling.rows).only_if(frame < all[1]),
          values);
      FASTTTS_UNROLL
      for (int i = 0; i < run_size; ++i)
        simt::store(stage.get() + i * max_threads + simt::thread_index(), values[i]);
      simt::sync_block();
      for (int n = simt::max(own[0] - first, 0); n < simt::min(own[1] - first, max_threads); ++n) {
        FASTTTS_UNROLL
        for (int i = 0; i < run_size; ++i)
          totals.add(i, simt::load(stage.get() + i * max_threads + n), problem.pooling);
      }
      simt::sync_block();
    }
  }
};

struct CountFrames {
  static constexpr int max_threads = ColumnTiling::threads;
  static constexpr int min_blocks = 4;

  CountProblem<Device> problem;
  ColumnTiling tiling;

  FASTTTS_DEVICE void operator()() const {
    const Run first = tiling.run(simt::block_index());
    const ItemSize size = size_of(problem.ragged, first.item);
    float count = 0;
    for (Run run = first.only_if(first.column < size.tokens); run.row < size.frames;
         run = run.below(ColumnTiling::rows_per_pass)) {
      float cells[ColumnTiling::run_size];
      load_run(problem.path, run.before(size.frames), cells);
      FASTTTS_UNROLL
      for (const float cell : cells) count += cell != 0 ? 1.0F : 0.0F;
    }
    count = ColumnTiling::sum(first, count);
    if (first.row == 0 && first.column < problem.ragged.tokens()) {
      simt::store(problem.durations.address(first.item, first.column), static_cast<int>(count));
    }
    report(problem.status, first, size.status);
  }
};

}  // namespace fasttts::detail
