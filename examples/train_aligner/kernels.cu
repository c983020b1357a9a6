// The model's own operations on a GPU. It launches through the library's private `simt` layer only
// so that the test emulator can run it. In your own trainer, write a plain kernel.
#include "simt/launch.cuh"
#include "train_aligner/operations.hpp"

namespace trainer {

namespace simt = fasttts::simt;
using fasttts::Cuda;

struct DeviceMemory {
  template <class T>
  FASTTTS_DEVICE T get(const T* address) const {
    return simt::load(address);
  }

  template <class T>
  FASTTTS_DEVICE void set(T* address, T value) const {
    simt::store(address, value);
  }
};

template <class Operation>
struct ForEach {
  static constexpr int max_threads = 128;
  static constexpr int min_blocks = 1;

  Operation operation;

  FASTTTS_DEVICE void operator()() const {
    const Index index = Index{simt::block_index()} * max_threads + simt::thread_index();
    if (index < operation.size()) operation(index, DeviceMemory{});
  }
};

template <class Operation>
void for_each(Cuda where, const Operation& operation) {
  constexpr int threads = ForEach<Operation>::max_threads;
  if (operation.size() == 0) return;
  simt::launch("train_aligner", where, {(operation.size() + threads - 1) / threads, threads},
               ForEach<Operation>{operation});
}

template void for_each(Cuda, const SetSeed<fasttts::Device>&);
template void for_each(Cuda, const LookUp<fasttts::Device>&);
template void for_each(Cuda, const AddOwn<fasttts::Device>&);
template void for_each(Cuda, const CountFrames<fasttts::Device>&);
template void for_each(Cuda, const Likelihood<fasttts::Device>&);
template void for_each(Cuda, const SumBySymbol<fasttts::Device>&);
template void for_each(Cuda, const Adam<fasttts::Device>&);

void choose_gpu(int index) { fasttts::detail::check_cuda("train_aligner", cudaSetDevice(index)); }

}  // namespace trainer
