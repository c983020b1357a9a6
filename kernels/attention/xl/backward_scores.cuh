// The first backward kernel. A block takes 64 queries, and writes two arrays of their cells. With g
// the output's gradient and Z the dropout factor, they are the weights P and
//
//     dS[i,j] = P[i,j] * (Z[i,j] * g[i] . values[j] - g[i] . output[i])
//
// It goes through the keys twice, first for P and then for dS, because the tiles for both would not
// fit in shared memory. A lane reads back only the cells that it wrote.
#pragma once

#include "attention/masks.cuh"
#include "attention/softmax.cuh"
#include "attention/xl/scores.cuh"

namespace fasttts::detail::attention {

template <class Tile>
class XlBackwardScores {
  using T = typename Tile::Element;
  static constexpr int step = xl_step<Tile>;

 public:
  static constexpr int max_threads = block_threads;
  static constexpr int min_blocks = 2;

  XlBackwardScores(const XlJob<Tile>& job, const float* saved, const XlBuffers<T>& out)
      : job_(job), saved_(job.problem, saved), out_(out) {}

  std::int64_t shared_bytes() const { return shared_.bytes(); }

  FASTTTS_DEVICE void operator()() const {
    const XlPlace place = job_.with_keys(job_.place());
    if (place.is_padding() || !place.is_first_slice()) return;
    const int token = place.of_warp().begin + quad_index();
    const QueryStatistics rows[] = {statistics_of(job_, saved_, place, token),
                                    statistics_of(job_, saved_, place, token + 8)};
    find_weights(place, rows);
    find_gradients(place, rows);
  }

 private:
  FASTTTS_DEVICE void find_weights(const XlPlace& place, const QueryStatistics (&rows)[2]) const {
    XlScores<Tile> scores(job_, place, buffers_);
    const Dropout dropout(job_.problem, place);
    for (int first = 0; first < place.keys; first += step) {
      wait_for_tiles();
      Sums<step> cells{};
      if (place.warp_has_tokens()) cells = scores.of_step(first);
      simt::sync_block();

      scores.fetch(first + step);
      if (!place.warp_has_tokens()) continue;
      const KeepMask kept = dropout.mask_for_queries<step>(first);
      cells.each([&](Cell cell) {
        const float weight = rows[cell.half()].weight(cells[cell], job_.problem.to_exponent);
        cells[cell] = kept[cell] ? weight : -weight;
      });
      store(cells, out_.weights, place, first);
    }
  }

  /// The steps' values take turns in the buffers of the keys and of the table.
  FASTTTS_DEVICE void find_gradients(const XlPlace& place, const QueryStatistics (&rows)[2]) const {
    const Rows<T> all_values = job_.tokens(job_.operands.values, place);
    const auto fetch_values = [&](int first) {
      T* buffer = first / step % 2 == 0 ? buffers_.others[0].get() : buffers_.others[1].get();
      return Tile::fetch(buffer, all_values.from(first), step);
    };
    const Rows<T> own = job_.tokens(job_.operands.gradient, place).from(place.first);
    const Tile gradient =
        Tile::fetch(buffers_.queries[0].get(), own, block_rows).below(place.warp_row);
    Tile next = fetch_values(0);
    for (int first = 0; first < place.keys; first += step) {
      wait_for_tiles();
      const Tile values = next;
      if (first + step < place.keys) next = fetch_values(first + step);
      if (!place.warp_has_tokens()) continue;

      const Sums<step> weights = load(out_.weights, place, first);
      Sums<step> grads = values.template dots<step>(gradient);
      grads.each([&](Cell cell) {
        const float kept = weights[cell] < 0 ? 0 : job_.problem.dropout.gain * grads[cell];
        grads[cell] = fabsf(weights[cell]) * (kept - rows[cell.half()].mean);
      });
      store(grads, out_.grads, place, first);
    }
  }

  /// Calls `use(address, cell)` for each four cells that are neighbours in the array. See
  /// `place_of_key`. `cell(i)` names them.
  template <class Use>
  static FASTTTS_DEVICE void each_four(const DeviceView<T, 3>& array, const Place& place, int first,
                                       Use use) {
    FASTTTS_UNROLL
    for (int four = 0; four < step / 8; ++four) {
      const auto cell = [four](int i) {
        return Cell{four / 2 * 8 + four % 2 * 2 + i / 2 * 4 + i % 2};
      };
      const int query = place.of_warp().begin + cell(0).row();
      const int key = first + place_of_key(Cell{0}.column()) + cell(0).across();
      use(simt::as_pack<4>(array.address(place.matrix, query, key)), cell);
    }
  }

  static FASTTTS_DEVICE void store(const Sums<step>& cells, const DeviceView<T, 3>& array,
                                   const Place& place, int first) {
    each_four(array, place, first, [&](simt::Pack<T, 4>* address, auto cell) {
      simt::Pack<T, 4> four;
      FASTTTS_UNROLL
      for (int i = 0; i < 4; ++i) four[i] = simt::from_float<T>(cells[cell(i)]);
      simt::store(address, four);
    });
  }

  static FASTTTS_DEVICE Sums<step> load(const DeviceView<T, 3>& array, const Place& place,
                                        int first) {
    Sums<step> cells;
    each_four(array, place, first, [&](const simt::Pack<T, 4>* address, auto cell) {
      const auto four = simt::load(address);
      FASTTTS_UNROLL
      for (int i = 0; i < 4; ++i) cells[cell(i)] = simt::to_float(four[i]);
    });
    return cells;
  }

  XlJob<Tile> job_;
  Saved<const float> saved_;
  XlBuffers<T> out_;
  simt::SharedLayout shared_;
  typename XlScores<Tile>::Buffers buffers_{shared_};
};

}  // namespace fasttts::detail::attention
