// The first backward kernel. A block takes 64 queries, and steps through their keys as the forward
// kernel did. With g the output's gradient and Z the dropout factor:
//
//     dS[i,j] = P[i,j] * (Z[i,j] * g[i] . (values[j] + rel_values[r]) - g[i] . output[i])
//     grad_queries[i] = sum over j of dS[i,j] * (keys[j] + rel_keys[r]) / sqrt(d)
//
// It alone multiplies by the tables. The two bands start with those products, and end with dS and
// the weights, which give this block's partial sums of the tables' gradients, and the bands that
// the second kernel reads.
#pragma once

#include "attention/backward_tables.cuh"
#include "attention/masks.cuh"
#include "attention/softmax.cuh"

namespace fasttts::detail::attention {

template <class Tile>
class BackwardQueries {
  using T = typename Tile::Element;
  static constexpr int width = Tile::width;
  static constexpr int step = Tile::backward_queries.step;
  static constexpr bool holds = Tile::backward_queries.holds;

 public:
  static constexpr int max_threads = block_threads;
  static constexpr int min_blocks = 2;

  BackwardQueries(const Job<Tile>& job, const float* saved, const BackwardBuffers& buffers,
                  const AttentionGradients<Device>& out)
      : job_(job), saved_(job.problem, saved), buffers_(buffers), grad_queries_(out.queries) {
    const int rows = std::max(step, table_rows(job.problem));
    queries_ = take_tile<Tile>(shared_, block_rows);
    gradient_ = holds ? queries_ : take_tile<Tile>(shared_, block_rows);
    keys_ = take_tile<Tile>(shared_, rows);
    values_ = take_tile<Tile>(shared_, rows);
    for (auto& band : bands_) band = Band::take(shared_, job.problem);
  }

  std::int64_t shared_bytes() const {
    return simt::max(shared_.bytes(), grad_queries_.shared_bytes);
  }

  FASTTTS_DEVICE void operator()() const {
    Sums<width> sums{};
    if (const Place place = job_.place(); !place.is_padding()) backward(place, sums);
    sums.scale(job_.problem.scale);
    grad_queries_.write(sums, job_.place());
  }

