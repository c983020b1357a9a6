// The forward sum: one launch for the softmaxes, and one block for each item for the rest.
#pragma once

#include "alignment/forward_sum_strip.cuh"
#include "alignment/item_size.cuh"
#include "core/columns.cuh"

namespace fasttts::detail {

/// The log-sum-exp of each frame's scores. With no blank it covers only the band, and serves only
/// as an offset.
struct SoftmaxSums {
  static constexpr int max_threads = ColumnTiling::threads;
  static constexpr int min_blocks = 4;

  Ragged<Device> ragged;
  RealInput<3, Device> scores;  ///< [B,T,F]
  bool has_blank;
  float blank_score;
  ColumnTiling tiling;
  DeviceView<float, 2> normalizers;

  FASTTTS_DEVICE void operator()() const {
    const Run first = tiling.run(simt::block_index());
    const ItemSize size = size_of(ragged, first.item);
    const bool inside = first.column < size.frames;
    float top = has_blank ? blank_score : -score_limit;
    float sum = first.row == 0 ? 1 : 0;
    for (Run run = first.only_if(inside); run.row < size.tokens;
         run = run.below(ColumnTiling::rows_per_pass)) {
      float cells[ColumnTiling::run_size];
      load_run(scores, run.before(size.tokens), cells, minus_infinity);
      const float earlier = top;
      FASTTTS_UNROLL
      for (int i = 0; i < ColumnTiling::run_size; ++i) {
        if (!has_blank && !size.band().contains(run.column, run.row + i * run.step))
          cells[i] = minus_infinity;
        top = fmaxf(top, cells[i]);
      }
      sum *= exp(earlier - top);
      FASTTTS_UNROLL
      for (const float cell : cells) sum += exp(cell - top);
    }
    const float highest =
        ColumnTiling::combine(first, top, [](float a, float b) { return fmaxf(a, b); });
    sum = ColumnTiling::sum(first, sum * exp(top - highest));
    if (first.row == 0 && inside)
      simt::store(normalizers.address(first.item, first.column), highest + logf(sum));
  }

  static FASTTTS_DEVICE float exp(float x) { return simt::approximate_exp2(x * log2_e); }
};

template <class Score>
struct ForwardSumSweeps {
  static constexpr int max_threads = 512;
  static constexpr int min_blocks = 1;

  ForwardSumProblem<Device> problem;
  DeviceView<const Score, 3> scores;
  DeviceView<float, 2> normalizers;
  DeviceView<Shares, 3> shares;
  DeviceView<ExtendedFloat, 2> boundaries;
  simt::SharedArray<ExtendedFloat> exchange;
  simt::SharedArray<ExtendedFloat> total;
  simt::SharedArray<double> partial_sums;

  FASTTTS_DEVICE void operator()() const {
    const int item = simt::block_index();
    const ItemSize size = size_of(problem.ragged, item);
    Status status = size.path_status();
    if (status == Status::ok) status = forward(item, size.band());
    if (simt::thread_index() == 0) write_loss(item, size.tokens, status);

    if (problem.out.gradient.data() == nullptr) return;
    if (status == Status::ok) {
      for (int first = round_down(size.tokens, simt::block_size()); first >= 0;
           first -= simt::block_size()) {
        strip(item, size.band(), first).backward(item);
      }
    }
    fill_rest(item, size, status);
  }

  FASTTTS_DEVICE ForwardSumStrip<Score> strip(int item, Band band, int first_token) const {
    return {problem,
            scores[item],
            normalizers.address(item, 0),
            shares[item],
            boundaries.address(item, 0),
            exchange.get(),
            band,
            first_token + simt::thread_index()};
  }

  FASTTTS_DEVICE Status forward(int item, Band band) const {
    // With no blank the offsets are part of the loss.
    if (simt::thread_index() < simt::warp_size) {
      double sum = 0;
      for (int frame = simt::thread_index(); !problem.has_blank && frame < band.frames;
           frame += simt::warp_size) {
        sum += simt::load(normalizers.address(item, frame));
      }
      simt::store(partial_sums.get() + simt::thread_index(), sum);
    }
    bool valid = true;
    for (int first = 0; first <= band.tokens; first += simt::block_size()) {
      const ExtendedFloat last = strip(item, band, first).forward(valid);
      if (first + simt::thread_index() == band.tokens) simt::store(total.get(), last);
    }
    if (simt::sync_block_any(!valid)) return Status::bad_score;
    return simt::load(total.get()).exponent > zero_exponent / 2 ? Status::ok : Status::no_path;
  }

  FASTTTS_DEVICE void write_loss(int item, int tokens, Status status) const {
    double log_total = 0;
    double offsets = 0;
    if (status == Status::ok) {
      const ExtendedFloat sum = simt::load(total.get());
      log_total = sum.exponent * ln_2 + logf(sum.mantissa);
      for (int lane = 0; lane < simt::warp_size; ++lane)
        offsets += simt::load(partial_sums.get() + lane);
    }
    simt::store(problem.out.loss.address(item), problem.loss(status, log_total, offsets, tokens));
    if (problem.out.status.data() != nullptr) simt::store(problem.out.status.address(item), status);
  }

  /// Writes the gradient's padding, and a failed item's own cells.
  FASTTTS_DEVICE void fill_rest(int item, ItemSize size, Status status) const {
    constexpr int batch = 8;
    for (int token = simt::thread_index(); token < problem.ragged.tokens();
         token += simt::block_size()) {
      const int own_frames = token < size.tokens ? size.frames : 0;
      for (int first = status == Status::ok ? own_frames : 0; first < problem.ragged.frames();
           first += batch) {
        float values[batch];
        FASTTTS_UNROLL
        for (int i = 0; i < batch; ++i)
          values[i] = first + i < own_frames ? problem.failed_value(status) : 0;
        store_run(problem.out.gradient,
                  Run{item, first, token, 1, batch}.before(problem.ragged.frames()), values);
      }
    }
  }
};

}  // namespace fasttts::detail
