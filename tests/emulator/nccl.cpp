// A non-blocking NCCL for ranks that are threads, as unhelpful as its documentation allows. A call
// reaches its stream only when it is polled. Calls that differ hang. An abort leaves values as they
// were, and tells no peer.
#include <nccl.h>

#include <cstring>
#include <deque>
#include <map>
#include <set>
#include <utility>

#include "emulator/host.hpp"
#include "emulator/memory.hpp"
#include "emulator/streams.hpp"
#include "fasttts/core/half.hpp"
#include "nccl/library.hpp"

namespace {

using namespace emulator;

/// One rank's call.
struct Share {
  void* data;
  std::size_t count;
  ncclDataType_t type;
  int root;  ///< Negative for a sum
  CUevent_st place{};
  bool has_arrived = false;
  bool is_done = false;
};

struct World {
  std::map<int, ncclComm*> ranks;
  std::set<int> devices;
  std::deque<std::map<int, Share>> calls;
};

}  // namespace

struct ncclComm {
  World& world;
  int rank;
  std::size_t size;
  std::size_t calls = 0;
  std::function<void()> unqueued{};
  bool is_aborted = false;
};

namespace {

// They stay, since streams may still hold work that points to them.
auto* const worlds = new std::deque<World>;
auto* const comms = new std::deque<ncclComm>;

template <class T>
void combine(const std::map<int, Share>& shares) {
  const Share& first = shares.at(0);
  const auto values = [](const Share& share) {
    return reinterpret_cast<T*>(backing(share.data, share.count * sizeof(T)));
  };
  std::vector<T> result(first.count);
  for (const auto& [rank, share] : shares) {
    if (rank != first.root && first.root >= 0) continue;
    const T* own = values(share);
    for (std::size_t i = 0; i < first.count; ++i)
      result[i] = T(static_cast<float>(result[i]) + static_cast<float>(own[i]));
  }
  for (const auto& [rank, share] : shares) std::copy(result.begin(), result.end(), values(share));
}

/// Returns false while it must wait. Streams are lazy, so it runs the other ranks' streams itself.
bool try_to_finish(const ncclComm& comm, std::map<int, Share>& shares) {
  Share& own = shares.at(comm.rank);
  own.has_arrived = true;
  if (own.is_done || comm.is_aborted) return true;
  if (shares.size() < comm.size) return false;
  for (auto& [rank, share] : shares) {
    if (!share.has_arrived) advance(share.place);
    if (own.is_done) return true;
    const bool matches =
        share.count == own.count && share.type == own.type && share.root == own.root;
    if (!share.has_arrived || !matches || comm.world.ranks[rank]->is_aborted) return false;
  }
  if (own.count > 0)
    (own.type == ncclFloat32   ? combine<float>
     : own.type == ncclFloat16 ? combine<fasttts::Float16>
                               : combine<fasttts::BFloat16>)(shares);
  for (auto& [rank, share] : shares) share.is_done = true;
  return true;
}

ncclResult_t begin(ncclComm_t comm, const void* from, const Share& share, cudaStream_t stream) {
  const auto lock = runtime_lock();
  if (from != share.data || comm->unqueued || comm->is_aborted) return ncclInvalidUsage;
  comm->unqueued = [=] {
    if (comm->world.calls.size() == comm->calls) comm->world.calls.emplace_back();
    std::map<int, Share>& shares = comm->world.calls[comm->calls++];
    submit_blocking(stream, [comm, &shares] { return try_to_finish(*comm, shares); });
    cudaEventRecord(&shares.emplace(comm->rank, share).first->second.place, stream);
  };
  return ncclInProgress;
}

}  // namespace

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  const auto lock = runtime_lock();
  const std::size_t index = worlds->size();
  worlds->emplace_back();
  std::memcpy(id->internal, &index, sizeof index);
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int ranks, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  const auto lock = runtime_lock();
  if (config->blocking != 0) return ncclInvalidUsage;
  std::size_t index = 0;
  std::memcpy(&index, id.internal, sizeof index);
  World& world = worlds->at(index);
  world.ranks[rank] = *comm =
      &comms->emplace_back(ncclComm{world, rank, static_cast<std::size_t>(ranks)});
  world.devices.insert(current_device());
  return ncclInProgress;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* state) {
  const auto lock = runtime_lock();
  if (comm->unqueued) std::exchange(comm->unqueued, nullptr)();
  *state = comm->world.ranks.size() < comm->size     ? ncclInProgress
           : comm->world.devices.size() < comm->size ? ncclInvalidUsage
                                                     : ncclSuccess;
  return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void* from, void* to, std::size_t count, ncclDataType_t type,
                           ncclRedOp_t /*operation*/, ncclComm_t comm, cudaStream_t stream) {
  return begin(comm, from, {to, count, type, -1}, stream);
}

ncclResult_t ncclBroadcast(const void* from, void* to, std::size_t count, ncclDataType_t type,
                           int root, ncclComm_t comm, cudaStream_t stream) {
  return begin(comm, from, {to, count, type, root}, stream);
}

ncclResult_t ncclCommFinalize(ncclComm_t /*comm*/) { return ncclInProgress; }
ncclResult_t ncclCommDestroy(ncclComm_t comm) { return ncclCommAbort(comm); }

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  const auto lock = runtime_lock();
  comm->is_aborted = true;
  return ncclSuccess;
}

const char* ncclGetErrorString(ncclResult_t result) {
  return result == ncclInvalidUsage ? "invalid usage" : "remote error";
}

const fasttts::detail::NcclLibrary& fasttts::detail::nccl_library() {
  static constexpr NcclLibrary functions{
      ncclGetUniqueId, ncclCommInitRankConfig, ncclCommGetAsyncError,
      ncclAllReduce,   ncclBroadcast,          ncclCommFinalize,
      ncclCommDestroy, ncclCommAbort,          ncclGetErrorString};
  return functions;
}
