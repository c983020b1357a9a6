// From files to padded batches of samples, on threads that run ahead of the trainer, across the
// ends of epochs. Link `FastTTS::audio`, and for a GPU `FastTTS::cuda`.
#pragma once

#include <optional>
#include <type_traits>
#include <vector>

#include "fasttts/core/array.hpp"
#include "fasttts/data/feeder.hpp"
#include "fasttts/data/staging.hpp"

namespace fasttts {

/// B clips. Padding is zero. The views are the loader's memory, which you may change.
template <class Space>
struct Batch {
  View<float, 2, Space> audio;               ///< [B,N]
  View<std::int64_t, 1, Space> lengths;      ///< [B]
  View<std::int64_t, 1, Space> offsets;      ///< [B]: where each crop starts in its clip
  View<std::int64_t, 1, Space> speaker_ids;  ///< [B]: see `LoaderOptions::speakers`
  View<std::int64_t, 2, Space> tokens;       ///< [B,T]. T is 0 if the loader was given none.
  View<std::int64_t, 1, Space> token_lengths;

  std::vector<std::int64_t> clips;  ///< Indices of the loader's clips
  std::vector<std::int64_t> host_lengths;
  std::int64_t repeats;  ///< So many of the last rows are also elsewhere in the epoch.
};

/// One thread at a time may use it. `steps`, `state`, `restore`, `set_epoch` and its reports are
/// declared in feeder.hpp.
template <class Space>
class Loader : public detail::Feeder {
  static constexpr bool on_host = std::is_same_v<Space, Host>;
  using Where = std::conditional_t<on_host, Cpu, Cuda>;

 public:
  /// Reads every clip's header, and allocates all the slots, on the current GPU for `Cuda`.
  /// `tokens` is empty, or has the ids for each clip. Throws `Error` for bad options, for a bad
  /// clip unless told to skip, or if no clip is left.
  Loader(Where /*where*/, const std::vector<Clip>& clips, const LoaderOptions& options,
         std::vector<std::vector<std::int64_t>> tokens = {})
      : Feeder(clips, options, std::move(tokens),
               {[this](int slot) { return writable(slot); },
                [this](int slot, std::int64_t bytes) { send(slot, bytes); }}) {
    for (int slot = 0; slot < slot_count(); ++slot) {
      if constexpr (on_host) {
        slots_.emplace_back(Shape<1>{slot_bytes()});
      } else {
        slots_.emplace_back(slot_bytes());
      }
    }
  }

  ~Loader() { stop(); }

  /// Releases the last batch, and returns the next, ready for work queued on `where`. At the end of
  /// an epoch it returns none, once, and moves to the next. It waits only if the batch has not been
  /// decoded. A bad clip's `Error` comes in its batch's turn, and that batch is then passed over.
  std::optional<Batch<Space>> next(Where where) {
    release(where);
    const detail::Delivery* delivery = take();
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

  /// Lets the last batch be overwritten, once all that has been queued on `where` is done. Call it
  /// to free the slot early, or if that stream is not the one that `next` will be given.
  void release([[maybe_unused]] Where where) {
    if constexpr (!on_host) {
      if (held_ >= 0) slots_[held_].release(where);
    }
    held_ = -1;
    give_back();
  }

  /// Releases the last batch, and returns whether `next` would now return at once.
  bool wait_for(Where where, std::chrono::nanoseconds most) {
    release(where);
    return Feeder::wait_for(most);
  }

 private:
  std::byte* writable(int slot) {
    if constexpr (on_host) {
      return slots_[slot].view().data();
    } else {
      return slots_[slot].host().data();
    }
  }

  void send([[maybe_unused]] int slot, [[maybe_unused]] std::int64_t bytes) {
    if constexpr (!on_host) slots_[slot].upload(bytes);
  }

  std::vector<std::conditional_t<on_host, Array<std::byte, 1, Host>, StagingSlot>> slots_;
  int held_ = -1;
};

template <class Where, class... Rest>
Loader(Where, const std::vector<Clip>&, const LoaderOptions&, Rest...) -> Loader<SpaceOf<Where>>;

}  // namespace fasttts
