// The forced aligner's pipeline on the emulator or a GPU, against the same pipeline on the CPU.
#include "common/corpus.hpp"
#include "forced_aligner/features.hpp"
#include "forced_aligner/synthetic.hpp"
#include "forced_aligner/training.hpp"
#include "support/backend.hpp"
#include "support/data.hpp"

namespace aligner {
namespace {

void compare_pipelines(const std::filesystem::path& list) {
  const auto run = [&](auto where) {
    Report report;
    std::vector<fasttts::Clip> entries = read_list(list, {}, report);
    entries.resize(pictured_clips);
    std::vector<Clip> clips = load_features(where, entries, report);
    align(where, clips, {2}, report);
    return clips;
  };
  const std::vector<Clip> expected = run(fasttts::Cpu{});
  const std::vector<Clip> actual = run(test::where());
  REQUIRE(actual.size() == pictured_clips);
  for (std::size_t item = 0; item < pictured_clips; ++item) {
    const Eigen::ArrayXXf error = (actual[item].mel - expected[item].mel).array().abs();
    CHECK(error.maxCoeff<Eigen::PropagateNaN>() <= 2e-3);
    CHECK(error.mean() <= 1e-5);
    CHECK(actual[item].durations == expected[item].durations);
    CHECK(std::abs(actual[item].score - expected[item].score) <= 1e-3);
  }
}

TEST_CASE("aligner: CUDA matches the CPU on synthetic clips") {
  const test::TemporaryFolder folder;
  write_synthetic_corpus(folder / "corpus");
  compare_pipelines(folder / "corpus/metadata.csv");
}

TEST_CASE("aligner: CUDA matches the CPU on LJ Speech" * doctest::test_suite("data")) {
  compare_pipelines(test::data_folder() / "ljspeech/metadata.csv");
}

}  // namespace
}  // namespace aligner
