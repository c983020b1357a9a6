#pragma once

#include <cstddef>

#include "fasttts/core/view.hpp"

namespace fasttts {

/// Scratch memory that the caller lends to one call at a time. Each operation's
/// `*_workspace_bytes` function gives the size. It needs no alignment and no initial contents.
template <class Space>
using Workspace = View<std::byte, 1, Space>;

}  // namespace fasttts
