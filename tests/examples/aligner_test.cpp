// The forced aligner's pipeline on the CPU.
#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#include <doctest/doctest.h>

#include <numeric>

#include "examples/aligner_corpus.hpp"
#include "forced_aligner/output.hpp"

namespace aligner {
namespace {

/// The middles of the runs, inside a clip, of 17 or more hops that are all under -45 dBFS.
std::vector<int> pauses_in(const std::vector<float>& samples) {
  const auto hops = static_cast<int>(samples.size() / hop_length);
  const Eigen::ArrayXf power =
      Eigen::Map<const Eigen::ArrayXXf>(samples.data(), hop_length, hops).square().colwise().mean();
  std::vector<int> middles;
  for (int hop = 0, start = 0; hop < hops; ++hop) {
    if (10 * std::log10(power[hop]) < -45) continue;
    if (start > 0 && hop - start >= 17) middles.push_back((start + hop) / 2);
    start = hop + 1;
  }
  return middles;
}

int pauses_on_gaps(const std::vector<Clip>& clips) {
  int pauses = 0;
  int on_gaps = 0;
  for (const Clip& clip : clips) {
    REQUIRE(std::accumulate(clip.durations.begin(), clip.durations.end(), 0) == clip.frames());
    for (int frame : pauses_in(
             fasttts::read_audio({test::data_folder() / "ljspeech/wavs" / (clip.id + ".wav")}))) {
      int token = 0;
      while (frame >= clip.durations[token]) frame -= clip.durations[token++];
      ++pauses;
      on_gaps +=
          std::string_view(" ,.;:\"()-").find(clip.text.tokens[token].text) != std::string::npos;
    }
  }
  REQUIRE(pauses == 36);
  return on_gaps;
}

/// The mean distance, in seconds, of the ends of a synthetic clip's words from the true ones.
double word_error(const Clip& clip, const std::vector<int>& durations, double speed, double delay) {
  std::vector<double> times{delay};
  double frame = -0.5;
  for (int token = 0; token < clip.tokens(); ++token) {
    const bool is_pause = clip.text.tokens[token].kind == Kind::pause;
    if (is_pause) times.push_back(delay + frame * frame_seconds / speed);
    frame += durations[token];
    if (is_pause) times.push_back(delay + frame * frame_seconds / speed);
  }
  const std::vector<Interval> words = words_of(clip);
  REQUIRE(2 * words.size() + 1 == times.size());
  double distance = 0;
  for (std::size_t i = 0; i < words.size(); ++i)
    distance += std::abs(words[i].start - times[2 * i]) + std::abs(words[i].end - times[2 * i + 1]);
  return distance / static_cast<double>(2 * words.size());
}

TEST_CASE_FIXTURE(ChangedCorpus, "aligner: pauses in LJ Speech fall on spaces and punctuation" *
                                     doctest::test_suite("data")) {
  use_ljspeech();
  const int placed = pauses_on_gaps(aligned());
  MESSAGE("of 36 pauses, the aligner places ", placed);
  CHECK(placed >= 34);
  CHECK(report.skipped.empty());
  CHECK(report.warnings.empty());
}

TEST_CASE_FIXTURE(ChangedCorpus, "aligner: words leave out the room tone around three voices" *
                                     doctest::test_suite("data")) {
  use_ljspeech();
  for (std::size_t row = 0; row < entries.size(); ++row)
    rerecord(row, 0.8 + 0.2 * static_cast<double>(row % 3), row % 2 == 0 ? 1 : 0.1F, 0.5);
  int late_or_early = 0;
  for (const Clip& clip : aligned()) {
    INFO(clip.id);
    // LJ Speech's clips start with their speech, and have about 0.1 s after it.
    CHECK(std::abs(words_of(clip).front().start - 0.5) < 0.15);
    late_or_early += std::abs(clip.seconds - words_of(clip).back().end - 0.6) > 0.2;
  }
  CHECK(late_or_early <= 1);  // A faint "s" at the end of a clip can pass for hiss.
  CHECK(report.warnings.empty());
}

TEST_CASE_FIXTURE(ChangedCorpus,
                  "aligner: the synthetic corpus's boundaries are found to within half a window") {
  use_synthetic();
  const std::vector<Clip> clips = aligned();
  CHECK(boundary_error(clips, truth) < 2);
  CHECK(report.warnings.empty());
  CHECK(durations_jsonl(aligned()) == durations_jsonl(clips));
}

TEST_CASE_FIXTURE(ChangedCorpus,
                  "aligner: word times hold with silence at the ends and several voices") {
  use_synthetic();
  Schedule schedule{20};
  bool has_names = false;
  SUBCASE("unnamed") {}
  SUBCASE("named") { has_names = true; }
  SUBCASE("most clips take no part in training") { schedule.seconds = 45; }
  const auto speed = [](std::size_t row) { return 0.96 + 0.04 * static_cast<double>(row % 3); };
  const auto delay = [](std::size_t row) { return 0.4 * static_cast<double>(row % 4); };
  for (std::size_t row = 0; row < entries.size(); ++row) {
    rerecord(row, speed(row), row % 3 == 0 ? 0.02F : 1, delay(row));
    if (has_names) entries[row].speaker = std::to_string(row % 3);
  }
  const std::vector<Clip> clips = aligned(schedule);
  REQUIRE(clips.size() == entries.size());
  for (std::size_t row = 0; row < clips.size(); ++row) {
    const Clip& clip = clips[row];
    INFO(clip.id);
    CHECK(word_error(clip, truth.at(clip.id), speed(row), delay(row)) < 0.04);
    CHECK(std::accumulate(clip.durations.begin(), clip.durations.end(), 0) == clip.frames());
    CHECK(clip.warning == "");
  }
}

TEST_CASE_FIXTURE(ChangedCorpus, "aligner: phonemes align as characters do") {
  use_synthetic();
  for (fasttts::Clip& entry : entries) {
    std::string phonemes;
    for (const char letter : entry.text)
      phonemes += letter < 'a' ? "/ " : std::string{'P', letter, ' '};
    entry.text = phonemes;
  }
  CHECK(boundary_error(aligned({20}, Spelling::phonemes), truth) < 2);
}

TEST_CASE_FIXTURE(ChangedCorpus, "aligner: wrong texts are named, and right ones are not") {
  use_synthetic();
  const std::vector<fasttts::Clip> right = entries;
  entries[0].text.resize(entries[0].text.find(' '));
  entries[1].text += " " + right[2].text + " " + right[3].text;
  std::reverse(entries[4].text.begin(), entries[4].text.end());
  entries[5].text = "...";
  const std::vector<Clip> clips = aligned();
  const auto warning = [&](int row) { return doctest::String(clips[row].warning.c_str()); };
  CHECK(warning(0) == doctest::Contains("its audio seems to say more"));
  CHECK(warning(1) == doctest::Contains("its text seems to say more"));
  CHECK(warning(4) != "");
  CHECK(warning(5) == "its text has no words");
  REQUIRE(report.warnings.size() == 4);
  CHECK(report.warnings[0] == "chords-1: " + clips[0].warning);
  CHECK(clips[4].score < clips[6].score);
}

TEST_CASE_FIXTURE(ChangedCorpus,
                  "aligner: swapped texts of like length are named" * doctest::test_suite("data")) {
  use_ljspeech();
  std::swap(entries[0].text, entries[2].text);
  const std::vector<Clip> clips = aligned();
  CHECK(clips[0].warning != "");
  CHECK(clips[2].warning != "");
  CHECK(report.warnings.size() == 2);
}

TEST_CASE_FIXTURE(
    ChangedCorpus,
    "aligner: each token gets a frame, even if there are no more frames than tokens") {
  const std::string path = test::write_audio(folder / "a.wav", test::tone(2560), sample_rate);
  entries = {{"a", {path}, "ab, 你好 c'd."}};
  const std::vector<Clip> clips = aligned({2});
  CHECK(clips[0].durations == std::vector<int>(11, 1));
  CHECK(std::isfinite(clips[0].score));
  for (const Interval& word : words_of(clips[0])) CHECK(word.start < word.end);
}

}  // namespace
}  // namespace aligner
