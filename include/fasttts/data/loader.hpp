// From files to padded batches of samples, on threads that run ahead of the trainer, across the
// ends of epochs. Link `FastTTS::audio`, and for a GPU `FastTTS::cuda`.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include "fasttts/core/array.hpp"
#include "fasttts/data/corpus.hpp"
#include "fasttts/data/loader_state.hpp"
#include "fasttts/data/plan.hpp"
#include "fasttts/data/staging.hpp"

namespace fasttts {
namespace detail {
class Feeder;
}  // namespace detail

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

  double min_seconds = 0;  ///< Clips outside [min_seconds, max_seconds] are excluded.
  std::optional<double> max_seconds{};

  /// If above 0, a longer clip gives a window of this size, at a new place in each epoch.
  std::int64_t crop_samples = 0;
  std::optional<float> peak{};  ///< As in `AudioOptions`
  OnError on_error = OnError::stop;

  /// The speakers' names, in the order of their ids. Without it, speakers that are numbers are
  /// their own ids, with -1 for a clip that has none, and any others are numbered in sorted order.
  /// So give a validation loader the training loader's `speakers()`. Skipped clips do not count,
  /// and a few names among numbers are an error.
  std::vector<std::string> speakers{};

  int threads = 4;

  /// The most host memory for prefetched batches, which must be enough for two. With `Cuda`, the
  /// same amount is allocated on the GPU.
  std::int64_t prefetch_bytes = std::int64_t{1} << 30;

  /// Decoded clips are kept until they fill this.
  std::int64_t cache_bytes = 0;

  /// Trims the silence at the ends of each clip, after resampling. The loader then decodes every
  /// clip when it is made, since the plan needs their lengths.
  std::optional<TrimOptions> trim{};

  /// One for each clip, as in `BatchPlan`. Without it, each has a weight of 1.
  std::vector<double> weights{};

  /// These divide the weights, so that each speaker or language has the same share of an epoch.
  /// With both, the speakers of a language divide its share.
  bool balance_speakers = false;
  bool balance_languages = false;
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

/// B clips. Padding is zero. The views are the loader's memory, which you may change.
template <class Space>
struct Batch {
  View<float, 2, Space> audio;               ///< [B,N]
  View<std::int64_t, 1, Space> lengths;      ///< [B]
  View<std::int64_t, 1, Space> offsets;      ///< [B]: where each row starts in its clip
  View<std::int64_t, 1, Space> speaker_ids;  ///< [B]: see `LoaderOptions::speakers`
  View<std::int64_t, 2, Space> tokens;       ///< [B,T]. T is 0 if the loader was given none.
  View<std::int64_t, 1, Space> token_lengths;

  std::vector<std::int64_t> clips;  ///< Indices of the loader's clips
  std::vector<std::int64_t> host_lengths;
  std::int64_t repeats;  ///< How many of the last rows repeat other clips of the epoch
};

/// Delivers the batches of one rank, epoch after epoch. One thread at a time may use it.
template <class Space>
class Loader {
  static constexpr bool on_host = std::is_same_v<Space, Host>;
  using Where = std::conditional_t<on_host, Cpu, Cuda>;

 public:
  /// Reads every clip's header, and allocates all the slots, on the current GPU for `Cuda`.
  /// `tokens` is empty, or has the ids for each clip. Throws `Error` for bad options, for a bad
  /// clip unless told to skip, or if no clip is left.
  Loader(Where where, const std::vector<Clip>& clips, const LoaderOptions& options,
         std::vector<std::vector<std::int64_t>> tokens = {});

  /// Stops the threads before it frees the slots that they write.
  ~Loader();
  Loader(const Loader&) = delete;
  Loader& operator=(const Loader&) = delete;

  /// Releases the last batch, and returns the next, ready for work queued on `where`. At the end of
  /// an epoch it returns none, once, and moves to the next. It waits only if the batch has not been
  /// decoded. A bad clip's `Error` is thrown by the call that would have returned its batch, and
  /// that batch is then skipped.
  std::optional<Batch<Space>> next(Where where);

  /// Lets the last batch be overwritten, once all that has been queued on `where` is done. Call it
  /// to free the slot early, or if that stream is not the one that `next` will be given.
  void release(Where where);

  /// Releases the last batch, and returns whether `next` would now return at once.
  bool wait_for(Where where, std::chrono::nanoseconds most);

  /// The number of batches in each epoch, which is the same on every rank.
  std::int64_t steps() const;

  /// The plan that decides which clips each batch has.
  const BatchPlan& plan() const;

  /// The speakers' names, by id. It is empty if the speakers are numbers.
  const std::vector<std::string>& speakers() const;

  /// The good clips that the options rule out.
  const std::vector<LeftOut>& excluded() const;

  /// The bad clips, under `OnError::skip`. The list grows as this rank decodes clips whose faults
  /// their headers did not show.
  const std::vector<LeftOut>& skipped() const;

  /// The loader's position, to store in a checkpoint.
  LoaderState state() const;

  /// Resumes from a state, with its seed, and decodes nothing before it. If batches of its epoch
  /// have been delivered and others have not, the clips, their order and the plan must be the same,
  /// or this throws `Error`.
  void restore(const LoaderState& state);

  /// Goes to the start of an epoch. If `restore` has just resumed within that epoch, the loader
  /// stays where it is.
  void set_epoch(std::int64_t epoch);

  /// How long each side has waited so far, and how much memory the loader holds.
  LoaderStatistics statistics() const;

 private:
  std::byte* writable(int slot);
  void send(int slot, std::int64_t bytes);

  std::unique_ptr<detail::Feeder> feeder_;
  std::vector<std::conditional_t<on_host, Array<std::byte, 1, Host>, StagingSlot>> slots_;
  int held_ = -1;
};

template <class Where, class... Rest>
Loader(Where, const std::vector<Clip>&, const LoaderOptions&, Rest...) -> Loader<SpaceOf<Where>>;

}  // namespace fasttts

#include "fasttts/data/detail/loader.hpp"
