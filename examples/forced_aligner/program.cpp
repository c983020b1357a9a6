// Finds when each word of a corpus is spoken, and how many frames each of its tokens lasts.
#include <CLI/CLI.hpp>
#include <cstdio>
#include <fasttts/fasttts.hpp>

#include "common/clip_files.hpp"
#include "common/corpus.hpp"
#include "common/files.hpp"
#include "common/processor.hpp"
#include "forced_aligner/features.hpp"
#include "forced_aligner/fit.hpp"
#include "forced_aligner/output.hpp"
#include "forced_aligner/picture.hpp"
#include "forced_aligner/synthetic.hpp"
#include "forced_aligner/training.hpp"
#include "programs.hpp"

namespace aligner {
namespace {

struct Arguments {
  std::filesystem::path corpus;
  fasttts::CorpusOptions list;
  std::filesystem::path out = "alignments";
  int rounds = 20;
  bool phonemes = false;
  bool textgrids = false;
  bool cpu = false;
};

template <class Where>
void run(Where where, const std::string& processor, Arguments arguments) {
  TrueDurations truth;
  if (arguments.corpus.empty()) {
    truth = write_synthetic_corpus(arguments.out / "synthetic");
    arguments.corpus = arguments.out / "synthetic" / "metadata.csv";
    arguments.list = {"ljspeech"};
  }

  Report report(stderr);
  report.line("Aligning " + arguments.corpus.string() + " on " + processor);
  const std::vector<fasttts::Clip> entries = read_list(arguments.corpus, arguments.list, report);
  prepare_folder(arguments.out);
  std::vector<Clip> clips = load_features(
      where, entries, report, arguments.phonemes ? Spelling::phonemes : Spelling::characters);
  align(where, clips, {arguments.rounds}, report);
  warn_of_misfits(clips, report);

  const std::filesystem::path durations = arguments.out / "durations.jsonl";
  const std::filesystem::path picture = arguments.out / "alignment.png";
  write_file(durations, durations_jsonl(clips));
  write_file(picture, picture_png(clips));
  const std::filesystem::path textgrids = arguments.out / "textgrids";
  if (arguments.textgrids) {
    Report unwritten;  // These clips are still in durations.jsonl, so they do not count as skipped.
    ClipFiles files(unwritten);
    for (const Clip& clip : clips) {
      if (!files.write(textgrids, clip.id, ".TextGrid", textgrid(clip)))
        report.line("Warning: no TextGrid for " + unwritten.skipped.back());
    }
  }
  report.charge("write");

  double seconds = 0;
  for (const Clip& clip : clips) seconds += clip.seconds;
  report.summarize("Aligned", clips.size(), seconds);
  if (!truth.empty()) {
    const double error = boundary_error(clips, truth);
    std::printf("Mean boundary error: %.2f frames (%.1f ms)\n", error,
                error * 1e3 * hop_length / sample_rate);
  }
  std::printf("Wrote %s and %s\n", durations.c_str(), picture.c_str());
  if (arguments.textgrids) std::printf("Wrote TextGrids in %s\n", textgrids.c_str());
}

}  // namespace
}  // namespace aligner

int example::forced_aligner(int argc, const char* const* argv) try {
  aligner::Arguments arguments;
  CLI::App app(
      "Finds the times of the words of a corpus, and the duration of each character or phoneme in "
      "frames of 256 samples at 22,050 Hz.");
  app.add_option("--corpus", arguments.corpus, "The list of clips. Without it, a synthetic one.")
      ->type_name("LIST")
      ->check([](const std::string& path) { return path.empty() ? "the path is empty" : ""; });
  add_list_options(app, arguments.list);
  app.add_option("--out", arguments.out, "Where to write durations.jsonl and alignment.png")
      ->type_name("DIR")
      ->capture_default_str();
  app.add_option("--rounds", arguments.rounds, "The most rounds of training")
      ->check(CLI::Range(1, 10000))
      ->capture_default_str();
  app.add_flag("--phonemes", arguments.phonemes,
               "The texts are phonemes with spaces between them, and \" / \" between words")
      ->needs("--corpus");
  app.add_flag("--textgrids", arguments.textgrids, "Also write textgrids/<id>.TextGrid, for Praat");
  app.add_flag("--cpu", arguments.cpu, "Use the CPU even if there is a GPU");
  CLI11_PARSE(app, argc, argv);
  const bool cpu_only = arguments.cpu || gpu_lacks_cublas();
  on_best_processor(cpu_only, [&](auto where, const std::string& processor) {
    aligner::run(where, processor, arguments);
  });
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "Error: %s\n", error.what());
  return 1;
}
