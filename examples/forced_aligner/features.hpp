// From files to cepstra, a batch at a time.
#pragma once

#include <algorithm>
#include <fasttts/spectrogram.hpp>
#include <stdexcept>
#include <vector>

#include "common/recordings.hpp"
#include "common/report.hpp"
#include "common/staged.hpp"
#include "forced_aligner/cepstra.hpp"

namespace aligner {

inline constexpr std::size_t pictured_clips = 4;

/// The most frames times tokens in a clip: about five minutes of speech.
inline constexpr std::int64_t most_cells = std::int64_t{1} << 27;

/// Returns a [mels, frames] matrix for each recording.
template <class Where>
std::vector<Eigen::MatrixXf> mels_of(Where where,
                                     const fasttts::MelPlan<fasttts::SpaceOf<Where>>& plan,
                                     const Recordings& recordings) {
  const std::int64_t batch = recordings.size();
  const std::int64_t longest = recordings.longest();
  auto audio = recordings.audio(where);
  auto lengths = recordings.lengths(where);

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
                                                   plan.frames(recordings.length(item)));
  }
  return mels;
}

inline void check_size(std::int64_t frames, std::int64_t tokens, Spelling spelling) {
  const std::string token = spelling == Spelling::phonemes ? "phoneme" : "character";
  const std::string size =
      std::to_string(tokens) + " " + token + "s and " + std::to_string(frames) + " frames";
  if (tokens > frames) throw std::runtime_error(size + ", but each " + token + " needs a frame");
  if (tokens * frames > most_cells)
    throw std::runtime_error(size + " are too many: split the clip");
}

/// Returns the usable clips, with their normalized cepstra.
template <class Where>
std::vector<Clip> load_features(Where where, const std::vector<fasttts::Clip>& entries,
                                Report& report, Spelling spelling = Spelling::characters) {
  const fasttts::MelPlan plan(where, fasttts::MelOptions::recipe("tacotron2"));
  Recordings recordings(std::int64_t{300} * sample_rate);
  std::vector<Clip> waiting;
  std::vector<Clip> usable;
  const auto flush = [&] {
    const std::vector<Eigen::MatrixXf> mels = mels_of(where, plan, recordings);
    report.charge("mel");
    for (std::size_t item = 0; item < waiting.size(); ++item) {
      Clip& clip = waiting[item];
      if (!mels[item].allFinite()) {
        report.skip(clip.id, "its samples are too large");
      } else if (mels[item].maxCoeff() == mels[item].minCoeff()) {
        report.skip(clip.id, "it is silent");
      } else {
        set_cepstra(clip, mels[item]);
        if (usable.size() < pictured_clips) clip.mel = mels[item];
        usable.push_back(std::move(clip));
      }
    }
    report.charge("cepstra");
    recordings.clear();
    waiting.clear();
  };

  for (std::size_t row = 0; row < entries.size(); ++row) {
    report.progress("Reading", row + 1, entries.size());
    Clip clip;
    clip.id = entries[row].id;
    clip.speaker = entries[row].speaker;
    clip.text = transcribe(entries[row].text, spelling);
    std::vector<float> samples;
    try {
      if (clip.text.tokens.empty()) throw std::runtime_error("it has no text");
      samples = fasttts::read_audio(entries[row].audio, {sample_rate});
      check_size(plan.frames(static_cast<std::int64_t>(samples.size())), clip.tokens(), spelling);
    } catch (const std::runtime_error& error) {
      report.skip(clip.id, error.what());
      continue;
    }
    report.charge("decode");
    clip.seconds = static_cast<double>(samples.size()) / sample_rate;
    if (!recordings.has_room_for(samples)) flush();
    recordings.add(std::move(samples));
    waiting.push_back(std::move(clip));
  }
  if (!waiting.empty()) flush();
  if (usable.empty()) throw std::runtime_error("no clip in the corpus is usable");
  normalize(usable);
  report.charge("cepstra");
  return usable;
}

}  // namespace aligner
