// One rank's run: the loader, the loop, the log and the checkpoints.
#pragma once

#include <cstdio>
#include <filesystem>

#include "common/corpus.hpp"
#include "common/text.hpp"
#include "train_aligner/checkpoint.hpp"
#include "train_aligner/trainer.hpp"

namespace trainer {

struct Arguments {
  std::filesystem::path corpus;
  fasttts::CorpusOptions list;
  std::filesystem::path out = "aligner";
  Index steps = 200;
  Index log_every = 20;
  Index save_every = 100;
  double batch_seconds = 60;
  Settings settings{};
  bool trace = false;
  bool next_epoch = false;
};

/// A character's sound is its symbol. Those beyond ASCII share the symbols by their remainders.
inline std::vector<Index> tokens_of(const std::string& text) {
  std::vector<Index> tokens;
  for (const char32_t character : example::squeeze_spaces(example::from_utf8(text)))
    tokens.push_back(example::sound_of(character) % symbols);
  return tokens;
}

template <class Where>
class Run {
  using Space = fasttts::SpaceOf<Where>;

 public:
  Run(Where where, fasttts::Communicator<Space>& world, const Arguments& arguments)
      : where_(where),
        world_(world),
        arguments_(arguments),
        report_(world.rank() == 0 ? stderr : nullptr),
        loader_(make_loader(example::read_list(arguments.corpus, arguments.list, report_))),
        trainer_(where, world, loader_.plan().shapes(), arguments.settings) {
    for (const auto& clip : loader_.excluded()) report_.skip("a clip", clip.reason);
    report_skipped(report_);
    if (const auto checkpoint = load(path(), 3 * Trainer<Where>::parameter_count)) {
      trainer_.restore(checkpoint->state);
      resume(checkpoint->loader);
      taken_ = checkpoint->steps;
      report_.line("Resuming " + path().string() + " after step " + std::to_string(taken_));
    }
  }

  void step() {
    std::optional<fasttts::Batch<Space>> batch = loader_.next(where_);
    if (!batch) batch = loader_.next(where_);  // That was the end of an epoch.
    lap(fasttts::Phase::data);
    trainer_.compute(*batch, taken_);
    lap(fasttts::Phase::compute);
    trainer_.reduce();
    lap(fasttts::Phase::all_reduce);
    trainer_.update(taken_++);
    lap(fasttts::Phase::compute);

    const bool is_last = taken_ == arguments_.steps;
    if (taken_ == 1 || taken_ % arguments_.log_every == 0 || is_last) log();
    if (taken_ % arguments_.save_every == 0 || is_last) save_checkpoint();
    lap(fasttts::Phase::other);
    const auto& lengths = batch->host_lengths;
    timer_.end_step(std::accumulate(lengths.begin(), lengths.end(), 0.0) / sample_rate);
  }

  void finish() {
    timer_.restart();
    while (taken_ < arguments_.steps) step();
    if (arguments_.trace) {
      const std::string name = "trace-" + std::to_string(world_.rank()) + ".json";
      timer_.write_chrome_trace(arguments_.out / name, world_.rank());
    }
    const fasttts::StepTimes& times = timer_.times();
    if (world_.rank() > 0 || times.steps == 0) return;
    const auto percent = [&](double seconds) { return 100 * seconds / times.seconds(); };
    std::printf("%.0f audio-seconds per second on rank 0: ", times.audio_seconds_per_second());
    std::printf("%.0f%% data, %.0f%% computing, %.0f%% all-reduce\nWrote %s\n",
                percent(times.data_seconds), percent(times.compute_seconds),
                percent(times.all_reduce_seconds), path().c_str());
  }

 private:
  std::filesystem::path path() const { return arguments_.out / "checkpoint"; }

  fasttts::Loader<Space> make_loader(const std::vector<fasttts::Clip>& clips) const {
    fasttts::LoaderOptions options{sample_rate, arguments_.batch_seconds, 0, world_.rank(),
                                   world_.size()};
    options.on_error = fasttts::OnError::skip;
    std::vector<std::vector<Index>> tokens;
    tokens.reserve(clips.size());
    for (const fasttts::Clip& clip : clips) tokens.push_back(tokens_of(clip.text));
    if (std::all_of(tokens.begin(), tokens.end(), [](const auto& ids) { return ids.empty(); }))
      throw std::runtime_error("no clip in the corpus has a text");
    return {where_, clips, options, std::move(tokens)};
  }

  void resume(const fasttts::LoaderState& state) {
    try {
      loader_.restore(state);
    } catch (const fasttts::Error&) {
      if (!arguments_.next_epoch) {
        throw std::runtime_error(path().string() +
                                 " is from within an epoch, and the corpus, --batch-seconds or the "
                                 "number of ranks has changed. Go back to those, or add "
                                 "--next-epoch to leave out the rest of that epoch");
      }
      loader_.restore({state.seed, state.epoch + 1});
    }
  }

  /// A trace is worth the waits that make a GPU's laps true.
  void lap(fasttts::Phase phase) {
    if (arguments_.trace) fasttts::synchronize(where_);
    timer_.lap(phase);
  }

  void report_skipped(example::Report& report) {
    for (; reported_ < loader_.skipped().size(); ++reported_)
      report.skip("a clip", loader_.skipped()[reported_].reason);
  }

  void log() {
    const Outcome outcome = trainer_.outcome();
    example::Report own(stderr);  // Only this rank knows of a fault that it met in decoding.
    report_skipped(own);
    if (outcome.frames == 0)
      throw std::runtime_error(
          "no clip of a step can be aligned: each needs a text, and a frame for each character");
    if (world_.rank() > 0) return;
    std::printf("step %ld: loss %.4f", taken_, outcome.loss);
    if (outcome.unaligned_clips > 0)
      std::printf(", without %ld clips that cannot be aligned", outcome.unaligned_clips);
    std::printf("\n");
    std::fflush(stdout);
  }

  void save_checkpoint() {
    world_.synchronize();  // It throws if a step's gradients were not fully reduced.
    if (world_.rank() == 0) save(path(), {taken_, loader_.state(), trainer_.state()});
  }

  Where where_;
  fasttts::Communicator<Space>& world_;
  Arguments arguments_;
  example::Report report_;
  fasttts::Loader<Space> loader_;
  Trainer<Where> trainer_;
  fasttts::StepTimer timer_;
  Index taken_ = 0;
  std::size_t reported_ = 0;
};

}  // namespace trainer
