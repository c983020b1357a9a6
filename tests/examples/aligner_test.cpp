// The forced aligner's pipeline on the CPU.
#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#include <doctest/doctest.h>

#include <numeric>

#include "common/corpus.hpp"
#include "common/text.hpp"
#include "forced_aligner/features.hpp"
#include "forced_aligner/synthetic.hpp"
#include "forced_aligner/training.hpp"
#include "support/data.hpp"

namespace aligner {
namespace {

std::vector<Clip> load(const std::filesystem::path& list, Report& report) {
  std::vector<Clip> clips = load_features(fasttts::Cpu{}, read_list(list, {}, report), report);
  CHECK(report.skipped.empty());
  for (Clip& clip : clips) split_evenly(clip);
  return clips;
}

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
      on_gaps += std::u32string_view(U" ,.;:\"()-").find(clip.tokens[token]) != std::string::npos;
    }
  }
  REQUIRE(pauses == 36);
  return on_gaps;
}

TEST_CASE("aligner: pauses in LJ Speech fall on spaces and punctuation" *
          doctest::test_suite("data")) {
  Report report;
  std::vector<Clip> clips = load(test::data_folder() / "ljspeech/metadata.csv", report);
  const int before = pauses_on_gaps(clips);
  train(fasttts::Cpu{}, clips, 20, report);
  const int after = pauses_on_gaps(clips);
  MESSAGE("of 36 pauses, an even split places ", before, " and the aligner ", after);
  CHECK(before < 12);
  CHECK(after >= 32);
}

TEST_CASE("aligner: the synthetic corpus's boundaries are found to within half a window") {
  const test::TemporaryFolder folder;
  const TrueDurations truth = write_synthetic_corpus(folder / "corpus");
  Report report;
  std::vector<Clip> clips = load(folder / "corpus/metadata.csv", report);
  CHECK(boundary_error(clips, truth) > 5);
  train(fasttts::Cpu{}, clips, 20, report);
  CHECK(boundary_error(clips, truth) < 2);
}

}  // namespace
}  // namespace aligner
