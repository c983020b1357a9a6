#include "forced_aligner/model.hpp"

#include <algorithm>
#include <numeric>
#include <set>

namespace aligner {
namespace {

constexpr double quiet_share = 0.08;
constexpr std::size_t most_common_sounds = 128;

// A rare sound stays near the mean of all speech, which is zero, and a rare context near its sound.
constexpr double sound_prior_frames = 5;
constexpr double context_prior_frames = 10;
constexpr float silence_prior_frames = 20;

/// A clip that is more than this share of the training frames cannot be left out.
constexpr double largest_share_left_out = 0.5;

/// The statistics of the quietest of the frames from `start` up to `end`.
Statistics quietest(const Frames& frames, Eigen::Index start, Eigen::Index end) {
  std::vector<Eigen::Index> order(end - start);
  std::iota(order.begin(), order.end(), start);
  std::stable_sort(order.begin(), order.end(), [&](Eigen::Index a, Eigen::Index b) {
    return frames(0, a) < frames(0, b);  // Channel 0 is loudness.
  });
  order.resize(1 + static_cast<std::size_t>(quiet_share * static_cast<double>(order.size())));
  Statistics sum = Statistics::Zero(channels + 1, 1);
  for (const Eigen::Index frame : order) sum.topRows<channels>() += frames.col(frame);
  sum(channels, 0) = static_cast<float>(order.size());
  return sum;
}

}  // namespace

Statistics flat_start(const Chain& chain, const Frames& frames) {
  Statistics statistics = Statistics::Zero(channels + 1, chain.size());
  statistics.col(0) = quietest(frames, 0, frames.cols());
  const auto first_pause = std::find_if(chain.states.begin(), chain.states.end(),
                                        [](const State& state) { return state.sound == pause; });
  if (first_pause != chain.states.end()) {
    const std::vector<bool>& loud = chain.clip->loud;
    statistics.col(first_pause - chain.states.begin()) =
        quietest(frames, std::find(loud.begin(), loud.end(), true) - loud.begin(),
                 loud.rend() - std::find(loud.rbegin(), loud.rend(), true));
  }
  return statistics;
}

Statistics statistics_of(const Path& path, const Frames& frames) {
  Statistics statistics(channels + 1, path.size());
  for (int i = 0, frame = 0; i < statistics.cols(); frame += path[i++]) {
    statistics.col(i) << frames.middleCols(frame, path[i]).rowwise().sum(),
        static_cast<float>(path[i]);
  }
  return statistics;
}

void adapt_silence(const Chain& chain, const Statistics& own, Frames& means) {
  Statistics sums = Statistics::Zero(channels + 1, pause + 1);
  for (int i = 0; i < own.cols(); ++i) {
    if (chain.states[i].is_silent()) sums.col(chain.states[i].sound) += own.col(i);
  }
  for (int i = 0; i < chain.size(); ++i) {
    if (!chain.states[i].is_silent()) continue;
    const auto sum = sums.col(chain.states[i].sound);
    means.col(i) = (sum.head<channels>() + silence_prior_frames * means.col(i)) /
                   (sum[channels] + silence_prior_frames);
  }
}

Model::Model(const std::vector<Chain>& chains, const std::vector<Statistics>& statistics,
             bool uses_context)
    : chains_(chains), statistics_(statistics), uses_context_(uses_context) {
  std::set<int> sounds;
  for (std::size_t chain = 0; chain < chains.size(); ++chain) {
    if (statistics[chain].size() == 0) continue;
    add(chain, sums_);
    frames_ += chains[chain].frames();
    for (const State& state : chains[chain].states) sounds.insert(state.sound);
  }
  common_sounds_.assign(sounds.begin(), sounds.end());
  std::stable_sort(common_sounds_.begin(), common_sounds_.end(),
                   [&](int a, int b) { return sums_.at(a)[channels] > sums_.at(b)[channels]; });
  common_sounds_.resize(std::min(sounds.size(), most_common_sounds));
}

Frames Model::means(std::size_t chain) const {
  const Sums own = left_out(chain);
  Frames means(channels, chains_[chain].size());
  for (Eigen::Index i = 0; i < means.cols(); ++i) {
    const State& state = chains_[chain].states[i];
    Mean mean = estimate(state.sound, own, Mean::Zero(), sound_prior_frames);
    if (uses_context_ && !state.is_silent())
      mean = estimate(state.in_context, own, mean, context_prior_frames);
    means.col(i) = mean.cast<float>();
  }
  adapt_silence(chains_[chain], statistics_[chain], means);
  return means;
}

Frames Model::common_sounds(std::size_t chain) const {
  const Sums own = left_out(chain);
  Frames means(channels, common_sounds_.size());
  for (Eigen::Index i = 0; i < means.cols(); ++i)
    means.col(i) = estimate(common_sounds_[i], own, Mean::Zero(), sound_prior_frames).cast<float>();
  return means;
}

void Model::add(std::size_t chain, Sums& sums) const {
  for (Eigen::Index i = 0; i < statistics_[chain].cols(); ++i) {
    const State& state = chains_[chain].states[i];
    const Sum sum = statistics_[chain].col(i).cast<double>();
    sums.try_emplace(state.sound, Sum::Zero()).first->second += sum;
    if (!state.is_silent()) sums.try_emplace(state.in_context, Sum::Zero()).first->second += sum;
  }
}

Model::Sums Model::left_out(std::size_t chain) const {
  Sums own;
  if (chains_[chain].frames() <= largest_share_left_out * frames_) add(chain, own);
  return own;
}

Model::Mean Model::estimate(int number, const Sums& left_out, const Mean& prior,
                            double prior_frames) const {
  Sum sum = Sum::Zero();
  if (const auto all = sums_.find(number); all != sums_.end()) sum += all->second;
  if (const auto own = left_out.find(number); own != left_out.end()) sum -= own->second;
  return (sum.head<channels>() + prior_frames * prior) / (sum[channels] + prior_frames);
}

}  // namespace aligner
