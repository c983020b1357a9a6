// The mean of the ranks' gradients, sent in buckets while backward is still running:
//
//     reducer.zero(where);
//     reducer.begin(where, frames);
//     for each parameter, from the last: add to reducer.gradient(i), then reducer.ready(where, i);
//     reducer.finish(where);
//
// To accumulate, add to the gradients in earlier passes too, with no `begin`. A gradient that is
// never ready is sent by `finish` as it stands, so an unused parameter counts as zeros.
#pragma once

#include <cstdint>
#include <vector>

#include "fasttts/core/array.hpp"
#include "fasttts/gradients/clip.hpp"
#include "fasttts/gradients/communicator.hpp"
#include "fasttts/gradients/detail/rescale.hpp"
#include "fasttts/gradients/detail/schedule.hpp"

namespace fasttts {

/// The type in which gradients are sent. Each rank's share is scaled in float32 before it is
/// rounded.
enum class Transport { float32, float16, bfloat16 };

struct ReducerOptions {
  Transport transport = Transport::float32;
  std::int64_t bucket_bytes = 25 << 20;  ///< A bucket is closed once it has this many, in float32.
  std::int64_t first_bucket_bytes = 1 << 20;
};

struct ReducerStatistics {
  std::int64_t passes = 0;
  std::int64_t bytes_sent = 0;  ///< Of gradients, as given to the communicator

  /// The time not hidden behind backward, for all the reducers on this communicator.
  double exposed_seconds = 0;
};

/// Make one for each optimizer, in the same order on every rank. Several may share a communicator,
/// which must outlive them. With `Cuda`, give all the calls of a pass one stream. Only the
/// constructor and destructor wait for it, though NCCL's first large sum may wait to connect.
///
/// While several on one communicator are between `begin` and `finish`, buckets go only in `finish`,
/// so that their order does not depend on the order in which each rank's gradients become ready.
///
/// If the communicator fails, gradients that were not fully reduced are NaN, and its `Error` is
/// thrown.
template <class Space>
class GradientReducer {
  using Where = typename Communicator<Space>::Where;

 public:
  /// `sizes` has each parameter's number of elements. The gradients start as zeros. Throws `Error`
  /// on every rank if their sizes or options differ.
  GradientReducer(Where where, Communicator<Space>& communicator,
                  const std::vector<std::int64_t>& sizes, const ReducerOptions& options = {});

  /// Waits for an unfinished pass, which may still be using the reducer's memory.
  ~GradientReducer();
  GradientReducer(const GradientReducer&) = delete;
  GradientReducer& operator=(const GradientReducer&) = delete;

  /// One parameter's gradient. It lies in its bucket, aligned to 32 bytes.
  View<float, 1, Space> gradient(std::int64_t index);

  /// All the gradients as one tensor, with zeros between them, for `clip_gradients`.
  View<float, 1, Space> gradients() { return gradients_.view(); }

  void zero(Where where);

  /// The result will be the sum over ranks of weight * gradient, over the sum of the weights. For a
  /// loss that is a mean over frames, give the frames. A rank whose weight is 0 adds nothing, even
  /// NaN. If `step` differs between ranks, that is an error.
  void begin(Where where, float weight = 1, std::int64_t step = 0);

  /// The same, for a weight [1] that is in memory.
  void begin(Where where, const RealInput<1, Space>& weight, std::int64_t step = 0);

  /// Declares that the work queued so far on `where` completes this gradient. Do not touch it again
  /// until `finish`.
  void ready(Where where, std::int64_t index);

  /// Sends the remaining buckets. Work queued later on `where` sees the mean, with the same bits on
  /// every rank.
  void finish(Where where);

  /// Gives every rank the parameters of rank 0.
  void broadcast(Where where, const Gradients<Space>& parameters);

  /// Sums scalars over the ranks in one message: losses to log, or counts to divide by.
  void sum(Where where, View<float, 1, Space> scalars);

  ReducerStatistics statistics() const;

 private:
  static constexpr detail::Check check_{"GradientReducer"};

  static std::int64_t elements(const char* name, std::int64_t bytes);
  RealOutput<1, Space> send_buffer();
  void start_pass(Where where, const detail::Rescaling<Space>& set_weight, std::int64_t step);
  void set_active(bool is_active);
  void send(Where where, int buckets);
  template <class Call>
  void guarded(Where where, Call call);

  Communicator<Space>& communicator_;
  std::vector<std::int64_t> sizes_;
  Transport transport_;
  detail::BucketSchedule schedule_;
  std::uint32_t name_;
  Array<float, 1, Space> gradients_;
  Array<Float16, 1, Space> half_buffer_;
  Array<float, 1, Space> weights_;  ///< This rank's, and the sum
  bool is_active_ = false;
  std::uint32_t tag_ = 0;
  int sent_ = 0;
  ReducerStatistics statistics_;
};

}  // namespace fasttts

#include "fasttts/gradients/detail/reducer.hpp"
