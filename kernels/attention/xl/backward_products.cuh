// The second backward kernel. Each gradient is a product with one of the first kernel's arrays:
//
//     grad_queries[i] = sum over j of dS[i,j] * (keys[j] + table[j - i]) / sqrt(d)
//     grad_keys[j] = sum over i of dS[i,j] * (queries[i] + content_bias) / sqrt(d)
//     grad_values[j] = sum over i of P[i,j] * Z[i,j] * g[i]
//     grad_table[r] = sum over i of dS[i,i+r] * (queries[i] + position_bias) / sqrt(d)
//
// A block takes 64 rows of one gradient, for one head of one item. Each bias has the sum of one
// term of the queries' gradient, of which each warp leaves its part.
#pragma once

#include "attention/output.cuh"
#include "attention/xl/job.cuh"

namespace fasttts::detail::attention {

template <class Tile>
class XlBackwardProducts {
  using T = typename Tile::Element;
  static constexpr int width = Tile::width;

  /// Each has as many tiles as the tokens do, so the table is two parts.
  enum Part { table_start, table_end, queries, keys, values, parts };

  /// A product of one array's cells with some rows.
  struct Term {
    const T* cells;
    Rows<T> rows;
    Span span;             ///< Of those rows. It starts at a whole tile.
    bool owns_queries;     ///< Whether the block's rows are the queries, or else the other rows are
    bool is_by_table_row;  ///< Whether the other axis is the table's, and not the keys'
    bool are_weights = false;
  };

 public:
  static constexpr int max_threads = block_threads;
  static constexpr int min_blocks = 2;

  XlBackwardProducts(const XlJob<Tile>& job, const XlBuffers<T>& buffers,
                     const XlAttentionGradients<Device>& out)
      : job_(job),
        buffers_(buffers),
        outputs_{Output<width>(buffers.table), Output<width>(buffers.table),
                 Output<width>(out.queries), Output<width>(out.keys), Output<width>(out.values)} {
    const bool has_bias = out.content_bias.data() != nullptr || out.position_bias.data() != nullptr;
    const bool wanted[] = {out.positions.data() != nullptr, out.positions.data() != nullptr,
                           out.queries.data() != nullptr || has_bias, out.keys.data() != nullptr,
                           out.values.data() != nullptr};
    for (int part = 0; part < parts; ++part) {
      if (wanted[part]) wanted_[count_++] = part;
    }
  }

  std::int64_t blocks() const { return count_ * job_.blocks(); }
  std::int64_t shared_bytes() const {
    return simt::max(shared_.bytes(), Output<width>::shared_bytes);
  }

  FASTTTS_DEVICE void operator()() const {
    const int part = wanted_[simt::block_index() % count_];
    XlPlace place = job_.with_keys(job_.place_of(simt::block_index() / count_));
    if (part == table_end) place.first += job_.padded_tokens;

    Sums<width> total{};
    FASTTTS_ROLLED
    for (int index = 0; index < (part == queries ? 2 : 1); ++index) {
      Sums<width> sums{};
      multiply(term_of(part, index, place), place, sums);
      sums.scale(part == values ? job_.problem.dropout.gain : job_.problem.scale);
      if (part == queries) sum_rows(sums, place, index);
      total.each([&](Cell cell) { total[cell] += sums[cell]; });
    }
    if (part < queries) place.length = 2 * job_.padded_tokens;
    outputs_[part].write(total, place);
  }

 private:
  FASTTTS_DEVICE Term term_of(int part, int index, const XlPlace& place) const {
    const Operands<T>& operands = job_.operands;
    const T* grads = buffers_.grads[place.matrix].data();
    const int last = place.first + block_rows - 1;
    if (part == queries) {
      const int count = place.is_padding() ? 0 : place.keys;
      if (index == 0) return {grads, job_.tokens(operands.keys, place), {0, count}, true, false};
      const Span rows{job_.table_row(last, 0), count > 0 ? job_.table_row(place.first, count) : 0};
      return {grads, job_.table(place), rows, true, true};
    }
    if (part < queries) {
      // The queries for which these rows of the table are those of a visible key.
      const int zero = job_.table_row(0, 0);
      const Span rows{simt::max(zero - last, 0),
                      simt::min(zero - place.first + place.keys, place.length)};
      return {grads, job_.tokens(job_.position_queries, place), rows, false, true};
    }
    const Span rows{0, place.first < place.keys ? place.length : 0};
    if (part == keys) return {grads, job_.tokens(operands.queries, place), rows, false, false};
    return {buffers_.weights[place.matrix].data(),
            job_.tokens(operands.gradient, place),
            rows,
            false,
            false,
            true};
  }

