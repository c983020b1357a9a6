// Gloo's collectives block, so a thread of ours runs them in order.
#include <gloo/allreduce.h>
#include <gloo/broadcast.h>

#include <array>
#include <condition_variable>
#include <csignal>
#include <deque>
#include <mutex>
#include <thread>

#include "fasttts/gradients/detail/collective.hpp"
#include "fasttts/gradients/detail/rescale.hpp"
#include "fasttts/gradients/gloo.hpp"
#include "gloo/connect.hpp"

namespace fasttts {
namespace {

using namespace detail;

template <class T, class Combine>
void all_reduce(const std::shared_ptr<gloo::Context>& context, T* values, std::int64_t count,
                Combine op) {
  gloo::AllreduceOptions options(context);
  options.setOutput(values, count);
  options.setReduceFunction([op](void* to, const void* a, const void* b, std::size_t size) {
    std::transform(static_cast<const T*>(a), static_cast<const T*>(a) + size,
                   static_cast<const T*>(b), static_cast<T*>(to), op);
  });
  gloo::allreduce(options);
}

/// Gloo's write to a dead peer raises SIGPIPE, which would end the process. Threads started while
/// this lives inherit a mask that blocks it, and get an error instead.
class BlockedSigpipe {
 public:
  BlockedSigpipe() {
    sigset_t pipe;
    sigemptyset(&pipe);
    sigaddset(&pipe, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &pipe, &before_);
  }
  ~BlockedSigpipe() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }
  BlockedSigpipe(const BlockedSigpipe&) = delete;
  BlockedSigpipe& operator=(const BlockedSigpipe&) = delete;

 private:
  sigset_t before_{};
};

class GlooCommunicator final : public Communicator<Host> {
 public:
  explicit GlooCommunicator(std::shared_ptr<gloo::Context> context)
      : rank_(context->rank),
        size_(context->size),
        context_(std::move(context)),
        thread_([this] { serve(); }) {}

  /// What is queued still runs, since the other ranks count on it.
  ~GlooCommunicator() override {
    {
      const std::lock_guard lock(mutex_);
      is_closing_ = true;
    }
    changed_.notify_all();
    thread_.join();
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }

  void sum(Cpu /*where*/, const RealOutput<1, Host>& values, std::uint32_t tag) override {
    queue({Collective::sum, values, tag});
  }
  void broadcast(Cpu /*where*/, const RealOutput<1, Host>& values, std::uint32_t tag) override {
    queue({Collective::broadcast, values, tag});
  }

  void wait(Cpu /*where*/) override {
    const auto start = std::chrono::steady_clock::now();
    synchronize();
    waited_ += std::chrono::steady_clock::now() - start;
  }

  void synchronize() override {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return calls_.empty(); });
    throw_if_failed();
  }

  double seconds_waited() const override { return waited_.count(); }

 private:
  struct Call {
    Collective kind;
    RealOutput<1, Host> values;
    std::uint32_t tag;
  };

  void throw_if_failed() const {
    if (!failure_.empty()) fail<DeviceError>("Communicator", failure_);
  }

  void queue(const Call& call) {
    check_flat(Check("Communicator"), "values", call.values);
    const std::lock_guard lock(mutex_);
    throw_if_failed();
    calls_.push_back(call);
    changed_.notify_all();
  }

  void serve() {
    std::unique_lock lock(mutex_);
    for (;; changed_.notify_all()) {
      changed_.wait(lock, [this] { return is_closing_ || !calls_.empty(); });
      if (calls_.empty()) return;
      const Call call = calls_.front();
      lock.unlock();
      const std::string failure = run(call);
      // Closing our connections tells the ranks that are waiting for us.
      if (!failure.empty()) context_.reset();
      lock.lock();
      failure_ = failure;
      do {
        if (!failure.empty()) fill_with(Cpu{1}, calls_.front().values, NAN);
        calls_.pop_front();
      } while (!failure.empty() && !calls_.empty());
    }
  }

  /// Returns why it failed, or nothing.
  std::string run(const Call& call) const try {
    // Gloo aborts the process if sizes differ, so a message of a fixed size goes first. The largest
    // signature is the smallest only if all are the same.
    const std::uint32_t own = signature_of(call.kind, call.values, call.tag);
    std::array<std::uint32_t, 2> bounds{own, ~own};
    all_reduce(context_, bounds.data(), 2,
               [](std::uint32_t a, std::uint32_t b) { return std::max(a, b); });
    if (bounds[0] != ~bounds[1]) return ranks_disagree;
    if (call.values.extent(0) == 0) return "";

    call.values.visit([&](auto values) {
      using T = std::remove_pointer_t<decltype(values.data())>;
      if (call.kind == Collective::sum) {
        return all_reduce(context_, values.data(), values.size(), [](T a, T b) {
          return T(static_cast<float>(a) + static_cast<float>(b));
        });
      }
      gloo::BroadcastOptions options(context_);
      options.setRoot(0);
      options.setOutput(values.data(), values.size());
      gloo::broadcast(options);
    });
    return "";
  } catch (const std::exception& error) {
    return peer_is_lost + std::string(error.what());
  }

  int rank_;
  int size_;
  std::shared_ptr<gloo::Context> context_;
  std::chrono::duration<double> waited_{};
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Call> calls_;  ///< The first is running.
  std::string failure_;
  bool is_closing_ = false;
  std::thread thread_;
};

}  // namespace

std::unique_ptr<Communicator<Host>> gloo_communicator(const Rendezvous& rendezvous,
                                                      const std::string& interface) {
  const BlockedSigpipe blocked;
  return std::make_unique<GlooCommunicator>(connect_gloo(rendezvous, interface));
}

}  // namespace fasttts
