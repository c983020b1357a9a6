// Python sees a clip as a tuple, and a string as bytes, since a file's name need not be UTF-8.
#pragma once

#include <nanobind/stl/vector.h>

#include <fasttts/data/corpus.hpp>
#include <fasttts/data/detail/progress.hpp>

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

/// Runs long work without the GIL, and lets Ctrl-C end it. Unless `show` is None, it is called with
/// the members of each `Progress`.
template <class Work>
auto watched(nb::handle show, Work work) {
  const detail::ProgressWatcher watcher([show](const detail::Progress& progress) {
    const nb::gil_scoped_acquire locked;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    if (!show.is_none()) show(progress.things, progress.done, progress.total);
  });
  return unlocked(work);
}

}  // namespace fasttts::python