 private:
  FASTTTS_DEVICE void backward(const Place& place, Sums<width>& sums) const {
    const Problem& problem = job_.problem;
    const Operands<T>& operands = job_.operands;
    const Rows<T> all_keys = job_.tokens(operands.keys, place);
    const Rows<T> all_values = job_.tokens(operands.values, place);
    const Span steps = steps_of<step>(place, problem.reach);

    Tile block_gradient = fetch_own(gradient_, operands.gradient, place);
    const Tile rel_keys = job_.fetch_table(keys_.get(), operands.rel_keys, place);
    const Tile rel_values = job_.fetch_table(values_.get(), operands.rel_values, place);
    const Band score_band(bands_[0], problem, place);
    const Band weight_band(bands_[1], problem, place);
    const Dropout dropout(problem, place);
    const QueryStatistics rows[] = {statistics(place, 0), statistics(place, 1)};
    wait_for_tiles();
    const auto gradient = held_if<holds>(block_gradient.below(place.warp_row));
    weight_band.set_to_dots(gradient, rel_values, problem.reach, place.length, 0);
    simt::sync_block();

    const Tile block_queries = fetch_own(queries_, operands.queries, place);
    const Tile queries = block_queries.below(place.warp_row);
    Tile values = Tile::fetch(values_.get(), all_values.from(steps.begin), step);
    if (job_.has_tables()) {
      wait_for_tiles();
      score_band.set_to_dots(queries, rel_keys, problem.reach, place.length, 0);
    }

    for (int first = steps.begin; first < steps.end; first += step) {
      wait_for_tiles();
      const Tile keys = Tile::fetch(keys_.get(), all_keys.from(first), step);
      KeepMask kept{};
      Sums<step> grads{};
      if (place.warp_has_tokens()) {
        kept = dropout.mask_for_queries<step>(first);
        grads = values.template dots<step>(gradient);
      }
      wait_for_tiles();

      values = first + step < steps.end
                   ? Tile::fetch(values_.get(), all_values.from(first + step), step)
                   : job_.fetch_table(values_.get(), operands.rel_keys, place);
      if (!place.warp_has_tokens()) continue;
      Sums<step> cells = keys.template dots<step>(queries);
      bias_and_mask(cells, problem, place, problem.reach, first);
      const bool in_band = score_band.meets({first, first + step});
      const Band::Crossing near[] = {score_band.crossing(first), weight_band.crossing(first)};
      if (in_band) {
        cells.each([&](Cell cell) {
          cells[cell] += near[0].load(cell, 0);
          grads[cell] += near[1].load(cell, 0);
        });
      }
      dropout.apply(kept, grads, problem.dropout.gain);
      cells.each([&](Cell cell) {
        const QueryStatistics& row = rows[cell.half()];
        cells[cell] = row.weight(cells[cell], problem.to_exponent);
        grads[cell] = cells[cell] * (grads[cell] - row.mean);
      });
      if (in_band) {
        cells.each([&](Cell cell) {
          near[0].store(cell, grads[cell]);
          near[1].store(cell, kept[cell] ? cells[cell] : 0);
        });
      }
      keys.add_weighted(grads, sums);
    }
    if (!job_.has_tables()) return;

    wait_for_tiles();
    write_table_partial(0, score_band, block_queries, place);
    if constexpr (holds) {
      simt::sync_block();
      block_gradient = fetch_own(gradient_, operands.gradient, place);
    }
    const Tile& rel_keys_again = values;
    score_band.add_weighted(rel_keys_again, sums, [](float grad, Cell) { return grad; });
    if (place.is_first_slice()) {
      score_band.send(buffers_.bands[place.matrix][0], place);
      weight_band.send(buffers_.bands[place.matrix][1], place);
    }
    if constexpr (holds) wait_for_tiles();
    write_table_partial(1, weight_band, block_gradient, place);
  }

  FASTTTS_DEVICE Tile fetch_own(simt::SharedArray<T> buffer, const DeviceView<const T, 4>& view,
                                const Place& place) const {
    return Tile::fetch(buffer.get(), job_.tokens(view, place).from(place.first), block_rows);
  }

  /// The warps take turns at 16 rows of 32 channels of a table's gradient.
  FASTTTS_DEVICE void write_table_partial(int table, const Band& band, Tile tokens,
                                          const Place& place) const {
    constexpr int across = width / 32;
    float* partial = buffers_.tables.address(place.matrix, place.first / block_rows, table, 0,
                                             place.first_channel);
    FASTTTS_ROLLED
    for (int turn = place.warp_row / warp_rows; band.has(turn / across * 16); turn += block_warps)
      table_partial(band, turn / across * 16, turn % across * 32, tokens, partial, job_.depth);
  }

  /// Returns the statistics of one of the lane's two rows, and stores them for the second kernel.
  FASTTTS_DEVICE QueryStatistics statistics(const Place& place, int half) const {
    const int token = place.of_warp().begin + quad_index() + 8 * half;
    const QueryStatistics found = statistics_of(job_, saved_, place, token);
    const int plane = quad_lane();
    simt::store_if(plane < 3 && place.is_first_slice(),
                   buffers_.statistics.address(place.matrix, plane, token),
                   plane == 0   ? found.maximum
                   : plane == 1 ? found.log_sum
                                : found.mean);
    return found;
  }

  Job<Tile> job_;
  Saved<const float> saved_;
  BackwardBuffers buffers_;
  Output<width> grad_queries_;
  simt::SharedLayout shared_;
  simt::SharedArray<T> queries_{};
  simt::SharedArray<T> gradient_{};  ///< If it is held, it takes turns with the queries.
  simt::SharedArray<T> keys_{};
  simt::SharedArray<T> values_{};
  simt::SharedArray<float> bands_[2]{};
};

}  // namespace fasttts::detail::attention
