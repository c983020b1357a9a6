#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

namespace emulator::pytorch {

/// Runs any of PyTorch's operators on device tensors: it allocates the results now, and queues the
/// CPU's kernel on the current stream. It waits only where the results' sizes, or a number that it
/// returns, depend on the tensors' values.
void queue_on_cpu(const c10::OperatorHandle& op, torch::jit::Stack* stack);

}  // namespace emulator::pytorch
