#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "fasttts/core/cuda.hpp"

namespace fasttts {

/// Pinned host memory and a buffer of the same size on the current GPU, with a copy stream of their
/// own. It is made to be a ring's slot: a producer calls `host` and `upload`, and then the consumer
/// `acquire` and `release`. The consumer never waits. Link `FastTTS::cuda`.
///
/// The producer's calls may be made on any thread, even while another captures a graph. They make
/// the slot's GPU that thread's current one.
class StagingSlot {
 public:
  /// Allocates both halves, aligned to 256 bytes. Throws `Error` if there is no room.
  explicit StagingSlot(std::int64_t bytes);

  /// Waits until the last upload has left the pinned memory, and returns that.
  HostView<std::byte, 1> host();

  /// Queues a copy of the first `bytes`. It starts once the work before the last `release` is done.
  void upload(std::int64_t bytes);

  /// Makes the stream wait for the upload, and returns the device's memory.
  DeviceView<std::byte, 1> acquire(Cuda where);

  /// Marks the end of the stream's use of that memory.
  void release(Cuda where);

 private:
  struct Resources;
  struct Destroy {
    void operator()(Resources* resources) const noexcept;
  };

  std::unique_ptr<Resources, Destroy> resources_;
};

}  // namespace fasttts
