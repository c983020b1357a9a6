// Python sees a clip as a tuple, and a string as bytes, since a file's name need not be UTF-8.
#pragma once

#include <nanobind/stl/vector.h>

#include <fasttts/data/corpus.hpp>

#include "native/call.hpp"

namespace fasttts::python {

inline std::string string_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }
inline nb::bytes bytes_of(const std::string& text) { return nb::bytes(text.data(), text.size()); }

inline OnError on_error_of(bool skips) { return skips ? OnError::skip : OnError::stop; }

template <class Work>
auto unlocked(Work work) {
  const nb::gil_scoped_release released;
  return work();
}

}  // namespace fasttts::python
