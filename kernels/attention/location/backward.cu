// The backward pass of a decoder step's attention, in three launches: the context's gradient, the
// energies' gradient for each tile, and the sums of the tiles' partial results. There are no
// atomics, so every run gives the same bits.
#include "attention/location/backward_tiles.cuh"
#include "core/warp_reduce.cuh"
#include "simt/launch.cuh"

namespace fasttts::detail {
namespace location {

/// A warp takes a token, and reads and writes its row of the memory once. Tensors are
/// [B,channels,T].
struct ContextBackward {
  static constexpr int max_threads = 128;
  static constexpr int min_blocks = 3;
  static constexpr int warps = max_threads / simt::warp_size;
  static constexpr int run_size = 16;

  Problem problem;
  LocationUpstream<Device> upstream;
  RealInput<3, Device> memory;
  RealInput<3, Device> grad_context;  ///< [1,M,B]
  Accumulator grad_memory;
  Accumulator grad_keys;
  DeviceView<float, 2> grad_weights;

  FASTTTS_DEVICE void operator()() const {
    const int index = simt::block_index() * warps + simt::warp_index();
    const int item = index / problem.tokens;
    const int token = index % problem.tokens;
    if (item >= problem.batch) return;
    if (token >= length_of_item(problem, item)) {
      write_padding(grad_memory, item, token);
      write_padding(grad_keys, item, token);
      return;
    }

    const float weight = simt::load(upstream.weights.address(item, token));
    float grad = 0;
    each_run(item, token, problem.memory_channels, [&](Run run) {
      const Run read = run.only_if(grad_context.data() != nullptr);
      float values[run_size];
      float gradients[run_size];
      float totals[run_size];
      load_run(memory, read, values);
      load_run(grad_context, Run{0, read.row, item, read.step, read.count}, gradients);
      grad_memory.load(run, totals);
      FASTTTS_UNROLL
      for (int i = 0; i < run_size; ++i) {
        grad += gradients[i] * values[i];
        totals[i] += gradients[i] * weight;
      }
      store_run(grad_memory.after, run, totals);
    });
    grad = warp_sum(grad);
    if (simt::lane_index() > 0) return;
    grad += load_real(upstream.of_weights.data() != nullptr, upstream.of_weights, item, token);
    simt::store(grad_weights.address(item, token), grad);
  }

  template <class Use>
  FASTTTS_DEVICE static void each_run(int item, int token, int channels, Use use) {
    for (int first = simt::lane_index(); first < channels; first += run_size * simt::warp_size)
      use(Run{item, first, token, simt::warp_size, run_size}.before(channels));
  }

  FASTTTS_DEVICE static void write_padding(const Accumulator& gradient, int item, int token) {
    if (gradient.adds()) return;
    const float zeros[run_size] = {};
    each_run(item, token, static_cast<int>(gradient.after.extent(1)),
             [&](Run run) { store_run(gradient.after, run, zeros); });
  }
};

/// Its blocks have three jobs, in this order: 32 parameters, 32 channels of an item's query, or 256
/// values of the history.
struct SumPartials {
  static constexpr int max_threads = 256;
  static constexpr int min_blocks = 2;

  Problem problem;
  Partials partials;
  LocationGradients<Device> out;
  TileLayout layout;

  constexpr int parameter_blocks() const {
    return ceil_div(partials.parameters(), simt::warp_size);
  }
  constexpr int blocks_per_query() const { return ceil_div(problem.channels, simt::warp_size); }
  constexpr int query_blocks() const {
    return out.query.data() != nullptr ? static_cast<int>(problem.batch * blocks_per_query()) : 0;
  }
  constexpr std::int64_t history_size() const {
    return out.history.data() != nullptr ? problem.batch * problem.histories * problem.tokens : 0;
  }
  constexpr std::int64_t blocks() const {
    return parameter_blocks() + query_blocks() + ceil_div(history_size(), max_threads);
  }

  FASTTTS_DEVICE void operator()() const {
    const int block = simt::block_index() - parameter_blocks();
    if (block < 0) {
      sum_parameter(simt::block_index() * simt::warp_size + simt::lane_index());
    } else if (block < query_blocks()) {
      sum_query(block / blocks_per_query(),
                block % blocks_per_query() * simt::warp_size + simt::lane_index());
    } else {
      sum_history(std::int64_t{block - query_blocks()} * max_threads + simt::thread_index());
    }
  }

