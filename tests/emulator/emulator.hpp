// What tests ask of the emulator. docs/emulator.md says what it catches and what it cannot.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace emulator {

/// The limits of a GPU, from the CUDA programming guide's table of compute capabilities.
struct Model {
  int architecture;
  int multiprocessors;
  int shared_bytes_per_block;
  int shared_bytes_per_multiprocessor;
};

/// Poses as sm_75, 80, 86 or 90: a T4, an A100, an RTX 3090 or an H100.
void pose_as(int architecture);
const Model& model();

/// Sets the CUDA version of the driver, such as 12040 for 12.4. 0 means that there is none.
void install_driver(int version);

/// Seeds the order in which blocks, warps and lanes run.
void seed(std::uint32_t value);

struct LaunchReport {
  std::string kernel;
  std::string nvtx_range;

  /// The 32-byte sectors of global memory, summed over every warp's every request, as if nothing
  /// were cached.
  std::int64_t sectors = 0;

  /// The extra passes that shared-memory requests need, by the "file:line" that makes them.
  std::map<std::string, std::int64_t> bank_conflicts;

  std::int64_t shared_bytes = 0;  ///< Of each block

  std::int64_t global_bytes() const { return 32 * sectors; }

  /// The bank conflicts at every site that contains `place`.
  std::int64_t conflicts_in(const std::string& place) const;
};

/// Records what its thread does while it lives. A launch's traffic is filled in when the launch has
/// run.
class Recording {
 public:
  Recording();
  ~Recording();
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;

  int allocations = 0;
  int copies = 0;
  int host_waits = 0;
  std::vector<LaunchReport> launches;
};

}  // namespace emulator
