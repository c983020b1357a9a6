// Spectral losses on the CPU: one item for each thread, a tile at a time.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "spectrogram/loss.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

// Per-target headers follow highway.h.
#include <hwy/contrib/math/math-inl.h>

#include <algorithm>
#include <cmath>

#include "core/matrix.hpp"
#include "core/thread_pool.hpp"
#include "fasttts/spectrogram/loss.hpp"
#include "spectrogram/pointwise-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fasttts::detail::HWY_NAMESPACE {

/// NaN and infinity pass through, as they do in PyTorch.
HWY_INLINE Vector natural_log(Vector value) {
  return hn::IfThenElse(hn::IsFinite(value), hn::Log(floats, value), value);
}

/// Calls `use(prediction, target, part)` for each tile of an item. The tiles are dense, with ones
/// up to a whole vector, and `part(view)` is the same tile of another view.
template <class Use>
void for_each_tile(const SpectrogramPair<Host>& pair, std::int64_t item, int frames, Use use) {
  constexpr int rows = 16;
  constexpr int columns = 128;
  HWY_ALIGN float tiles[2][rows * columns];
  for (std::int64_t row = 0; row < pair.prediction.extent(1); row += rows) {
    for (int frame = 0; frame < frames; frame += columns) {
      const Shape<2> shape{std::min<std::int64_t>(rows, pair.prediction.extent(1) - row),
                           std::min(columns, frames - frame)};
      const auto part = [&](const auto& view) {
        return view[item].sliced(0, row, row + shape[0]).sliced(1, frame, frame + shape[1]);
      };
      const Matrix x(tiles[0], shape);
      const Matrix y(tiles[1], shape);
      convert(part(pair.prediction), x);
      convert(part(pair.target), y);
      for (float* tile : tiles) std::fill(tile + x.size(), tile + round_up(x.size(), lanes), 1.0F);
      use(x, y, part);
    }
  }
}

LossSums sum_item(const SpectrogramPair<Host>& pair, std::int64_t item, int frames) {
  double totals[3] = {};
  for_each_tile(pair, item, frames, [&](Matrix x, Matrix y, auto /*part*/) HWY_ATTR {
    Vector sums[] = {splat(0), splat(0), splat(0)};
    for (std::int64_t i = 0; i < x.size(); i += lanes) {
      const Vector prediction = load_floats(x.data() + i);
      const Vector target = load_floats(y.data() + i);
      const Vector difference = hn::Sub(prediction, target);
      const Vector valid_target = hn::IfThenElseZero(
          hn::FirstN(floats, std::min<std::int64_t>(lanes, x.size() - i)), target);
      sums[0] = hn::Add(sums[0], hn::Abs(pair.kind == SpectralLoss::l1
                                             ? difference
                                             : natural_log(hn::Div(prediction, target))));
      sums[1] = hn::MulAdd(difference, difference, sums[1]);
      sums[2] = hn::MulAdd(valid_target, valid_target, sums[2]);
    }
    for (int i = 0; i < 3; ++i) totals[i] += hn::GetLane(hn::SumOfLanes(floats, sums[i]));
  });
  return {static_cast<float>(totals[0]), static_cast<float>(totals[1]),
          static_cast<float>(totals[2]), static_cast<float>(pair.prediction.extent(1) * frames)};
}

void loss_backward_item(const SpectrogramPair<Host>& pair, std::int64_t item, int frames,
                        float first, float second, const RealOutput<3, Host>& gradient) {
  for_each_tile(pair, item, frames, [&](Matrix x, Matrix y, auto part) HWY_ATTR {
    for (std::int64_t i = 0; i < x.size(); i += lanes) {
      const Vector prediction = load_floats(x.data() + i);
      const Vector difference = hn::Sub(prediction, load_floats(y.data() + i));
      // Zero and NaN are their own signs.
      const Vector sign = hn::IfThenElse(hn::Gt(hn::Abs(difference), splat(0)),
                                         hn::CopySign(splat(1), difference), difference);
      store_floats(pair.kind == SpectralLoss::l1
                       ? hn::Mul(sign, splat(first))
                       : hn::MulAdd(difference, splat(first),
                                    hn::Div(hn::Mul(sign, splat(second)), prediction)),
                   x.data() + i);
    }
    convert(x, part(gradient));
  });
}

}  // namespace fasttts::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fasttts::detail {

HWY_EXPORT(sum_item);
HWY_EXPORT(loss_backward_item);

namespace {

int frames_of(const SpectrogramPair<Host>& pair, std::int64_t item) {
  const std::int64_t frames = pair.prediction.extent(2);
  return valid_frames(length_of(pair.frame_lengths, item, frames), frames);
}

}  // namespace

std::int64_t spectral_loss_bytes(Cpu /*where*/, const Shape<3>& shape) {
  Carver measure;
  measure.take<LossSums>(shape[0]);
  return measure.bytes();
}

void compute_loss(Cpu where, const SpectrogramPair<Host>& pair, HostView<float, 1> terms,
                  std::byte* workspace) {
  const std::int64_t batch = pair.prediction.extent(0);
  auto* sums = Carver(workspace).take<LossSums>(batch);
  parallel_for(worker_count(where, batch), batch, [&](std::int64_t item, int /*worker*/) {
    sums[item] = HWY_DYNAMIC_DISPATCH(sum_item)(pair, item, frames_of(pair, item));
  });
  double absolute = 0;
  double squared = 0;
  double target_squared = 0;
  double cells = 0;
  for (std::int64_t item = 0; item < batch; ++item) {
    absolute += sums[item].absolute;
    squared += sums[item].squared;
    target_squared += sums[item].target_squared;
    cells += sums[item].cells;
  }
  const LossTerms found =
      LossTerms::of(pair.kind, absolute, std::sqrt(squared), std::sqrt(target_squared), cells);
  for (int i = 0; i < 4; ++i) terms(i) = found.values[i];
}

void loss_backward(Cpu where, const SpectrogramPair<Host>& pair, HostView<const float, 1> terms,
                   HostView<const float, 1> weights, RealOutput<3, Host> gradient) {
  const std::int64_t batch = gradient.extent(0);
  parallel_for(worker_count(where, batch), batch, [&](std::int64_t item, int /*worker*/) {
    const int frames = frames_of(pair, item);
    HWY_DYNAMIC_DISPATCH(loss_backward_item)
    (pair, item, frames, weights(0) * terms(2), weights(1) * terms(3), gradient);
    pad(gradient[item], gradient.extent(1), frames);
  });
}

}  // namespace fasttts::detail
#endif
