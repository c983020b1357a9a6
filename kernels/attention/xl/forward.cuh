// A block takes 64 queries, and steps through their keys with a running softmax. A step's values
// are copied while its scores are found, and the next step's keys and rows of the table are copied
// during its product with the values.
#pragma once

#include "attention/masks.cuh"
#include "attention/softmax.cuh"
#include "attention/xl/scores.cuh"

namespace fasttts::detail::attention {

template <class Tile, int step = xl_step<Tile>>
class XlForward {
  using T = typename Tile::Element;
  static constexpr int width = Tile::width;

 public:
  static constexpr int max_threads = block_threads;
  static constexpr int min_blocks = 2;

  XlForward(const XlJob<Tile>& job, const AttentionOutputs<Device>& out)
      : job_(job), results_(job.problem, out) {}

  std::int64_t shared_bytes() const { return simt::max(shared_.bytes(), results_.shared_bytes); }

  FASTTTS_DEVICE void operator()() const {
    const XlPlace place = job_.with_keys(job_.place());
    Sums<width> sums{};
    RunningSoftmax softmax{job_.problem.to_exponent};
    if (!place.is_padding()) attend(place, softmax, sums);
    results_.write(job_.problem, place, softmax, sums);
  }

 private:
  FASTTTS_DEVICE void attend(const XlPlace& place, RunningSoftmax& softmax,
                             Sums<width>& sums) const {
    XlScores<Tile, step> scores(job_, place, buffers_);
    const Rows<T> all_values = job_.tokens(job_.operands.values, place);
    const Dropout dropout(job_.problem, place);
    for (int first = 0; first < place.keys; first += step) {
      wait_for_tiles();
      const Tile values = Tile::fetch(values_.get(), all_values.from(first), step);
      Sums<step> cells{};
      if (place.warp_has_tokens()) cells = scores.of_step(first);
      wait_for_tiles();

      scores.fetch(first + step);
      if (!place.warp_has_tokens()) continue;
      softmax.take(cells, sums);
      dropout.apply(dropout.mask_for_queries<step>(first), cells);
      values.add_weighted(cells, sums);
    }
  }

  XlJob<Tile> job_;
  ForwardResults<width> results_;
  simt::SharedLayout shared_;
  typename XlScores<Tile, step>::Buffers buffers_{shared_};
  simt::SharedArray<T> values_ = take_tile<Tile>(shared_, step);
};

}  // namespace fasttts::detail::attention
