// Monotonic alignment search on the CPU: one item for each thread, and only its band is visited.
// Each vector of tokens leaves its compare mask as decision bits.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "alignment/search.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include <cstdint>

#include "alignment/search_rows-inl.hpp"
#include "alignment/search_scratch.hpp"
#include "alignment/search_strips-inl.hpp"
#include "core/thread_pool.hpp"
#include "fasttts/alignment/detail/search.hpp"
#include "fasttts/core/any_view.hpp"

HWY_BEFORE_NAMESPACE();
namespace fasttts::detail::HWY_NAMESPACE {

template <Ties ties, class Score>
Status sweep(HostView<const Score, 2> scores, Band band, const SearchScratch& scratch) {
  if (scores.stride(1) != 1 || scores.stride(0) < 0)
    return sweep_strips<ties>(scores, band, scratch);
  // A row's last vector may run on into the next row, but never past the item's last score.
  const Score* end = scores.address(band.frames - 1, band.tokens - 1) + 1;
  // Rows of the band are too short for a hardware prefetcher to get far enough ahead.
  const std::int64_t ahead = 8 * scores.stride(0);
  return sweep_rows<ties>(band, scratch, [&](int frame) {
    return Row<Score>{scores.address(frame, 0), end, ahead};
  });
}

Status sweep_item(const RealInput<2, Host>& scores, Band band, Ties ties,
                  const SearchScratch& scratch) {
  return scores.visit([&](auto typed) {
    return ties == Ties::stay ? sweep<Ties::stay>(typed, band, scratch)
                              : sweep<Ties::move>(typed, band, scratch);
  });
}

}  // namespace fasttts::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fasttts::detail {

HWY_EXPORT(sweep_item);

std::int64_t search_workspace_bytes(Cpu where, const Shape<3>& shape) {
  return worker_count(where, shape[0]) * scratch_bytes<SearchScratch>(shape);
}

template <class Score>
void search(Cpu where, const SearchProblem<Score, Host>& problem, std::byte* workspace) {
  const Shape<3>& shape = problem.scores.shape();

  for_each_item<SearchScratch>(
      where, shape[0], workspace, shape, [&](std::int64_t item, const auto& scratch) {
        search_item(problem.ragged, item, scratch, problem.out, [&](Band band) {
          return HWY_DYNAMIC_DISPATCH(sweep_item)(problem.scores[item], band, problem.ties,
                                                  scratch);
        });
      });
}

template void search(Cpu, const SearchProblem<float, Host>&, std::byte*);
template void search(Cpu, const SearchProblem<Float16, Host>&, std::byte*);
template void search(Cpu, const SearchProblem<BFloat16, Host>&, std::byte*);

}  // namespace fasttts::detail
#endif
