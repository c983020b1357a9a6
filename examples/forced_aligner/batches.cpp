#include "forced_aligner/batches.hpp"

#include <algorithm>
#include <random>
#include <unordered_map>

#include "forced_aligner/cepstra.hpp"

namespace aligner {
namespace {

constexpr int enough_examples = 10;

// Training takes 20 bytes for each cell of a chain, so a clip of over about 80 seconds takes part
// only while there is very little else.
constexpr std::int64_t long_cells = 1 << 24;
constexpr double least_seconds = 60;

}  // namespace

std::vector<std::size_t> training_chains(const std::vector<Chain>& chains, double seconds) {
  // Unlike std::shuffle, the engine gives the same order with every standard library.
  std::mt19937 random(0);
  std::vector<std::pair<std::int64_t, std::size_t>> order;
  for (std::size_t i = 0; i < chains.size(); ++i) {
    const std::int64_t cells = chains[i].cells();
    order.emplace_back(cells > long_cells ? cells : random() % long_cells, i);
  }
  std::sort(order.begin(), order.end());

  std::vector<std::size_t> chosen;
  std::unordered_map<int, int> examples;
  double taken = 0;
  for (const auto& entry : order) {
    const Chain& chain = chains[entry.second];
    if (chain.cells() > long_cells && taken >= least_seconds) break;
    const auto is_rare = [&](const State& state) {
      return examples[state.sound] < enough_examples;
    };
    if (taken >= seconds && std::none_of(chain.states.begin(), chain.states.end(), is_rare))
      continue;
    for (const State& state : chain.states) ++examples[state.sound];
    taken += chain.clip->seconds;
    chosen.push_back(entry.second);
  }
  return chosen;
}

std::vector<Batch> make_batches(const std::vector<Chain>& chains, std::vector<std::size_t> chosen,
                                std::int64_t budget) {
  std::stable_sort(chosen.begin(), chosen.end(), [&](std::size_t a, std::size_t b) {
    return chains[a].frames() < chains[b].frames();
  });
  std::vector<Batch> batches;
  for (const std::size_t index : chosen) {
    const Chain& chain = chains[index];
    const auto states_with = [&](const Batch& batch) {
      return std::max<std::int64_t>(batch.states, chain.size());
    };
    const auto has_room = [&](const Batch& batch) {
      return (batch.size() + 1) * chain.frames() * (states_with(batch) + channels) <= budget;
    };
    if (batches.empty() || !has_room(batches.back())) batches.emplace_back();
    Batch& batch = batches.back();
    batch.chains.push_back(index);
    batch.frames = chain.frames();
    batch.states = states_with(batch);
  }
  return batches;
}

}  // namespace aligner
