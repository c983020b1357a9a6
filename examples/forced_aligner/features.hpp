// From files to features, a batch at a time.
#pragma once

#include <algorithm>
#include <fasttts/spectrogram.hpp>
#include <stdexcept>
#include <vector>

#include "common/report.hpp"
#include "common/staged.hpp"
#include "common/text.hpp"
#include "forced_aligner/model.hpp"

namespace aligner {

inline constexpr std::size_t pictured_clips = 4;

/// The most frames times tokens in a clip: about five minutes of speech.
inline constexpr std::int64_t most_cells = std::int64_t{1} << 27;

/// Returns a [mels, frames] matrix for each recording.
template <class Where>
std::vector<Eigen::MatrixXf> mels_of(Where where,
                                     const fasttts::MelPlan<fasttts::SpaceOf<Where>>& plan,
                                     const std::vector<std::vector<float>>& recordings) {
  const auto batch = static_cast<std::int64_t>(recordings.size());
  Staged<std::int64_t, 1, Where> lengths(where, {batch});
  std::int64_t longest = 0;
  for (int item = 0; item < batch; ++item) {
    lengths.host()(item) = static_cast<std::int64_t>(recordings[item].size());
    longest = std::max(longest, lengths.host()(item));
  }
  Staged<float, 2, Where> audio(where, {batch, longest});
  for (int item = 0; item < batch; ++item) {
    std::copy(recordings[item].begin(), recordings[item].end(), audio.host().address(item, 0));
  }

  const int n_mels = plan.options().n_mels;
  Staged<float, 3, Where> mel(where, {batch, plan.frames(longest), n_mels});
  fasttts::Array<std::byte, 1, fasttts::SpaceOf<Where>> workspace(
      {fasttts::mel_workspace_bytes(where, plan, {batch, longest})});
  fasttts::mel_spectrogram(where, plan, audio.upload(), lengths.upload(),
                           {mel.view().transposed(1, 2)}, workspace.view());

  const auto result = mel.download();
  std::vector<Eigen::MatrixXf> mels(batch);
  for (int item = 0; item < batch; ++item) {
    mels[item] = Eigen::Map<const Eigen::MatrixXf>(result[item].data(), n_mels,
                                                   plan.frames(lengths.host()(item)));
  }
  return mels;
}

inline void check_size(std::int64_t frames, std::int64_t tokens) {
  const std::string size =
      std::to_string(tokens) + " characters and " + std::to_string(frames) + " frames";
  if (tokens > frames) throw std::runtime_error(size + ", but each character needs a frame");
  if (tokens * frames > most_cells)
    throw std::runtime_error(size + " are too many: split the clip");
}

/// Returns the usable clips, with their features.
template <class Where>
std::vector<Clip> load_features(Where where, const std::vector<fasttts::Clip>& entries,
                                Report& report) {
  std::vector<Clip> listed(entries.size());
  for (std::size_t i = 0; i < entries.size(); ++i) {
    listed[i].id = entries[i].id;
    listed[i].tokens = squeeze_spaces(from_utf8(entries[i].text));
  }
  constexpr std::size_t batch_samples = std::size_t{300} * sample_rate;
  const fasttts::MelPlan plan(where, fasttts::MelOptions::recipe("tacotron2"));
  std::vector<Clip> usable;
  for (std::size_t next = 0; next < listed.size();) {
    std::vector<Clip*> batch;
    std::vector<std::vector<float>> recordings;
    for (std::size_t longest = 0; next < listed.size() && longest * batch.size() < batch_samples;
         ++next) {
      Clip& clip = listed[next];
      try {
        if (clip.tokens.empty()) throw std::runtime_error("it has no text");
        std::vector<float> samples = fasttts::read_audio(entries[next].audio, {sample_rate});
        check_size(plan.frames(static_cast<std::int64_t>(samples.size())),
                   static_cast<std::int64_t>(clip.tokens.size()));
        clip.seconds = static_cast<double>(samples.size()) / sample_rate;
        longest = std::max(longest, samples.size());
        recordings.push_back(std::move(samples));
        batch.push_back(&clip);
      } catch (const std::runtime_error& error) {
        report.skip(clip.id, error.what());
      }
      report.progress("Reading", next + 1, listed.size());
    }
    report.charge("decode");

    const std::vector<Eigen::MatrixXf> mels = mels_of(where, plan, recordings);
    report.charge("mel");

    for (std::size_t item = 0; item < batch.size(); ++item) {
      Clip& clip = *batch[item];
      if (!mels[item].allFinite()) {
        report.skip(clip.id, "its samples are too large");
      } else if (mels[item].maxCoeff() == mels[item].minCoeff()) {
        report.skip(clip.id, "it is silent");
      } else {
        clip.features = features_of(mels[item]);
        if (usable.size() < pictured_clips) clip.mel = mels[item];
        usable.push_back(std::move(clip));
      }
    }
    report.charge("cepstra");
  }
  if (usable.empty()) throw std::runtime_error("no clip in the corpus is usable");
  standardize(usable);
  report.charge("cepstra");
  return usable;
}

}  // namespace aligner
