// What the CPU and CUDA searches share.
#pragma once

#include <cstdint>

#include "fasttts/alignment/shape.hpp"
#include "fasttts/alignment/types.hpp"
#include "fasttts/core/cpu.hpp"
#include "fasttts/core/cuda.hpp"
#include "fasttts/core/workspace.hpp"

namespace fasttts::detail {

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

}  // namespace fasttts::detail
