#include <nanobind/stl/string.h>

#include "native/call.hpp"

#ifndef FASTTTS_CUDA_ARCHITECTURES
#define FASTTTS_CUDA_ARCHITECTURES ""
#endif
#ifndef FASTTTS_CUDA_VERSION
#define FASTTTS_CUDA_VERSION ""
#endif

namespace fasttts::python {
namespace {

/// Bytes that are not UTF-8 are escaped, since a message may hold any file name.
void raise(PyObject* kind, std::string_view message) {
  const auto size = static_cast<Py_ssize_t>(message.size());
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the size goes with it.
  const nb::object text = nb::steal(PyUnicode_DecodeUTF8(message.data(), size, "backslashreplace"));
  if (text.is_valid()) PyErr_SetObject(kind, text.ptr());
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const detail::DeviceError& error) {
    raise(PyExc_RuntimeError, error.what());
  } catch (const Error& error) {
    raise(PyExc_ValueError, error.what());
  }
}

}  // namespace

NB_MODULE(_native, module) {
  // Some plans last as long as the process, and torch's registry may outlive this module.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  module.attr("version") = version;
  module.attr("cuda_architectures") = FASTTTS_CUDA_ARCHITECTURES;
  module.attr("cuda_version") = FASTTTS_CUDA_VERSION;
  module.def("simd_target", simd_target);
#ifdef FASTTTS_HAS_CUDA
  module.def("cuda_driver_problem", cuda_driver_problem);
  module.def("cuda_device_count", cuda_device_count);
#else
  module.def("cuda_driver_problem", [] { return ""; });
  module.def("cuda_device_count", [] { return 0; });
#endif
  module.def("describe", [](int status) { return describe(static_cast<Status>(status)); });
  bind_alignment(module);
  bind_attention(module);
  bind_durations(module);
  bind_gradients(module);
  bind_layers(module);
  bind_location(module);
  bind_mel_options(module);
  bind_plan(module);
  bind_scores(module);
  bind_screening(module);
  bind_spectrogram(module);
  bind_tensor(module);
  bind_timing(module);
  module.attr("has_audio") = false;
#ifdef FASTTTS_HAS_AUDIO
  module.attr("has_audio") = true;
  bind_corpus(module);
  bind_loader(module);
#endif
  module.attr("has_programs") = false;
#ifdef FASTTTS_HAS_PROGRAMS
  module.attr("has_programs") = true;
  bind_programs(module);
#endif
}

}  // namespace fasttts::python
