// The pass over whole clips on the CPU: the dynamic range, MFCCs, and their gradients.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "spectrogram/clips.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include <algorithm>
#include <cstdint>

#include "core/thread_pool.hpp"
#include "spectrogram/mel_scratch.hpp"
#include "spectrogram/pointwise-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fasttts::detail::HWY_NAMESPACE {

/// One clip's mel levels (group 0) or linear levels (group 1).
class LevelGroup {
 public:
  LevelGroup(const ClipPass<Host>& pass, std::int64_t item, int group)
      : pass_(pass),
        tables_(pass.source.tables),
        item_(item),
        group_(group),
        first_(pass.first_row(group)),
        rows_(pass.rows(group)),
        frames_(clip_of(pass.source, item).frames) {
    Vector highest = splat(minus_infinity);
    for_each_vector(rows_, [&](int row, int frame) HWY_ATTR {
      const Vector levels = level(row, frame);
      highest = hn::IfThenElse(hn::And(valid(frame), hn::Gt(levels, highest)), levels, highest);
    });
    peak_ = hn::GetLane(hn::MaxOfLanes(floats, highest));
    floor_ = tables_.has_range() ? peak_ - tables_.compression.range : minus_infinity;
  }

  void forward() const {
    const auto& out = group_ == 0 ? pass_.out.mel : pass_.out.linear;
    if (out.data() != nullptr) {
      for_each_vector(rows_, [&](int row, int frame) HWY_ATTR {
        store(finish(tables_.compression, at_least(level(row, frame), floor_)), out, row, frame);
      });
      pad(out[item_], rows_, frames_);
    }
    if (group_ != 0 || pass_.out.mfcc.data() == nullptr) return;
    for_each_vector(tables_.n_mfcc, [&](int k, int frame) HWY_ATTR {
      Vector sum = splat(0);
      for (int row = 0; row < rows_; ++row)
        sum = hn::MulAdd(at_least(level(row, frame), floor_), splat(tables_.dct[k * rows_ + row]),
                         sum);
      store(sum, pass_.out.mfcc, k, frame);
    });
    pad(pass_.out.mfcc[item_], tables_.n_mfcc, frames_);
  }

  /// A level that was clamped to the floor equals the clip's maximum minus the range, so its
  /// gradient is divided among the cells that hold the maximum.
  void backward() const {
    const auto& grad_output = group_ == 0 ? pass_.gradients.mel : pass_.gradients.linear;
    const int cepstra = group_ == 0 && pass_.gradients.mfcc.data() != nullptr ? tables_.n_mfcc : 0;
    double raised = 0;
    std::size_t peaks = 0;
    for_each_vector(rows_, [&](int row, int frame) HWY_ATTR {
      const Vector levels = level(row, frame);
      Vector gradient = splat(0);
      if (grad_output.data() != nullptr)
        gradient = hn::Mul(load(grad_output, row, frame),
                           finish_derivative(tables_.compression, at_least(levels, floor_)));
      for (int k = 0; k < cepstra; ++k)
        gradient = hn::MulAdd(load(pass_.gradients.mfcc, k, frame),
                              splat(tables_.dct[k * rows_ + row]), gradient);
      const auto below = hn::Lt(levels, splat(floor_));
      raised += hn::GetLane(hn::SumOfLanes(floats, hn::IfThenElseZero(below, gradient)));
      peaks += hn::CountTrue(floats, hn::And(valid(frame), hn::Eq(levels, splat(peak_))));
      store(hn::IfThenZeroElse(below, gradient), pass_.grad_levels, first_ + row, frame);
    });
    if (raised == 0) return;
    const Vector share = splat(static_cast<float>(raised / static_cast<double>(peaks)));
    for_each_vector(rows_, [&](int row, int frame) HWY_ATTR {
      const Vector extra = hn::IfThenElseZero(hn::Eq(level(row, frame), splat(peak_)), share);
      store(hn::Add(load(pass_.grad_levels, first_ + row, frame), extra), pass_.grad_levels,
            first_ + row, frame);
    });
  }

 private:
  template <class Use>
  HWY_INLINE void for_each_vector(int rows, Use use) const {
    for (int row = 0; row < rows; ++row) {
      for (int frame = 0; frame < frames_; frame += lanes) use(row, frame);
    }
  }

  HWY_INLINE hn::Mask<Floats> valid(int frame) const {
    return hn::FirstN(floats, std::min(lanes, frames_ - frame));
  }
  HWY_INLINE Vector level(int row, int frame) const {
    return load(pass_.levels, first_ + row, frame);
  }

  HWY_INLINE Vector load(const HostView<const float, 3>& view, int row, int frame) const {
    return load_floats(view.address(item_, row, frame), view.stride(2), frames_ - frame);
  }

  HWY_INLINE void store(Vector values, const HostView<float, 3>& view, int row, int frame) const {
    store_floats(values, view.address(item_, row, frame), view.stride(2), frames_ - frame);
  }

  const ClipPass<Host>& pass_;
  const MelTables& tables_;
  std::int64_t item_;
  int group_;
  int first_;
  int rows_;
  int frames_;
  float peak_;
  float floor_;
};

void pass_over_group(const ClipPass<Host>& pass, std::int64_t item, int group, bool backward) {
  const LevelGroup levels(pass, item, group);
  backward ? levels.backward() : levels.forward();
}

}  // namespace fasttts::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fasttts::detail {

HWY_EXPORT(pass_over_group);

namespace {

void pass_over_clips(Cpu where, const ClipPass<Host>& pass, bool backward) {
  const std::int64_t tasks = pass.source.batch() * pass.groups();
  parallel_for(worker_count(where, tasks), tasks, [&](std::int64_t task, int /*worker*/) {
    HWY_DYNAMIC_DISPATCH(pass_over_group)
    (pass, task / pass.groups(), static_cast<int>(task % pass.groups()), backward);
  });
}

}  // namespace

void finish_clips(Cpu where, const ClipPass<Host>& pass) { pass_over_clips(where, pass, false); }
void clips_backward(Cpu where, const ClipPass<Host>& pass) { pass_over_clips(where, pass, true); }

}  // namespace fasttts::detail
#endif
