// Which clips each rank takes at each step: a pure function of lengths, options, seed and epoch.
//
// In every epoch, every rank has the same number of steps, and in one step all ranks draw on clips
// of similar length. Without weights each clip is used once, apart from what `excluded` and
// `repeats` report.
#pragma once

#include <cstdint>
#include <vector>

#include "fasttts/data/buckets.hpp"
#include "fasttts/data/detail/buckets.hpp"
#include "fasttts/data/detail/weighting.hpp"

namespace fasttts {

struct Epoch {
  std::int64_t seed = 0;
  std::int64_t number = 0;  ///< From 0 to 2^31 - 1
};

struct BatchShape {
  std::int64_t clips = 0;
  std::int64_t samples = 0;  ///< Of each row, with its padding
  std::int64_t tokens = 0;
};

struct PlannedBatch {
  std::vector<std::int64_t> clips;  ///< Indices of the lengths. It is never empty.
  BatchShape shape;
  std::int64_t repeats = 0;  ///< How many of its last clips occur elsewhere in the epoch
};

/// Any number of threads may share one.
class BatchPlan {
 public:
  /// `tokens` may be empty. Throws `Error` for a negative length, for 2^31 clips or more, or for
  /// options that make no sense.
  ///
  /// With `weights`, an epoch still has as many rows as there are clips, and each clip's share of
  /// them is that of its weight, rounded up in some epochs and down in the others.
  BatchPlan(const std::vector<std::int64_t>& samples, const std::vector<std::int64_t>& tokens,
            const PlanOptions& options, const std::vector<double>& weights = {});

  /// The number of batches that each rank takes in each epoch.
  std::int64_t steps() const { return first_steps_.back(); }

  /// The clips that have no samples or no weight, or are over a budget by themselves.
  const std::vector<std::int64_t>& excluded() const { return excluded_; }

  /// How many rows of an epoch, over all ranks, use a clip again. That happens only to fill a fixed
  /// shape, or where some rank would have an empty batch.
  std::int64_t repeats() const;

  /// Each batch fits within one of these shapes. With fixed shapes, it has exactly one of them.
  std::vector<BatchShape> shapes() const;

  /// The clips of one rank at one step. The cost depends only on the size of the batch. Throws
  /// `Error` for an argument out of range.
  PlannedBatch batch(Epoch epoch, std::int64_t step, int rank) const;

  /// A hash that is equal for plans that give the same batches, and almost surely not for others.
  /// It is never negative. Ranks can compare theirs.
  std::int64_t fingerprint() const;

 private:
  std::int64_t batches_in(const detail::Bucket& bucket) const;

  PlanOptions options_;
  std::vector<detail::SizedClip> clips_;  ///< With weights, these are the rows of an epoch.
  detail::Weighting weighting_;
  std::vector<detail::Bucket> buckets_;
  std::vector<std::int64_t> first_steps_{0};  ///< Of each bucket, and then the total
  std::vector<std::int64_t> excluded_;
};

}  // namespace fasttts

#include "fasttts/data/detail/plan.hpp"
