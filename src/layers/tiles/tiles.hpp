// Loops for a layer whose result depends on other channels or on nearby frames. It copies a tile of
// [B,C,T] to scratch memory, which is shared memory on a GPU, and so reads each tensor only once.
// As with the shared loops, a file that includes this one is compiled for the CPU and for the GPU.
// It must not include loops.hpp first.
//
// A functor is called with a `tile`. Its rows are its channels, and tiling.hpp has its scratch.
//
//     tile.channels()                    The number of its channels.
//     tile.for_each_row(use)             Calls `use(row)` in any order, and waits for them all.
//     tile.average(line, parts, term, finish)
//                                        Sets a line to `finish` of the mean over the rows of
//                                        `term(strip, row)`. It overwrites the lines from `parts`.
//     tile.load_values(first, operand, count = 1, x = 0)
//                                        Copies values from [count,C,1]. An absent one reads as x.
//     tile.load_line(line, operand, x)   Copies [B,1,T] to a line. An absent operand reads as x.
//     tile.store_values(partials)        Hands the first values to `Sums`.
//     tile.dropout(dropout)              What `for_each_strip` takes for a `Dropout`.
//
// Rows see what the two loads copied only after `tile.wait()`. These are for use within a row:
//
//     tile.for_each_strip(row, lead, use, dropouts...)
//                                        Calls `use(strip, factors...)` for the tile's frames. The
//                                        strips start where the operand `lead` is aligned.
//     tile.for_each_strip_and_halo(...)  The same with the halo, and without dropout.
//     tile.value(value, row)             Reads a value.
//     tile.set_total(value, row, sum)    Sets it to the total of a `Real` that the strips added to.
//
// A strip is as much of a row as a `Real` holds. On a GPU, `row` stands for the functor's
// `strip_rows` rows, and a lane has `strip_frames` of each. So a row's type is left to `auto`, and
// the line that holds it is `first_line + row`.
//
//     strip.load(operand)                It is zero outside the tensor, and for an absent operand.
//     strip.store(operand, real)         It does nothing if the operand is absent.
//     strip.read(line, offset = 0)       A line, `offset` frames later.
//     strip.write(line, real)            The line must be the row's own.
//     strip.add(sum, real)               Adds the frames that the strip has, for `set_total`.
#pragma once

#define FASTTTS_LOOPS_TARGET_INCLUDE "layers/tiles/tile-inl.hpp"
#include "core/loops/loops.hpp"
#include "layers/tiles/tiling.hpp"

#ifdef FASTTTS_LOOPS_ON_CUDA
#include "layers/tile.cuh"
#else
#include "layers/tiles/cpu.hpp"
#endif

namespace fasttts::detail::tiles {

/// Gradients that are sums over all items and frames. Each tile leaves its part of each in the
/// workspace, and one more launch adds those in a fixed order.
class Sums {
 public:
  Sums(const Check& check, const Tiling& tiling, Carver& carver)
      : terms_(tiling.items * tiling.runs) {
    constexpr int bytes = sizeof(float);
    const std::int64_t size = std::int64_t{tiling.values} * tiling.channels;
    check.range("the number of parameters", size, 0, loops::max_size);
    if (terms_ == 0) return;
    partials_ = {reinterpret_cast<std::byte*>(carver.take<float>(terms_ * size)),
                 tiling.channels * bytes, bytes, static_cast<int>(size) * bytes};
  }

  /// `output` is optional and [count,C,1], and takes that many values from `first` on.
  void want(const Check& check, int first, const RealOutput<3, loops::Space>& output) {
    if (loops::is_absent(output)) return;
    loops::Operand input = partials_;
    input.data = partials_.address(first, 0, 0);
    const auto count = static_cast<int>(output.extent(0));
    const auto channels = static_cast<int>(output.extent(1));
    jobs_.jobs[jobs_.count++] = {{input},
                                 {loops::operand_of(check, output, output.shape())},
                                 {count, channels, terms_, 1, std::max(terms_, 1), true}};
  }

  /// [values,C,terms], and absent if no sum is wanted.
  loops::Operand partials() const { return jobs_.count > 0 ? partials_ : loops::Operand(); }

  void add_up(const loops::Call& call) const {
    if (jobs_.count > 0) loops::run_sums(call.operation, call.where, jobs_);
  }

 private:
  int terms_;
  loops::Operand partials_;
  loops::JobList<loops::SumJob> jobs_;
};

}  // namespace fasttts::detail::tiles
