// The definitions for <fasttts/spectrogram/mel.hpp>.
//
// Most features need one pass, a frame at a time. A dynamic range or MFCCs add a pass over each
// whole clip: the first pass then stops at the levels, and the second takes it from there.
#pragma once

#include <cstddef>
#include <cstdint>

#include "fasttts/core/detail/carver.hpp"
#include "fasttts/core/detail/check.hpp"
#include "fasttts/spectrogram/detail/problem.hpp"
#include "fasttts/spectrogram/mel.hpp"

namespace fasttts {
namespace detail {

inline int level_rows(const MelTables& tables, bool with_linear, bool with_mfcc) {
  if (!tables.has_range() && !with_mfcc) return 0;
  return tables.n_mels + (with_linear && tables.compress_linear ? tables.framing.bins() : 0);
}

struct MelMemory {
  std::byte* frame_pass;
  float* levels;

  template <class Where>
  MelMemory(Carver& carver, Where where, const MelTables& tables, std::int64_t batch,
            std::int64_t frames)
      : frame_pass(carver.take<std::byte>(frame_pass_bytes(where, tables))),
        levels(carver.take<float>(batch * level_rows(tables, true, tables.n_mfcc > 0) * frames)) {}
};

template <class Where>
std::int64_t mel_bytes(Where where, const MelTables& tables, std::int64_t batch,
                       std::int64_t frames) {
  Carver measure;
  [[maybe_unused]] const MelMemory dry_run(measure, where, tables, batch, frames);
  return measure.bytes();
}

/// Points the features that go through the clip pass at `levels`, and stops them there.
template <class Space, class Features, class Levels>
void stop_at_levels(MelSource<Space>& source, Features& features, Levels levels) {
  const int n_mels = source.tables.n_mels;
  source.tables.compression = source.tables.compression.unfinished();
  features.mel = levels.sliced(1, 0, n_mels);
  if (levels.extent(1) > n_mels) features.linear = levels.sliced(1, n_mels, levels.extent(1));
}

inline void check_mel_shape(const Check& check, std::int64_t batch, std::int64_t length) {
  check.range("the batch size", batch, 0, max_batch);
  check.range("the length of a clip", length, 0, max_samples);
}

/// Returns the rows of levels that these features need.
template <class Where, class Features, class CheckView>
int check_features(const Check& check, Where where, const MelSource<SpaceOf<Where>>& source,
                   const Features& features, Workspace<SpaceOf<Where>> workspace,
                   CheckView check_view) {
  const MelTables& tables = source.tables;
  const std::int64_t batch = source.batch();
  const std::int64_t bins = tables.framing.bins();
  check_mel_shape(check, batch, source.capacity());
  const std::int64_t frames = source.frames();
  if (source.is_stored) {
    check.input("linear", source.stored, {batch, bins, frames});
    check.that(features.linear.data() == nullptr && features.stft.data() == nullptr,
               "a linear spectrogram gives only mel and mfcc");
  } else {
    check.input("audio", source.audio);
  }
  check.lengths("lengths", source.lengths, batch);
  check_view("mel", features.mel, Shape<3>{batch, tables.n_mels, frames});
  check_view("linear", features.linear, Shape<3>{batch, bins, frames});
  check_view("stft", features.stft, Shape<4>{batch, bins, frames, 2});
  check_view("mfcc", features.mfcc, Shape<3>{batch, tables.n_mfcc, frames});
  check.workspace(workspace, mel_bytes(where, tables, batch, frames));
  return level_rows(tables, features.linear.data() != nullptr, features.mfcc.data() != nullptr);
}

template <class Where>
void run_forward(const Check& check, Where where, const MelSource<SpaceOf<Where>>& source,
                 const MelOutput<SpaceOf<Where>>& out, Workspace<SpaceOf<Where>> workspace) {
  using Space = SpaceOf<Where>;
  check.optional_output("frame_lengths", out.frame_lengths, {source.batch()});
  check.optional_output("status", out.status, {source.batch()});
  const int rows = check_features(
      check, where, source, out, workspace,
      [&](const char* name, auto view, auto shape) { check.optional_output(name, view, shape); });
  const Shape<3> level_shape{source.batch(), rows, source.frames()};
  check.optional_output("levels", out.levels, level_shape);

  if (source.batch() == 0) return;

  Carver carver(workspace.data());
  const MelMemory memory(carver, where, source.tables, source.batch(), source.frames());
  if (rows == 0) return analyze_frames(where, source, out, memory.frame_pass);
  const auto levels =
      out.levels.data() != nullptr ? out.levels : View<float, 3, Space>(memory.levels, level_shape);
  MelSource<Space> stopped = source;
  MelOutput<Space> first = out;
  stop_at_levels(stopped, first, levels);
  analyze_frames(where, stopped, first, memory.frame_pass);
  finish_clips(where, {source, levels, out, {}, {}});
}

template <class Where>
void run_backward(const Check& check, Where where, MelSource<SpaceOf<Where>> source,
                  MelGradients<SpaceOf<Where>> gradients, const SourceGradient<SpaceOf<Where>>& out,
                  Workspace<SpaceOf<Where>> workspace) {
  using Space = SpaceOf<Where>;
  const int rows = check_features(check, where, source, gradients, workspace,
                                  [&](const char* name, auto view, auto shape) {
                                    if (view.data() != nullptr) check.input(name, view, shape);
                                  });
  const Shape<3> level_shape{source.batch(), rows, source.frames()};
  // The forward pass may have kept more rows, for a feature that has no gradient now.
  if (gradients.levels.extent(1) > rows) gradients.levels = gradients.levels.sliced(1, 0, rows);
  if (rows > 0 && source.frames() > 0) check.input("levels", gradients.levels, level_shape);
  if (source.batch() == 0) return;

  Carver carver(workspace.data());
  const MelMemory memory(carver, where, source.tables, source.batch(), source.frames());
  if (rows > 0 && source.frames() > 0) {
    const View<float, 3, Space> grad_levels(memory.levels, level_shape);
    clips_backward(where, {source, gradients.levels, {}, gradients, grad_levels});
    stop_at_levels(source, gradients, grad_levels);
  }
  frames_backward(where, source, gradients, out, memory.frame_pass);
}

}  // namespace detail

template <class Where>
std::int64_t mel_workspace_bytes(Where where, const MelPlan<SpaceOf<Where>>& plan,
                                 const Shape<2>& audio_shape) {
  detail::check_mel_shape(detail::Check("mel_workspace_bytes"), audio_shape[0], audio_shape[1]);
  return detail::mel_bytes(where, detail::MelPlanAccess::tables(plan), audio_shape[0],
                           plan.frames(audio_shape[1]));
}

template <class Where>
void mel_spectrogram(Where where, const MelPlan<SpaceOf<Where>>& plan, Audio<SpaceOf<Where>> audio,
                     const Lengths<SpaceOf<Where>>& lengths, const MelOutput<SpaceOf<Where>>& out,
                     Workspace<SpaceOf<Where>> workspace) {
  detail::run_forward(detail::Check("mel_spectrogram"), where,
                      {detail::MelPlanAccess::tables(plan), false, audio, {}, lengths}, out,
                      workspace);
}

template <class Space>
int mel_level_rows(const MelPlan<Space>& plan, bool with_linear, bool with_mfcc) {
  return detail::level_rows(detail::MelPlanAccess::tables(plan), with_linear, with_mfcc);
}

template <class Where>
void mel_spectrogram_backward(Where where, const MelPlan<SpaceOf<Where>>& plan,
                              Audio<SpaceOf<Where>> audio, const Lengths<SpaceOf<Where>>& lengths,
                              const MelGradients<SpaceOf<Where>>& gradients,
                              View<float, 2, SpaceOf<Where>> audio_gradient,
                              Workspace<SpaceOf<Where>> workspace) {
  const detail::Check check("mel_spectrogram_backward");
  check.output("audio_gradient", audio_gradient, audio.shape());
  detail::run_backward(check, where,
                       {detail::MelPlanAccess::tables(plan), false, audio, {}, lengths}, gradients,
                       {audio_gradient, {}}, workspace);
}

template <class Where>
std::int64_t mel_from_linear_workspace_bytes(Where where, const MelPlan<SpaceOf<Where>>& plan,
                                             const Shape<3>& linear_shape) {
  detail::check_mel_shape(detail::Check("mel_from_linear_workspace_bytes"), linear_shape[0],
                          linear_shape[2]);
  return detail::mel_bytes(where, detail::MelPlanAccess::tables(plan), linear_shape[0],
                           linear_shape[2]);
}

template <class Where>
void mel_from_linear(Where where, const MelPlan<SpaceOf<Where>>& plan,
                     RealInput<3, SpaceOf<Where>> linear,
                     const Lengths<SpaceOf<Where>>& frame_lengths,
                     const MelOutput<SpaceOf<Where>>& out, Workspace<SpaceOf<Where>> workspace) {
  detail::run_forward(detail::Check("mel_from_linear"), where,
                      {detail::MelPlanAccess::tables(plan), true, {}, linear, frame_lengths}, out,
                      workspace);
}

template <class Where>
void mel_from_linear_backward(Where where, const MelPlan<SpaceOf<Where>>& plan,
                              RealInput<3, SpaceOf<Where>> linear,
                              const Lengths<SpaceOf<Where>>& frame_lengths,
                              const MelGradients<SpaceOf<Where>>& gradients,
                              View<float, 3, SpaceOf<Where>> linear_gradient,
                              Workspace<SpaceOf<Where>> workspace) {
  const detail::Check check("mel_from_linear_backward");
  check.output("linear_gradient", linear_gradient, linear.shape());
  detail::run_backward(check, where,
                       {detail::MelPlanAccess::tables(plan), true, {}, linear, frame_lengths},
                       gradients, {{}, linear_gradient}, workspace);
}

}  // namespace fasttts
