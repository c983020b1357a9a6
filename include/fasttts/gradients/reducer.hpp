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

#include <cmath>
#include <cstdint>
#include <vector>

#include "fasttts/core/array.hpp"
#include "fasttts/gradients/clip.hpp"
#include "fasttts/gradients/communicator.hpp"
#include "fasttts/gradients/rescale.hpp"
#include "fasttts/gradients/schedule.hpp"

namespace fasttts {

/// What gradients travel as. Each rank's share is scaled in float32 before it is rounded.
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
                  const std::vector<std::int64_t>& sizes, const ReducerOptions& options = {})
      : communicator_(communicator),
        sizes_(sizes),
        transport_(options.transport),
        schedule_(sizes, elements("first_bucket_bytes", options.first_bucket_bytes),
                  elements("bucket_bytes", options.bucket_bytes)),
        name_(detail::tag_of(
            {schedule_.fingerprint(), static_cast<int>(transport_), communicator.next_serial()})),
        gradients_({schedule_.size()}),
        narrow_({transport_ == Transport::float32 ? 0 : schedule_.size()}),
        weights_({2}) {
    zero(where);
    detail::fill_with(where, weights_.view(), 0);
    communicator_.sum(where, weights_.view(), name_);
    communicator_.synchronize();
  }

  /// A pass that was abandoned may still be using its memory.
  ~GradientReducer() {
    try {
      if (is_armed_) communicator_.synchronize();
    } catch (const Error&) {  // The communicator's next call throws it again.
    }
    set_armed(false);
  }
  GradientReducer(const GradientReducer&) = delete;
  GradientReducer& operator=(const GradientReducer&) = delete;

  /// It lies in its bucket, aligned to 32 bytes.
  View<float, 1, Space> gradient(std::int64_t index) {
    check_.range("the gradient's index", index, 0, static_cast<std::int64_t>(sizes_.size()) - 1);
    return gradients().sliced(0, schedule_.offset_of(index),
                              schedule_.offset_of(index) + sizes_[index]);
  }

  /// All of them, with zeros between: one tensor for `clip_gradients`.
  View<float, 1, Space> gradients() { return gradients_.view(); }

  void zero(Where where) {
    check_.that(!is_armed_, "zero was called between begin and finish");
    detail::fill_with(where, gradients(), 0);
  }

  /// The result will be the sum over ranks of weight * gradient, over the sum of the weights. For a
  /// loss that is a mean over frames, give the frames. A rank whose weight is 0 adds nothing, even
  /// NaN. If `step` differs between ranks, that is an error.
  void begin(Where where, float weight = 1, std::int64_t step = 0) {
    check_.that(weight >= 0 && std::isfinite(weight), "weight is ", weight,
                ", but must be finite and not negative");
    arm(where, {{}, weights_.view().sliced(0, 0, 1), nullptr, weight}, step);
  }

  /// The same, for a weight [1] that is in memory.
  void begin(Where where, const RealInput<1, Space>& weight, std::int64_t step = 0) {
    check_.input("weight", weight, {1});
    arm(where, {weight, weights_.view().sliced(0, 0, 1)}, step);
  }

  /// The work so far on `where` completes this gradient. Do not touch it again until `finish`.
  void ready(Where where, std::int64_t index) {
    check_.that(is_armed_, "ready was called before begin");
    const int buckets = schedule_.mark_ready(index);
    if (communicator_.armed_reducers_ == 1) send(where, buckets);
  }

  /// Later work on `where` finds the mean, with the same bits on every rank.
  void finish(Where where) {
    check_.that(is_armed_, "finish was called before begin");
    send(where, schedule_.count());
    guarded(where, [&] { communicator_.wait(where); });
    if (transport_ != Transport::float32)
      detail::rescale(where, {detail::as_input(wire()), gradients()});
    set_armed(false);
    ++statistics_.passes;
  }

  /// Gives every rank the parameters of rank 0.
  void broadcast(Where where, const Gradients<Space>& parameters) {
    for (const auto& parameter : parameters) communicator_.broadcast(where, parameter, name_);
    communicator_.wait(where);
  }

  /// Sums scalars over the ranks in one message: losses to log, or counts to divide by.
  void sum(Where where, View<float, 1, Space> scalars) {
    communicator_.sum(where, scalars, detail::tag_of({name_, statistics_.passes}));
    communicator_.wait(where);
  }

  ReducerStatistics statistics() const {
    return {statistics_.passes, statistics_.bytes_sent, communicator_.seconds_waited()};
  }

 private:
  static constexpr detail::Check check_{"GradientReducer"};

  static std::int64_t elements(const char* name, std::int64_t bytes) {
    check_.range(name, bytes, 4, INT64_MAX);
    return bytes / 4;
  }

  RealOutput<1, Space> wire() {
    if (transport_ == Transport::float32) return gradients();
    if (transport_ == Transport::float16) return narrow_.view();
    return View<BFloat16, 1, Space>(reinterpret_cast<BFloat16*>(narrow_.view().data()),
                                    narrow_.view().shape());
  }

  /// The weights are summed first, so that each rank can send its share of the mean. That needs one
  /// pass over a bucket, and cannot overflow 16 bits.
  void arm(Where where, const detail::Rescaling<Space>& set_weight, std::int64_t step) {
    check_.that(!is_armed_, "begin was called twice, with no finish");
    const View<float, 1, Space> total = weights_.view().sliced(0, 1, 2);
    detail::rescale(where, set_weight);
    detail::rescale(where, {detail::as_input(set_weight.to), total});
    schedule_.begin();
    sent_ = 0;
    set_armed(true);
    tag_ = detail::tag_of({name_, statistics_.passes, step});
    guarded(where, [&] { communicator_.sum(where, total, tag_); });
  }

  void set_armed(bool is_armed) {
    communicator_.armed_reducers_ += static_cast<int>(is_armed) - static_cast<int>(is_armed_);
    is_armed_ = is_armed;
  }

  void send(Where where, int buckets) {
    guarded(where, [&] {
      for (; sent_ < buckets; ++sent_) {
        if (sent_ == 0) communicator_.wait(where);
        const std::int64_t start = schedule_.start_of(sent_);
        const std::int64_t end = start + schedule_.size_of(sent_);
        const RealOutput<1, Space> bucket = wire().sliced(0, start, end);
        detail::rescale(where, {gradients().sliced(0, start, end), bucket, weights_.view().data()});
        communicator_.sum(where, bucket, tag_);
        statistics_.bytes_sent += (end - start) * (transport_ == Transport::float32 ? 4 : 2);
      }
    });
  }

  /// A communicator that has thrown touches no memory again.
  template <class Call>
  void guarded(Where where, Call call) {
    try {
      call();
    } catch (const Error&) {
      set_armed(false);
      detail::fill_with(where, gradients(), NAN);
      throw;
    }
  }

  Communicator<Space>& communicator_;
  std::vector<std::int64_t> sizes_;
  Transport transport_;
  detail::BucketSchedule schedule_;
  std::uint32_t name_;
  Array<float, 1, Space> gradients_;
  Array<Float16, 1, Space> narrow_;
  Array<float, 1, Space> weights_;  ///< This rank's, and the sum
  bool is_armed_ = false;
  std::uint32_t tag_ = 0;
  int sent_ = 0;
  ReducerStatistics statistics_;
};

}  // namespace fasttts
