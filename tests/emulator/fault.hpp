#pragma once

#include <sstream>
#include <stdexcept>

namespace emulator {

/// A mistake in a kernel. The host sees it as the error of its next wait, as it would on a GPU.
struct Fault : std::runtime_error {
  using std::runtime_error::runtime_error;
};

template <class... Parts>
[[noreturn]] void fault(const Parts&... parts) {
  std::ostringstream message;
  (message << ... << parts);
  throw Fault(message.str());
}

}  // namespace emulator
