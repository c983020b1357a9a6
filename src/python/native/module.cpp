#include "native/call.hpp"

#ifndef FASTTTS_CUDA_ARCHITECTURES
#define FASTTTS_CUDA_ARCHITECTURES ""
#endif

namespace fasttts::python {
namespace {

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const detail::DeviceError& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  } catch (const Error& error) {
    PyErr_SetString(PyExc_ValueError, error.what());
  }
}

}  // namespace

NB_MODULE(_native, module) {
  // Plans are cached for the life of the process, and torch's registry may outlive this module.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  module.attr("version") = version;
  module.attr("cuda_architectures") = FASTTTS_CUDA_ARCHITECTURES;
  module.def("simd_target", simd_target);
  module.def("describe", [](int status) { return describe(static_cast<Status>(status)); });
  bind_alignment(module);
  bind_attention(module);
  bind_durations(module);
  bind_scores(module);
  bind_spectrogram(module);
}

}  // namespace fasttts::python
