// Each block sums the squares of a piece. One block adds those sums in a fixed order, and leaves
// the multiplier for the second pass.
#include "core/block_reduce.cuh"
#include "fasttts/core/detail/carver.hpp"
#include "gradients/tensor_list.cuh"
#include "simt/launch.cuh"

namespace fasttts::detail {

struct SumSquares {
  static constexpr int max_threads = TensorList::threads;
  static constexpr int min_blocks = 1;

  TensorList list;
  float* sums;

  FASTTTS_DEVICE void operator()() const {
    float sum = 0;
    list.visit_piece([&](auto* values, int count) {
      for_each_vec4(values, count, [&](auto /*vec4*/, auto pack) {
        FASTTTS_UNROLL
        for (int i = 0; i < 4; ++i)
          sum = fmaf(simt::to_float(pack[i]), simt::to_float(pack[i]), sum);
      });
    });
    sum = block_sum(sum);
    if (simt::thread_index() == 0) simt::store(sums + simt::block_index(), sum);
  }
};

struct FinishNorm {
  static constexpr int max_threads = 1024;
  static constexpr int min_blocks = 1;

  ClipProblem<Device> problem;
  DeviceView<float, 1> sums;
  float* multiplier;

  FASTTTS_DEVICE void operator()() const {
    float total = 0;
    for (std::int64_t i = simt::thread_index(); i < sums.size(); i += max_threads)
      total += simt::load(sums.address(i));
    total = block_sum(total);
    if (simt::thread_index() != 0) return;
    const float* loss_scale = problem.loss_scale.data();
    const ClipFactors factors(sqrtf(total), loss_scale != nullptr ? simt::load(loss_scale) : 1,
                              problem.max_norm);
    simt::store(multiplier, factors.multiplier);
    report(problem.out.norm, factors.norm);
    report(problem.out.non_finite, factors.non_finite());
    report(problem.out.factor, factors.factor);
  }

  static FASTTTS_DEVICE void report(DeviceView<float, 1> to, float value) {
    if (to.data() != nullptr) simt::store(to.data(), value);
  }
};

struct ClipValues {
  static constexpr int max_threads = TensorList::threads;
  static constexpr int min_blocks = 1;

  TensorList list;
  const float* multiplier;
  float max_value;

  FASTTTS_DEVICE void operator()() const {
    const float factor = simt::load(multiplier);
    if (factor == 1 && max_value == HUGE_VALF) return;  // Most steps clip nothing.
    list.visit_piece([&](auto* values, int count) {
      using T = std::remove_pointer_t<decltype(values)>;
      for_each_vec4(values, count, [&](Vec4Ref<T> vec4, simt::Pack<T, 4> pack) {
        FASTTTS_UNROLL
        for (int i = 0; i < 4; ++i) {
          const float value = simt::to_float(pack[i]) * factor;
          pack[i] =
              simt::from_float<T>(fabsf(value) > max_value ? copysignf(max_value, value) : value);
        }
        vec4.store(pack);
      });
    });
  }
};

struct ClipMemory {
  float* multiplier;
  DeviceView<float, 1> sums;

  ClipMemory(Carver& carver, const Gradients<Device>& gradients)
      : multiplier(carver.take<float>(1)) {
    std::int64_t pieces = 0;
    for (const auto& gradient : gradients)
      pieces += ceil_div(gradient.extent(0), TensorList::piece_size);
    sums = take_array<float, 1, Device>(carver, {pieces});
  }
};

std::int64_t clip_bytes(Cuda /*where*/, const Gradients<Device>& gradients) {
  Carver measure;
  [[maybe_unused]] const ClipMemory dry_run(measure, gradients);
  return measure.bytes();
}

void clip(Cuda where, const Gradients<Device>& gradients, const ClipProblem<Device>& problem,
          std::byte* workspace) {
  constexpr const char* operation = "clip_gradients";
  const NvtxRange range("fasttts::clip_gradients");
  Carver carver(workspace);
  const ClipMemory memory(carver, gradients);
  each_list(gradients, [&](const TensorList& list, std::int64_t first_block) {
    simt::launch(operation, where, {list.blocks(), TensorList::threads, block_reduce_bytes},
                 SumSquares{list, memory.sums.address(first_block)});
  });
  simt::launch(operation, where, {1, FinishNorm::max_threads, block_reduce_bytes},
               FinishNorm{problem, memory.sums, memory.multiplier});
  if (!problem.writes()) return;
  each_list(gradients, [&](const TensorList& list, std::int64_t /*first_block*/) {
    simt::launch(operation, where, {list.blocks(), TensorList::threads},
                 ClipValues{list, memory.multiplier, problem.max_value});
  });
}

}  // namespace fasttts::detail
