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

template <class... Parts>
[[noreturn]] void fail(std::string_view operation, const Parts&... parts) {
  std::ostringstream message;
  message.imbue(std::locale::classic());
  message << "fasttts::" << operation << ": ";
  (message << ... << parts);
  throw Error(message.str());
}

}  // namespace detail
}  // namespace fasttts
