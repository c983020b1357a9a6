// The definitions for <fasttts/alignment/search.hpp>, and what its CPU and CUDA paths share.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "fasttts/alignment/detail/shape.hpp"
#include "fasttts/alignment/search.hpp"

namespace fasttts {
namespace detail {

template <class Score, class Space>
struct SearchProblem {
  View<const Score, 3, Space> scores;
  Ragged<Space> ragged;
  Alignment<Space> out;
  Ties ties;
};

template <class Space>
void check_alignment(const Check& check, const Alignment<Space>& out, const Shape<3>& shape) {
  check.output("durations", out.durations, {shape[0], shape[2]});
  check.output("frame_tokens", out.frame_tokens, {shape[0], shape[1]});
  check.output("status", out.status, {shape[0]});
}

std::int64_t search_workspace_bytes(Cpu where, const Shape<3>& shape);
std::int64_t search_workspace_bytes(Cuda where, const Shape<3>& shape);

template <class Score>
void search(Cpu where, const SearchProblem<Score, Host>& problem, std::byte* workspace);
template <class Score>
void search(Cuda where, const SearchProblem<Score, Device>& problem, std::byte* workspace);

}  // namespace detail

template <class Where>
std::int64_t align_workspace_bytes(Where where, const Shape<3>& scores_shape) {
  detail::check_alignment_shape(detail::Check("align_workspace_bytes"), scores_shape);
  return detail::search_workspace_bytes(where, scores_shape);
}

template <class Where, class Score>
void align(Where where, View<Score, 3, SpaceOf<Where>> scores,
           const Lengths<SpaceOf<Where>>& frame_lengths,
           const Lengths<SpaceOf<Where>>& token_lengths, const Alignment<SpaceOf<Where>>& out,
           Workspace<SpaceOf<Where>> workspace, const AlignOptions& options) {
  static_assert(detail::is_real<Score>, "scores must be float, Float16 or BFloat16");
  const detail::Ragged<SpaceOf<Where>> ragged{scores.shape(), frame_lengths, token_lengths};
  const detail::Check check("align");
  detail::check_ragged(check, ragged);
  check.input("scores", scores);
  detail::check_alignment(check, out, scores.shape());
  check.workspace(workspace, detail::search_workspace_bytes(where, scores.shape()));
  if (ragged.batch() == 0) return;
  detail::search<std::remove_const_t<Score>>(where, {scores, ragged, out, options.ties},
                                             workspace.data());
}

}  // namespace fasttts
