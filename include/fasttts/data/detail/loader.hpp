// The definitions for <fasttts/data/loader.hpp>, and the `Feeder` that runs its threads.
#pragma once

#include <functional>
#include <memory>
#include <utility>

#include "fasttts/core/detail/arithmetic.hpp"
#include "fasttts/data/loader.hpp"

namespace fasttts {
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

/// The part of `Loader` that does not depend on where batches go. `FastTTS::audio` defines it.
class Feeder {
 public:
  /// How producers reach a slot's memory.
  struct Slots {
    std::function<std::byte*(int slot)> writable;
    std::function<void(int slot, std::int64_t bytes)> send;
  };

  Feeder(const std::vector<Clip>& clips, const LoaderOptions& options,
         std::vector<std::vector<std::int64_t>> tokens, Slots slots);
  ~Feeder();
  Feeder(const Feeder&) = delete;
  Feeder& operator=(const Feeder&) = delete;

  /// `Loader` documents these.
  const BatchPlan& plan() const;
  const std::vector<std::string>& speakers() const;
  const std::vector<LeftOut>& excluded() const;
  const std::vector<LeftOut>& skipped() const;
  LoaderState state() const;
  void restore(const LoaderState& state);
  void set_epoch(std::int64_t epoch);
  LoaderStatistics statistics() const;

  int slot_count() const;
  std::int64_t slot_bytes() const;

  /// Returns the next batch, or null at the end of an epoch. The batch is valid until `give_back`,
  /// which must be called before the next `take` or `wait_for`.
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

template <class Space>
Loader<Space>::Loader(Where /*where*/, const std::vector<Clip>& clips, const LoaderOptions& options,
                      std::vector<std::vector<std::int64_t>> tokens)
    : feeder_(std::make_unique<detail::Feeder>(
          clips, options, std::move(tokens),
          detail::Feeder::Slots{[this](int slot) { return writable(slot); },
                                [this](int slot, std::int64_t bytes) { send(slot, bytes); }})) {
  for (int slot = 0; slot < feeder_->slot_count(); ++slot) {
    if constexpr (on_host) {
      slots_.emplace_back(Shape<1>{feeder_->slot_bytes()});
    } else {
      slots_.emplace_back(feeder_->slot_bytes());
    }
  }
}

template <class Space>
Loader<Space>::~Loader() {
  feeder_->stop();
}

template <class Space>
std::optional<Batch<Space>> Loader<Space>::next(Where where) {
  release(where);
  const detail::Delivery* delivery = feeder_->take();
  if (delivery == nullptr) return {};
  held_ = delivery->slot;
  std::byte* memory = nullptr;
  if constexpr (on_host) {
    memory = writable(held_);
  } else {
    memory = slots_[held_].acquire(where).data();
  }

  const detail::SlotLayout layout{delivery->planned.shape};
  const auto [rows, samples, tokens] = layout.shape;
  const auto column = [&](detail::SlotLayout::Column name) {
    return View<std::int64_t, 1, Space>(
        reinterpret_cast<std::int64_t*>(memory + layout.start_of(name)), {layout.shape.clips});
  };
  return Batch<Space>{{reinterpret_cast<float*>(memory + layout.audio_start()), {rows, samples}},
                      column(layout.lengths),
                      column(layout.offsets),
                      column(layout.speaker_ids),
                      {column(layout.tokens).data(), {rows, tokens}},
                      column(layout.token_lengths),
                      delivery->planned.clips,
                      delivery->lengths,
                      delivery->planned.repeats};
}

template <class Space>
void Loader<Space>::release([[maybe_unused]] Where where) {
  if constexpr (!on_host) {
    if (held_ >= 0) slots_[held_].release(where);
  }
  held_ = -1;
  feeder_->give_back();
}

template <class Space>
bool Loader<Space>::wait_for(Where where, std::chrono::nanoseconds most) {
  release(where);
  return feeder_->wait_for(most);
}

template <class Space>
std::int64_t Loader<Space>::steps() const {
  return plan().steps();
}

template <class Space>
const BatchPlan& Loader<Space>::plan() const {
  return feeder_->plan();
}

template <class Space>
const std::vector<std::string>& Loader<Space>::speakers() const {
  return feeder_->speakers();
}

template <class Space>
const std::vector<LeftOut>& Loader<Space>::excluded() const {
  return feeder_->excluded();
}

template <class Space>
const std::vector<LeftOut>& Loader<Space>::skipped() const {
  return feeder_->skipped();
}

template <class Space>
LoaderState Loader<Space>::state() const {
  return feeder_->state();
}

template <class Space>
void Loader<Space>::restore(const LoaderState& state) {
  feeder_->restore(state);
}

template <class Space>
void Loader<Space>::set_epoch(std::int64_t epoch) {
  feeder_->set_epoch(epoch);
}

template <class Space>
LoaderStatistics Loader<Space>::statistics() const {
  return feeder_->statistics();
}

template <class Space>
std::byte* Loader<Space>::writable(int slot) {
  if constexpr (on_host) {
    return slots_[slot].view().data();
  } else {
    return slots_[slot].host().data();
  }
}

template <class Space>
void Loader<Space>::send([[maybe_unused]] int slot, [[maybe_unused]] std::int64_t bytes) {
  if constexpr (!on_host) slots_[slot].upload(bytes);
}

}  // namespace fasttts
