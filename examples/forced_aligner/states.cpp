#include "forced_aligner/states.hpp"

#include <string>
#include <unordered_map>
#include <utility>

namespace aligner {
namespace {

/// A shorter gap between two words is the change from one to the other, and they share it.
constexpr int shortest_pause = 5;

/// Gives each new key the next number.
class Numbering {
 public:
  int of(const std::string& key) {
    return numbers_.try_emplace(key, pause + 1 + static_cast<int>(numbers_.size())).first->second;
  }

 private:
  std::unordered_map<std::string, int> numbers_;
};

/// With `brief`, each token has only one state.
std::vector<State> states_of(const Transcript& text, bool brief, Numbering& numbering) {
  const auto count = static_cast<int>(text.tokens.size());
  const auto is_spoken = [&](int token) {
    return token >= 0 && token < count && text.tokens[token].kind != Kind::pause;
  };
  std::vector<State> states{{0, edge, edge}};
  for (int token = 0; token < count; ++token) {
    const auto add_half = [&](const char* side, int neighbour) {
      const std::string half = text.symbol(token) + side;
      const std::string context = is_spoken(neighbour) ? text.symbol(neighbour) : " ";
      states.push_back({token, numbering.of(half), numbering.of(half + context)});
    };
    if (!is_spoken(token)) {
      states.push_back({token, pause, pause});
      continue;
    }
    add_half(" after ", token - 1);
    if (brief) continue;
    if (text.tokens[token].kind == Kind::sound) add_half(" before ", token + 1);
    // Words that are written with nothing between them may still have a pause between them.
    if (is_spoken(token + 1) && text.tokens[token + 1].word != text.tokens[token].word)
      states.push_back({token, pause, pause});
  }
  states.push_back({count - 1, edge, edge});
  return states;
}

}  // namespace

std::vector<Chain> make_chains(std::vector<Clip>& clips) {
  Numbering numbering;
  std::vector<Chain> chains;
  for (Clip& clip : clips) {
    Chain chain{&clip, states_of(clip.text, false, numbering)};
    if (chain.size() > chain.frames()) chain.states = states_of(clip.text, true, numbering);
    chains.push_back(std::move(chain));
  }
  return chains;
}

void set_times(const Chain& chain, const Path& path) {
  Clip& clip = *chain.clip;
  const std::vector<Token>& tokens = clip.text.tokens;
  clip.durations.assign(tokens.size(), 0);
  clip.spans.assign(tokens.size(), {});
  Span* before = nullptr;
  for (int i = 0, frame = 0; i < chain.size(); frame += path[i++]) {
    const State& state = chain.states[i];
    clip.durations[state.token] += path[i];
    const bool is_pause_in_word =
        tokens[state.token].kind == Kind::pause && tokens[state.token].word != no_word;
    if (state.is_silent() && !is_pause_in_word) continue;
    Span& span = clip.spans[state.token];
    if (&span != before) {
      span.start = frame;
      if (before != nullptr && frame - before->end < shortest_pause)
        span.start = before->end = (before->end + frame + 1) / 2;
    }
    span.end = frame + path[i];
    before = &span;
  }

  // Only rounding decides between two pauses in a row, so the last always takes the silence.
  for (int token = 1; token < clip.tokens(); ++token) {
    if (tokens[token - 1].word == no_word && tokens[token].word == no_word)
      clip.durations[token] += std::exchange(clip.durations[token - 1], 1) - 1;
  }
}

}  // namespace aligner
