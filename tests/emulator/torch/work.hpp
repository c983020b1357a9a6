// Work for the CPU on device tensors, in a stream's order.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/record_function.h>
#include <c10/core/impl/LocalDispatchKeySet.h>

#include <functional>
#include <map>
#include <string>
#include <vector>

namespace emulator::pytorch {

/// Makes this thread's calls go straight to the CPU's kernels. Queued work runs on whichever thread
/// waits for it, which may be under autocast, a dispatch mode or the profiler.
class PlainCpu {
 public:
  PlainCpu();

 private:
  c10::impl::ForceDispatchKeyGuard keys_;
  at::DisableRecordFunctionGuard profiler_;
};

/// The tensors of one piece of work. They hold addresses, and not the memory, as a kernel's
/// arguments do.
class Operands {
 public:
  /// A CPU tensor over the same bytes as a tensor on a device or in pinned memory.
  at::Tensor view_of(const at::Tensor& tensor);

  /// Queues the work. It is a fault if an operand has been freed by the time that it runs.
  void submit(c10::Stream stream, const std::string& name, std::function<void()> work) &&;

 private:
  std::map<const void*, c10::Storage> storages_;
  std::vector<std::shared_ptr<void>> pinned_;
};

/// A tensor with the type, layout and flags of `model`, on other memory.
at::Tensor rebased(const at::Tensor& model, c10::Storage storage);

}  // namespace emulator::pytorch
