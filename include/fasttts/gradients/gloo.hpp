// Collectives between CPU ranks, on one machine or several. Link `FastTTS::gloo`.
#pragma once

#include <memory>
#include <string>

#include "fasttts/gradients/communicator.hpp"
#include "fasttts/gradients/rendezvous.hpp"

namespace fasttts {

/// Meets the other ranks, and connects to each by TCP, which is neither authenticated nor
/// encrypted. It listens on the network `interface`, or else on GLOO_SOCKET_IFNAME. With neither,
/// it listens on loopback if all ranks have one host name, and else on that name's address. Throws
/// `Error` if a rank does not come within the time-out.
std::unique_ptr<Communicator<Host>> gloo_communicator(const Rendezvous& rendezvous,
                                                      const std::string& interface = "");

}  // namespace fasttts
