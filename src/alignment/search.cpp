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
#include "fasttts/alignment/search_problem.hpp"

HWY_BEFORE_NAMESPACE();
namespace fasttts::detail::HWY_NAMESPACE {

template <Ties ties, class Score>
Status sweep(HostView<const Score, 2> scores, Band band, const SearchScratch& scratch) {
  return scores.stride(1) == 1 && scores.stride(0) >= 0 ? sweep_rows<ties>(scores, band, scratch)
                                                        : sweep_strips<ties>(scores, band, scratch);
}

Status sweep_item(const ItemScores& scores, Band band, Ties ties, const SearchScratch& scratch) {
  return std::visit(
      [&](auto typed) {
        return ties == Ties::stay ? sweep<Ties::stay>(typed, band, scratch)
                                  : sweep<Ties::move>(typed, band, scratch);
      },
      scores);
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

  parallel_for(worker_count(where, shape[0]), shape[0], [&](std::int64_t item, int worker) {
    const Alignment<Host>& out = problem.out;
    for (int token = 0; token < shape[2]; ++token) out.durations(item, token) = 0;
    for (int frame = 0; frame < shape[1]; ++frame) out.frame_tokens(item, frame) = -1;

    const std::int64_t frames = length_of(problem.frame_lengths, item, shape[1]);
    const std::int64_t tokens = length_of(problem.token_lengths, item, shape[2]);
    Status status = check_item(frames, tokens, shape);
    if (status == Status::ok) {
      const Band band{static_cast<int>(frames), static_cast<int>(tokens)};
      const auto scratch = scratch_of<SearchScratch>(worker, workspace, shape);
      status = HWY_DYNAMIC_DISPATCH(sweep_item)(problem.scores[item], band, problem.ties, scratch);
      if (status == Status::ok)
        walk_back(band, scratch.decisions, out.durations[item], out.frame_tokens[item]);
    }
    out.status(item) = status;
  });
}

template void search(Cpu, const SearchProblem<float, Host>&, std::byte*);
template void search(Cpu, const SearchProblem<Float16, Host>&, std::byte*);
template void search(Cpu, const SearchProblem<BFloat16, Host>&, std::byte*);

}  // namespace fasttts::detail
#endif