  /// The warps take rows in turn. Returns whether this thread has a column's sum.
  FASTTTS_DEVICE static bool sum_column(DeviceView<float, 2> matrix, int top, int rows, int column,
                                        float& sum) {
    const bool exists = column < matrix.extent(1);
    sum = 0;
    for (int row = simt::warp_index(); exists && row < rows; row += max_threads / simt::warp_size)
      sum += simt::load(matrix.address(top + row, column));
    sum = sum_over_warps(sum);
    return exists && simt::thread_index() < simt::warp_size;
  }

  FASTTTS_DEVICE void sum_parameter(int index) const {
    const auto rows = static_cast<int>(partials.grad_parameters.extent(0));
    float sum;
    if (!sum_column(partials.grad_parameters, 0, rows, index, sum)) return;
    if (index < partials.projection_offset) {
      if (index < problem.channels) store_real(sum, out.accumulate, out.v, index);
    } else if (index < partials.filters_offset) {
      const int channel = (index - partials.projection_offset) / layout.depth;
      const int feature = (index - partials.projection_offset) % layout.depth;
      if (channel < problem.channels && feature < problem.features)
        store_real(sum, out.accumulate, out.projection, channel, feature);
    } else {
      const int filter = (index - partials.filters_offset) / layout.width;
      const int k = (index - partials.filters_offset) % layout.width;
      const int feature = filter / problem.histories;
      if (feature < problem.features && k < problem.width)
        store_real(sum, out.accumulate, out.filters, feature, filter % problem.histories, k);
    }
  }

  FASTTTS_DEVICE void sum_query(int item, int channel) const {
    const int tiles = ceil_div(length_of_item(problem, item), layout.tokens());
    float sum;
    if (sum_column(partials.grad_query, item * layout.tiles_per_item, tiles, channel, sum) &&
        channel < problem.channels)
      store_real(sum, false, out.query, item, channel);
  }

  FASTTTS_DEVICE void sum_history(std::int64_t index) const {
    if (index >= history_size()) return;
    const auto row = static_cast<int>(index / problem.tokens);
    const auto token = static_cast<int>(index % problem.tokens);
    const int item = row / problem.histories;
    const int h = row % problem.histories;
    const int length = length_of_item(problem, item);
    const int half = problem.width / 2;
    const int end = token < length ? simt::min(token + half + 1, length) : 0;
    float sum = 0;
    for (int tile = simt::max(token - half, 0) / layout.tokens(); tile * layout.tokens() < end;
         ++tile) {
      const int place = token + half - tile * layout.tokens();
      sum +=
          simt::load(partials.grad_history.address(item * layout.tiles_per_item + tile, h, place));
    }
    store_real(sum, false, out.history, item, h, token);
  }
};

}  // namespace location

std::int64_t attention_backward_bytes(Cuda /*where*/, const LocationProblem<Device>& problem) {
  const DeviceLimits limits = device_limits("location_attention_backward");
  Carver measure;
  [[maybe_unused]] const location::Partials dry_run(measure, {problem, limits}, limits);
  return measure.bytes();
}

void attend_backward(Cuda where, const LocationProblem<Device>& problem,
                     const LocationUpstream<Device>& upstream, const LocationGradients<Device>& out,
                     std::byte* workspace) {
  using namespace location;
  constexpr const char* operation = "location_attention_backward";
  const NvtxRange range("fasttts::location_attention_backward");
  const DeviceLimits limits = device_limits(operation);
  const Job job(problem, limits);
  Carver carver(workspace);
  const Partials partials(carver, job, limits);

  if (job.tiles() > 0) {
    const Accumulator grad_keys = Accumulator::of(out.keys.transposed(1, 2), out.accumulate);
    const ContextBackward context{problem,
                                  upstream,
                                  problem.memory.transposed(1, 2),
                                  as_batch(upstream.of_context).transposed(1, 2),
                                  Accumulator::of(out.memory.transposed(1, 2), out.accumulate),
                                  grad_keys,
                                  partials.grad_weights};
    simt::launch(operation, where,
                 {ceil_div(problem.batch * problem.tokens, ContextBackward::warps),
                  ContextBackward::max_threads},
                 context);
    simt::launch(
        operation, where,
        {partials.grad_parameters.extent(0), job.layout.threads(), job.layout.backward_bytes},
        EnergiesBackward{job, upstream, partials, grad_keys});
  }
  const SumPartials sums{problem, partials, out, job.layout};
  simt::launch(operation, where,
               {sums.blocks(), SumPartials::max_threads, SumPartials::max_threads * sizeof(float)},
               sums);
}

}  // namespace fasttts::detail
