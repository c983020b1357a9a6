// Binds the batch plan, which needs no audio library and so is in every build.
#include <nanobind/stl/vector.h>

#include <fasttts/data/plan.hpp>

#include "native/call.hpp"

namespace fasttts::python {

void bind_plan(nb::module_& module) {
  using Integers = std::vector<std::int64_t>;
  nb::class_<BatchPlan>(module, "BatchPlan")
      .def(
          "__init__",
          [](BatchPlan* self, const Integers& samples, const Integers& tokens,
             std::int64_t batch_samples, std::int64_t batch_tokens, int world_size,
             double bucket_width, int shapes, bool shuffle, const std::vector<double>& weights) {
            new (self) BatchPlan(
                samples, tokens,
                {batch_samples, batch_tokens, world_size, bucket_width, shapes, shuffle}, weights);
          },
          nb::call_guard<nb::gil_scoped_release>())
      .def("steps", &BatchPlan::steps)
      .def("excluded", &BatchPlan::excluded)
      .def("repeats", &BatchPlan::repeats)
      .def("shapes",
           [](const BatchPlan& plan) {
             nb::list all;
             for (const BatchShape& shape : plan.shapes())
               all.append(nb::make_tuple(shape.clips, shape.samples, shape.tokens));
             return all;
           })
      .def("batch", [](const BatchPlan& plan, std::int64_t seed, std::int64_t epoch,
                       std::int64_t step, int rank) {
        return plan.batch({seed, epoch}, step, rank).clips;
      });
}

}  // namespace fasttts::python
