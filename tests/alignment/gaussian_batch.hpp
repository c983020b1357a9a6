#pragma once

#include "alignment/batch.hpp"
#include "reference/alignment_block.hpp"
#include "support/matrices.hpp"

namespace test {

/// Frames are float whatever the tokens' type, as they are under autocast.
template <class Real>
struct GaussianBatch : ScoreBatch<float> {
  int channels;
  Layout layout;
  Tensor<float, 3> frames;
  Tensor<Real, 3> mean;
  Tensor<Real, 3> log_std;
  Tensor<Real, 3> prior;  ///< Also serves as the gradient of the scores.
  Tensor<float, 1> noise_scale = Tensor<float, 1>::of({0});
  Tensor<std::int64_t, 1> noise_seed = Tensor<std::int64_t, 1>::of({0});
  bool unit_variance = false;
  bool with_prior = false;
  fasttts::Blas<Space> blas{where()};

  GaussianBatch(Random& random, int channel_count, Item most, const std::vector<Item>& lengths,
                Layout inputs = Layout::dense, Layout output = Layout::dense)
      : ScoreBatch(most, lengths, output, inputs),
        channels(channel_count),
        layout(inputs),
        frames({size(), channels, most.frames}, inputs),
        mean({size(), channels, most.tokens}, inputs),
        log_std(mean.shape(), inputs),
        prior(shape(), inputs) {
    for (int item = 0; item < size(); ++item) {
      fill_corner(frames, item, channels, items[item].frames, [&] { return random.real(-2, 2); });
      fill_corner(mean, item, channels, items[item].tokens, [&] { return random.real(-2, 2); });
      fill_corner(log_std, item, channels, items[item].tokens,
                  [&] { return random.real(-0.5F, 1); });
      fill_corner(prior, item, items[item].frames, items[item].tokens,
                  [&] { return random.real(-1, 1); });
    }
  }

  template <class... Outputs>
  Call mirror(Outputs&... outputs) {
    return Call(frames, mean, log_std, prior, noise_scale, noise_seed, frame_lengths, token_lengths,
                outputs...);
  }

  fasttts::Gaussians<Space> inputs(const Call& call) {
    fasttts::Gaussians<Space> views{
        call[frames], call[mean], {}, call[frame_lengths], call[token_lengths]};
    if (!unit_variance) views.log_std = call[log_std];
    return views;
  }

  fasttts::ScoreTerms<Space> terms(const Call& call) {
    fasttts::ScoreTerms<Space> views;
    if (noise_scale(0) != 0) views = {{}, call[noise_scale], call[noise_seed]};
    if (with_prior) views.prior = call[prior];
    return views;
  }

  void score(const Watcher& watch = unwatched) {
    Call call = mirror(scores, status);
    call.run(watch, fasttts::gaussian_scores_workspace_bytes(where(), inputs(call)),
             [&](auto workspace) {
               fasttts::gaussian_scores(where(), blas, inputs(call), terms(call), call[scores],
                                        call[status], workspace);
             });
  }

  void score_and_align(Ties ties, const Watcher& watch = unwatched) {
    Call call = mirror(durations, frame_tokens, status);
    call.run(watch, fasttts::gaussian_align_workspace_bytes(where(), inputs(call)),
             [&](auto workspace) {
               fasttts::gaussian_align(where(), blas, inputs(call), terms(call),
                                       {call[durations], call[frame_tokens], call[status]},
                                       workspace, {ties});
             });
  }

  reference::Gaussians gaussians(int item) {
    const int tokens = items[item].tokens;
    return {matrix_of(frames, item, channels, items[item].frames),
            matrix_of(mean, item, channels, tokens),
            unit_variance ? MatrixXd::Zero(channels, tokens)
                          : matrix_of(log_std, item, channels, tokens)};
  }

  MatrixXd prior_of(int item) {
    return matrix_of(prior, item, items[item].frames, items[item].tokens);
  }

  void expect_scores() {
    for (int item = 0; item < size(); ++item) {
      CAPTURE(item);
      expect_corner(scores, item,
                    gaussians(item).scores() + (with_prior ? 1.0 : 0.0) * prior_of(item),
                    4e-6 * (channels + 1));
    }
  }

  void check_gradients(bool with_frames, bool with_tokens, const Watcher& watch = unwatched) {
    Tensor<float, 3> frames_gradient(frames.shape(), layout);
    Tensor<Real, 3> mean_gradient(mean.shape(), layout);
    Tensor<Real, 3> log_std_gradient(mean.shape(), layout);
    Call call = mirror(frames_gradient, mean_gradient, log_std_gradient);
    fasttts::GaussianGradients<Space> out;
    if (with_frames) out.frames = call[frames_gradient];
    if (with_tokens) out.mean = call[mean_gradient];
    if (with_tokens && !unit_variance) out.log_std = call[log_std_gradient];
    call.run(watch, fasttts::gaussian_scores_backward_workspace_bytes(where(), inputs(call)),
             [&](auto workspace) {
               fasttts::gaussian_scores_backward(where(), blas, inputs(call), call[prior], out,
                                                 workspace);
             });
    for (int item = 0; item < size(); ++item) {
      CAPTURE(item);
      const reference::Gaussians expected = gaussians(item).gradients(prior_of(item));
      const double tolerance = 4e-6 * (extents.frames + extents.tokens);
      if (with_frames) expect_corner(frames_gradient, item, expected.frames, tolerance);
      if (with_tokens) expect_corner(mean_gradient, item, expected.mean, tolerance);
      if (with_tokens && !unit_variance)
        expect_corner(log_std_gradient, item, expected.log_std, tolerance);
    }
  }
};

}  // namespace test
