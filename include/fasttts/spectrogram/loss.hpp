// Distances between two batches of spectrograms, [B,rows,F], over the frames within their lengths.
// A length outside [0,F] counts as no frames, and a batch with no frames has losses of zero.
#pragma once

#include <cmath>
#include <cstdint>

#include "fasttts/core/any_view.hpp"
#include "fasttts/core/cpu.hpp"
#include "fasttts/core/cuda.hpp"
#include "fasttts/core/detail/check.hpp"

namespace fasttts {

/// Each gives two losses, of a prediction x and its target y.
enum class SpectralLoss {
  l1,    ///< mean |x - y|, and 0. On mels it is the loss of HiFi-GAN and VITS.
  stft,  ///< ||x - y|| / ||y||, and mean |ln x - ln y|. On positive magnitudes it is one resolution
         ///< of Parallel WaveGAN's loss.
};

template <class Space>
struct SpectrogramPair {
  RealInput<3, Space> prediction;
  RealInput<3, Space> target;
  Lengths<Space> frame_lengths;
  SpectralLoss kind;
};

namespace detail {

/// Of |x - y| or |ln x - ln y|, (x - y)^2, y^2, and 1.
struct alignas(16) LossSums {
  float absolute;
  float squared;
  float target_squared;
  float cells;
};

/// The two losses, and then the factor of each one's gradient.
struct LossTerms {
  float values[4];

  /// `distance` and `size` are the square roots of the two sums of squares.
  static constexpr LossTerms of(SpectralLoss kind, double absolute, double distance, double size,
                                double cells) {
    const double share = cells == 0 ? 0 : 1 / cells;
    const auto mean = static_cast<float>(absolute * share);
    if (kind == SpectralLoss::l1) return {{mean, 0, static_cast<float>(share), 0}};
    if (distance == 0) return {{0, mean, 0, static_cast<float>(share)}};
    return {{static_cast<float>(distance / size), mean, static_cast<float>(1 / (distance * size)),
             static_cast<float>(share)}};
  }
};

constexpr int valid_frames(std::int64_t length, std::int64_t frames) {
  return length < 0 || length > frames ? 0 : static_cast<int>(length);
}

std::int64_t spectral_loss_bytes(Cpu where, const Shape<3>& shape);
std::int64_t spectral_loss_bytes(Cuda where, const Shape<3>& shape);
void measure_loss(Cpu where, const SpectrogramPair<Host>& pair, HostView<float, 1> terms,
                  std::byte* workspace);
void measure_loss(Cuda where, const SpectrogramPair<Device>& pair, DeviceView<float, 1> terms,
                  std::byte* workspace);
void differentiate_loss(Cpu where, const SpectrogramPair<Host>& pair,
                        HostView<const float, 1> terms, HostView<const float, 1> weights,
                        RealOutput<3, Host> gradient);
void differentiate_loss(Cuda where, const SpectrogramPair<Device>& pair,
                        DeviceView<const float, 1> terms, DeviceView<const float, 1> weights,
                        RealOutput<3, Device> gradient);

inline void check_loss_shape(const Check& check, const Shape<3>& shape) {
  check.range("the batch size", shape[0], 0, max_batch);
  check.range("the number of rows", shape[1], 0, 1 << 20);
  check.range("the number of frames", shape[2], 0, 2'000'000'000);
}

template <class Space>
void check_pair(const Check& check, const SpectrogramPair<Space>& pair) {
  check_loss_shape(check, pair.prediction.shape());
  check.input("prediction", pair.prediction);
  check.input("target", pair.target, pair.prediction.shape());
  check.lengths("frame_lengths", pair.frame_lengths, pair.prediction.extent(0));
}

}  // namespace detail

template <class Where>
std::int64_t spectral_loss_workspace_bytes(Where where, const Shape<3>& shape) {
  detail::check_loss_shape(detail::Check("spectral_loss_workspace_bytes"), shape);
  return detail::spectral_loss_bytes(where, shape);
}

/// Writes `terms` [4]: the two losses, and then two numbers that their gradient needs. Throws
/// `Error` if shapes disagree or the workspace is too small. With `Cuda` it is two launches, and
/// does not wait.
template <class Where>
void spectral_loss(Where where, const SpectrogramPair<SpaceOf<Where>>& pair,
                   View<float, 1, SpaceOf<Where>> terms, Workspace<SpaceOf<Where>> workspace) {
  const detail::Check check("spectral_loss");
  detail::check_pair(check, pair);
  check.output("terms", terms, {4});
  check.workspace(workspace, detail::spectral_loss_bytes(where, pair.prediction.shape()));
  detail::measure_loss(where, pair, terms, workspace.data());
}

/// The gradient, by the prediction, of the two losses times their `weights` [2]. Its padding is
/// zero. With `Cuda` it is one launch.
template <class Where>
void spectral_loss_backward(Where where, const SpectrogramPair<SpaceOf<Where>>& pair,
                            View<const float, 1, SpaceOf<Where>> terms,
                            View<const float, 1, SpaceOf<Where>> weights,
                            RealOutput<3, SpaceOf<Where>> gradient) {
  const detail::Check check("spectral_loss_backward");
  detail::check_pair(check, pair);
  check.input("terms", terms, {4});
  check.input("weights", weights, {2});
  check.output("gradient", gradient, pair.prediction.shape());
  if (gradient.extent(0) > 0) detail::differentiate_loss(where, pair, terms, weights, gradient);
}

}  // namespace fasttts
