// Corpora that the aligner's tests change before they align them.
#pragma once

#include <random>

#include "common/corpus.hpp"
#include "forced_aligner/features.hpp"
#include "forced_aligner/synthetic.hpp"
#include "forced_aligner/training.hpp"
#include "support/audio.hpp"
#include "support/data.hpp"

namespace aligner {

struct ChangedCorpus {
  test::TemporaryFolder folder;
  Report report;
  std::vector<fasttts::Clip> entries;
  TrueDurations truth;

  void use_synthetic() {
    truth = write_synthetic_corpus(folder / "corpus");
    entries = read_list(folder / "corpus/metadata.csv", {}, report);
  }

  void use_ljspeech() {
    entries = read_list(test::data_folder() / "ljspeech/metadata.csv", {}, report);
  }

  /// Plays a clip `speed` times as fast and `gain` times as loud, between two stretches of hiss.
  void rerecord(std::size_t row, double speed, float gain, double hiss_seconds) {
    fasttts::AudioSource& source = entries[row].audio;
    std::vector<float> samples =
        fasttts::read_audio(source, {static_cast<int>(sample_rate / speed)});
    std::mt19937 random(row);
    std::vector<float> hiss(static_cast<std::size_t>(hiss_seconds * sample_rate));
    for (float& sample : hiss) sample = 1e-6F * (static_cast<float>(random() % 2001) - 1000);
    samples.insert(samples.begin(), hiss.begin(), hiss.end());
    samples.insert(samples.end(), hiss.begin(), hiss.end());
    for (float& sample : samples) sample *= gain;
    source.path = test::write_audio(folder / (std::to_string(row) + ".wav"), samples, sample_rate);
  }

  std::vector<Clip> aligned(const Schedule& schedule = {20},
                            Spelling spelling = Spelling::characters) {
    std::vector<Clip> clips = load_features(fasttts::Cpu{}, entries, report, spelling);
    align(fasttts::Cpu{}, clips, schedule, report);
    warn_of_misfits(clips, report);
    return clips;
  }
};

}  // namespace aligner
