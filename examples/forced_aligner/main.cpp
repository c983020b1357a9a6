// Finds how many frames each character of a corpus lasts, as FastSpeech needs to know.
#include <CLI/CLI.hpp>
#include <cstdio>
#include <fasttts/fasttts.hpp>

#include "forced_aligner/corpus.hpp"
#include "forced_aligner/features.hpp"
#include "forced_aligner/output.hpp"
#include "forced_aligner/picture.hpp"
#include "forced_aligner/synthetic.hpp"
#include "forced_aligner/training.hpp"

namespace aligner {
namespace {

struct Arguments {
  std::filesystem::path corpus;
  std::filesystem::path out = "alignments";
  int rounds = 20;
  bool cpu = false;
};

void print_times(const std::vector<Clip>& clips, const Report& report) {
  double audio = 0;
  double total = 0;
  for (const Clip& clip : clips) audio += clip.seconds;
  for (const auto& [stage, seconds] : report.stages) {
    std::printf("  %-9s %8.3f s\n", stage.c_str(), seconds);
    total += seconds;
  }
  std::printf("Aligned %zu clips and skipped %zu: %.1f s of audio in %.2f s, ", clips.size(),
              report.skipped.size(), audio, total);
  std::printf("%.0f audio-seconds per second\n", audio / total);
}

template <class Where>
void run(Where where, const std::string& processor, Arguments arguments) {
  TrueDurations truth;
  if (arguments.corpus.empty()) {
    truth = write_synthetic_corpus(arguments.out / "synthetic");
    arguments.corpus = arguments.out / "synthetic" / "metadata.csv";
  }

  Report report(stderr);
  report.line("Aligning " + arguments.corpus.string() + " on " + processor);
  std::vector<Clip> clips = read_ljspeech(arguments.corpus, report);
  prepare_folder(arguments.out);
  clips = load_features(where, std::move(clips), report);
  train(where, clips, arguments.rounds, report);

  const std::filesystem::path durations = arguments.out / "durations.jsonl";
  const std::filesystem::path picture = arguments.out / "alignment.png";
  write_file(durations, durations_jsonl(clips));
  write_file(picture, picture_png(clips));
  report.charge("write");

  print_times(clips, report);
  if (!truth.empty()) {
    const double error = boundary_error(clips, truth);
    std::printf("Mean boundary error: %.2f frames (%.1f ms)\n", error,
                error * 1e3 * hop_length / sample_rate);
  }
  std::printf("Wrote %s and %s\n", durations.c_str(), picture.c_str());
}

void run(const Arguments& arguments) {
#ifdef FASTTTS_HAS_CUDA
  if (!arguments.cpu && fasttts::cuda_device_count() > 0) {
    return run(fasttts::Cuda{}, fasttts::cuda_device_name(), arguments);
  }
#endif
  run(fasttts::Cpu{}, std::string("the CPU, with ") + fasttts::simd_target(), arguments);
}

}  // namespace
}  // namespace aligner

int main(int argc, char** argv) try {
  aligner::Arguments arguments;
  CLI::App app(
      "Finds the duration of each character of a corpus, in frames of 256 samples at 22,050 Hz.");
  app.add_option("--corpus", arguments.corpus, "The list of clips. Without it, a synthetic one.")
      ->type_name("LIST")
      ->check([](const std::string& path) { return path.empty() ? "the path is empty" : ""; });
  app.add_option("--format", "The list's format")->check(CLI::IsMember({"ljspeech"}));
  app.add_option("--out", arguments.out, "Where to write durations.jsonl and alignment.png")
      ->type_name("DIR")
      ->capture_default_str();
  app.add_option("--rounds", arguments.rounds, "The most rounds of training")
      ->check(CLI::Range(1, 10000))
      ->capture_default_str();
  app.add_flag("--cpu", arguments.cpu, "Use the CPU even if there is a GPU");
  CLI11_PARSE(app, argc, argv);
  aligner::run(arguments);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "Error: %s\n", error.what());
  return 1;
}
