// Makes one batch in a slot's memory.
#pragma once

#include "data/catalog.hpp"
#include "data/clip_cache.hpp"
#include "fasttts/data/ring.hpp"

namespace fasttts::detail {

/// A bad clip's row is dropped, so that no rank loses a step. If the shape is fixed, or no row is
/// left, good clips stand in, and count as repeats.
class Collator {
 public:
  Collator(const Catalog& catalog, ClipCache& cache, Epoch epoch, std::byte* memory,
           const RingTask& task)
      : catalog_(catalog), cache_(cache), epoch_(epoch), memory_(memory), task_(task) {}

  void fill(std::int64_t step, Delivery& delivery) const;

 private:
  std::int64_t offset_of(std::int64_t clip) const;
  float* row_of(const BatchShape& shape, std::int64_t row) const;
  void decode(std::int64_t clip, float* to) const;
  bool try_decode(std::int64_t clip, float* to, Delivery& delivery) const;
  BatchShape shape_for(std::int64_t clip) const;
  void find_substitute(std::int64_t step, Delivery& delivery) const;
  void shrink_shape(PlannedBatch& planned) const;
  void finish(Delivery& delivery) const;

  const Catalog& catalog_;
  ClipCache& cache_;
  Epoch epoch_;
  std::byte* memory_;
  const RingTask& task_;
};

}  // namespace fasttts::detail
