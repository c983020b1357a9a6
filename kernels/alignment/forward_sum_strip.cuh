// The forward sum's two sweeps over a strip of columns, with one thread for each column.
// detail/forward_sum.hpp has the method.
//
// A frame costs one barrier, across which each thread hands one value to a neighbour. Whatever
// comes from global memory is loaded a batch of frames ahead.
#pragma once

#include "alignment/extended_float.cuh"
#include "core/runs.cuh"

namespace fasttts::detail {

/// `stay` is the fraction of a token's probability that was on the same token in the previous
/// frame. `move` is the fraction of what arrives at its column that came from the previous token.
struct alignas(8) Shares {
  float stay;
  float move;
};

template <class Score>
struct ForwardSumStrip {
  static constexpr int batch = 8;

  const ForwardSumProblem<Device>& problem;
  DeviceView<const Score, 2> scores;
  const float* normalizers;      ///< [F]: the offsets, which are the logs of the softmaxes' sums
  DeviceView<Shares, 2> shares;  ///< [F + 1, T + 1]
  ExtendedFloat* boundary;       ///< [F + 1]: what one strip leaves for the next
  ExtendedFloat* exchange;       ///< [2, threads + 1], in shared memory
  Band band;
  int token;

  FASTTTS_DEVICE bool is_first() const { return token < simt::block_size(); }
  FASTTTS_DEVICE bool is_last() const {
    return token - simt::thread_index() + simt::block_size() > band.tokens;
  }
  FASTTTS_DEVICE ExtendedFloat* slots(int frame) const {
    return exchange + (frame & 1) * (simt::block_size() + 1);
  }

  FASTTTS_DEVICE Score fetch_score(int frame) const {
    // The softmax includes the cells that no path reaches.
    const bool matters = frame >= 0 && frame < band.frames && token < band.tokens &&
                         (problem.has_blank || band.contains(frame, token));
    if (matters) return simt::load(scores.address(frame, token));
    return simt::from_float<Score>(frame == band.frames && token == band.tokens ? 0
                                                                                : minus_infinity);
  }

  /// Thread i loads the strip's edge for the batch's frame i.
  FASTTTS_DEVICE bool loads_edge(int first) const {
    return simt::thread_index() < batch && first >= 0 &&
           first + simt::thread_index() <= band.frames;
  }

  /// Lane i loads the normalizer of the batch's frame i.
  FASTTTS_DEVICE float fetch_normalizer(int first) const {
    const int frame = first + simt::lane_index() % batch;
    return frame >= 0 && frame < band.frames ? simt::load(normalizers + frame) : 0;
  }

  struct ForwardLoads {
    Score scores[batch];
    float normalizer;
    ExtendedFloat edge;
  };

  FASTTTS_DEVICE ForwardLoads fetch_forward(int first) const {
    ForwardLoads loads;
    FASTTTS_UNROLL
    for (int i = 0; i < batch; ++i) loads.scores[i] = fetch_score(first + i);
    loads.normalizer = fetch_normalizer(first);
    if (is_first() && first + simt::thread_index() == 0) loads.edge = {1, 0};
    if (!is_first() && loads_edge(first))
      loads.edge = simt::load(boundary + first + simt::thread_index());
    return loads;
  }

  /// Returns this column's last probability, and clears `valid` if one of its scores is invalid.
  FASTTTS_DEVICE ExtendedFloat forward(bool& valid) const {
    const int thread = simt::thread_index();
    const float blank_score = problem.has_blank ? problem.blank_score : minus_infinity;
    const bool records = problem.out.gradient.data() != nullptr && token <= band.tokens;
    ExtendedFloat own;
    ExtendedFloat blank;
    ForwardLoads next = fetch_forward(0);
    for (int first = 0; first <= band.frames; first += batch) {
      const ForwardLoads now = next;
      next = fetch_forward(first + batch);
      FASTTTS_UNROLL
      for (int i = 0; i < batch; ++i) {
        if (first + i > band.frames) break;
        const float score = simt::to_float(now.scores[i]);
        const float offset = simt::shuffle(now.normalizer, i);
        const ExtendedFloat factor = ExtendedFloat::exp(score, offset);
        const ExtendedFloat blank_factor = ExtendedFloat::exp(blank_score, offset);
        valid &= score < score_limit;
        simt::store(slots(i) + thread + 1, own);
        if (thread == i) simt::store(slots(i), now.edge);
        simt::sync_block();

        if (!is_last() && thread == simt::block_size() - 1) simt::store(boundary + first + i, own);
        Shares split{};
        const ExtendedFloat arriving = simt::load(slots(i) + thread).plus(blank, split.move);
        own = own.plus(arriving, split.stay) * factor;
        blank = arriving * blank_factor;
        if (records) simt::store(shares.address(first + i, token), split);
      }
      own.normalize();
      blank.normalize();
    }
    simt::sync_block();
    return own;
  }

  struct BackwardLoads {
    Score scores[batch];
    Shares shares[batch];
    float normalizer;
    ExtendedFloat edge;
  };

  FASTTTS_DEVICE BackwardLoads fetch_backward(int first) const {
    BackwardLoads loads{};
    FASTTTS_UNROLL
    for (int i = 0; i < batch; ++i) {
      if (problem.has_blank) loads.scores[i] = fetch_score(first + i);
      if (first >= 0 && first + i <= band.frames && token <= band.tokens)
        loads.shares[i] = simt::load(shares.address(first + i, token));
    }
    loads.normalizer = fetch_normalizer(first);
    loads.edge.mantissa = 0;
    if (!is_last() && loads_edge(first))
      loads.edge = simt::load(boundary + first + simt::thread_index());
    return loads;
  }

  /// Splits the posterior back through the frames, and writes this column of the gradient.
  /// Posteriors are plain floats, which threads exchange in the mantissa of an `ExtendedFloat`.
  FASTTTS_DEVICE void backward(std::int64_t item) const {
    const int thread = simt::thread_index();
    const float weight = problem.has_blank ? 1 / static_cast<float>(band.tokens) : 1;
    float stayed = token == band.tokens ? 1 : 0;
    float moved = 0;
    float blank = 0;
    BackwardLoads next = fetch_backward(round_down(band.frames, batch));
    for (int first = round_down(band.frames, batch); first >= 0; first -= batch) {
      const BackwardLoads now = next;
      next = fetch_backward(first - batch);
      float gradient[batch] = {};
      FASTTTS_UNROLL
      for (int i = batch - 1; i >= 0; --i) {
        if (first + i > band.frames) continue;
        const float log_softmax = simt::to_float(now.scores[i]) - simt::shuffle(now.normalizer, i);
        const float softmax = problem.has_blank ? simt::approximate_exp2(log_softmax * log2_e) : 0;
        simt::store(slots(i) + thread, {moved, 0});
        if (thread == i) simt::store(slots(i) + simt::block_size(), now.edge);
        simt::sync_block();

        if (!is_first() && thread == 0) simt::store(boundary + first + i, {moved, 0});
        const float posterior = stayed + simt::load(slots(i) + thread + 1).mantissa;
        gradient[i] = (softmax - posterior) * weight;
        stayed = posterior * now.shares[i].stay;
        const float arrived = (posterior - stayed) + blank;
        moved = arrived * now.shares[i].move;
        blank = arrived - moved;
      }
      const Run run{item, first, token, 1, batch};
      store_run(problem.out.gradient, run.before(band.frames).only_if(token < band.tokens),
                gradient);
    }
    simt::sync_block();
  }
};

}  // namespace fasttts::detail
