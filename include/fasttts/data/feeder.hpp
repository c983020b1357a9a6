// The part of `Loader` that does not depend on where batches go.
#pragma once

#include <chrono>
#include <functional>
#include <memory>

#include "fasttts/data/corpus.hpp"
#include "fasttts/data/loader_state.hpp"
#include "fasttts/data/plan.hpp"

namespace fasttts {

struct LoaderOptions {
  int sample_rate = 0;
  double batch_seconds = 0;  ///< The most audio in a rank's batch, padding included
  std::int64_t seed = 0;
  int rank = 0;
  int world_size = 1;

  /// These four are as in `PlanOptions`.
  std::int64_t batch_tokens = 0;
  double bucket_width = PlanOptions{}.bucket_width;
  int shapes = 0;
  bool shuffle = true;

  double min_seconds = 0;  ///< Shorter clips are excluded, and so are longer ones than the next.
  std::optional<double> max_seconds{};

  /// If above 0, a longer clip gives a window of this size, at a new place in each epoch.
  std::int64_t crop_samples = 0;
  std::optional<float> peak{};  ///< As in `AudioOptions`
  OnError on_error = OnError::stop;

  /// The speakers' names, in the order of their ids. Without it, speakers that are numbers are
  /// their own ids, with -1 for a clip that has none, and any others are numbered in sorted order.
  /// So give a validation loader the training loader's `speakers()`.
  std::vector<std::string> speakers{};

  int threads = 4;

  /// The most host memory for batches in flight. A GPU holds as much again. It must fit two.
  std::int64_t prefetch_bytes = std::int64_t{1} << 30;

  /// Decoded clips are kept until they fill this.
  std::int64_t cache_bytes = 0;
};

/// A clip that a loader does not use.
struct LeftOut {
  std::int64_t clip;
  std::string reason;  ///< It names the file.
};

struct LoaderStatistics {
  double consumer_wait_seconds = 0;  ///< If it grows, the trainer is starved.
  double producer_wait_seconds = 0;
  std::int64_t prefetch_bytes = 0;
  std::int64_t cached_bytes = 0;
};

namespace detail {

/// Where a batch's arrays lie in its slot. They move in one copy.
struct SlotLayout {
  BatchShape shape;

  enum Column { lengths, offsets, speaker_ids, token_lengths, tokens };

  std::int64_t start_of(Column column) const { return column * round_up(shape.clips * 8, 256); }
  std::int64_t audio_start() const {
    return start_of(tokens) + round_up(shape.clips * shape.tokens * 8, 256);
  }
  std::int64_t bytes() const { return audio_start() + shape.clips * shape.samples * 4; }
};

struct Delivery {
  int slot;
  PlannedBatch planned;
  std::vector<std::int64_t> lengths;
  std::vector<LeftOut> skipped;
};

class Feeder {
 public:
  Feeder(const Feeder&) = delete;
  Feeder& operator=(const Feeder&) = delete;

  /// The batches in each epoch, on every rank.
  std::int64_t steps() const { return plan().steps(); }
  const BatchPlan& plan() const;

  /// The names, by id. It is empty if the speakers are numbers.
  const std::vector<std::string>& speakers() const;

  /// Good clips that the options rule out.
  const std::vector<LeftOut>& excluded() const;

  /// Bad clips, under `OnError::skip`. It grows as this rank meets faults that no header shows.
  const std::vector<LeftOut>& skipped() const;

  LoaderState state() const;

  /// Goes on from a state, with its seed, and decodes nothing before it. Within an epoch the plan
  /// must be the same, or it throws `Error`.
  void restore(const LoaderState& state);

  /// Goes to the start of an epoch. If `restore` has just gone to within that epoch, it stays
  /// there.
  void set_epoch(std::int64_t epoch);

  LoaderStatistics statistics() const;

 protected:
  /// How producers reach a slot's memory.
  struct Slots {
    std::function<std::byte*(int slot)> writable;
    std::function<void(int slot, std::int64_t bytes)> send;
  };

  Feeder(const std::vector<Clip>& clips, const LoaderOptions& options,
         std::vector<std::vector<std::int64_t>> tokens, Slots slots);
  ~Feeder();

  int slot_count() const;
  std::int64_t slot_bytes() const;

  /// Null at the end of an epoch. It lasts until `give_back`, which must come before either.
  const Delivery* take();
  bool wait_for(std::chrono::nanoseconds most);
  void give_back();

  /// Ends the threads. The next `take` starts them again.
  void stop();

 private:
  class Parts;

  std::unique_ptr<Parts> parts_;
};

}  // namespace detail
}  // namespace fasttts
