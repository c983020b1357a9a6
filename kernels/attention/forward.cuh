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
#include "attention/output.cuh"

namespace fasttts::detail::attention {

/// The online softmax of a lane's two rows.
struct RunningSoftmax {
  float to_exponent;
  float maxima[2] = {lowest_maximum, lowest_maximum};
  float totals[2] = {0, 0};  ///< Of this lane's cells alone

  FASTTTS_DEVICE float weight(float score, Cell cell) const {
    return simt::approximate_exp2((score - maxima[cell.half()]) * to_exponent);
  }

  /// Turns scores into weights, and brings what has been summed so far to the same scale.
  template <int columns, int width>
  FASTTTS_DEVICE void take(Sums<columns>& scores, Sums<width>& sums) {
    float highest[] = {maxima[0], maxima[1]};
    scores.each(
        [&](Cell cell) { highest[cell.half()] = fmaxf(highest[cell.half()], scores[cell]); });
    float factors[2];
    FASTTTS_UNROLL
    for (int half = 0; half < 2; ++half) {
      const float maximum = quad_max(highest[half]);
      factors[half] = simt::approximate_exp2((maxima[half] - maximum) * to_exponent);
      maxima[half] = maximum;
      totals[half] *= factors[half];
    }
    sums.each([&](Cell cell) { sums[cell] *= factors[cell.half()]; });
    scores.each([&](Cell cell) {
      scores[cell] = weight(scores[cell], cell);
      totals[cell.half()] += scores[cell];
    });
  }
};

template <class Tile>
class AttentionForward {
  using T = typename Tile::Element;
  static constexpr int width = Tile::width;
  static constexpr int step = Tile::keys_per_step;

 public:
  static constexpr int max_threads = block_threads;
  static constexpr int min_blocks = Tile::forward_blocks;

  AttentionForward(const Job<Tile>& job, const AttentionOutputs<Device>& out)
      : job_(job), output_(out.output), saved_(job.problem, out.saved.data()), status_(out.status) {
    const int rows = std::max(step, table_rows(job.problem));
    queries_ = take_tile<Tile>(shared_, block_rows);
    keys_ = take_tile<Tile>(shared_, rows);
    values_ = take_tile<Tile>(shared_, rows);
    band_ = Band::take(shared_, job.problem);
  }

  std::int64_t shared_bytes() const { return simt::max(shared_.bytes(), output_.shared_bytes); }

  FASTTTS_DEVICE void operator()() const {
    const Problem& problem = job_.problem;
    Sums<width> sums{};
    RunningSoftmax softmax{problem.to_exponent};
    if (const Place place = job_.place(); !place.is_padding()) attend(place, softmax, sums);

    const Place place = job_.place();
    report(place);
    float factors[2];
    FASTTTS_UNROLL
    for (int half = 0; half < 2; ++half) {
      softmax.totals[half] = quad_sum(softmax.totals[half]);
      factors[half] = problem.dropout.gain * simt::approximate_reciprocal(softmax.totals[half]);
    }
    sums.each([&](Cell cell) { sums[cell] *= factors[cell.half()]; });
    if (saved_.output.data() != nullptr) save(place, softmax, sums);
    output_.write(sums, place);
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
    const auto queries = own.below(place.warp_row).held();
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

  FASTTTS_DEVICE void save(const Place& place, const RunningSoftmax& softmax,
                           const Sums<width>& sums) const {
    using Pair = simt::Pack<float, 2>;
    const int pitch = static_cast<int>(saved_.output.extent(2));
    float* rows = saved_.output.address(place.matrix, place.of_warp().begin, place.first_channel);
    sums.each_pair([&](Cell cell) {
      const int token = place.of_warp().begin + cell.row();
      simt::store_if(token < job_.problem.tokens && place.first_channel + cell.column() < pitch,
                     simt::as_pack<2>(rows + cell.row() * pitch + cell.column()),
                     token < place.length ? sums.pair(cell) : Pair{});
    });
    FASTTTS_UNROLL
    for (int half = 0; half < 2; ++half) {
      const int token = place.of_warp().begin + quad_index() + 8 * half;
      const Pair found{{softmax.maxima[half], simt::approximate_log2(softmax.totals[half])}};
      simt::store_if(token < job_.problem.tokens && quad_lane() == 0 && place.is_first_slice(),
                     simt::as_pack<2>(saved_.softmax.address(place.matrix, token, 0)),
                     token < place.length ? found : Pair{});
    }
  }

  FASTTTS_DEVICE void report(const Place& place) const {
    const Problem& problem = job_.problem;
    if (status_.data() == nullptr || simt::thread_index() != 0) return;
    if (place.head != 0 || place.first != 0 || !place.is_first_slice()) return;
    simt::store(status_.address(place.item),
                problem.status_of(detail::length_of(problem.lengths, place.item, problem.tokens)));
  }

  Job<Tile> job_;
  Output<width> output_;
  Saved<float> saved_;
  DeviceView<Status, 1> status_;
  simt::SharedLayout shared_;
  simt::SharedArray<T> queries_{};
  simt::SharedArray<T> keys_{};
  simt::SharedArray<T> values_{};
  simt::SharedArray<float> band_{};
};

}  // namespace fasttts::detail::attention
