// A Gaussian of unit variance for each state. Only the means are learnt.
#pragma once

#include <Eigen/Core>
#include <unordered_map>
#include <vector>

#include "forced_aligner/cepstra.hpp"
#include "forced_aligner/states.hpp"

namespace aligner {

/// A column for each state of a chain: the sum of its frames, and in the last row their number. A
/// frame may be shared between states.
using Statistics = Eigen::Matrix<float, channels + 1, Eigen::Dynamic>;

/// Where training starts: silence has the clip's quietest frames, and no sound has any.
Statistics flat_start(const Chain& chain, const Frames& frames);

Statistics statistics_of(const Path& path, const Frames& frames);

/// Moves the means of a chain's silent states towards the clip's own background noise.
void adapt_silence(const Chain& chain, const Statistics& own, Frames& means);

/// The means that it gives a chain come from the other clips. A clip that helped to set its own
/// would hold on to its mistakes, and a wrong text would seem to fit.
class Model {
 public:
  /// `statistics` has an entry for each chain, which is empty if it takes no part in training.
  /// Both must outlive the model, and a chain's entry must not change before its means are read.
  Model(const std::vector<Chain>& chains, const std::vector<Statistics>& statistics,
        bool uses_context);

  /// A mean for each state of the chain.
  Frames means(std::size_t chain) const;

  /// The means of the corpus's most frequent sounds, without their contexts.
  Frames common_sounds(std::size_t chain) const;

 private:
  using Mean = Eigen::Vector<double, channels>;
  using Sum = Eigen::Vector<double, channels + 1>;
  using Sums = std::unordered_map<int, Sum>;

  void add(std::size_t chain, Sums& sums) const;
  Sums left_out(std::size_t chain) const;
  Mean estimate(int number, const Sums& left_out, const Mean& prior, double prior_frames) const;

  const std::vector<Chain>& chains_;
  const std::vector<Statistics>& statistics_;
  bool uses_context_;
  Sums sums_;
  double frames_ = 0;
  std::vector<int> common_sounds_;
};

}  // namespace aligner
