// A trainer made of all five parts of FastTTS, on a GPU or the CPU, and on any number of ranks:
//
//     train_aligner --corpus LJSpeech-1.1/metadata.csv --ranks 2
//
// Run it again, and it goes on from its checkpoint.
#include <CLI/CLI.hpp>
#include <fasttts/gradients/gloo.hpp>
#include <fasttts/gradients/nccl.hpp>
#include <thread>

#include "common/files.hpp"
#include "common/processor.hpp"
#include "common/ranks.hpp"
#include "forced_aligner/synthetic.hpp"
#include "train_aligner/training.hpp"

namespace trainer {
namespace {

template <class Space>
std::unique_ptr<fasttts::Communicator<Space>> meet(const fasttts::Rendezvous& rendezvous) {
  constexpr bool on_host = std::is_same_v<Space, fasttts::Host>;
  if (rendezvous.ranks.size == 1) return std::make_unique<fasttts::SingleProcess<Space>>();
#ifdef FASTTTS_HAS_GLOO
  if constexpr (on_host) return fasttts::gloo_communicator(rendezvous);
#endif
#ifdef FASTTTS_HAS_NCCL
  if constexpr (!on_host) return fasttts::nccl_communicator(rendezvous);
#endif
  throw std::runtime_error(std::string("several ranks need a build with ") +
                           (on_host ? "Gloo" : "NCCL, or --cpu"));
}

/// The ranks that we start share the cores. A launcher gives each of its own some.
fasttts::Cpu share_of(fasttts::Cpu where, const fasttts::Ranks& ranks, bool launched) {
  if (launched || ranks.size == 1) return where;
  return {std::max(1, static_cast<int>(std::thread::hardware_concurrency()) / ranks.size)};
}

#ifdef FASTTTS_HAS_CUDA
fasttts::Cuda share_of(fasttts::Cuda where, const fasttts::Ranks& ranks, bool launched) {
  if (launched && fasttts::cuda_device_count() == 1) return where;  // It shows each only its own.
  if (ranks.local_rank >= fasttts::cuda_device_count())
    throw std::runtime_error("there are more ranks than GPUs: use fewer, or --cpu");
  choose_gpu(ranks.local_rank);
  return where;
}
#endif

void train(const fasttts::Rendezvous& rendezvous, const Arguments& arguments, bool cpu) {
  example::on_best_processor(cpu, [&](auto any, const std::string& processor) {
    const auto where = share_of(any, rendezvous.ranks, fasttts::Ranks::from_environment().size > 1);
    const auto world = meet<fasttts::SpaceOf<decltype(any)>>(rendezvous);
    if (world->rank() == 0)
      std::fprintf(stderr, "Training on %s; ranks: %d\n", processor.c_str(), world->size());
    Run(where, *world, arguments).finish();
  });
}

}  // namespace
}  // namespace trainer

int main(int argc, char** argv) try {
  trainer::Arguments arguments;
  int ranks = 1;
  bool cpu = false;
  CLI::App app("Trains a small model that aligns characters with mel frames.");
  app.option_defaults()->always_capture_default();
  app.add_option("--corpus", arguments.corpus, "The list of clips. Without it, a synthetic one.")
      ->type_name("LIST")
      ->check([](const std::string& path) { return path.empty() ? "the path is empty" : ""; });
  example::add_list_options(app, arguments.list);
  app.add_option("--out", arguments.out,
                 "Where the checkpoint is kept, and a launcher's ranks meet")
      ->type_name("DIR");
  const CLI::Range count(1, 1 << 30);
  app.add_option("--steps", arguments.steps, "In all, with earlier runs'")->check(count);
  app.add_option("--log-every", arguments.log_every, "In steps")->check(count);
  app.add_option("--save-every", arguments.save_every, "In steps")->check(count);
  app.add_option("--batch-seconds", arguments.batch_seconds, "The most audio in a rank's batch");
  app.add_option("--ranks", ranks, "How many to start on this machine")->check(CLI::Range(1, 256));
  app.add_flag("--cpu", cpu, "Use the CPU even if there is a GPU");
  app.add_flag("--next-epoch", arguments.next_epoch,
               "If the checkpoint's epoch had other batches, leave out the rest of it");
  app.add_flag("--trace", arguments.trace, "Write trace-RANK.json, for Perfetto");
  CLI11_PARSE(app, argc, argv);

  const fasttts::Ranks launched = fasttts::Ranks::from_environment();
  if (launched.size > 1 && (ranks > 1 || arguments.corpus.empty()))
    throw std::runtime_error("under a launcher, give --corpus and leave out --ranks");
  example::prepare_folder(arguments.out);
  if (arguments.corpus.empty()) {
    aligner::write_synthetic_corpus(arguments.out / "synthetic");
    arguments.corpus = arguments.out / "synthetic" / "metadata.csv";
    arguments.list = {"ljspeech"};
  }
  const auto train = [&](const fasttts::Rendezvous& own) { trainer::train(own, arguments, cpu); };
  return ranks > 1 ? example::run_local_ranks(ranks, train)
                   : example::run_rank({launched, arguments.out / "ranks"}, train);
} catch (const std::exception& error) {
  std::fprintf(stderr, "Error: %s\n", error.what());
  return 1;
}
