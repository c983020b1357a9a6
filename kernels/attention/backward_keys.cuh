// The second backward kernel. A block takes 64 keys, and steps through their queries:
//
//     grad_keys[j] = sum over i of dS[i,j] * queries[i] / sqrt(d)
//     grad_values[j] = sum over i of P[i,j] * Z[i,j] * g[i]
//
// Recomputing P and dS costs two products, and spares the atomics that would make the result vary.
// In the band it takes both from the first kernel, so it never reads a table.
#pragma once

#include "attention/backward_queries.cuh"

namespace fasttts::detail::attention {

template <class Tile, int step = Tile::backward_keys.step>
class BackwardKeys {
  using T = typename Tile::Element;
  static constexpr int width = Tile::width;
  static constexpr bool holds = Tile::backward_keys.holds;

 public:
  static constexpr int max_threads = block_threads;
  static constexpr int min_blocks = 2;

  BackwardKeys(const Job<Tile>& job, const BackwardBuffers& buffers,
               const AttentionGradients<Device>& out)
      : job_(job), buffers_(buffers), grad_keys_(out.keys), grad_values_(out.values) {
    keys_ = take_tile<Tile>(shared_, block_rows);
    values_ = holds ? keys_ : take_tile<Tile>(shared_, block_rows);
    queries_ = take_tile<Tile>(shared_, step);
    gradient_ = take_tile<Tile>(shared_, step);
    statistics_ = shared_.take<float>(3 * step);
    for (auto& band : bands_) band = Band::take(shared_, job.problem);
  }

  std::int64_t shared_bytes() const { return simt::max(shared_.bytes(), grad_keys_.shared_bytes); }

  FASTTTS_DEVICE void operator()() const {
    Sums<width> grad_keys{};
    Sums<width> grad_values{};
    if (const Place place = job_.place(); !place.is_padding())
      backward(place, grad_keys, grad_values);

    const Place place = job_.place();
    grad_keys.scale(job_.problem.scale);
    grad_keys_.write(grad_keys, place);
    grad_values.scale(job_.problem.dropout.gain);
    grad_values_.write(grad_values, place);
  }

 private:
  FASTTTS_DEVICE void backward(const Place& place, Sums<width>& grad_keys,
                               Sums<width>& grad_values) const {
    const Problem& problem = job_.problem;
    const Operands<T>& operands = job_.operands;
    const Rows<T> all_gradient = job_.tokens(operands.gradient, place);
    const Reach reach = problem.reach.mirrored();
    const Span steps = steps_of<step>(place, reach);

    const auto fetch_own = [&](simt::SharedArray<T> buffer, const DeviceView<const T, 4>& view) {
      return Tile::fetch(buffer.get(), job_.tokens(view, place).from(place.first), block_rows)
          .below(place.warp_row);
    };
    const Tile staged_values = fetch_own(values_, operands.values);
    Tile queries = fetch_queries(place, steps.begin);
    const Band score_band(bands_[0], problem, place);
    const Band weight_band(bands_[1], problem, place);
    score_band.fetch_mirrored(buffers_.bands[place.matrix][0], place);
    weight_band.fetch_mirrored(buffers_.bands[place.matrix][1], place);
    const Dropout dropout(problem, place);
    if constexpr (holds) wait_for_tiles();
    const auto values = held_if<holds>(staged_values);
    if constexpr (holds) simt::sync_block();
    const Tile keys = fetch_own(keys_, operands.keys);

    for (int first = steps.begin; first < steps.end; first += step) {
      wait_for_tiles();
      const Tile gradient = Tile::fetch(gradient_.get(), all_gradient.from(first), step);
      KeepMask kept{};
      Sums<step> weights{};
      if (place.warp_has_tokens()) {
        kept = dropout.mask_for_keys<step>(first);
        weights = queries.template dots<step>(keys);
        bias_and_mask(weights, problem, place, reach, first);
        each_with_query([&](Cell cell, const QueryStatistics& query) {
          weights[cell] = query.weight(weights[cell], problem.to_exponent);
        });
      }
      wait_for_tiles();

      if (place.warp_has_tokens()) {
        Sums<step> grads = gradient.template dots<step>(values);
        dropout.apply(kept, grads, problem.dropout.gain);
        each_with_query([&](Cell cell, const QueryStatistics& query) {
          grads[cell] = weights[cell] * (grads[cell] - query.mean);
        });
        dropout.apply(kept, weights);
        if (score_band.meets({first, first + step})) {
          const Band::Crossing near[] = {score_band.crossing(first), weight_band.crossing(first)};
          grads.each([&](Cell cell) {
            grads[cell] = near[0].load(cell, grads[cell]);
            weights[cell] = near[1].load(cell, weights[cell]);
          });
        }
        queries.add_weighted(grads, grad_keys);
      }
      simt::sync_block();

      if (first + step < steps.end) queries = fetch_queries(place, first + step);
      if (place.warp_has_tokens()) gradient.add_weighted(weights, grad_values);
    }
  }

  /// Starts to copy a step's queries and their statistics.
  FASTTTS_DEVICE Tile fetch_queries(const Place& place, int first) const {
    const int i = 4 * simt::thread_index();
    if (i < 3 * step) {
      simt::copy_16_async(statistics_.get() + i,
                          buffers_.statistics.address(place.matrix, i / step, first + i % step),
                          true);
    }
    return Tile::fetch(queries_.get(), job_.tokens(job_.operands.queries, place).from(first), step);
  }

  /// The compiler drops the loads that `use` does not need.
  template <class Use>
  FASTTTS_DEVICE void each_with_query(Use use) const {
    FASTTTS_UNROLL
    for (int octet = 0; octet < step / 8; ++octet) {
      const float* column = statistics_.get() + Cell{4 * octet}.column();
      const auto maxima = simt::load(simt::as_pack<2>(column));
      const auto log_sums = simt::load(simt::as_pack<2>(column + step));
      const auto means = simt::load(simt::as_pack<2>(column + 2 * step));
      FASTTTS_UNROLL
      for (int i = 0; i < 4; ++i)
        use(Cell{4 * octet + i}, QueryStatistics{maxima[i % 2], log_sums[i % 2], means[i % 2]});
    }
  }

  Job<Tile> job_;
  BackwardBuffers buffers_;
  Output<width> grad_keys_;
  Output<width> grad_values_;
  simt::SharedLayout shared_;
  simt::SharedArray<T> keys_{};
  simt::SharedArray<T> values_{};  ///< Values that are held only pass through the keys' buffer.
  simt::SharedArray<T> queries_{};
  simt::SharedArray<T> gradient_{};
  simt::SharedArray<float> statistics_{};
  simt::SharedArray<float> bands_[2]{};
};

}  // namespace fasttts::detail::attention
