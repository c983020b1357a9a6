// A decoder step's attention. A batch may be only 8 items, so neither launch has a block for each
// item: the first divides an item's tokens, and the second the channels of its memory.
#include "attention/location/tile.cuh"
#include "core/warp_reduce.cuh"
#include "fasttts/core/detail/carver.hpp"
#include "simt/launch.cuh"

namespace fasttts::detail {
namespace location {

struct ComputeEnergies {
  static constexpr int max_threads = TileLayout::max_warps * simt::warp_size;
  static constexpr int min_blocks = 2;

  Job job;
  DeviceView<float, 2> energies;

  FASTTTS_DEVICE void operator()() const {
    const Tile tile{job, simt::block_index()};
    if (tile.is_padding()) return;
    job.stage_filters();
    tile.stage_patches();

    float sums[warp_rows] = {};
    for (int first = 0; first < job.channels; first += job.layout.slab) {
      if (first > 0) simt::sync_block();
      job.stage_projection(first);
      simt::sync_block();
      if (first == 0) tile.convolve();
      Square tanhs;
      Four v;
      tile.activate(tile.channels(first), tanhs, v);
      FASTTTS_UNROLL
      for (int i = 0; i < warp_rows; ++i) {
        FASTTTS_UNROLL
        for (int j = 0; j < 4; ++j) sums[i] += v[j] * tanhs[i][j];
      }
    }

    // Lane i stores token i.
    float energy = 0;
    FASTTTS_UNROLL
    for (int i = 0; i < warp_rows; ++i) {
      const float sum = warp_sum(sums[i]);
      if (simt::lane_index() == i) energy = sum;
    }
    const int token = tile.first + tile.row + simt::lane_index();
    if (simt::lane_index() < warp_rows && token < tile.length)
      simt::store(energies.address(tile.item, token), energy);
  }
};

/// A block finds 32 channels of an item's context. Each normalises the item's energies for itself,
/// which costs less than a third launch, and the item's first writes the weights.
struct ComputeContext {
  static constexpr int max_threads = 256;
  static constexpr int min_blocks = 2;
  static constexpr int warps = max_threads / simt::warp_size;
  static constexpr int run_size = simt::warp_size;

  Problem problem;
  DeviceView<const float, 2> energies;
  LocationOutputs<Device> out;
  int context_channels;

  constexpr int blocks_per_item() const {
    return simt::max(ceil_div(context_channels, simt::warp_size), 1);
  }

  constexpr float level_of(float energy) const {
    return problem.sigmoid ? simt::min(energy, 0) : energy;
  }

  FASTTTS_DEVICE float numerator_of(float energy, float maximum) const {
    const float numerator = simt::approximate_exp2((level_of(energy) - maximum) * log2_e);
    if (!problem.sigmoid) return numerator;
    return numerator *
           simt::approximate_reciprocal(1 + simt::approximate_exp2(-std::abs(energy) * log2_e));
  }

  FASTTTS_DEVICE void operator()() const {
    const int item = simt::block_index() / blocks_per_item();
    const int part = simt::block_index() % blocks_per_item();
    const int length = length_of_item(problem, item);
    const auto energy = [&](int token) { return simt::load(energies.address(item, token)); };

    float maximum = minus_infinity;
    for (int token = simt::thread_index(); token < length; token += max_threads)
      maximum = simt::max(maximum, level_of(energy(token)));
    maximum = block_reduce(maximum, [](float a, float b) { return simt::max(a, b); });
    float total = 0;
    for (int token = simt::thread_index(); token < length; token += max_threads)
      total += numerator_of(energy(token), maximum);
    total = block_sum(total);
    const float scale = simt::approximate_reciprocal(total);
    const auto weight = [&](int token) {
      return token < length ? numerator_of(energy(token), maximum) * scale : 0;
    };

    if (part == 0) {
      for (int token = simt::thread_index(); token < problem.tokens; token += max_threads)
        simt::store(out.weights.address(item, token), weight(token));
      if (simt::thread_index() == 0) report(item, total * simt::approximate_exp2(maximum * log2_e));
    }

    // The warps take tokens in turn. Each lane finds one weight of a run, and has one channel.
    const int channel = part * simt::warp_size + simt::lane_index();
    float sum = 0;
    for (int first = simt::warp_index(); first < length; first += warps * run_size) {
      float values[run_size];
      const Run run{item, first, channel, warps, run_size};
      load_run(problem.memory, run.before(length).only_if(channel < context_channels), values);
      const float own = weight(first + warps * simt::lane_index());
      FASTTTS_UNROLL
      for (int i = 0; i < run_size; ++i) sum += simt::shuffle(own, i) * values[i];
    }
    sum = sum_over_warps(sum);
    if (simt::thread_index() < simt::warp_size && channel < context_channels)
      store_real(sum, false, out.context, item, channel);
  }

  FASTTTS_DEVICE void report(int item, float sum_of_sigmoids) const {
    if (out.saved.data() != nullptr)
      simt::store(out.saved.address(item), problem.sigmoid ? sum_of_sigmoids : 0);
    if (out.status.data() != nullptr) {
      const std::int64_t given = length_of(problem.lengths, item, problem.tokens);
      simt::store(out.status.address(item), status_of_length(given, problem.tokens));
    }
  }
};

DeviceView<float, 2> take_energies(Carver& carver, const Problem& problem) {
  return take_array<float, 2, Device>(carver, {problem.batch, problem.tokens});
}

}  // namespace location

std::int64_t attention_bytes(Cuda /*where*/, const LocationProblem<Device>& problem) {
  Carver measure;
  location::take_energies(measure, problem);
  return measure.bytes();
}

void attend(Cuda where, const LocationProblem<Device>& problem, const LocationOutputs<Device>& out,
            std::byte* workspace) {
  using location::ComputeContext;
  constexpr const char* operation = "location_attention";
  const NvtxRange range("fasttts::location_attention");
  Carver carver(workspace);
  const DeviceView<float, 2> energies = location::take_energies(carver, problem);

  const location::Job job(problem, device_limits(operation));
  if (job.tiles() > 0) {
    simt::launch(operation, where, {job.tiles(), job.layout.threads(), job.layout.forward_bytes},
                 location::ComputeEnergies{job, energies});
  }
  const ComputeContext context{problem, energies, out,
                               out.context.data() != nullptr ? problem.memory_channels : 0};
  simt::launch(operation, where,
               {problem.batch * context.blocks_per_item(), ComputeContext::max_threads,
                ComputeContext::max_threads * sizeof(float)},
               context);
}

}  // namespace fasttts::detail
