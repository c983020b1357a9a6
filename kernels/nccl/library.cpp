#include "nccl/library.hpp"

#include "core/library.hpp"

namespace fasttts::detail {

const NcclLibrary& nccl_library() {
  static const NcclLibrary functions = [] {
    const Library library("nccl_communicator", "NCCL", {"libnccl.so.2"});
    NcclLibrary found{};
    library.find("ncclGetUniqueId", found.unique_id);
    library.find("ncclCommInitRankConfig", found.join);
    library.find("ncclCommGetAsyncError", found.state);
    library.find("ncclAllReduce", found.all_reduce);
    library.find("ncclBroadcast", found.broadcast);
    library.find("ncclCommFinalize", found.finalize);
    library.find("ncclCommDestroy", found.destroy);
    library.find("ncclCommAbort", found.abort);
    library.find("ncclGetErrorString", found.describe);
    return found;
  }();
  return functions;
}

}  // namespace fasttts::detail
