// Runs stages on the CPU. A task takes a tile of units for all items, so it reads its weights once.
#pragma once

#include <algorithm>
#include <initializer_list>

#include "attention/recurrence/stage.hpp"
#include "core/loops/loops.hpp"
#include "core/matrix.hpp"

namespace fasttts::detail::stages {

class CpuRunner {
 public:
  CpuRunner(const char* /*operation*/, Cpu where, Carver& carver, int batch, int depth)
      : where_(where), rows_(take_matrix(carver, batch, depth)) {}

  void start(std::initializer_list<RealInput<3, Host>> /*rows*/) {}

  void pack(const RealInput<2, Host>& weight, const PackedWeights& packed) const {
    loops::with_target([&](auto target) {
      const std::int64_t width = 4 * target.lane_count;
      const std::int64_t tile_units = width / packed.gates;
      for_each_tile(ceil_div(packed.units, tile_units), packed.depth * width, [&](auto tile) {
        const Matrix panel(packed.data + tile * packed.depth * width, {packed.depth, width});
        const std::int64_t count = std::min(tile_units, packed.units - tile * tile_units);
        if (count < tile_units) fill(panel, 0);
        for (std::int64_t gate = 0; gate < packed.gates; ++gate) {
          const std::int64_t top = gate * packed.units + tile * tile_units;
          convert(weight.sliced(0, top, top + count).transposed(0, 1),
                  panel.sliced(1, gate * tile_units, width));
        }
      });
    });
  }

  template <class Formula>
  void run(const Stage<Formula, Host>& stage) const {
    std::array<Matrix, 2> rows;
    std::int64_t depth = 0;
    for (int k = 0; k < 2; ++k) {
      const RealInput<2, Host>& given = stage.terms[k].rows;
      if (given.data() == nullptr) continue;
      rows[k] = rows_.sliced(1, depth, depth + given.extent(1));
      convert(given, rows[k]);
      depth += given.extent(1);
    }
    loops::with_target([&](auto target) {
      const int width = 4 * target.lane_count;
      for_each_tile(ceil_div(stage.units * Formula::gates, width), depth * width * stage.batch,
                    [&](auto tile) { run_tile(target, stage, rows, tile); });
    });
  }

  template <class Formula, class Other>
  void run(const Stage<Formula, Host>& stage, const Stage<Other, Host>& beside) const {
    run(stage);
    run(beside);
  }

 private:
  /// `cost` is a tile's multiply-adds. A thread is woken only for enough of them to repay that.
  template <class Body>
  void for_each_tile(std::int64_t tiles, std::int64_t cost, const Body& body) const {
    const std::int64_t shares = std::clamp<std::int64_t>(tiles * cost >> 19, 1, tiles);
    parallel_for(worker_count(where_, shares), tiles,
                 [&](std::int64_t tile, int /*worker*/) { body(tile); });
  }

  Cpu where_;
  Matrix rows_;
};

using Runner = CpuRunner;

}  // namespace fasttts::detail::stages
