// A batch of scores, and the means to align it and to check the result.
#pragma once

#include <vector>

#include "alignment/items.hpp"
#include "reference/alignment.hpp"
#include "support/call.hpp"

namespace test {

using fasttts::Ties;

template <class Score>
struct ScoreBatch : Items<std::int64_t> {
  Tensor<Score, 3> scores;
  Tensor<std::int32_t, 2> durations;
  Tensor<std::int32_t, 2> frame_tokens;

  /// Every score starts as NaN. `layout` is the scores', and `other` is that of everything else.
  ScoreBatch(Item most, const std::vector<Item>& lengths, Layout layout = Layout::dense,
             Layout other = Layout::dense)
      : Items(most, lengths, other),
        scores(shape(), layout),
        durations({size(), most.tokens}, other),
        frame_tokens({size(), most.frames}, other) {}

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

  void align(Ties ties = Ties::stay, const Watcher& watch = unwatched) {
    Call call(scores, frame_lengths, token_lengths, durations, frame_tokens, status);
    call.run(watch, fasttts::align_workspace_bytes(where(), shape()), [&](auto workspace) {
      fasttts::align(where(), call[scores], call[frame_lengths], call[token_lengths],
                     {call[durations], call[frame_tokens], call[status]}, workspace, {ties});
    });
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

}  // namespace test
