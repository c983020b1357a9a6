// The softmax of a warp's queries: how a forward kernel finds and saves it, and how a backward
// kernel gets it again.
#pragma once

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

/// Everything that a forward kernel writes.
template <int width>
class ForwardResults {
 public:
  static constexpr int shared_bytes = Output<width>::shared_bytes;

  ForwardResults(const Problem& problem, const AttentionOutputs<Device>& out)
      : output_(out.output), saved_(problem, out.saved.data()), status_(out.status) {}

  /// Normalizes the sums first.
  FASTTTS_DEVICE void write(const Problem& problem, const Place& place, RunningSoftmax& softmax,
                            Sums<width>& sums) const {
    report(problem, place);
    float factors[2];
    FASTTTS_UNROLL
    for (int half = 0; half < 2; ++half) {
      softmax.totals[half] = quad_sum(softmax.totals[half]);
      factors[half] = problem.dropout.gain * simt::approximate_reciprocal(softmax.totals[half]);
    }
    sums.each([&](Cell cell) { sums[cell] *= factors[cell.half()]; });
    if (saved_.output.data() != nullptr) save(problem, place, softmax, sums);
    output_.write(sums, place);
  }

 private:
  FASTTTS_DEVICE void save(const Problem& problem, const Place& place,
                           const RunningSoftmax& softmax, const Sums<width>& sums) const {
    using Pair = simt::Pack<float, 2>;
    const int pitch = static_cast<int>(saved_.output.extent(2));
    float* rows = saved_.output.address(place.matrix, place.of_warp().begin, place.first_channel);
    sums.each_pair([&](Cell cell) {
      const int token = place.of_warp().begin + cell.row();
      simt::store_if(token < problem.tokens && place.first_channel + cell.column() < pitch,
                     simt::as_pack<2>(rows + cell.row() * pitch + cell.column()),
                     token < place.length ? sums.pair(cell) : Pair{});
    });
    FASTTTS_UNROLL
    for (int half = 0; half < 2; ++half) {
      const int token = place.of_warp().begin + quad_index() + 8 * half;
      const Pair found{{softmax.maxima[half], simt::approximate_log2(softmax.totals[half])}};
      simt::store_if(token < problem.tokens && quad_lane() == 0 && place.is_first_slice(),
                     simt::as_pack<2>(saved_.softmax.address(place.matrix, token, 0)),
                     token < place.length ? found : Pair{});
    }
  }

  FASTTTS_DEVICE void report(const Problem& problem, const Place& place) const {
    if (status_.data() == nullptr || simt::thread_index() != 0) return;
    if (place.head != 0 || place.first != 0 || !place.is_first_slice()) return;
    simt::store(status_.address(place.item),
                problem.status_of(detail::length_of(problem.lengths, place.item, problem.tokens)));
  }

  Output<width> output_;
  Saved<float> saved_;
  DeviceView<Status, 1> status_;
};

/// What turns a query's scores into weights, and then into their gradients.
struct QueryStatistics {
  float maximum;
  float log_sum;  ///< Infinite for padding, whose weights are then zero
  float mean;     ///< gradient . output

  /// The score is recomputed, perhaps from a transposed product. PTX does not promise the same last
  /// bit, and at 1e9 one bit above the maximum would give an infinite weight.
  FASTTTS_DEVICE float weight(float score, float to_exponent) const {
    return simt::approximate_exp2(fmaf(fminf(score - maximum, 0), to_exponent, -log_sum));
  }
};

/// The whole warp must call it, each quad with one token.
template <class Tile>
FASTTTS_DEVICE QueryStatistics statistics_of(const Job<Tile>& job, const Saved<const float>& saved,
                                             const Place& place, int token) {
  constexpr int width = Tile::width;
  const bool exists = token < place.length;
  const auto softmax =
      simt::load_if(exists, simt::as_pack<2>(saved.softmax.address(place.matrix, token, 0)),
                    {{0, -minus_infinity}});
  QueryStatistics found{softmax[0], softmax[1], 0};
  const auto* gradient = job.tokens(job.operands.gradient, place).from(token).data;
  const float* output = saved.output.address(place.matrix, token, 0);
  for (int slice = 0; slice < job.slices(); ++slice) {
    FASTTTS_UNROLL  // So that the loads are in flight together.
        for (int run = 0; run < width; run += 16) {
      const int channel = slice * width + run + 4 * quad_lane();
      const bool wanted = exists && channel < saved_pitch(job.problem.channels);
      const auto left = simt::load_if(wanted, simt::as_pack<4>(gradient + channel), {});
      const auto right = simt::load_if(wanted, simt::as_pack<4>(output + channel), {});
      FASTTTS_UNROLL
      for (int i = 0; i < 4; ++i) found.mean = fmaf(simt::to_float(left[i]), right[i], found.mean);
    }
  }
  found.mean = quad_sum(found.mean);
  return found;
}

}  // namespace fasttts::detail::attention
