#pragma once

#include <locale>
#include <sstream>
#include <stdexcept>
#include <string_view>

namespace fasttts {

/// Thrown for whatever the host can see is wrong. The message names the operation, the argument,
/// its value and the limit. What only the data can show is reported as a `Status` instead.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

namespace detail {

/// The machine's fault, and not the arguments'. Python raises a different type for it.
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

}  // namespace detail
}  // namespace fasttts
