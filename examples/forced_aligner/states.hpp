// A clip as the chain of states that its frames pass through, in order and skipping none.
#pragma once

#include <vector>

#include "forced_aligner/clip.hpp"

namespace aligner {

// The two kinds of silence. What is around a clip may have been added by an editor, and then it is
// unlike the breaths and echoes between its words.
inline constexpr int edge = 0;
inline constexpr int pause = 1;

struct State {
  int token;       ///< The token whose duration it counts towards
  int sound;       ///< Numbers a half of a symbol, or a kind of silence.
  int in_context;  ///< Numbers that half together with the symbol beside it.

  bool is_silent() const { return sound <= pause; }
};

/// The first and last states are `edge`. A frame is added at each end of the clip for them, so
/// they need none of the clip's own.
struct Chain {
  Clip* clip;
  std::vector<State> states;

  int size() const { return static_cast<int>(states.size()); }
  int frames() const { return clip->frames() + 2; }
  std::int64_t cells() const { return std::int64_t{frames()} * size(); }
};

/// How many of the clip's own frames each state of a chain takes.
using Path = std::vector<int>;

/// A chain for each clip, in which like states have like numbers.
std::vector<Chain> make_chains(std::vector<Clip>& clips);

/// Sets the clip's durations and spans.
void set_times(const Chain& chain, const Path& path);

}  // namespace aligner
