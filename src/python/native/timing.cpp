#include <nanobind/stl/string.h>

#include <fasttts/timing.hpp>

#include "native/call.hpp"

namespace fasttts::python {

void bind_timing(nb::module_& module) {
  nb::enum_<Phase>(module, "Phase")
      .value("data", Phase::data)
      .value("compute", Phase::compute)
      .value("all_reduce", Phase::all_reduce)
      .value("other", Phase::other);
  nb::class_<StepTimer>(module, "StepTimer")
      .def(nb::init<>())
      .def("restart", &StepTimer::restart)
      .def("lap", &StepTimer::lap)
      .def("end_step", &StepTimer::end_step)
      .def("write_chrome_trace", &StepTimer::write_chrome_trace)
      .def("totals", [](const StepTimer& timer) {
        const StepTimes& times = timer.times();
        return std::tuple(times.data_seconds, times.compute_seconds, times.all_reduce_seconds);
      });
}

}  // namespace fasttts::python
