#pragma once

#include <stdexcept>

namespace fasttts {

/// Thrown for whatever the host can see is wrong. The message names the operation, the argument,
/// its value and the limit. What only the data can show is reported as a `Status` instead.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace fasttts
