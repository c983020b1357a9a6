// Runs stages on a GPU, with the quickest product that their rows allow.
#pragma once

#include <algorithm>
#include <cstdio>
#include <initializer_list>
#include <optional>

#include "attention/recurrence/kernels.cuh"
#include "simt/launch.cuh"

namespace fasttts::detail::stages {

class CudaRunner {
 public:
  CudaRunner(const char* operation, Cuda where, Carver& /*carver*/, int /*batch*/, int /*depth*/)
      : operation_(operation), where_(where) {}

  void start(std::initializer_list<RealInput<3, Device>> rows) {
    char name[80];
    std::snprintf(name, sizeof name, "fasttts::%s", operation_);
    range_.emplace(name);
    const int architecture = simt::compiled_architecture<PackWeights<float>>(operation_);
    if (are_aligned<float>(rows)) {
      path_ = Path::float32;
    } else if (are_aligned<Float16>(rows) && architecture >= 75) {
      path_ = Path::float16;
    } else if (are_aligned<BFloat16>(rows) && architecture >= 80) {
      path_ = Path::bfloat16;
    }
  }

  void pack(const RealInput<2, Device>& weight, const PackedWeights& packed) const {
    with_product([&](auto product) {
      const PackWeights<typename decltype(product)::Weight> kernel{weight, packed};
      simt::launch(operation_, where_, {kernel.blocks(), kernel.max_threads}, kernel);
    });
  }

  template <class Formula, class... Beside>
  void run(const Stage<Formula, Device>& stage, const Stage<Beside, Device>&... beside) const {
    static_assert(((Formula::gates == 1 && Beside::gates == 1) && ...));
    with_product([&](auto product) {
      const RunStage<decltype(product), Formula, Beside...> kernel{beside..., stage};
      simt::launch(operation_, where_, {kernel.blocks(), kernel.max_threads, kernel.shared_bytes},
                   kernel);
    });
  }

 private:
  enum class Path { any, float32, float16, bfloat16 };

  /// Whether every row is made of aligned groups of 16 bytes of T.
  template <class T>
  static bool are_aligned(std::initializer_list<RealInput<3, Device>> all) {
    return std::all_of(all.begin(), all.end(), [](const RealInput<3, Device>& rows) {
      constexpr int pack = Slabs<T>::pack;
      return rows.holds<T>() && bit_cast<std::uintptr_t>(rows.data()) % 16 == 0 &&
             rows.stride(0) % pack == 0 && rows.stride(1) % pack == 0 && rows.stride(2) == 1 &&
             rows.extent(2) % pack == 0;
    });
  }

  template <class Use>
  void with_product(const Use& use) const {
    switch (path_) {
      case Path::any: return use(FloatProduct<false>());
      case Path::float32: return use(FloatProduct<true>());
      case Path::float16: return use(TensorProduct<Float16>());
      case Path::bfloat16: return use(TensorProduct<BFloat16>());
    }
  }

  const char* operation_;
  Cuda where_;
  Path path_ = Path::any;
  std::optional<NvtxRange> range_;
};

using Runner = CudaRunner;

}  // namespace fasttts::detail::stages
