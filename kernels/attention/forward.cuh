// A block takes 64 queries, and steps through their keys with a running softmax. A step's keys are
// copied during the previous step's product with the values, and its values are copied during its
// product with the keys.
//
// The tables cost a product at each end. The first leaves queries . rel_keys in the band. Steps
// that cross the band add it to their scores, and leave the totals there. Once the softmax is
// known, those become the weights of rel_values.
#pragma once

#include "attention/band.cuh"
#include "attention/masks.cuh"
#include "attention/softmax.cuh"

namespace fasttts::detail::attention {

template <class Tile, int step = Tile::forward.step>
class AttentionForward {
  using T = typename Tile::Element;
  static constexpr int width = Tile::width;

 public:
  static constexpr int max_threads = block_threads;
  static constexpr int min_blocks = Tile::forward_blocks;

  AttentionForward(const Job<Tile>& job, const AttentionOutputs<Device>& out)
      : job_(job), results_(job.problem, out) {
    const int rows = std::max(step, table_rows(job.problem));
    queries_ = take_tile<Tile>(shared_, block_rows);
    keys_ = take_tile<Tile>(shared_, rows);
    values_ = take_tile<Tile>(shared_, rows);
    band_ = Band::take(shared_, job.problem);
  }

  std::int64_t shared_bytes() const { return simt::max(shared_.bytes(), results_.shared_bytes); }

  FASTTTS_DEVICE void operator()() const {
    const Problem& problem = job_.problem;
    Sums<width> sums{};
    RunningSoftmax softmax{problem.to_exponent};
    if (const Place place = job_.place(); !place.is_padding()) attend(place, softmax, sums);
    results_.write(problem, job_.place(), softmax, sums);
  }

 private:
  FASTTTS_DEVICE void attend(const Place& place, RunningSoftmax& softmax, Sums<width>& sums) const {
    const Problem& problem = job_.problem;
    const Operands<T>& operands = job_.operands;
    const Rows<T> all_keys = job_.tokens(operands.keys, place);
    const Rows<T> all_values = job_.tokens(operands.values, place);
    const Span steps = steps_of<step>(place, problem.reach);

    const Rows<T> all_queries = job_.tokens(operands.queries, place);
    const Tile own = Tile::fetch(queries_.get(), all_queries.from(place.first), block_rows);
    Tile keys = Tile::fetch(keys_.get(), all_keys.from(steps.begin), step);
    const Tile rel_keys = job_.fetch_table(values_.get(), operands.rel_keys, place);
    const Band band(band_, problem, place);
    const Dropout dropout(problem, place);
    wait_for_tiles();
    const auto queries = held_if<Tile::forward.holds>(own.below(place.warp_row));
    if (job_.has_tables()) {
      band.set_to_dots(queries, rel_keys, problem.reach, place.length, minus_infinity);
      simt::sync_block();
    }

    for (int first = steps.begin; first < steps.end; first += step) {
      const Tile values = Tile::fetch(values_.get(), all_values.from(first), step);
      KeepMask kept{};
      Sums<step> cells{};
      if (place.warp_has_tokens()) {
        kept = dropout.mask_for_queries<step>(first);
        cells = keys.template dots<step>(queries);
        bias_and_mask(cells, problem, place, problem.reach, first);
        if (band.meets({first, first + step})) {
          const Band::Crossing near = band.crossing(first);
          cells.each([&](Cell cell) { cells[cell] += near.load(cell, 0); });
          cells.each(
              [&](Cell cell) { near.store(cell, kept[cell] ? cells[cell] : minus_infinity); });
        }
      }
      wait_for_tiles();

      keys = first + step < steps.end ? Tile::fetch(keys_.get(), all_keys.from(first + step), step)
                                      : job_.fetch_table(keys_.get(), operands.rel_values, place);
      if (place.warp_has_tokens()) {
        softmax.take(cells, sums);
        dropout.apply(kept, cells);
        values.add_weighted(cells, sums);
      }
      wait_for_tiles();
    }

    const Tile& rel_values = keys;
    band.add_weighted(rel_values, sums,
                      [&](float score, Cell cell) { return softmax.weight(score, cell); });
  }

  Job<Tile> job_;
  ForwardResults<width> results_;
  simt::SharedLayout shared_;
  simt::SharedArray<T> queries_{};
  simt::SharedArray<T> keys_{};
  simt::SharedArray<T> values_{};
  simt::SharedArray<float> band_{};
};

}  // namespace fasttts::detail::attention
