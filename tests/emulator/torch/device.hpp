// What PyTorch's CUDA back end keeps for itself: the current streams, and sync-debug mode.
#pragma once

#include <c10/core/Stream.h>
#include <cuda_runtime.h>

namespace emulator::pytorch {

inline constexpr c10::DeviceIndex device_count = 2;

/// Throws the error as PyTorch does.
void check(cudaError_t result);

/// This thread's. A stream's id is its handle, so the default stream's is 0.
c10::Stream current_stream(c10::DeviceIndex device);
void set_current_stream(c10::Stream stream);

/// A handle that means the same stream whichever device is current.
cudaStream_t handle_of(c10::Stream stream);

bool is_capturing(c10::Stream stream);

/// Whether anything has been allocated or queued there, which on a GPU would have made a context.
bool has_context(c10::DeviceIndex device);

/// For the whole process, as in PyTorch: 0 is silent, 1 warns and 2 raises.
int sync_debug_mode();
void set_sync_debug_mode(int mode);

/// A wait that sync-debug mode reports. PyTorch reports no wait for a device or for an event.
void synchronize(c10::Stream stream);

/// Makes one stream wait for what has been queued on another.
void wait_for(c10::Stream waiting, c10::Stream other);

}  // namespace emulator::pytorch
