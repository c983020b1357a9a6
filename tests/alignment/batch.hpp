// A batch of scores, and the means to align it and to check the result.
#pragma once

#include <vector>

#include "reference/alignment.hpp"
#include "support/backend.hpp"

namespace test {

using fasttts::Status;
using fasttts::Ties;

struct Item {
  int frames;
  int tokens;
};

template <class Score, class Length = std::int32_t>
struct ScoreBatch {
  std::vector<Item> items;
  Tensor<Score, 3> scores;
  Tensor<Length, 1> frame_lengths;
  Tensor<Length, 1> token_lengths;
  Tensor<std::int32_t, 2> durations;
  Tensor<std::int32_t, 2> frame_tokens;
  Tensor<Status, 1> status;

  /// Every score starts as NaN. `layout` is the scores', and `other` is that of everything else.
  ScoreBatch(Item extents, const std::vector<Item>& lengths, Layout layout = Layout::dense,
             Layout other = Layout::dense)
      : items(lengths),
        scores({size(), extents.frames, extents.tokens}, layout),
        frame_lengths({size()}, other),
        token_lengths({size()}, other),
        durations({size(), extents.tokens}, other),
        frame_tokens({size(), extents.frames}, other),
        status({size()}, other) {
    for (int item = 0; item < size(); ++item) {
      frame_lengths(item) = items[item].frames;
      token_lengths(item) = items[item].tokens;
    }
  }

  int size() const { return static_cast<int>(items.size()); }

  /// Sets the cells that a path can reach to `value(frame, token)`. The rest stay NaN.
  template <class Value>
  void fill(int item, Value value) {
    const auto [frames, tokens] = items[item];
    const auto cells = scores.view()[item];
    for (int t = 0; t < tokens; ++t) {
      for (int f = t; f <= t + frames - tokens; ++f) cells(f, t) = Score(value(f, t));
    }
  }

  template <class Value>
  void fill(Value value) {
    for (int item = 0; item < size(); ++item) fill(item, value);
  }

  /// `around` is given the call to make, so that it can watch it.
  template <class Around>
  void align(Ties ties, Around around) {
    Mirror in(scores);
    Mirror frames(frame_lengths);
    Mirror tokens(token_lengths);
    Mirror out_durations(durations);
    Mirror out_tokens(frame_tokens);
    Mirror out_status(status);
    Scratch workspace(fasttts::align_workspace_bytes(where(), scores.shape()));
    around([&] {
      fasttts::align(where(), in.view(), frames.view(), tokens.view(),
                     {out_durations.view(), out_tokens.view(), out_status.view()}, workspace.view(),
                     {ties});
    });
    out_durations.copy_back();
    out_tokens.copy_back();
    out_status.copy_back();
  }

  void align(Ties ties = Ties::stay) {
    align(ties, [](auto call) { call(); });
  }

  /// Checks all three outputs, padding included. A failed item has no `expected` durations.
  void expect(int item, std::vector<int> expected, Status expected_status = Status::ok) {
    INFO("item ", item, ": ", items[item].frames, " frames, ", items[item].tokens, " tokens");
    std::vector<int> tokens;
    for (std::size_t t = 0; t < expected.size(); ++t) tokens.insert(tokens.end(), expected[t], t);
    tokens.resize(scores.extent(1), -1);
    expected.resize(scores.extent(2), 0);
    CHECK(status(item) == expected_status);
    CHECK(to_vector(durations.view()[item]) == expected);
    CHECK(to_vector(frame_tokens.view()[item]) == tokens);
  }

  template <class Search>
  void expect_same_as(Search search, Ties ties) {
    for (int item = 0; item < size(); ++item) {
      const auto [frames, tokens] = items[item];
      const auto cells = scores.view()[item];
      const auto score = [&, slack = frames - tokens](int f, int t) {
        return f <= t + slack ? static_cast<float>(cells(f, t)) : 0.0F;
      };
      const std::vector<int> path = search(score, frames, tokens, ties == Ties::move);
      expect(item, path, path.empty() ? Status::no_path : Status::ok);
    }
  }
};

/// The first item fills the extents, and the others have from `shortest` to all of each.
inline std::vector<Item> ragged(Random& random, int batch, Item extents, float shortest = 0) {
  const auto draw = [&](int most) {
    return random.integer(std::max(1, static_cast<int>(shortest * static_cast<float>(most))), most);
  };
  std::vector<Item> items{extents};
  while (static_cast<int>(items.size()) < batch) {
    const int frames = draw(extents.frames);
    items.push_back({frames, std::min(frames, draw(extents.tokens))});
  }
  return items;
}

}  // namespace test
