// Writes a corpus's features as .npy files, for trainers that load them precomputed.
#include <CLI/CLI.hpp>
#include <cstdio>

#include "common/files.hpp"
#include "common/processor.hpp"
#include "extract_features/extractor.hpp"
#include "programs.hpp"

int example::extract_features(int argc, const char* const* argv) try {
  std::filesystem::path corpus;
  fasttts::CorpusOptions list;
  std::string recipe;
  std::vector<std::string> features{"mel"};
  bool cpu = false;
  Extraction job{{}, {}, false, "features"};

  CLI::App app(
      "Writes OUT/<feature>/<id>.npy for each clip of a corpus, as float32 [frames, channels].");
  app.add_option("--corpus", corpus, "The list of clips")->type_name("LIST")->required();
  add_list_options(app, list);
  app.add_option("--recipe", recipe, "The trainer whose features to compute, such as tacotron")
      ->required();
  app.add_option("--features", features, "Which to write, with commas between")
      ->delimiter(',')
      ->check(CLI::IsMember({"mel", "linear", "mfcc"}))
      ->capture_default_str();
  app.add_option("--out", job.out, "Where to write")->type_name("DIR")->capture_default_str();
  app.add_flag("--channels-first", job.channels_first, "Write [channels, frames]");
  app.add_flag("--cpu", cpu, "Use the CPU even if there is a GPU");
  CLI11_PARSE(app, argc, argv);

  job.options = fasttts::MelOptions::recipe(recipe);
  job.features = {features.begin(), features.end()};
  if (job.features.count("mfcc") > 0 && job.options.n_mfcc == 0)
    throw std::runtime_error("the recipe " + recipe + " has no MFCCs");
  Report report(stderr);
  const std::vector<fasttts::Clip> entries = read_list(corpus, list, report);
  prepare_folder(job.out);
  on_best_processor(cpu, [&](auto where, const std::string& processor) {
    report.line("Extracting " + corpus.string() + " on " + processor);
    Extractor extractor(where, job, report);
    const std::size_t written = extractor.run(entries);
    if (written == 0) throw std::runtime_error("no clip in the corpus is usable");
    report.summarize("Extracted", written, extractor.seconds);
  });
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "Error: %s\n", error.what());
  return 1;
}
