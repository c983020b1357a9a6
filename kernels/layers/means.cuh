// The means of means.hpp on a GPU. Each block sums one segment of a row, and a second launch adds
// those sums in a fixed order.
#pragma once

#include <cmath>

#include "core/block_reduce.cuh"
#include "fasttts/layers/detail/lists.hpp"
#include "layers/lists.cuh"
#include "layers/means.hpp"

namespace fasttts::detail::lists {

struct Differences {
  static constexpr int block_size = 256;
  static constexpr int slots = 24;
  static constexpr int segment_length = block_size * slots;

  Rows x, y;
  int length;
  float target;

  static Differences of(const Mean<Device>& mean) {
    return {Rows(mean.x), Rows(mean.y), static_cast<int>(mean.x.extent(1)), mean.target};
  }

  static std::int64_t blocks(const Mean<Device>& mean) {
    return mean.x.extent(0) * ceil_div(mean.x.extent(1), std::int64_t{segment_length});
  }

  /// Calls `use(row, share, differences)` with this thread's share of the job's `block`.
  template <class Use>
  FASTTTS_DEVICE void visit(int block, const Use& use) const {
    const int segments = loops::quotient(length + segment_length - 1, segment_length);
    const int row = block < segments ? 0 : loops::quotient(block, segments);
    const Share share = Share::of((block - row * segments) * segment_length, simt::thread_index(),
                                  block_size, length);
    float differences[slots];
    float others[slots];
    x.load(row, share, differences);
    y.load(row, share, others);
    FASTTTS_UNROLL
    for (int slot = 0; slot < slots; ++slot) differences[slot] -= others[slot];
    if (target != 0) {
      FASTTTS_UNROLL
      for (int slot = 0; slot < slots; ++slot) differences[slot] -= share.has(slot) ? target : 0;
    }
    use(row, share, differences);
  }
};

struct SumDistances {
  static constexpr int max_threads = Differences::block_size;
  static constexpr int min_blocks = 3;
  static constexpr int shared_bytes = block_reduce_bytes;

  Jobs<Differences, means_per_launch> list;
  Distance distance;
  float* sums;

  FASTTTS_DEVICE void operator()() const {
    const int index = list.find();
    float sum = 0;
    const auto add = [&](int /*row*/, Share /*share*/, const auto& differences) {
      if (distance == Distance::squared) {
        FASTTTS_UNROLL
        for (const float d : differences) sum += d * d;
      } else {
        FASTTTS_UNROLL
        for (const float d : differences) sum += std::fabs(d);
      }
    };
    list.jobs[index].visit(simt::block_index() - list.first_blocks[index], add);
    sum = block_sum(sum);
    if (simt::thread_index() == 0) simt::store(sums + simt::block_index(), sum);
  }
};

/// One block, in which a warp finishes one mean at a time.
struct AddMeans {
  static constexpr int max_threads = 1024;
  static constexpr int min_blocks = 1;
  static constexpr int shared_bytes = means_per_launch * sizeof(float);

  Jobs<float, means_per_launch> sizes;
  const float* sums;
  float weight;
  float* loss;
  DeviceView<float, 1> terms;
  std::int64_t first_term;  ///< If it is not zero, `loss` holds the sum of the earlier terms.

  FASTTTS_DEVICE void operator()() const {
    auto* means = reinterpret_cast<float*>(simt::shared_memory());
    for (int i = simt::warp_index(); i < sizes.count; i += max_threads / simt::warp_size) {
      float sum = 0;
      for (std::int64_t block = std::int64_t{sizes.first_blocks[i]} + simt::lane_index();
           block < sizes.first_blocks[i + 1]; block += simt::warp_size)
        sum += simt::load(sums + block);
      const float mean = warp_sum(sum) / sizes.jobs[i];
      if (simt::lane_index() == 0) {
        simt::store(means + i, mean);
        if (terms.data() != nullptr) simt::store(terms.address(first_term + i), mean);
      }
    }
    simt::sync_block();
    if (simt::thread_index() != 0) return;
    float total = 0;
    for (int i = 0; i < sizes.count; ++i) total += simt::load(means + i);
    simt::store(loss, weight * total + (first_term > 0 ? simt::load(loss) : 0));
  }
};

struct DistanceGradients {
  static constexpr int max_threads = Differences::block_size;
  static constexpr int min_blocks = 2;  // With three, CUDA 12.0 spills.
  static constexpr int shared_bytes = 0;

