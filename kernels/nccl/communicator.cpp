// Collectives run on a stream of their own, each followed by its seal. NCCL has no time-out, so a
// watchdog thread aborts it when one is overdue, and the seal then turns the remains into NaN.
#include <condition_variable>
#include <deque>

#include "core/handles.hpp"
#include "fasttts/core/array.hpp"
#include "fasttts/gradients/nccl.hpp"
#include "fasttts/gradients/rescale.hpp"
#include "gradients/seal.hpp"
#include "nccl/connection.hpp"

namespace fasttts {
namespace {

using namespace detail;
using Clock = std::chrono::steady_clock;

constexpr const char* operation = "Communicator";

void check(cudaError_t result) { check_cuda(operation, result); }

Event recorded(cudaStream_t stream, unsigned flags = cudaEventDisableTiming) {
  Event event = make_event(operation, flags);
  check(cudaEventRecord(event.get(), stream));
  return event;
}

class NcclCommunicator final : public Communicator<Device> {
 public:
  explicit NcclCommunicator(const Rendezvous& rendezvous)
      : ranks_(rendezvous.ranks), timeout_(rendezvous.timeout), connection_(rendezvous) {
    std::memset(seen_.get(), 0, sizeof(std::int32_t));
    copy_bytes(side(), seen_.get(), broken_.view().data(), sizeof(std::int32_t));
    watchdog_ = std::thread([this] { watch(); });
  }

  ~NcclCommunicator() override {
    cudaStreamSynchronize(stream_.get());  // The watchdog sees to it that this ends.
    {
      const std::lock_guard lock(mutex_);
      is_closing_ = true;
    }
    closing_.notify_all();
    watchdog_.join();
  }

  int rank() const override { return ranks_.rank; }
  int size() const override { return ranks_.size; }

  void sum(Cuda where, const RealOutput<1, Device>& values, std::uint32_t tag) override {
    run(Collective::sum, where, values, tag);
  }
  void broadcast(Cuda where, const RealOutput<1, Device>& values, std::uint32_t tag) override {
    run(Collective::broadcast, where, values, tag);
  }

  void wait(Cuda where) override {
    throw_if_failed();
    Event start = recorded(where.stream, cudaEventDefault);
    check(cudaStreamWaitEvent(where.stream, recorded(stream_.get()).get()));
    Event stop = recorded(where.stream, cudaEventDefault);
    const std::lock_guard lock(mutex_);
    waits_.emplace_back(std::move(start), std::move(stop));
  }

  void synchronize() override {
    check(cudaStreamSynchronize(stream_.get()));
    throw_if_failed();
  }

  double seconds_waited() const override {
    const std::lock_guard lock(mutex_);
    return waited_;
  }

 private:
  Cuda side() const { return {stream_.get()}; }

  void run(Collective kind, Cuda where, const RealOutput<1, Device>& values, std::uint32_t tag) {
    const NvtxRange range("fasttts::Communicator");
    check_flat(Check(operation), "values", values);
    const int device = current_device(operation);
    Check(operation).that(device == device_, "it was made on GPU ", device_,
                          ", but the current one is ", device);
    throw_if_failed();
    const std::uint32_t signature = signature_of(kind, values, tag);
    check(cudaStreamWaitEvent(stream_.get(), recorded(where.stream).get()));
    try {
      connection_.queue(kind, values, stream_.get());
      watch_over();  // Now, since a launch may block behind a collective that hangs.
      write_seal(side(), seal_.view().data(), signature);
      connection_.queue(Collective::sum, seal_.view(), stream_.get());
    } catch (const Error& error) {
      give_up(error.what());
      fill_with(side(), values, NAN);
      throw_if_failed();
    }
    check_seal(side(), seal_.view().data(), signature, size(), values, broken_.view().data());
    copy_bytes(side(), broken_.view().data(), seen_.get(), sizeof(std::int32_t));
    watch_over();
  }

  /// What is on the stream so far must end within the time-out.
  void watch_over() {
    Event done = recorded(stream_.get());
    const std::lock_guard lock(mutex_);
    pending_.emplace_back(std::move(done), Clock::now() + timeout_);
  }

  bool seal_is_broken() const {
    return *reinterpret_cast<const volatile std::int32_t*>(seen_.get()) != 0;
  }

  /// The first reason stands.
  void give_up(const std::string& reason) {
    {
      const std::lock_guard lock(mutex_);
      if (failure_.empty()) failure_ = reason;
    }
    connection_.abort();
  }

  /// It first lets the stream drain, so that the caller has its memory back.
  void throw_if_failed() {
    if (seal_is_broken()) give_up(std::string("fasttts::Communicator: ") + ranks_disagree);
    std::unique_lock lock(mutex_);
    if (failure_.empty()) return;
    lock.unlock();
    cudaStreamSynchronize(stream_.get());
    throw DeviceError(failure_);
  }

  void watch() {
    cudaSetDevice(device_);
    cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;  // Another thread may be capturing.
    cudaThreadExchangeStreamCaptureMode(&mode);
    std::unique_lock lock(mutex_);
    while (
        !closing_.wait_for(lock, std::chrono::milliseconds(10), [this] { return is_closing_; })) {
      while (!pending_.empty() && cudaEventQuery(pending_.front().first.get()) != cudaErrorNotReady)
        pending_.pop_front();
      for (; !waits_.empty() && cudaEventQuery(waits_.front().second.get()) != cudaErrorNotReady;
           waits_.pop_front()) {
        float milliseconds = 0;
        cudaEventElapsedTime(&milliseconds, waits_.front().first.get(),
                             waits_.front().second.get());
        waited_ += milliseconds / 1e3;
      }
      if (pending_.empty() || !failure_.empty()) continue;
      const bool is_overdue = Clock::now() > pending_.front().second;
      lock.unlock();
      // Ranks whose sizes differ may hang, and then cannot be told from ones that have stalled.
      const char* cause = is_overdue ? "a collective did not end. Or do the ranks' models differ?"
                                     : connection_.complaint();
      if (seal_is_broken()) give_up(std::string("fasttts::Communicator: ") + ranks_disagree);
      if (cause != nullptr) give_up(std::string("fasttts::Communicator: ") + peer_is_lost + cause);
      lock.lock();
    }
  }

  Ranks ranks_;
  std::chrono::milliseconds timeout_;
  int device_ = current_device(operation);
  Array<float, 1, Device> seal_{{seal_size}};
  Array<std::int32_t, 1, Device> broken_{{1}};
  Pinned seen_ = make_pinned(operation, sizeof(std::int32_t));  ///< The host's copy of `broken_`
  Stream stream_ = make_stream(operation);
  NcclConnection connection_;

  mutable std::mutex mutex_;
  std::condition_variable closing_;
  std::deque<std::pair<Event, Clock::time_point>> pending_;
  std::deque<std::pair<Event, Event>> waits_;
  double waited_ = 0;
  std::string failure_;  ///< It is set once.
  bool is_closing_ = false;
  std::thread watchdog_;
};

}  // namespace

std::unique_ptr<Communicator<Device>> nccl_communicator(const Rendezvous& rendezvous) {
  return std::make_unique<NcclCommunicator>(rendezvous);
}

}  // namespace fasttts
