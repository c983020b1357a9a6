// The row that a functor sees on a CPU. Included once for each SIMD target.
#if defined(FASTTTS_LOOPS_ROW_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FASTTTS_LOOPS_ROW_INL
#undef FASTTTS_LOOPS_ROW_INL
#else
#define FASTTTS_LOOPS_ROW_INL
#endif

#include <hwy/highway.h>

#include <array>
#include <tuple>
#include <type_traits>
#include <utility>

#include "core/loops/chunk-inl.hpp"
#include "core/loops/dropout-inl.hpp"
#include "core/loops/real-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fasttts::detail::loops::HWY_NAMESPACE {

/// One segment of a row, or if the lanes take rows, of a vector of rows. `RowWise` describes it.
/// Each chunk is summed apart, so that rounding errors grow slowly with the row's length.
template <int inputs_count, int outputs_count>
class Row {
 public:
  Row(const Job<inputs_count, outputs_count>& job, const Segment& segment)
      : job_(job), segment_(segment) {}

  float length() const { return static_cast<float>(segment_.length); }

  /// The value of an input that is broadcast along the row. Only a CPU's rows have this.
  Real first(int input) const {
    HWY_ALIGN Chunk::Buffer buffer;
    const bool lanes_take_rows = job_.partition.lanes_take_rows;
    const Chunk chunk{segment_, lanes_take_rows, 0, 1, lanes_take_rows ? row_count() : lanes};
    return Real(load_floats(chunk.read(job_.inputs[input], 0, buffer)[0]));
  }

  template <class Term, class... Dropouts>
  Real sum(const Term& term, const Dropouts&... dropouts) const {
    Vector sum = splat(0);
    const auto add = [&](const Chunk& chunk, const Inputs& inputs, const auto&... keep) HWY_ATTR {
      Vector part = splat(0);
      for (int i = 0; i < chunk.vectors; ++i) {
        const auto is_masked = hn::Eq(load_floats(inputs[job_.mask][i]), splat(0));
        const Real value = apply(term, inputs, i, Indices(), keep[i]...);
        part = hn::Add(part, hn::IfThenZeroElse(is_masked, value.value));
      }
      sum = hn::Add(sum, part);
    };
    for_each_chunk(add, dropouts...);
    return total_of(sum);
  }

  template <class Formula, class... Dropouts>
  void write(const Formula& formula, const Dropouts&... dropouts) const {
    using Results = decltype(apply(formula, Inputs(), 0, Indices(), Real(dropouts.gain())...));
    constexpr int count = std::tuple_size_v<Results>;
    static_assert(count <= outputs_count, "the formula has more results than there are outputs");
    Vector sums[count];
    Operand stored[count];
    for (int k = 0; k < count; ++k) {
      sums[k] = splat(0);
      if (!job_.is_sum(k)) stored[k] = job_.outputs[k];
    }
    const auto fill = [&](const Chunk& chunk, const Inputs& inputs, const auto&... keep) HWY_ATTR {
      HWY_ALIGN Chunk::Buffer buffers[count];
      Vectors outputs[count];
      Vector parts[count];
#pragma GCC unroll 64
      for (int k = 0; k < count; ++k) {
        outputs[k] = chunk.room_for(stored[k], buffers[k]);
        parts[k] = splat(0);
      }
      // A vector store may alias anything, so what is in memory would be read again each time.
      const Inputs own = inputs;
      for (int i = 0, vectors = chunk.vectors; i < vectors; ++i) {
        const auto results = apply(formula, own, i, Indices(), keep[i]...);
        const Vector mask = load_floats(own[job_.mask][i]);
#pragma GCC unroll 64
        for (int k = 0; k < count; ++k) {
          const Vector result =
              hn::IfThenZeroElse(hn::Eq(mask, splat(0)), hn::Mul(results[k].value, mask));
          parts[k] = hn::Add(parts[k], result);
          store_floats(result, outputs[k][i]);
        }
      }
#pragma GCC unroll 64
      for (int k = 0; k < count; ++k) sums[k] = hn::Add(sums[k], parts[k]);
      for (int k = 0; k < count; ++k) chunk.write(stored[k], buffers[k]);
    };
    for_each_chunk(fill, dropouts...);
#pragma GCC unroll 64
    for (int k = 0; k < count; ++k) {
      if (job_.is_sum(k)) store(k, total_of(sums[k]));
    }
  }

  void store(int index, const Real& value) const {
    const Operand& output = job_.outputs[index];
    if (output.data == nullptr) return;
    output.visit(segment_.sum_in(output), [&](auto* to) HWY_ATTR {
      store_floats(value.value, to, output.in_elements(output.row_stride), row_count());
    });
  }

 private:
  using Inputs = std::array<Vectors, inputs_count + 1>;
  using Indices = std::make_index_sequence<inputs_count>;

  int row_count() const {
    return job_.partition.lanes_take_rows ? std::min(job_.partition.rows - segment_.row, lanes) : 1;
  }

  Real total_of(Vector sums) const {
    return Real(job_.partition.lanes_take_rows ? sums : hn::SumOfLanes(floats, sums));
  }

  template <class Formula, std::size_t... k, class... Factors>
  static auto apply(const Formula& formula, const Inputs& inputs, int i,
                    std::index_sequence<k...> /*indices*/, const Factors&... keep) {
    return formula(Real(load_floats(inputs[k][i]))..., keep...);
  }

  /// A row's last, partial vector is a chunk of its own, so that the others can stay in place.
  template <class Use, class... Dropouts>
  void for_each_chunk(const Use& use, const Dropouts&... dropouts) const {
    const bool lanes_take_rows = job_.partition.lanes_take_rows;
    const int vector_length = lanes_take_rows ? 1 : lanes;
    for (int first = 0; first < segment_.length;) {
      const int rest = segment_.length - first;
      const Chunk chunk{segment_, lanes_take_rows, first,
                        std::clamp(lanes_take_rows ? rest : rest / lanes, 1, Chunk::max_vectors),
                        lanes_take_rows ? row_count() : std::min(rest, lanes)};
      HWY_ALIGN Chunk::Buffer buffers[inputs_count + 1];
      Inputs inputs;
#pragma GCC unroll 64
      for (int k = 0; k <= inputs_count; ++k)
        inputs[k] = chunk.read(job_.inputs[k], k == job_.mask ? 1 : 0, buffers[k]);
      use(chunk, inputs, KeepFactors(dropouts, chunk)...);
      first += chunk.vectors * vector_length;
    }
  }

  const Job<inputs_count, outputs_count>& job_;
  Segment segment_;
};

/// What the dispatcher needs from this target.
struct Target {
  static constexpr int lane_count = lanes;

  /// Calls `function(row)` for the tasks [first, end), each of which has `group` rows.
  template <class Function, class AnyJob>
  HWY_FLATTEN static void run(const Function& function, const AnyJob& job, int group, int first,
                              int end) {
    for (int task = first; task < end; ++task) {
      const Row row(job, job.partition.segment(task, group));
      function(row);
    }
  }
};

inline std::int64_t target_bit() { return HWY_TARGET; }

}  // namespace fasttts::detail::loops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace fasttts::detail::loops {

/// Only its type is used, to find a target from its bit.
HWY_NAMESPACE::Target target_for(std::integral_constant<std::int64_t, HWY_TARGET>);

}  // namespace fasttts::detail::loops

#endif
