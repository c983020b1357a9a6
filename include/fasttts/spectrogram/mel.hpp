#pragma once

#include <cstdint>
#include <type_traits>

#include "fasttts/core/check.hpp"
#include "fasttts/core/half.hpp"
#include "fasttts/core/lengths.hpp"
#include "fasttts/core/status.hpp"
#include "fasttts/core/workspace.hpp"
#include "fasttts/spectrogram/plan.hpp"

namespace fasttts {

/// Where `mel_spectrogram` writes. The views may have any strides, and must not overlap anything.
template <class Space>
struct MelOutput {
  /// [B,n_mels,F], with F at least `plan.frames(N)`. For [B,F,n_mels] memory pass
  /// `view.transposed(1, 2)`. Frames past a clip's end are written as zero.
  View<float, 3, Space> mel;
  View<std::int32_t, 1, Space> frame_lengths{};  ///< [B], optional
  View<Status, 1, Space> status{};               ///< [B], optional
};

namespace detail {

/// int16 samples are scaled to [-1, 1), as audio libraries do.
template <class Sample>
inline constexpr float sample_scale = std::is_integral_v<Sample> ? 1.0F / 32768 : 1.0F;

template <class Sample, class Space>
struct MelProblem {
  MelTables tables;
  View<const Sample, 2, Space> audio;
  Lengths<Space> lengths;
  MelOutput<Space> out;
};

std::int64_t log_mel_workspace_bytes(Cpu where, const MelTables& tables);
inline std::int64_t log_mel_workspace_bytes(Cuda /*where*/, const MelTables& /*tables*/) {
  return 0;
}

template <class Sample>
void log_mel(Cpu where, const MelProblem<Sample, Host>& problem, std::byte* workspace);
template <class Sample>
void log_mel(Cuda where, const MelProblem<Sample, Device>& problem, std::byte* workspace);

inline void check_audio_shape(const Check& check, const Shape<2>& shape) {
  check.range("the batch size", shape[0], 0, max_batch);
  check.range("the number of samples", shape[1], 0, max_samples);
}

}  // namespace detail

/// The workspace that `mel_spectrogram` needs for audio of shape [B,N]. It also serves any smaller
/// shape with the same `where` and plan.
template <class Where>
std::int64_t mel_workspace_bytes(Where where, const MelPlan<SpaceOf<Where>>& plan,
                                 const Shape<2>& audio_shape) {
  detail::check_audio_shape(detail::Check("mel_workspace_bytes"), audio_shape);
  return detail::log_mel_workspace_bytes(where, detail::MelPlanAccess::tables(plan));
}

/// Log-mel spectrograms of a ragged batch, as `MelOptions` defines them.
///
/// `audio` is [B,N] of float, Float16, BFloat16 or int16 (divided by 32,768), with any strides. The
/// arithmetic is float32. Each clip is reflected at its own end, repeatedly if it is shorter than
/// the padding, and gives the same bits alone as in any batch. Samples past its length may hold
/// anything.
///
/// A clip too short for one frame (`Status::empty`), or with a length outside [0,N]
/// (`Status::bad_length`), gives no frames. Throws `Error` if shapes disagree, the workspace is too
/// small, or N is over 2e9. With `Cuda` it is one launch, and does not wait.
template <class Where, class Sample>
void mel_spectrogram(Where where, const MelPlan<SpaceOf<Where>>& plan,
                     View<Sample, 2, SpaceOf<Where>> audio, const Lengths<SpaceOf<Where>>& lengths,
                     const MelOutput<SpaceOf<Where>>& out, Workspace<SpaceOf<Where>> workspace) {
  static_assert(detail::is_real<Sample> || detail::is_one_of<Sample, std::int16_t>,
                "audio must be float, Float16, BFloat16 or int16_t");
  const detail::MelTables tables = detail::MelPlanAccess::tables(plan);
  const auto [batch, samples] = audio.shape();
  const detail::Check check("mel_spectrogram");
  detail::check_audio_shape(check, audio.shape());
  check.input("audio", audio);
  check.lengths("lengths", lengths, batch);
  check.range("the number of frames in mel", out.mel.extent(2), plan.frames(samples),
              detail::max_samples + 1);
  check.output("mel", out.mel, {batch, tables.n_mels, out.mel.extent(2)});
  check.optional_output("frame_lengths", out.frame_lengths, {batch});
  check.optional_output("status", out.status, {batch});
  check.workspace(workspace, detail::log_mel_workspace_bytes(where, tables));
  if (batch == 0) return;
  detail::log_mel<std::remove_const_t<Sample>>(where, {tables, audio, lengths, out},
                                               workspace.data());
}

}  // namespace fasttts
