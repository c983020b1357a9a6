// A batch on the processor. Only features and means go to a GPU, and only what is found for each
// state comes back.
#pragma once

#include <algorithm>
#include <cmath>
#include <fasttts/alignment.hpp>
#include <stdexcept>
#include <vector>

#include "common/staged.hpp"
#include "forced_aligner/batches.hpp"
#include "forced_aligner/model.hpp"

namespace aligner {

template <class Where>
class Scorer {
  using Space = fasttts::SpaceOf<Where>;

 public:
  /// The log-likelihoods are multiplied by `sharpness`. The batch must outlive the scorer.
  Scorer(Where where, const fasttts::Blas<Space>& blas, const Batch& batch, float sharpness)
      : where_(where),
        blas_(blas),
        batch_(batch),
        scale_(std::sqrt(sharpness)),
        frames_(where, {batch.size(), batch.frames, rows}),
        means_(where, {batch.size(), batch.states, rows}),
        frame_lengths_(where, {batch.size()}),
        state_lengths_(where, {batch.size()}),
        status_(where, {batch.size()}) {}

  /// The extra row counts frames: it is 1 in each of the clip's own, and 0 in each mean. The two
  /// added frames equal the mean of the edges, so they add nothing to the statistics.
  void set(int item, const Frames& frames, const Frames& means) {
    frame_lengths_.host()(item) = static_cast<int>(frames.cols()) + 2;
    state_lengths_.host()(item) = static_cast<int>(means.cols());
    auto to_means = matrix(means_, item, means.cols());
    to_means.topRows(channels) = scale_ * means;
    to_means.row(channels).setZero();
    auto to_frames = matrix(frames_, item, frames.cols() + 2);
    to_frames.block(0, 1, channels, frames.cols()) = scale_ * frames;
    to_frames.row(channels).setOnes();
    to_frames.col(0) = to_frames.col(frames.cols() + 1) = to_means.col(0);
  }

  /// For each item, the statistics over all paths, weighted by their probabilities.
  ///
  /// The gradient of the forward sum is minus the probability that a frame is in a state. Passed
  /// back through the scores, it gives each mean the weighted sum of (mean - frame).
  std::vector<Statistics> expected_statistics() {
    const fasttts::Gaussians<Space> inputs = upload();
    const fasttts::Shape<3> shape{batch_.size(), batch_.frames, batch_.states};
    fasttts::Array<float, 3, Space> scores(shape);
    fasttts::Array<float, 3, Space> gradient(shape);
    fasttts::Array<float, 1, Space> loss({batch_.size()});
    Staged<float, 3, Where> residuals(where_, {batch_.size(), batch_.states, rows});
    fasttts::Array<std::byte, 1, Space> workspace(
        {std::max({fasttts::gaussian_scores_workspace_bytes(where_, inputs),
                   fasttts::forward_sum_workspace_bytes(where_, shape),
                   fasttts::gaussian_scores_backward_workspace_bytes(where_, inputs)})});
    fasttts::gaussian_scores(where_, blas_, inputs, {}, scores.view(), {}, workspace.view());
    fasttts::forward_sum_loss(where_, scores.view(), inputs.frame_lengths, inputs.token_lengths,
                              {loss.view(), gradient.view(), status_.view()}, workspace.view(),
                              {std::nullopt});
    fasttts::gaussian_scores_backward(where_, blas_, inputs, gradient.view(),
                                      {{}, residuals.view().transposed(1, 2)}, workspace.view());
    residuals.download();
    check_status();

    std::vector<Statistics> found;
    for (int item = 0; item < batch_.size(); ++item) {
      const int states = state_lengths_.host()(item);
      Statistics sums = -matrix(residuals, item, states);
      sums += matrix(means_, item, states) * sums.row(channels).eval().asDiagonal();
      sums.topRows<channels>() /= scale_;
      found.push_back(std::move(sums));
    }
    return found;
  }

  std::vector<Path> best_paths() {
    const fasttts::Gaussians<Space> inputs = upload();
    Staged<std::int32_t, 2, Where> durations(where_, {batch_.size(), batch_.states});
    fasttts::Array<std::int32_t, 2, Space> frame_states({batch_.size(), batch_.frames});
    fasttts::Array<std::byte, 1, Space> workspace(
        {fasttts::gaussian_align_workspace_bytes(where_, inputs)});
    fasttts::gaussian_align(where_, blas_, inputs, {},
                            {durations.view(), frame_states.view(), status_.view()},
                            workspace.view());
    durations.download();
    check_status();

    std::vector<Path> found;
    for (int item = 0; item < batch_.size(); ++item) {
      const std::int32_t* first = durations.host().address(item, 0);
      Path& path = found.emplace_back(first, first + state_lengths_.host()(item));
      --path.front();
      --path.back();
    }
    return found;
  }

 private:
  static constexpr int rows = channels + 1;

  static Eigen::Map<Statistics> matrix(Staged<float, 3, Where>& array, int item,
                                       Eigen::Index columns) {
    return {array.host()[item].data(), rows, columns};
  }

  fasttts::Gaussians<Space> upload() {
    return {frames_.upload().transposed(1, 2),
            means_.upload().transposed(1, 2),
            {},
            frame_lengths_.upload(),
            state_lengths_.upload()};
  }

  void check_status() {
    const auto outcomes = status_.download();
    for (int item = 0; item < batch_.size(); ++item) {
      if (outcomes(item) != fasttts::Status::ok)
        throw std::logic_error(std::string("a clip has no path: ") + describe(outcomes(item)));
    }
  }

  Where where_;
  const fasttts::Blas<Space>& blas_;
  const Batch& batch_;
  float scale_;
  Staged<float, 3, Where> frames_;
  Staged<float, 3, Where> means_;
  Staged<std::int32_t, 1, Where> frame_lengths_;
  Staged<std::int32_t, 1, Where> state_lengths_;
  Staged<fasttts::Status, 1, Where> status_;
};

}  // namespace aligner
