// The lists and recordings that people bring to the forced aligner.
#include <doctest/doctest.h>

#include "common/clip_files.hpp"
#include "common/corpus.hpp"
#include "common/files.hpp"
#include "common/text.hpp"
#include "forced_aligner/batches.hpp"
#include "forced_aligner/features.hpp"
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

TEST_CASE("aligner: a long recording never shares a batch with short ones") {
  Recordings batch(1000);
  const std::vector<float> brief(10);
  const std::vector<float> lengthy(2000);
  for (int i = 0; i < 9; ++i) batch.add(brief);
  CHECK(batch.has_room_for(std::vector<float>(100)));
  CHECK_FALSE(batch.has_room_for(std::vector<float>(101)));
  batch.clear();
  CHECK(batch.has_room_for(lengthy));
  batch.add(lengthy);
  CHECK_FALSE(batch.has_room_for(brief));
}

TEST_CASE("aligner: a long clip is searched alone, and trained on only if there is little else") {
  std::vector<Clip> clips(101);
  for (Clip& clip : clips) {
    const bool is_long = &clip == &clips[50];
    clip.seconds = is_long ? 200 : 1;
    clip.cepstra.resize(cepstra, static_cast<int>(clip.seconds / frame_seconds));
    clip.text = transcribe(std::string(is_long ? 3000 : 15, 'a'), Spelling::characters);
  }
  clips[70].text = transcribe("z", Spelling::characters);
  std::vector<Chain> chains = make_chains(clips);
  const std::vector<Batch> batches = make_batches(chains, {49, 50, 51}, 1 << 22);
  REQUIRE(batches.size() == 2);
  CHECK(batches[1].chains == std::vector<std::size_t>{50});
  CHECK(training_chains(chains, 3600).size() == 100);

  chains.erase(chains.begin(), chains.begin() + 50);
  CHECK(training_chains(chains, 3600).size() == 51);
  const std::vector<std::size_t> few = training_chains(chains, 5);
  CHECK(few.size() < 10);
  CHECK(std::count(few.begin(), few.end(), 20) == 1);  // It has the only "z".
}

TEST_CASE("aligner: a speaker's mean is removed, and with no name a clip's own") {
  std::vector<Clip> clips(4);
  for (int i = 0; i < 4; ++i) {
    clips[i].speaker = i < 2 ? "anna" : "";
    clips[i].cepstra.setConstant(cepstra, 20000, static_cast<float>(2 * i));
    clips[i].cepstra.leftCols(10000).setConstant(-50);
    clips[i].loud.resize(10000, false);
    clips[i].loud.resize(20000, true);
  }
  normalize(clips);
  const float expected[] = {-1, 1, 0, 0};
  for (int i = 0; i < 4; ++i) CHECK(std::abs(clips[i].cepstra(3, 15000) - expected[i]) < 0.01);
}

TEST_CASE_FIXTURE(Corpus,
                  "examples: a clip's file stays in its folder, and never replaces another's") {
  ClipFiles files(report);
  const auto write = [&](const std::string& id) {
    return files.write(folder / "out", id, ".x", id);
  };
  test::write_bytes(folder / "out/a/b.x", "from an earlier run");
  std::filesystem::create_directory_symlink("a", folder / "out/link");
  CHECK(write("a/b"));
  CHECK(write("a..b"));
  for (const std::string& id : std::vector<std::string>{"a//b",
                                                        "./a/b",
                                                        "link/b",
                                                        "../c",
                                                        "a/../../c",
                                                        folder / "c",
                                                        "a/b.x/c",
                                                        std::string(300, 'n'),
                                                        {"..\0/c", 5}})
    CHECK_FALSE(write(id));
  CHECK(test::bytes_of(folder / "out/a/b.x") == "a/b");
  CHECK_FALSE(std::filesystem::exists(folder / "c.x"));
  expect_skipped({"the file of a/b", "the file of a/b", "the file of a/b", "outside", "outside",
                  "outside", "Not a directory", "too long", ".."});
}

TEST_CASE("examples: text is read as Unicode") {
  CHECK(from_utf8("aé你😀") == U"aé你😀");
  CHECK(to_utf8(U"aé你😀") == "aé你😀");
  CHECK(sound_of(U'É') == U'é');
  CHECK(sound_of(U'\u2014') == gap);
  CHECK(sound_of(U'\u02c8') != gap);
}

}  // namespace
}  // namespace aligner
