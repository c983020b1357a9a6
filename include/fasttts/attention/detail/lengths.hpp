// How attention checks the length that it is given for an item.
#pragma once

#include <cstdint>

#include "fasttts/core/status.hpp"

namespace fasttts::detail {

constexpr Status status_of_length(std::int64_t length, int tokens) {
  return length < 0 || length > tokens ? Status::bad_length
         : length == 0                 ? Status::empty
                                       : Status::ok;
}

/// An item whose length is out of range is empty.
constexpr int usable_length(std::int64_t length, int tokens) {
  return status_of_length(length, tokens) == Status::ok ? static_cast<int>(length) : 0;
}

}  // namespace fasttts::detail
