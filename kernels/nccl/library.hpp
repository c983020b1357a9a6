// NCCL is loaded on first use.
#pragma once

#include <nccl.h>

namespace fasttts::detail {

struct NcclLibrary {
  decltype(&ncclGetUniqueId) unique_id;
  decltype(&ncclCommInitRankConfig) join;
  decltype(&ncclCommGetAsyncError) state;
  decltype(&ncclAllReduce) all_reduce;
  decltype(&ncclBroadcast) broadcast;
  decltype(&ncclCommFinalize) finalize;
  decltype(&ncclCommDestroy) destroy;
  decltype(&ncclCommAbort) abort;
  decltype(&ncclGetErrorString) describe;
};

/// Throws `Error` if there is no NCCL to load.
const NcclLibrary& nccl_library();

}  // namespace fasttts::detail
