// Alignment search written the obvious ways. It shares no code with the library.
#pragma once

#include <algorithm>
#include <functional>
#include <limits>
#include <vector>

namespace reference {

using ScoreAt = std::function<float(int frame, int token)>;

/// The recurrence over the whole matrix. It sums in float32, since that is its definition.
/// Returns the durations, or nothing if no path is finite.
inline std::vector<int> recurrence(const ScoreAt& score, int frames, int tokens,
                                   bool move_on_ties) {
  constexpr float never = -std::numeric_limits<float>::infinity();
  std::vector<float> q(tokens, never);
  std::vector<std::vector<bool>> moved(frames, std::vector<bool>(tokens));
  q[0] = score(0, 0);
  for (int f = 1; f < frames; ++f) {
    for (int t = std::min(f, tokens - 1); t >= 0; --t) {
      const float stay = q[t];
      const float move = t > 0 ? q[t - 1] : never;
      moved[f][t] = move > stay || (move_on_ties && move == stay);
      q[t] = score(f, t) + std::max(stay, move);
    }
  }
  if (q.back() == never) return {};

  std::vector<int> durations(tokens);
  for (int f = frames - 1, t = tokens - 1; f >= 0; --f) {
    ++durations[t];
    if (moved[f][t]) --t;
  }
  return durations;
}

/// Tries every path, in float64. Among equals, staying on the way back favours the longest last
/// token, then the longest one before it, and so on; moving favours the shortest.
inline std::vector<int> brute_force(const ScoreAt& score, int frames, int tokens,
                                    bool move_on_ties) {
  std::vector<int> best;
  std::vector<int> durations(tokens);
  double best_total = -std::numeric_limits<double>::infinity();
  const std::function<void(int, int, double)> extend = [&](int token, int end, double total) {
    if (token < 0) {
      const bool wins_tie = total == best_total && !move_on_ties && !best.empty();
      if (end == 0 && (total > best_total || wins_tie)) {
        best_total = total;
        best = durations;
      }
      return;
    }
    for (int start = end - 1; start >= token; --start) {
      total += score(start, token);
      durations[token] = end - start;
      extend(token - 1, start, total);
    }
  };
  extend(tokens - 1, frames, 0);
  return best;
}

}  // namespace reference
