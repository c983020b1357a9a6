// Collectives between GPUs. Link `FastTTS::nccl`.
#pragma once

#include <memory>

#include "fasttts/gradients/communicator.hpp"
#include "fasttts/gradients/rendezvous.hpp"

namespace fasttts {

/// Loads NCCL, and meets the other ranks. Each must have a different current GPU. NCCL chooses its
/// network by NCCL_SOCKET_IFNAME, and is neither authenticated nor encrypted. Its calls cannot be
/// captured in a graph. Throws `Error` if a rank does not come within the time-out.
std::unique_ptr<Communicator<Device>> nccl_communicator(const Rendezvous& rendezvous);

}  // namespace fasttts
