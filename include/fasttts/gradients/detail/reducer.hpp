// The definitions for <fasttts/gradients/reducer.hpp>.
#pragma once

#include <cmath>
#include <cstdint>
#include <vector>

#include "fasttts/gradients/reducer.hpp"

namespace fasttts {

template <class Space>
GradientReducer<Space>::GradientReducer(Where where, Communicator<Space>& communicator,
                                        const std::vector<std::int64_t>& sizes,
                                        const ReducerOptions& options)
    : communicator_(communicator),
      sizes_(sizes),
      transport_(options.transport),
      schedule_(sizes, elements("first_bucket_bytes", options.first_bucket_bytes),
                elements("bucket_bytes", options.bucket_bytes)),
      name_(detail::tag_of(
          {schedule_.fingerprint(), static_cast<int>(transport_), communicator.next_serial()})),
      gradients_({schedule_.size()}),
      half_buffer_({transport_ == Transport::float32 ? 0 : schedule_.size()}),
      weights_({2}) {
  zero(where);
  detail::fill_with(where, weights_.view(), 0);
  communicator_.sum(where, weights_.view(), name_);
  communicator_.synchronize();
}

template <class Space>
GradientReducer<Space>::~GradientReducer() {
  try {
    if (is_active_) communicator_.synchronize();
  } catch (const Error&) {  // The communicator's next call throws it again.
  }
  set_active(false);
}

template <class Space>
View<float, 1, Space> GradientReducer<Space>::gradient(std::int64_t index) {
  check_.range("the gradient's index", index, 0, static_cast<std::int64_t>(sizes_.size()) - 1);
  return gradients().sliced(0, schedule_.offset_of(index),
                            schedule_.offset_of(index) + sizes_[index]);
}

template <class Space>
void GradientReducer<Space>::zero(Where where) {
  check_.that(!is_active_, "zero was called between begin and finish");
  detail::fill_with(where, gradients(), 0);
}

template <class Space>
void GradientReducer<Space>::begin(Where where, float weight, std::int64_t step) {
  check_.that(weight >= 0 && std::isfinite(weight), "weight is ", weight,
              ", but must be finite and not negative");
  start_pass(where, {{}, weights_.view().sliced(0, 0, 1), nullptr, weight}, step);
}

template <class Space>
void GradientReducer<Space>::begin(Where where, const RealInput<1, Space>& weight,
                                   std::int64_t step) {
  check_.input("weight", weight, {1});
  start_pass(where, {weight, weights_.view().sliced(0, 0, 1)}, step);
}

template <class Space>
void GradientReducer<Space>::ready(Where where, std::int64_t index) {
  check_.that(is_active_, "ready was called before begin");
  const int buckets = schedule_.mark_ready(index);
  if (communicator_.active_reducers_ == 1) send(where, buckets);
}

template <class Space>
void GradientReducer<Space>::finish(Where where) {
  check_.that(is_active_, "finish was called before begin");
  send(where, schedule_.count());
  guarded(where, [&] { communicator_.wait(where); });
  if (transport_ != Transport::float32)
    detail::rescale(where, {detail::as_input(send_buffer()), gradients()});
  set_active(false);
  ++statistics_.passes;
}

template <class Space>
void GradientReducer<Space>::broadcast(Where where, const Gradients<Space>& parameters) {
  for (const auto& parameter : parameters) communicator_.broadcast(where, parameter, name_);
  communicator_.wait(where);
}

template <class Space>
void GradientReducer<Space>::sum(Where where, View<float, 1, Space> scalars) {
  communicator_.sum(where, scalars, detail::tag_of({name_, statistics_.passes}));
  communicator_.wait(where);
}

template <class Space>
ReducerStatistics GradientReducer<Space>::statistics() const {
  return {statistics_.passes, statistics_.bytes_sent, communicator_.seconds_waited()};
}

template <class Space>
std::int64_t GradientReducer<Space>::elements(const char* name, std::int64_t bytes) {
  check_.range(name, bytes, 4, INT64_MAX);
  return bytes / 4;
}

template <class Space>
RealOutput<1, Space> GradientReducer<Space>::send_buffer() {
  if (transport_ == Transport::float32) return gradients();
  if (transport_ == Transport::float16) return half_buffer_.view();
  return View<BFloat16, 1, Space>(reinterpret_cast<BFloat16*>(half_buffer_.view().data()),
                                  half_buffer_.view().shape());
}

/// The weights are summed first, so that each rank can send its share of the mean. That needs one
/// pass over a bucket, and cannot overflow 16 bits.
template <class Space>
void GradientReducer<Space>::start_pass(Where where, const detail::Rescaling<Space>& set_weight,
                                        std::int64_t step) {
  check_.that(!is_active_, "begin was called twice, with no finish");
  const View<float, 1, Space> total = weights_.view().sliced(0, 1, 2);
  detail::rescale(where, set_weight);
  detail::rescale(where, {detail::as_input(set_weight.to), total});
  schedule_.begin();
  sent_ = 0;
  set_active(true);
  tag_ = detail::tag_of({name_, statistics_.passes, step});
  guarded(where, [&] { communicator_.sum(where, total, tag_); });
}

template <class Space>
void GradientReducer<Space>::set_active(bool is_active) {
  communicator_.active_reducers_ += static_cast<int>(is_active) - static_cast<int>(is_active_);
  is_active_ = is_active;
}

template <class Space>
void GradientReducer<Space>::send(Where where, int buckets) {
  guarded(where, [&] {
    for (; sent_ < buckets; ++sent_) {
      if (sent_ == 0) communicator_.wait(where);
      const std::int64_t start = schedule_.start_of(sent_);
      const std::int64_t end = start + schedule_.size_of(sent_);
      const RealOutput<1, Space> bucket = send_buffer().sliced(0, start, end);
      detail::rescale(where, {gradients().sliced(0, start, end), bucket, weights_.view().data()});
      communicator_.sum(where, bucket, tag_);
      statistics_.bytes_sent += (end - start) * (transport_ == Transport::float32 ? 4 : 2);
    }
  });
}

/// A communicator that has thrown touches no memory again.
template <class Space>
template <class Call>
void GradientReducer<Space>::guarded(Where where, Call call) {
  try {
    call();
  } catch (const Error&) {
    set_active(false);
    detail::fill_with(where, gradients(), NAN);
    throw;
  }
}

}  // namespace fasttts
