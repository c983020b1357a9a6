// The ring delivers one endless run of steps, so its threads never notice an epoch end. They are
// restarted only by a jump to somewhere else.
#include "fasttts/data/detail/loader.hpp"

#include <unistd.h>

#include <unordered_set>

#include "data/collator.hpp"

namespace fasttts::detail {
namespace {

/// The fingerprint of a state whose epoch has no batch left, and so suits any plan. Stored states
/// hold it.
std::int64_t mark_of_end(const LoaderState& state) { return 0x656e64206f662065 ^ state.step; }

}  // namespace

class Feeder::Parts {
 public:
  using Ring = PrefetchRing<Delivery>;

  Catalog catalog;
  ClipCache cache;
  Slots slots;
  std::int64_t slot_bytes = 0;
  int slot_count = 0;
  LoaderState state;
  bool just_restored = false;
  std::unordered_set<std::int64_t> failed;
  RingWaits earlier_waits;
  std::unique_ptr<Ring> ring;
  Ring::Lease held;

  Parts(const std::vector<Clip>& clips, const LoaderOptions& options,
        std::vector<std::vector<std::int64_t>> tokens, Slots given)
      : catalog(clips, options, std::move(tokens)),
        cache(clips.size(), options.cache_bytes),
        slots(std::move(given)),
        state{options.seed, 0, 0, catalog.fingerprint()} {
    for (const BatchShape& shape : catalog.plan.shapes())
      slot_bytes = std::max(slot_bytes, SlotLayout{shape}.bytes());
    Check("Loader").that(options.prefetch_bytes / 2 >= slot_bytes, "prefetch_bytes is ",
                         options.prefetch_bytes, ", but two batches need ", 2 * slot_bytes);
    slot_count = static_cast<int>(
        std::min<std::int64_t>(options.threads + 1, options.prefetch_bytes / slot_bytes));
  }

  /// The number of steps taken, counted over all epochs.
  std::int64_t position() const { return state.epoch * catalog.plan.steps() + state.step; }
  bool is_at_end() const { return state.step == catalog.plan.steps(); }

  Ring& running() {
    forget_parents_threads();
    if (ring) return *ring;
    std::vector<Delivery> deliveries(slot_count);
    for (int slot = 0; slot < slot_count; ++slot) deliveries[slot].slot = slot;
    const auto fill = [this, start = position(), seed = state.seed](Delivery& delivery,
                                                                    const RingTask& task) {
      const auto [epoch, step] = std::div(start + task.index, catalog.plan.steps());
      Collator(catalog, cache, {seed, epoch}, slots.writable(delivery.slot), task)
          .fill(step, delivery);
      if (!task.is_cancelled())
        slots.send(delivery.slot, SlotLayout{delivery.planned.shape}.bytes());
      return true;
    };
    ring = std::make_unique<Ring>(std::move(deliveries),
                                  std::min(catalog.options.threads, slot_count), fill);
    process_ = getpid();
    return *ring;
  }

  void stop() {
    forget_parents_threads();
    earlier_waits = waits();
    if (ring) ring->close();  // First, so that the slot in the caller's hands is not refilled.
    held.reset();
    ring.reset();
  }

  void go_to(std::int64_t seed, std::int64_t epoch, std::int64_t step) {
    const Check check("Loader");
    check.range("the epoch", epoch, 0, INT32_MAX);
    check.range("the step", step, 0, catalog.plan.steps());
    if (seed != state.seed || epoch * catalog.plan.steps() + step != position()) stop();
    state = {seed, epoch, step, state.fingerprint};
  }

  RingWaits waits() const {
    const RingWaits now = ring ? ring->waits() : RingWaits{};
    return {earlier_waits.consumer_seconds + now.consumer_seconds,
            earlier_waits.producer_seconds + now.producer_seconds};
  }

  /// A forked child has the ring but not its threads, so it abandons the ring, which would hang.
  void forget_parents_threads() {
    if (!ring || process_ == getpid()) return;
    [[maybe_unused]] const void* abandoned[] = {held.release(), ring.release()};
  }

 private:
  pid_t process_ = 0;
};

Feeder::Feeder(const std::vector<Clip>& clips, const LoaderOptions& options,
               std::vector<std::vector<std::int64_t>> tokens, Slots slots)
    : parts_(std::make_unique<Parts>(clips, options, std::move(tokens), std::move(slots))) {}

Feeder::~Feeder() = default;

const BatchPlan& Feeder::plan() const { return parts_->catalog.plan; }
const std::vector<LeftOut>& Feeder::excluded() const { return parts_->catalog.excluded; }
const std::vector<LeftOut>& Feeder::skipped() const { return parts_->catalog.skipped; }
const std::vector<std::string>& Feeder::speakers() const {
  return parts_->catalog.options.speakers;
}
int Feeder::slot_count() const { return parts_->slot_count; }
std::int64_t Feeder::slot_bytes() const { return parts_->slot_bytes; }
void Feeder::stop() { parts_->stop(); }

void Feeder::give_back() {
  parts_->forget_parents_threads();
  parts_->held.reset();
}

LoaderState Feeder::state() const {
  LoaderState state = parts_->state;
  if (parts_->is_at_end()) state.fingerprint = mark_of_end(state);
  return state;
}

void Feeder::restore(const LoaderState& state) {
  const bool is_over = state.step > 0 && state.fingerprint == mark_of_end(state);
  // The first release stored the fingerprint of the plan alone.
  const bool is_same =
      state.fingerprint == parts_->state.fingerprint || state.fingerprint == plan().fingerprint();
  Check("Loader").that(state.step == 0 || is_over || is_same, "the state is from within epoch ",
                       state.epoch,
                       " of another plan: the choice or order of the clips, a budget or the world "
                       "size has changed. Use set_epoch to start a whole epoch");
  parts_->go_to(state.seed, state.epoch, is_over ? plan().steps() : state.step);
  parts_->just_restored = true;
}

void Feeder::set_epoch(std::int64_t epoch) {
  if (parts_->just_restored && epoch == parts_->state.epoch) return;
  parts_->go_to(parts_->state.seed, epoch, 0);
  parts_->just_restored = false;
}

bool Feeder::wait_for(std::chrono::nanoseconds most) {
  return parts_->is_at_end() || parts_->running().wait_for(most);
}

const Delivery* Feeder::take() {
  Parts& parts = *parts_;
  parts.just_restored = false;
  if (parts.is_at_end()) {
    parts.go_to(parts.state.seed, parts.state.epoch + 1, 0);
    return nullptr;
  }
  Parts::Ring& ring = parts.running();
  ++parts.state.step;  // A batch that throws is used up too.
  parts.held = ring.next();
  for (const LeftOut& bad : parts.held->skipped) {
    if (parts.failed.insert(bad.clip).second) parts.catalog.skipped.push_back(bad);
  }
  return parts.held.get();
}

LoaderStatistics Feeder::statistics() const {
  const RingWaits waits = parts_->waits();
  return {waits.consumer_seconds, waits.producer_seconds, slot_count() * slot_bytes(),
          parts_->cache.bytes()};
}

}  // namespace fasttts::detail