  FASTTTS_DEVICE void multiply(const Term& term, const XlPlace& place, Sums<width>& sums) const {
    for (int first = term.span.begin; first < term.span.end; first += block_rows) {
      simt::sync_block();
      const Tile rows = Tile::fetch(rows_.get(), term.rows.from(first), block_rows);
      stage(term, place, first);
      wait_for_tiles();
      FASTTTS_ROLLED
      for (int row = 0; row < block_rows && first + row < term.span.end; row += 16)
        rows.below(row).add_weighted(staged(term, place.warp_row, row), sums);
    }
  }

  /// Either way, a warp's reads lie in different banks.
  static constexpr int pitch_of(const Term& term) {
    return block_rows + (term.owns_queries ? 8 : 4);
  }

  /// Copies a square of cells to shared memory, with a row for each query, and with zeros for the
  /// cells that do not exist.
  FASTTTS_DEVICE void stage(const Term& term, const XlPlace& place, int first) const {
    constexpr int down = block_threads / block_rows;
    constexpr int in_flight = 16;
    const int column = simt::thread_index() % block_rows;
    const int first_query = term.owns_queries ? place.first : first;
    const int other = (term.owns_queries ? first : place.first) + column;
    FASTTTS_ROLLED
    for (int top = simt::thread_index() / block_rows; top < block_rows; top += down * in_flight) {
      T held[in_flight];
      FASTTTS_UNROLL
      for (int i = 0; i < in_flight; ++i) {
        const int query = first_query + top + down * i;
        const int key = other - (term.is_by_table_row ? job_.table_row(query, 0) : 0);
        held[i] = simt::load_if(
            query < place.length && key >= 0 && key < place.keys,
            simt::advanced(term.cells, query * job_.padded_tokens + place_of_key(key)), T{});
      }
      FASTTTS_UNROLL
      for (int i = 0; i < in_flight; ++i) {
        const float value = simt::to_float(held[i]);
        simt::store(cells_.get() + (top + down * i) * pitch_of(term) + column,
                    term.are_weights && value < 0 ? 0 : value);
      }
    }
  }

  FASTTTS_DEVICE Sums<16> staged(const Term& term, int own, int other) const {
    const int pitch = pitch_of(term);
    Sums<16> weights;
    if (term.owns_queries) {
      weights.each_pair([&](Cell cell) {
        const float* at = cells_.get() + (own + cell.row()) * pitch + other + cell.column();
        const auto pair = simt::load(simt::as_pack<2>(at));
        weights[cell] = pair[0];
        weights[cell.next()] = pair[1];
      });
    } else {
      weights.each([&](Cell cell) {
        weights[cell] =
            simt::load(cells_.get() + (other + cell.column()) * pitch + own + cell.row());
      });
    }
    return weights;
  }

  /// Leaves the sum of the warp's rows for one of the biases.
  FASTTTS_DEVICE void sum_rows(const Sums<width>& sums, const Place& place, int bias) const {
    const int warp =
        place.item * (job_.padded_tokens / warp_rows) + place.of_warp().begin / warp_rows;
    float* to = buffers_.biases.address(warp, place.head, bias, place.first_channel);
    FASTTTS_UNROLL
    for (int octet = 0; octet < width / 8; ++octet) {
      simt::Pack<float, 2> pair;
      FASTTTS_UNROLL
      for (int i = 0; i < 2; ++i) {
        pair[i] = sums.octets[octet][i] + sums.octets[octet][i + 2];
        FASTTTS_UNROLL
        for (int distance = 4; distance < simt::warp_size; distance *= 2)
          pair[i] += simt::shuffle(pair[i], simt::lane_index() ^ distance);
      }
      simt::store_if(quad_index() == 0, simt::as_pack<2>(to + Cell{4 * octet}.column()), pair);
    }
  }

  XlJob<Tile> job_;
  XlBuffers<T> buffers_;
  Output<width> outputs_[parts];
  int wanted_[parts]{};
  int count_ = 0;
  simt::SharedLayout shared_;
  simt::SharedArray<T> rows_ = take_tile<Tile>(shared_, block_rows);
  simt::SharedArray<float> cells_ = shared_.take<float>(block_rows * (block_rows + 8));
};

}  // namespace fasttts::detail::attention
