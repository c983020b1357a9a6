#pragma once

#include <gloo/context.h>

#include <memory>

#include "fasttts/gradients/rendezvous.hpp"

namespace fasttts::detail {

/// Connects this rank to every other.
std::shared_ptr<gloo::Context> connect_gloo(const Rendezvous& rendezvous,
                                            const std::string& interface);

}  // namespace fasttts::detail
