// A device's random numbers. As with CUDA's Philox generator, the state is a seed and an offset, it
// advances when an operator is queued, and the numbers are not those that the CPU draws.
#pragma once

#include <ATen/core/Generator.h>
#include <c10/core/Stream.h>

#include <memory>
#include <vector>

namespace emulator::pytorch {

const at::Generator& default_generator(c10::DeviceIndex device);
at::Generator new_generator(c10::DeviceIndex device);

/// One operator's share of a generator: the seed of the CPU generator that it runs with.
struct Draw {
  at::Generator generator;
  std::shared_ptr<std::uint64_t> seed;

  /// Advances the generator now, and changes `seed` in the stream's order.
  void renew(c10::Stream stream) const;
};

/// Returns where an operator on this stream will find its seed when it runs.
std::shared_ptr<const std::uint64_t> draw(const at::Generator& generator, c10::Stream stream);

/// The draws that have been captured since the last call. Each replay must renew them.
std::vector<Draw> take_captured_draws();

}  // namespace emulator::pytorch
