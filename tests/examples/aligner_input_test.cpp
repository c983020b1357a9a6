// The lists and recordings that people bring to the forced aligner.
#include <doctest/doctest.h>

#include <sndfile.hh>

#include "common/corpus.hpp"
#include "common/files.hpp"
#include "common/text.hpp"
#include "forced_aligner/features.hpp"
#include "forced_aligner/output.hpp"
#include "support/data.hpp"

namespace aligner {
namespace {

using doctest::Contains;

struct Corpus {
  test::TemporaryFolder folder;
  Report report;

  std::vector<Entry> read(const std::string& list) {
    write_file(folder / "list", list);
    return read_ljspeech(folder / "list", report);
  }

  /// A second of a 440 Hz tone, in the first channel only.
  std::filesystem::path add(const std::string& id, float amplitude, int rate = sample_rate,
                            int width = 1, int format = SF_FORMAT_WAV | SF_FORMAT_FLOAT) const {
    Eigen::ArrayXXf frames = Eigen::ArrayXXf::Zero(width, rate);
    frames.row(0) = amplitude * Eigen::ArrayXf::LinSpaced(rate, 0, 2 * EIGEN_PI * 440).sin();
    prepare_folder(folder / "wavs");
    std::filesystem::path path = folder / "wavs" / (id + ".wav");
    SndfileHandle(path.string(), SFM_WRITE, format, width, rate).writef(frames.data(), rate);
    return path;
  }

  void expect_skipped(const std::vector<const char*>& messages) const {
    REQUIRE(report.skipped.size() == messages.size());
    for (std::size_t i = 0; i < messages.size(); ++i) {
      CHECK(doctest::String(report.skipped[i].c_str()) == Contains(messages[i]));
    }
  }
};

TEST_CASE_FIXTURE(Corpus, "aligner: a list reads the same however it was saved") {
  const std::u16string wide = u"\ufeffa|1|\"Où\", one\r\nb|two\r\n";
  const std::string lists[] = {
      "a|1|\"Où\", one\nb|two\n",
      "\xef\xbb\xbf"
      "a|1|\"Où\", one\r\n\r\nb|two",
      " a | 1 | \"Où\",  one \r||\rb|two|\r",
      std::string(reinterpret_cast<const char*>(wide.data()), 2 * wide.size())};
  for (const std::string& list : lists) {
    const std::vector<Entry> clips = read(list);
    REQUIRE(clips.size() == 2);
    CHECK(clips[0].audio == folder / "wavs/a.wav");
    CHECK(to_utf8(clips[0].tokens) == "\"Où\", one");
    CHECK(to_utf8(clips[1].tokens) == "two");
  }
  expect_skipped({});
}

TEST_CASE_FIXTURE(Corpus, "aligner: a bad row is skipped, and a bad list is an error") {
  CHECK(read("title\na|x\na|y\nb|1|2|3\n").size() == 1);
  expect_skipped(
      {"line 1: it has no text", "line 3: a is also on line 2", "line 4: it has 4 columns"});
  CHECK_THROWS_WITH(read("\n"), Contains("has no rows"));
  CHECK_THROWS_WITH(read("a|x\nb|caf\xe9\n"), Contains("line 2 is not UTF-8"));
  CHECK_THROWS_WITH(read_ljspeech(folder / "absent", report), Contains("No such file"));
  CHECK_THROWS_WITH(read_ljspeech(folder / ".", report), Contains("it is a folder"));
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
                  "silent: it is silent", "nan: its samples include NaN"});
}

TEST_CASE_FIXTURE(Corpus, "aligner: stereo FLAC at another rate is mixed down and resampled") {
  const std::vector<float> plain = read_audio(add("plain", 0.25), sample_rate);
  const std::vector<float> odd =
      read_audio(add("odd", 0.5, 48000, 2, SF_FORMAT_FLAC | SF_FORMAT_PCM_24), sample_rate);
  REQUIRE(odd.size() == plain.size());
  for (int n = 500; n < 600; ++n) CHECK(std::abs(odd[n] - plain[n]) < 2e-3);
}

TEST_CASE("aligner: text stays text in durations.jsonl") {
  Clip clip;
  clip.id = "a\"b";
  clip.tokens = U"É\\";
  clip.durations = {3, 1};
  CHECK(durations_jsonl({clip}) == R"({"id":"a\"b","tokens":["É","\\"],"durations":[3,1]})"
                                   "\n");
  CHECK(sound_of(U'É') == U'é');
  CHECK(sound_of(U'\u2014') == gap);
  CHECK(sound_of(U'\u02c8') != gap);
}

}  // namespace
}  // namespace aligner