  struct Job {
    Differences differences;
    Rows grad_x, grad_y;
    float size;
  };

  Jobs<Job, mean_gradients_per_launch> list;
  Distance distance;
  float weight;
  const float* grad_loss;
  const float* grad_terms;  ///< That of the first job
  std::int64_t term_stride;

  FASTTTS_DEVICE void operator()() const {
    const int index = list.find();
    const Job& job = list.jobs[index];
    float upstream = grad_loss != nullptr ? weight * simt::load(grad_loss) : 0;
    if (grad_terms != nullptr) upstream += simt::load(grad_terms + index * term_stride);
    const auto store = [&](int row, Share share, auto& values) {
      const float scale = upstream / job.size;
      if (distance == Distance::squared) {
        FASTTTS_UNROLL
        for (float& d : values) d = scale * (2 * d);
      } else {
        FASTTTS_UNROLL
        for (float& d : values) d = scale * (d > 0 ? 1.0F : d < 0 ? -1.0F : 0.0F);
      }
      job.grad_x.store(row, share, values);
      if (!job.grad_y.is_present()) return;
      FASTTTS_UNROLL
      for (float& d : values) d = -d;
      job.grad_y.store(row, share, values);
    };
    job.differences.visit(simt::block_index() - list.first_blocks[index], store);
  }
};

template <class AnyMeans>
float* take_sums(Cuda /*where*/, Carver& carver, const AnyMeans& means) {
  std::int64_t blocks = 0;
  for (std::int64_t i = 0; i < means.count; ++i) blocks += Differences::blocks(means.mean_at(i));
  return carver.take<float>(blocks);
}

template <class AnyMeans>
void add_means(Cuda where, const AnyMeans& means, DeviceView<float, 1> loss,
               DeviceView<float, 1> terms, float* sums) {
  for (std::int64_t first = 0; first < means.count; first += means_per_launch) {
    SumDistances distances{{}, means.distance, sums};
    AddMeans add{{}, sums, means.weight, loss.data(), terms, first};
    for (std::int64_t i = first; i < means.count && !add.sizes.is_full(); ++i) {
      const Mean<Device> mean = means.mean_at(i);
      distances.list.add(means.operation, Differences::of(mean), Differences::blocks(mean));
      add.sizes.add(means.operation, mean.size(), Differences::blocks(mean));
    }
    launch(means.operation, where, distances.list.blocks(), distances);
    launch(means.operation, where, 1, add);
  }
}

template <class AnyMeans>
void add_means_backward(Cuda where, const AnyMeans& means, DeviceView<const float, 1> grad_loss,
                        DeviceView<const float, 1> grad_terms) {
  for (std::int64_t first = 0; first < means.count; first += mean_gradients_per_launch) {
    const float* own = grad_terms.data() != nullptr ? grad_terms.address(first) : nullptr;
    DistanceGradients kernel{{},  means.distance,      means.weight, grad_loss.data(),
                             own, grad_terms.stride(0)};
    for (std::int64_t i = first; i < means.count && !kernel.list.is_full(); ++i) {
      const Mean<Device> mean = means.mean_at(i);
      kernel.list.add(means.operation,
                      {Differences::of(mean), Rows(mean.grad_x), Rows(mean.grad_y), mean.size()},
                      Differences::blocks(mean));
    }
    launch(means.operation, where, kernel.list.blocks(), kernel);
  }
}

}  // namespace fasttts::detail::lists
