// How the library throws.
#pragma once

#include <locale>
#include <sstream>
#include <string_view>

#include "fasttts/core/error.hpp"

namespace fasttts::detail {

/// A failure of the GPU or its libraries, not of the arguments. Python raises another type for it.
class DeviceError : public Error {
 public:
  using Error::Error;
};

template <class Kind = Error, class... Parts>
[[noreturn]] void fail(std::string_view operation, const Parts&... parts) {
  std::ostringstream message;
  message.imbue(std::locale::classic());
  message << "fasttts::" << operation << ": ";
  (message << ... << parts);
  throw Kind(message.str());
}

}  // namespace fasttts::detail
