// The options with which a `BatchPlan` cuts clips into buckets and batches.
#pragma once

#include <cstdint>

namespace fasttts {

struct PlanOptions {
  /// The most that a rank's batch may hold, padding included: its clips times its longest.
  std::int64_t batch_samples = 0;
  std::int64_t batch_tokens = 0;  ///< The same for text. 0 is no limit.
  int world_size = 1;

  /// Clips are shuffled among those that are at most this fraction shorter. About half of it
  /// becomes padding. With 1, length plays no part.
  double bucket_width = 0.06;

  /// If above 0, every batch has one of this many shapes or fewer, as CUDA graphs need. They take
  /// the place of `bucket_width`.
  int shapes = 0;
  bool shuffle = true;  ///< Without it, the longest clips come first.
};

}  // namespace fasttts
