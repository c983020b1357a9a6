// The lists and recordings that people bring to the forced aligner.
#include <doctest/doctest.h>

#include "common/corpus.hpp"
#include "common/files.hpp"
#include "common/text.hpp"
#include "forced_aligner/features.hpp"
#include "forced_aligner/output.hpp"
#include "support/audio.hpp"
#include "support/data.hpp"

namespace aligner {
namespace {

using doctest::Contains;

struct Corpus {
  test::TemporaryFolder folder;
  Report report;

  std::vector<fasttts::Clip> read(const std::string& list) {
    write_file(folder / "list", list);
    return read_list(folder / "list", {"ljspeech"}, report);
  }

  /// A second of a tone.
  std::filesystem::path add(const std::string& id, float amplitude) const {
    return test::write_audio(folder / "wavs" / (id + ".wav"), test::tone(sample_rate, amplitude),
                             sample_rate);
  }

  void expect_skipped(const std::vector<const char*>& messages) const {
    REQUIRE(report.skipped.size() == messages.size());
    for (std::size_t i = 0; i < messages.size(); ++i) {
      CHECK(doctest::String(report.skipped[i].c_str()) == Contains(messages[i]));
    }
  }
};

TEST_CASE_FIXTURE(Corpus, "aligner: a bad row is skipped, and a bad list is an error") {
  CHECK(read("title\na|x\na|y\nb|1|2|3\n").size() == 1);
  expect_skipped(
      {"list:1: it has no text", "list:4: it has 4 columns", "a: an earlier row has the same id"});
  CHECK_THROWS_WITH(read("\n"), Contains("has no clips"));
  CHECK_THROWS_WITH(load_features(fasttts::Cpu{}, read("a|x"), report), Contains("no clip"));
}

TEST_CASE_FIXTURE(Corpus, "aligner: an unusable clip is named with the reason") {
  add("good", 0.5);
  add("wordy", 0.5);
  add("silent", 0);
  add("nan", NAN);
  std::filesystem::resize_file(add("cut", 0.5), 9000);
  write_file(add("text", 0.5), "This is not audio.");
  const std::vector<Clip> clips = load_features(
      fasttts::Cpu{},
      read("absent|a\ncut|a\ntext|a\nwordy|" + std::string(88, 'a') + "\nsilent|a\nnan|a\ngood|a"),
      report);
  REQUIRE(clips.size() == 1);
  CHECK(clips[0].id == "good");
  expect_skipped({"absent.wav does not exist", "cut.wav is shorter than its header says",
                  "text.wav cannot be decoded", "wordy: 88 characters and 87 frames",
                  "nan.wav has samples that are NaN", "silent: it is silent"});
}

TEST_CASE("aligner: text stays text in durations.jsonl") {
  Clip clip;
  clip.id = "a\"b";
  clip.tokens = U"É\\";
  clip.durations = {3, 1};
  CHECK(durations_jsonl({clip}) == R"({"id":"a\"b","tokens":["É","\\"],"durations":[3,1]})"
                                   "\n");
  CHECK(from_utf8("aé你😀") == U"aé你😀");
  CHECK(to_utf8(U"aé你😀") == "aé你😀");
  CHECK(sound_of(U'É') == U'é');
  CHECK(sound_of(U'\u2014') == gap);
  CHECK(sound_of(U'\u02c8') != gap);
}

}  // namespace
}  // namespace aligner
