#include "fasttts/alignment/segments.hpp"

#include "core/matrix.hpp"
#include "core/thread_pool.hpp"

namespace fasttts::detail {

void copy_segments(Cpu where, const SegmentsProblem<Host>& problem) {
  const std::int64_t batch = problem.input.extent(0);
  parallel_for(worker_count(where, batch), batch, [&](std::int64_t item, int /*worker*/) {
    const auto offset =
        problem.offsets.visit([&](auto offsets) -> std::int64_t { return offsets(item); });
    const Shift shift = problem.shift(offset, length_of(problem.lengths, item, problem.frames()));
    const auto output = problem.output[item];
    fill(output.sliced(1, 0, shift.to), 0);
    convert(problem.input[item].sliced(1, shift.from, shift.from + shift.count),
            output.sliced(1, shift.to, shift.to + shift.count));
    fill(output.sliced(1, shift.to + shift.count, output.extent(1)), 0);
    if (problem.status.data() != nullptr) problem.status(item) = shift.status;
  });
}

}  // namespace fasttts::detail
