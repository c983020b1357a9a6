// An NCCL communicator that another thread can abort. That is safe only for a non-blocking one,
// whose calls return before they have been queued.
#pragma once

#include <chrono>
#include <cstring>
#include <mutex>
#include <thread>

#include "fasttts/gradients/detail/collective.hpp"
#include "fasttts/gradients/detail/folder_exchange.hpp"
#include "nccl/library.hpp"

namespace fasttts::detail {

class NcclConnection {
 public:
  explicit NcclConnection(const Rendezvous& rendezvous) : timeout_(rendezvous.timeout) {
    const Check check("nccl_communicator");
    ncclUniqueId id{};
    if (rendezvous.ranks.rank == 0) require(nccl_.unique_id(&id));
    const std::string first = exchange_of(check, rendezvous)({id.internal, sizeof id})[0];
    check.that(first.size() == sizeof id, "the exchange did not return rank 0's bytes");
    std::memcpy(id.internal, first.data(), sizeof id);

    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    try {
      wait_until_done(
          nccl_.join(&handle_, rendezvous.ranks.size, id, rendezvous.ranks.rank, &config));
    } catch (const Error&) {
      abort();
      throw;
    }
  }

  /// No collective may be running when the connection is destroyed.
  ~NcclConnection() {
    try {
      call([&](ncclComm_t handle) { return nccl_.finalize(handle); });
      nccl_.destroy(handle_);
    } catch (const Error&) {
      abort();
    }
  }
  NcclConnection(const NcclConnection&) = delete;
  NcclConnection& operator=(const NcclConnection&) = delete;

  /// Returns once it is on the stream, so that an event recorded next follows it. A sum is never
  /// ncclAvg, which would round 1 / ranks to the values' type.
  void queue(Collective kind, const RealOutput<1, Device>& values, cudaStream_t stream) {
    void* data = const_cast<void*>(values.data());
    const auto count = static_cast<std::size_t>(values.extent(0));
    const ncclDataType_t type = values.holds<float>()     ? ncclFloat32
                                : values.holds<Float16>() ? ncclFloat16
                                                          : ncclBfloat16;
    call([&](ncclComm_t handle) {
      return kind == Collective::sum
                 ? nccl_.all_reduce(data, data, count, type, ncclSum, handle, stream)
                 : nccl_.broadcast(data, data, count, type, 0, handle, stream);
    });
  }

  /// What NCCL itself has noticed, or null.
  const char* async_error() {
    const ncclResult_t now = state();
    return now == ncclSuccess || now == ncclInProgress ? nullptr : nccl_.describe(now);
  }

  /// Ends the collectives that are running or queued, wherever they have got to.
  void abort() {
    const std::lock_guard lock(mutex_);
    if (handle_ != nullptr) nccl_.abort(handle_);
    handle_ = nullptr;
  }

 private:
  template <class Call>
  void call(Call make) {
    std::unique_lock lock(mutex_);
    const ncclResult_t result = handle_ != nullptr ? make(handle_) : ncclRemoteError;
    lock.unlock();
    wait_until_done(result);
  }

  ncclResult_t state() {
    const std::lock_guard lock(mutex_);
    ncclResult_t now = ncclRemoteError;
    const ncclResult_t asked = handle_ != nullptr ? nccl_.state(handle_, &now) : ncclSuccess;
    return asked != ncclSuccess ? asked : now;
  }

  void wait_until_done(ncclResult_t result) {
    const auto deadline = std::chrono::steady_clock::now() + timeout_;
    for (; result == ncclInProgress; result = state()) {
      if (std::chrono::steady_clock::now() > deadline)
        fail<DeviceError>("Communicator", peer_is_lost, "NCCL is still connecting");
      std::this_thread::yield();
    }
    require(result);
  }

  void require(ncclResult_t result) const {
    if (result == ncclSuccess) return;
    fail<DeviceError>("Communicator", result == ncclRemoteError ? peer_is_lost : "NCCL failed: ",
                      nccl_.describe(result),
                      result == ncclInvalidUsage ? ". Do two ranks have the same GPU?" : "");
  }

  const NcclLibrary& nccl_ = nccl_library();
  std::chrono::milliseconds timeout_;
  std::mutex mutex_;
  ncclComm_t handle_ = nullptr;
};

}  // namespace fasttts::detail
