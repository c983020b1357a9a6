// Baum-Welch training from a flat start, and then the best path through each clip.
#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "common/report.hpp"
#include "forced_aligner/fit.hpp"
#include "forced_aligner/scorer.hpp"

namespace aligner {

/// Training starts with blurred scores and no contexts, so that it does not settle on its first
/// guess. The scores stay far below 1 because neighbouring frames are far from independent.
struct Schedule {
  int rounds;
  double seconds = 3600;  ///< Of audio to train on. The model is too small to gain from more.

  int warm_up() const { return std::min(rounds / 2, 8); }
  bool uses_context(int round) const { return round > warm_up(); }

  float sharpness(int round) const {
    const float progress = static_cast<float>(round - 1) / static_cast<float>(warm_up() + 1);
    return 0.05F * std::pow(3.0F, std::min(progress, 1.0F));
  }
};

/// The sum of the distances, in frames, that the ends of a chain's states moved.
inline double movement(const Statistics& before, const Statistics& after) {
  double shift = 0;
  double moved = 0;
  for (Eigen::Index state = 0; state < after.cols(); ++state) {
    shift += after(channels, state) - before(channels, state);
    moved += std::abs(shift);
  }
  return moved;
}

template <class Where>
class Aligner {
 public:
  Aligner(Where where, std::vector<Clip>& clips, Report& report)
      : where_(where),
        blas_(where),
        report_(report),
        features_(clips),
        chains_(make_chains(clips)),
        statistics_(clips.size()) {}

  /// Stops early once the boundaries have settled.
  void train(const Schedule& schedule) {
    constexpr double settled = 0.02;
    const std::vector<std::size_t> chosen = training_chains(chains_, schedule.seconds);
    const std::vector<Batch> batches = make_batches(chains_, chosen, batch_budget);
    double states = 0;
    for (const std::size_t i : chosen) {
      statistics_[i] = flat_start(chains_[i], features_.of(*chains_[i].clip));
      states += chains_[i].size();
    }
    for (int round = 1; round <= schedule.rounds; ++round) {
      const Model model(chains_, statistics_, schedule.uses_context(round));
      double moved = 0;
      for (std::size_t done = 0; done < batches.size(); ++done) {
        moved += reestimate(model, batches[done], schedule.sharpness(round)) / states;
        report_.progress("Training", done + 1, batches.size());
      }
      // The first round has no boundaries to start from.
      report_.line(
          formatted("Round %2d of %d", round, schedule.rounds) +
          (round > 1 ? formatted(": boundaries moved %.2f frames on average", moved) : ""));
      if (schedule.uses_context(round) && moved < settled) break;
    }
    report_.charge("train");
  }

  /// Sets each clip's times and fit.
  void align() {
    const Model model(chains_, statistics_, true);
    std::vector<std::size_t> all(chains_.size());
    std::iota(all.begin(), all.end(), 0);
    std::size_t done = 0;
    for (const Batch& batch : make_batches(chains_, all, batch_budget)) {
      search(model, batch);
      report_.progress("Aligning", done += batch.chains.size(), chains_.size());
    }
    report_.charge("align");
  }

 private:
  using Space = fasttts::SpaceOf<Where>;

  /// A GPU needs many clips at once to be busy. A CPU is faster with memory that it has just used.
  static constexpr std::int64_t batch_budget =
      std::is_same_v<Space, fasttts::Host> ? 1 << 22 : 1 << 25;

  /// Replaces the batch's statistics, and returns their `movement`.
  double reestimate(const Model& model, const Batch& batch, float sharpness) {
    Scorer scorer(where_, blas_, batch, sharpness);
    for (int item = 0; item < batch.size(); ++item) {
      const std::size_t chain = batch.chains[item];
      scorer.set(item, features_.of(*chains_[chain].clip), model.means(chain));
    }
    std::vector<Statistics> found = scorer.expected_statistics();
    double moved = 0;
    for (int item = 0; item < batch.size(); ++item) {
      moved += movement(statistics_[batch.chains[item]], found[item]);
      statistics_[batch.chains[item]] = std::move(found[item]);
    }
    return moved;
  }

  void search(const Model& model, const Batch& batch) {
    Scorer scorer(where_, blas_, batch, 1);
    std::vector<Frames> frames;
    std::vector<Frames> means;
    for (int item = 0; item < batch.size(); ++item) {
      frames.push_back(features_.of(*chains_[batch.chains[item]].clip));
      means.push_back(model.means(batch.chains[item]));
      scorer.set(item, frames[item], means[item]);
    }
    std::vector<Path> paths = scorer.best_paths();

    // The silence of a clip that was not trained on is known only from this first path.
    bool is_final = true;
    for (int item = 0; item < batch.size(); ++item) {
      const std::size_t chain = batch.chains[item];
      if (statistics_[chain].size() > 0) continue;
      adapt_silence(chains_[chain], statistics_of(paths[item], frames[item]), means[item]);
      scorer.set(item, frames[item], means[item]);
      is_final = false;
    }
    if (!is_final) paths = scorer.best_paths();

    for (int item = 0; item < batch.size(); ++item) {
      const std::size_t chain = batch.chains[item];
      set_times(chains_[chain], paths[item]);
      set_fit(chains_[chain], paths[item], frames[item], means[item], model.common_sounds(chain));
    }
  }

  Where where_;
  fasttts::Blas<Space> blas_;
  Report& report_;
  Features features_;
  std::vector<Chain> chains_;
  std::vector<Statistics> statistics_;
};

/// Trains on the clips, and sets their times and fit.
template <class Where>
void align(Where where, std::vector<Clip>& clips, const Schedule& schedule, Report& report) {
  Aligner aligner(where, clips, report);
  aligner.train(schedule);
  aligner.align();
}

}  // namespace aligner
