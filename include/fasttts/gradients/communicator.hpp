#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "fasttts/core/any_view.hpp"
#include "fasttts/core/cpu.hpp"
#include "fasttts/core/cuda.hpp"

namespace fasttts {

template <class Space>
class GradientReducer;

/// Collectives among ranks. They are queued, and run in order beside the caller's work: on a thread
/// for `Host`, and on a stream for `Device`. Their memory is not yours again until `wait`.
///
/// Every rank makes the same calls in the same order, from one thread at a time, and with the same
/// sizes, types and `tag`s. If ranks differ, or a peer dies or stalls past the time-out, the memory
/// of every unfinished collective becomes NaN, and this or a later call throws `Error`. So does
/// every call after that.
template <class Space>
class Communicator {
 public:
  using Where = std::conditional_t<std::is_same_v<Space, Host>, Cpu, Cuda>;

  Communicator() = default;
  virtual ~Communicator() = default;
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;

  virtual int rank() const = 0;
  virtual int size() const = 0;

  /// Replaces contiguous values with their sum over the ranks, which has the same bits on each. It
  /// starts after the work so far on `where`.
  virtual void sum(Where where, const RealOutput<1, Space>& values, std::uint32_t tag) = 0;

  /// Replaces them with rank 0's.
  virtual void broadcast(Where where, const RealOutput<1, Space>& values, std::uint32_t tag) = 0;

  /// Makes later work on `where` follow every collective so far. With `Cuda` the host does not
  /// wait.
  virtual void wait(Where where) = 0;

  /// Waits on the host for every collective so far, and so throws if any has failed.
  virtual void synchronize() = 0;

  /// How long `wait` has held work up. On a GPU it counts only the waits that are over.
  virtual double seconds_waited() const = 0;

  /// A number that is the same on every rank, and new on each call.
  std::uint32_t next_serial() { return serial_++; }

 private:
  friend class GradientReducer<Space>;

  std::uint32_t serial_ = 0;
  int active_reducers_ = 0;
};

/// A world of one, so that a trainer is written once for any number of ranks.
template <class Space>
class SingleProcess final : public Communicator<Space> {
  using typename Communicator<Space>::Where;

 public:
  int rank() const override { return 0; }
  int size() const override { return 1; }
  void sum(Where /*where*/, const RealOutput<1, Space>& /*values*/,
           std::uint32_t /*tag*/) override {}
  void broadcast(Where /*where*/, const RealOutput<1, Space>& /*values*/,
                 std::uint32_t /*tag*/) override {}
  void wait(Where /*where*/) override {}
  void synchronize() override {}
  double seconds_waited() const override { return 0; }
};

}  // namespace fasttts
