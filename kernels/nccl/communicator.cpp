// Collectives run on a stream of their own, each followed by its checksum. NCCL has no time-out, so
// a watchdog thread aborts it when one is overdue, and the failed checksum then turns the partly
// reduced values into NaN.
#include <condition_variable>
#include <deque>

#include "core/handles.hpp"
#include "fasttts/core/array.hpp"
#include "fasttts/gradients/detail/rescale.hpp"
#include "fasttts/gradients/nccl.hpp"
#include "gradients/checksum.hpp"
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
    // A kernel's first launch may wait for the GPU, so it must not come behind a collective.
    write_checksum(own_stream(), checksum_.view().data(), 0);
    fill_with(own_stream(), checksum_.view(), 0);
    std::memset(host_record_.get(), 0, sizeof(ChecksumRecord));
    copy_bytes(own_stream(), host_record_.get(), record_.view().data(), sizeof(ChecksumRecord));
    verify_checksum(own_stream(), checksum_.view().data(), 0, 0, {}, record_.view().data());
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
    seconds_waited();
    Event start = recorded(where.stream, cudaEventDefault);
    check(cudaStreamWaitEvent(where.stream, recorded(stream_.get()).get()));
    waits_.emplace_back(std::move(start), recorded(where.stream, cudaEventDefault));
  }

  void synchronize() override {
    check(cudaStreamSynchronize(stream_.get()));
    throw_if_failed();
  }

  double seconds_waited() const override {
    for (; !waits_.empty() && cudaEventQuery(waits_.front().second.get()) == cudaSuccess;
         waits_.pop_front()) {
      float milliseconds = 0;
      check(cudaEventElapsedTime(&milliseconds, waits_.front().first.get(),
                                 waits_.front().second.get()));
      waited_ += milliseconds / 1e3;
    }
    return waited_;
  }

 private:
  Cuda own_stream() const { return {stream_.get()}; }

  void run(Collective kind, Cuda where, const RealOutput<1, Device>& values, std::uint32_t tag) {
    const NvtxRange range("fasttts::Communicator");
    check_flat(Check(operation), "values", values);
    const int device = current_device(operation);
    Check(operation).that(device == device_, "it was made on GPU ", device_,
                          ", but the current one is ", device);
    throw_if_failed();
    // An aborted NCCL may hand over an earlier call's data, so no two checksums are alike.
    const std::uint32_t signature = tag_of({signature_of(kind, values, tag), ++calls_});
    {
      const std::lock_guard lock(mutex_);
      deadlines_.emplace_back(calls_, Clock::now() + timeout_);
    }
    check(cudaStreamWaitEvent(stream_.get(), recorded(where.stream).get()));
    try {
      connection_.queue(kind, values, stream_.get());
      write_checksum(own_stream(), checksum_.view().data(), signature);
      connection_.queue(Collective::sum, checksum_.view(), stream_.get());
    } catch (const Error& error) {
      give_up(error.what());
      fill_with(own_stream(), values, NAN);
      throw_if_failed();
    }
    verify_checksum(own_stream(), checksum_.view().data(), signature, size(), values,
                    record_.view().data());
    copy_bytes(own_stream(), record_.view().data(), host_record_.get(), sizeof(ChecksumRecord));
  }

  const volatile ChecksumRecord& host_record() const {
    return *reinterpret_cast<const ChecksumRecord*>(host_record_.get());
  }
  bool checksum_has_failed() const { return host_record().has_failed != 0; }
  bool has_ended(std::uint32_t call) const {
    return static_cast<std::int32_t>(host_record().calls - call) >= 0;
  }

  /// Aborts NCCL. Only the first reason is kept.
  void give_up(const std::string& reason) {
    {
      const std::lock_guard lock(mutex_);
      if (failure_.empty()) failure_ = reason;
    }
    connection_.abort();
  }

  /// Before it throws, it waits for the stream, so that no work still uses the caller's memory.
  void throw_if_failed() {
    if (checksum_has_failed()) give_up(std::string("fasttts::Communicator: ") + ranks_disagree);
    std::unique_lock lock(mutex_);
    if (failure_.empty()) return;
    lock.unlock();
    cudaStreamSynchronize(stream_.get());
    throw DeviceError(failure_);
  }

  /// The watchdog queries no CUDA state, since a caller that is stuck behind a collective may hold
  /// CUDA's locks.
  void watch() {
    cudaSetDevice(device_);
    std::unique_lock lock(mutex_);
    while (
        !closing_.wait_for(lock, std::chrono::milliseconds(10), [this] { return is_closing_; })) {
      while (!deadlines_.empty() && has_ended(deadlines_.front().first)) deadlines_.pop_front();
      if (deadlines_.empty() || !failure_.empty()) continue;
      const bool is_overdue = Clock::now() > deadlines_.front().second;
      lock.unlock();
      // Ranks whose sizes differ may hang, and then cannot be told from ones that have stalled.
      const char* cause = is_overdue ? "a collective did not end. Or do the ranks' models differ?"
                                     : connection_.async_error();
      if (checksum_has_failed()) give_up(std::string("fasttts::Communicator: ") + ranks_disagree);
      if (cause != nullptr) give_up(std::string("fasttts::Communicator: ") + peer_is_lost + cause);
      lock.lock();
    }
  }

  Ranks ranks_;
  std::chrono::milliseconds timeout_;
  int device_ = current_device(operation);
  Array<float, 1, Device> checksum_{{checksum_size}};
  Array<ChecksumRecord, 1, Device> record_{{1}};
  Pinned host_record_ =
      make_pinned(operation, sizeof(ChecksumRecord));  ///< The host's copy of `record_`
  Stream stream_ = make_stream(operation);
  NcclConnection connection_;
  std::uint32_t calls_ = 1;  ///< The constructor's checksum is the first.
  mutable std::deque<std::pair<Event, Event>> waits_;
  mutable double waited_ = 0;

  std::mutex mutex_;  ///< For what follows, which the watchdog shares
  std::condition_variable closing_;
  std::deque<std::pair<std::uint32_t, Clock::time_point>> deadlines_;
  std::string failure_;  ///< It is set once.
  bool is_closing_ = false;
  std::thread watchdog_;
};

}  // namespace

std::unique_ptr<Communicator<Device>> nccl_communicator(const Rendezvous& rendezvous) {
  return std::make_unique<NcclCommunicator>(rendezvous);
}

}  // namespace fasttts
