#pragma once

#include "alignment/items.hpp"
#include "reference/alignment_block.hpp"
#include "support/call.hpp"
#include "support/matrices.hpp"

namespace test {

template <class Score>
struct LossBatch : Items<> {
  Tensor<Score, 3> scores;
  Tensor<float, 1> loss;
  Tensor<float, 3> gradient;
  std::optional<float> blank;

  /// Scores are from `low` to `high`, and padding is NaN.
  LossBatch(Random& random, Item most, const std::vector<Item>& lengths,
            std::optional<float> blank_score, float low = -6, float high = 2,
            Layout layout = Layout::dense, Layout other = Layout::dense)
      : Items(most, lengths, other),
        scores(shape(), layout),
        loss({size()}, other),
        gradient(shape(), other),
        blank(blank_score) {
    for (int item = 0; item < size(); ++item) {
      fill_corner(scores, item, items[item].frames, items[item].tokens,
                  [&] { return random.real(low, high); });
    }
  }

  void run(bool with_gradient = true, const Watcher& watch = unwatched) {
    Call call(scores, frame_lengths, token_lengths, loss, gradient, status);
    fasttts::ForwardSum<Space> out{call[loss], {}, call[status]};
    if (with_gradient) out.gradient = call[gradient];
    call.run(watch, fasttts::forward_sum_workspace_bytes(where(), shape()), [&](auto workspace) {
      fasttts::forward_sum_loss(where(), call[scores], call[frame_lengths], call[token_lengths],
                                out, workspace, {blank});
    });
  }

  /// `tolerance` is for a posterior probability. NaN in the scores stands for an unreachable cell.
  void expect(int item, double tolerance = 2e-5) {
    INFO("item ", item, ": ", items[item].frames, " frames, ", items[item].tokens, " tokens");
    const MatrixXd cells = matrix_of(scores, item, items[item].frames, items[item].tokens);
    const reference::Loss expected =
        reference::forward_sum(cells.array().isNaN().select(0, cells), blank);
    CHECK(status(item) == Status::ok);
    CHECK(std::abs(loss(item) - expected.value) <= 1e-6 * std::abs(expected.value) + tolerance);
    expect_corner(gradient, item, expected.gradient,
                  blank ? tolerance / items[item].tokens : tolerance);
  }

  void expect_zero(int item, Status reason) {
    CAPTURE(item);
    CHECK(status(item) == reason);
    CHECK(loss(item) == 0);
    expect_corner(gradient, item, {});
  }
};

inline constexpr std::optional<float> blank_scores[] = {-1.0F, std::nullopt};

}  // namespace test
