// A batch with durations, and the means to run each operation on it and to check the result.
#pragma once

#include "alignment/items.hpp"
#include "reference/alignment_block.hpp"
#include "support/call.hpp"
#include "support/matrices.hpp"

namespace test {

template <class Real>
struct DurationBatch : Items<> {
  int channels;
  Layout layout;
  Tensor<std::int64_t, 2> durations;
  Tensor<Real, 3> by_token;
  Tensor<Real, 3> by_frame;
  std::vector<MatrixXd> paths;
  std::vector<Status> expected_status;

  /// Durations are random, with zeros among them, and may stop short of an item's frames.
  DurationBatch(Random& random, int channel_count, Item most, const std::vector<Item>& lengths,
                Layout input_layout, Layout output_layout)
      : Items(most, lengths, output_layout),
        channels(channel_count),
        layout(output_layout),
        durations({size(), most.tokens}, input_layout),
        by_token({size(), channels, most.tokens}, input_layout),
        by_frame({size(), channels, most.frames}, input_layout),
        expected_status(size(), Status::ok) {
    const auto draw = [&] { return random.integer(0, 2) == 0 ? 0 : random.real(-2, 2); };
    for (int item = 0; item < size(); ++item) {
      const auto [frames, tokens] = items[item];
      std::vector<int> counts(tokens);
      for (int frame = item % 3; frame < frames && tokens > 0; ++frame)
        ++counts[random.integer(0, 9) == 0 ? tokens / 2 : random.integer(0, tokens - 1)];
      for (int token = 0; token < tokens; ++token) durations(item, token) = counts[token];
      paths.push_back(reference::one_hot_path(counts));
      fill_corner(by_token, item, channels, tokens, draw);
      fill_corner(by_frame, item, channels, paths[item].rows(), draw);
    }
  }

  void expect_failure(int item, Status failure) {
    paths[item].resize(0, 0);
    expected_status[item] = failure;
  }

  MatrixXd token_values(int item) {
    return matrix_of(by_token, item, channels, paths[item].cols());
  }
  MatrixXd frame_values(int item) {
    return matrix_of(by_frame, item, channels, paths[item].rows());
  }
  std::int64_t workspace_bytes() const {
    return fasttts::durations_workspace_bytes(where(), shape());
  }

  template <class Check>
  void for_each_item(Check check) {
    for (int item = 0; item < size(); ++item) {
      CAPTURE(item);
      CHECK(status(item) == expected_status[item]);
      check(item);
    }
  }

  void check_expand(const Watcher& watch = unwatched) {
    Tensor<Real, 3> expanded(by_frame.shape(), layout);
    Call call(by_token, durations, token_lengths, expanded, status);
    call.run(watch, workspace_bytes(), [&](auto workspace) {
      fasttts::expand(where(), call[by_token], call[durations], call[token_lengths], call[expanded],
                      call[status], workspace);
    });
    for_each_item([&](int item) {
      expect_corner(expanded, item, token_values(item) * paths[item].transpose());
    });
  }

  void check_sum(const Watcher& watch = unwatched) {
    Tensor<Real, 3> sums(by_token.shape(), layout);
    Call call(by_frame, durations, frame_lengths, token_lengths, sums, status);
    call.run(watch, workspace_bytes(), [&](auto workspace) {
      fasttts::sum_by_duration(where(), call[by_frame], call[durations], call[frame_lengths],
                               call[token_lengths], call[sums], call[status], workspace);
    });
    for_each_item(
        [&](int item) { expect_corner(sums, item, frame_values(item) * paths[item], 2e-5); });
  }

  void check_average(bool skip_zeros, const Watcher& watch = unwatched) {
    Tensor<Real, 3> averages(by_token.shape(), layout);
    Tensor<float, 3> counts(by_token.shape(), layout);
    Tensor<float, 3> gradient(by_frame.shape(), layout);
    Call call(by_frame, by_token, durations, frame_lengths, token_lengths, averages, counts,
              gradient, status);
    call.run(watch, workspace_bytes(), [&](auto workspace) {
      fasttts::average_by_duration(
          where(), call[by_frame], call[durations], call[frame_lengths], call[token_lengths],
          {call[averages], call[counts], call[status]}, workspace, {skip_zeros});
      fasttts::average_by_duration_backward(where(), call[by_token], call[counts], call[durations],
                                            call[token_lengths], call[gradient], workspace);
    });
    for_each_item([&](int item) {
      const MatrixXd values = frame_values(item);
      const MatrixXd counted =
          values.unaryExpr([&](double x) { return skip_zeros && x == 0 ? 0.0 : 1.0; });
      const MatrixXd weights =
          (counted * paths[item]).unaryExpr([](double n) { return n == 0 ? 0 : 1 / n; });
      expect_corner(averages, item, (values * paths[item]).cwiseProduct(weights), 1e-6);
      expect_corner(gradient, item,
                    token_values(item).cwiseProduct(weights) * paths[item].transpose());
    });
  }

  /// From durations to the path, and back.
  void check_paths(const Watcher& watch = unwatched) {
    Tensor<std::int32_t, 2> frame_tokens({size(), extents.frames}, layout);
    Tensor<Real, 3> path(shape(), layout);
    Tensor<std::int32_t, 2> counted(durations.shape(), layout);
    Call call(durations, token_lengths, frame_tokens, path, counted, status);
    call.run(watch, workspace_bytes(), [&](auto workspace) {
      fasttts::frame_tokens_from_durations(where(), call[durations], call[token_lengths],
                                           call[frame_tokens], call[status], workspace);
      fasttts::dense_path(where(), call[frame_tokens], call[path]);
      fasttts::durations_from_path(where(), call[path], {}, {}, call[counted], {}, workspace);
    });
    for_each_item([&](int item) {
      expect_corner(path, item, paths[item]);
      std::vector<int> expected(extents.tokens);
      for (int token = 0; token < paths[item].cols(); ++token)
        expected[token] = static_cast<int>(durations(item, token));
      CHECK(to_vector(counted.view()[item]) == expected);
    });
  }

  void check_all() {
    check_expand();
    check_sum();
    check_average(false);
    check_average(true);
    check_paths();
  }
};

}  // namespace test
