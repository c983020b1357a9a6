// The definitions for <fasttts/spectrogram/loss.hpp>, and what its CPU and CUDA paths share.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>

#include "fasttts/core/detail/check.hpp"
#include "fasttts/spectrogram/loss.hpp"

namespace fasttts {
namespace detail {

/// The sums of |x - y| or |ln x - ln y|, of (x - y)^2 and of y^2, and the number of cells.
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
void compute_loss(Cpu where, const SpectrogramPair<Host>& pair, HostView<float, 1> terms,
                  std::byte* workspace);
void compute_loss(Cuda where, const SpectrogramPair<Device>& pair, DeviceView<float, 1> terms,
                  std::byte* workspace);
void loss_backward(Cpu where, const SpectrogramPair<Host>& pair, HostView<const float, 1> terms,
                   HostView<const float, 1> weights, RealOutput<3, Host> gradient);
void loss_backward(Cuda where, const SpectrogramPair<Device>& pair,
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

template <class Where>
void spectral_loss(Where where, const SpectrogramPair<SpaceOf<Where>>& pair,
                   View<float, 1, SpaceOf<Where>> terms, Workspace<SpaceOf<Where>> workspace) {
  const detail::Check check("spectral_loss");
  detail::check_pair(check, pair);
  check.output("terms", terms, {4});
  check.workspace(workspace, detail::spectral_loss_bytes(where, pair.prediction.shape()));
  detail::compute_loss(where, pair, terms, workspace.data());
}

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
  if (gradient.extent(0) > 0) detail::loss_backward(where, pair, terms, weights, gradient);
}

}  // namespace fasttts
