// What the CPU search shares between its SIMD targets.
#pragma once

#include <cstdint>

#include "core/scratch.hpp"
#include "fasttts/alignment/detail/search.hpp"

namespace fasttts::detail {

struct SearchScratch {
  float* totals;                        ///< [T]: a row of Q
  float* edge;                          ///< [F]: a column of Q
  HostView<std::uint8_t, 2> decisions;  ///< [F, T/8]: whether a cell's best path moved into it

  SearchScratch(Carver& carver, const Shape<3>& shape) {
    constexpr int widest_strip = 4 * max_lanes;
    const std::int64_t frames = shape[1];
    const std::int64_t tokens = round_up(shape[2], widest_strip);
    totals = carver.take<float>(tokens);
    edge = carver.take<float>(frames);
    decisions = {carver.take<std::uint8_t>(frames * tokens / 8), {frames, tokens / 8}};
  }
};

/// Writes the path of an item whose status is `ok`.
inline void walk_back(Band band, HostView<const std::uint8_t, 2> decisions,
                      HostView<std::int32_t, 1> durations, HostView<std::int32_t, 1> frame_tokens) {
  auto token = static_cast<unsigned>(band.tokens - 1);
  int token_end = band.frames;
  for (int frame = band.frames - 1; frame >= 0; --frame) {
    // Branch-free: where tokens begin is what a branch predictor cannot guess.
    const unsigned moved = (decisions.address(frame, 0)[token / 8] >> (token % 8)) & 1U;
    frame_tokens(frame) = static_cast<int>(token);
    durations(token) = token_end - frame;
    token_end = moved != 0 ? frame : token_end;
    token -= moved;
  }
}

/// Writes all of one item's outputs. `sweep(band)` fills in the decisions, and returns the status.
template <class Sweep>
void search_item(const Ragged<Host>& ragged, std::int64_t item, const SearchScratch& scratch,
                 const Alignment<Host>& out, Sweep sweep) {
  for (int token = 0; token < ragged.tokens(); ++token) out.durations(item, token) = 0;
  for (int frame = 0; frame < ragged.frames(); ++frame) out.frame_tokens(item, frame) = -1;
  const ItemSize size = size_of(ragged, item);
  Status status = size.path_status();
  if (status == Status::ok) status = sweep(size.band());
  if (status == Status::ok)
    walk_back(size.band(), scratch.decisions, out.durations[item], out.frame_tokens[item]);
  out.status(item) = status;
}

}  // namespace fasttts::detail
