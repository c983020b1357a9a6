// The command-line programs are part of the module, so that a wheel holds the kernels only once.
#include "programs.hpp"

#include <nanobind/stl/vector.h>

#include <cstdio>

#include "native/call.hpp"

namespace fasttts::python {
namespace {

/// The arguments are bytes, since a file's name need not be UTF-8.
template <auto program>
int run(const std::vector<nb::bytes>& arguments) {
  std::vector<const char*> argv;
  argv.reserve(arguments.size());
  for (const nb::bytes& argument : arguments) argv.push_back(argument.c_str());
  const int status = program(static_cast<int>(argv.size()), argv.data());
  std::fflush(nullptr);
  return status;
}

}  // namespace

void bind_programs(nb::module_& module) {
  module.def("forced_aligner", run<example::forced_aligner>);
  module.def("extract_features", run<example::extract_features>);
}

}  // namespace fasttts::python
