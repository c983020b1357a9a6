// What a CUDA thread asks of the emulator.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>

namespace emulator {

/// A line of a kernel.
struct Site {
  const char* file;
  int line;

  static constexpr Site here(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
    return {file, line};
  }

  bool operator==(const Site& other) const { return line == other.line && file == other.file; }

  std::string text() const {
    const std::string path = file;
    return path.substr(path.rfind('/') + 1) + ":" + std::to_string(line);
  }
};

struct Position {
  int thread;
  int threads;
  int block;
  int blocks;
};

/// Where the running thread is in its grid.
const Position& position();

enum class Meeting { shuffle, matrix, sync_warp, sync_block, sync_roles, exit };

/// Suspends the thread until the others arrive. A shuffle returns the `value` of lane `source`, and
/// a block barrier returns the OR of all values.
std::uint32_t meet(Meeting kind, Site site, std::uint32_t value = 0, int source = 0);

/// A matrix instruction. When the whole warp has arrived, `execute` is given each lane's
/// `operands`.
using WarpOperands = std::array<void*, 32>;
void meet(Site site, void* operands, void (*execute)(const WarpOperands&));

std::byte* shared_memory();
void read(const void* address, void* value, int bytes, Site site);
void write(void* address, const void* value, int bytes, Site site);

/// This lane takes no part in an access that others may make.
void sit_out(const void* address, int bytes, Site site);

/// With no `global` address it writes zeros.
void start_copy(void* shared, const void* global, int bytes, Site site);
void land_copies();

}  // namespace emulator
