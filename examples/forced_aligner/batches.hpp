// Which clips train the model, and which go through the operations together.
#pragma once

#include <cstdint>
#include <vector>

#include "forced_aligner/states.hpp"

namespace aligner {

struct Batch {
  std::vector<std::size_t> chains;
  std::int64_t frames = 0;  ///< Of the longest chain
  std::int64_t states = 0;

  std::int64_t size() const { return static_cast<std::int64_t>(chains.size()); }
};

/// Picks `seconds` of audio from all over the corpus, and then the clips with a sound still rare.
std::vector<std::size_t> training_chains(const std::vector<Chain>& chains, double seconds);

/// Groups the `chosen` chains by length, so that little of a batch is padding. A batch of more than
/// one chain has at most `budget` scores and features, with its padding.
std::vector<Batch> make_batches(const std::vector<Chain>& chains, std::vector<std::size_t> chosen,
                                std::int64_t budget);

}  // namespace aligner
