// The CPU back end of the tiles. Each thread has its scratch memory in the workspace.
#pragma once

#include "core/loops/cpu.hpp"
#include "layers/tiles/tiling.hpp"

namespace fasttts::detail::tiles {

/// The widest tile of a layer that needs all the channels. It then stays in the L2 cache.
inline constexpr int narrow_width = 128;

/// A tiling, and the memory to run it.
class Tiles {
 public:
  Tiles(const char* operation, Cpu where, const Shape<3>& shape, const Needs& needs, Carver& carver)
      : tiling_(tiling_of(Check(operation), shape, needs, 1 << 17, max_lanes)),
        workers_(worker_count(where, tiling_.count())),
        share_(round_up(tiling_.scratch_floats(), max_lanes)),
        scratch_(carver.take<float>(workers_ * share_)) {}

  const Tiling& tiling() const { return tiling_; }

  template <class Functor>
  void run(const loops::Call& /*call*/, const Functor& functor) const {
    loops::with_target([&](auto target) {
      parallel_for(workers_, tiling_.count(), [&](std::int64_t index, int worker) {
        run_tile(target, functor, tiling_, static_cast<int>(index), scratch_ + worker * share_);
      });
    });
  }

 private:
  Tiling tiling_;
  int workers_;
  std::int64_t share_;
  float* scratch_;
};

}  // namespace fasttts::detail::tiles
