// Finds races by the order that barriers guarantee, so it does not need a lucky schedule.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <vector>

namespace emulator {

/// An access, or several reads that nothing orders among themselves.
struct Access {
  static constexpr std::int16_t several = -1;

  std::uint32_t time = 0;
  std::int16_t warp = 0;
  std::int16_t thread = 0;
};

/// Ticks at each barrier. Blocks run one after another, but nothing orders them.
class Clock {
 public:
  void begin_launch() { launch_ = ++now_; }
  void begin_block() { block_ = barrier_ = ++now_; }
  void sync_block() { barrier_ = ++now_; }
  void sync_warp(int warp) { warp_barriers_[warp] = ++now_; }

  Access stamp(int thread) const {
    return {now_, static_cast<std::int16_t>(thread / 32), static_cast<std::int16_t>(thread)};
  }

  bool in_other_block(Access access) const {
    return access.time >= launch_ && access.time < block_;
  }

  bool happens_before(Access earlier, Access later) const {
    if (earlier.time < barrier_) return !in_other_block(earlier);
    return earlier.thread == later.thread ||
           (earlier.warp == later.warp && earlier.time < warp_barriers_[later.warp]);
  }

 private:
  std::uint32_t now_ = 0;
  std::uint32_t launch_ = 0;
  std::uint32_t block_ = 0;
  std::uint32_t barrier_ = 0;
  std::array<std::uint32_t, 32> warp_barriers_{};
};

/// The last accesses to each two bytes of a piece of memory. A page is tracked from its first
/// write, so that inputs cost nothing.
class History {
 public:
  explicit History(std::size_t bytes) : pages_(bytes / page_bytes + 1) {}

  /// Tracks every page, with no accesses so far.
  void reset();

  /// Records an access. Returns one that it races with, or null.
  const Access* record(const Clock& clock, Access access, bool is_write, std::size_t offset,
                       int bytes);

 private:
  struct Cell {
    Access write;
    Access read;
  };
  static constexpr std::size_t page_bytes = 4096;
  using Page = std::array<Cell, page_bytes / 2>;

  std::vector<std::unique_ptr<Page>> pages_;
};

}  // namespace emulator
