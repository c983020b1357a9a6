#include <nanobind/stl/vector.h>

#include <algorithm>
#include <fasttts/gradients/clip.hpp>
#include <fasttts/gradients/detail/rescale.hpp>
#include <fasttts/gradients/detail/schedule.hpp>
#include <utility>

#include "native/call.hpp"

namespace fasttts::python {
namespace {

/// Returns whether the elements fill one range of memory with no gap or overlap. They do if the
/// axes can be ordered so that each stride is the product of the sizes of the axes before it.
bool is_dense(const Tensor& tensor) {
  for (std::size_t covered = 1; covered < tensor.size();) {
    std::size_t axis = 0;
    while (axis < tensor.ndim() &&
           (tensor.shape(axis) == 1 || tensor.stride(axis) != static_cast<std::int64_t>(covered)))
      ++axis;
    if (axis == tensor.ndim()) return false;
    covered *= tensor.shape(axis);
  }
  return true;
}

template <class Where>
RealOutput<1, SpaceOf<Where>> flat(const Call<Where>& call, const Tensor& tensor) {
  check_device(call, "a gradient", tensor);
  detail::Check("clip_gradients")
      .that(is_dense(tensor), "a gradient has gaps or overlaps in memory");
  RealOutput<1, SpaceOf<Where>> any;
  with_real("a gradient", tensor, [&](auto t) {
    any = View<decltype(t), 1, SpaceOf<Where>>(static_cast<decltype(t)*>(tensor.data()),
                                               {static_cast<std::int64_t>(tensor.size())});
  });
  return any;
}

/// Returns the `grad` of each parameter that has one. A parameter that is listed twice counts once.
nb::list gradients_of(const nb::list& parameters) {
  // This table of addresses is open, and at most half full. A `std::unordered_set` would allocate
  // for each entry, which takes longer than all the rest of `grad_norm`.
  std::size_t slots = 1;
  while (slots < 2 * parameters.size()) slots *= 2;
  std::vector<const PyObject*> seen(slots);
  const nb::object name = nb::steal(PyUnicode_InternFromString("grad"));
  nb::list gradients;
  for (const nb::handle parameter : parameters) {
    constexpr std::uint64_t golden_ratio = 0x9E3779B97F4A7C15;  // For Fibonacci hashing
    const std::uint64_t hash = reinterpret_cast<std::uintptr_t>(parameter.ptr()) * golden_ratio;
    std::size_t slot = (hash >> 32) & (slots - 1);
    while (seen[slot] != nullptr && seen[slot] != parameter.ptr()) slot = (slot + 1) & (slots - 1);
    if (std::exchange(seen[slot], parameter.ptr()) != nullptr) continue;
    const nb::object gradient = nb::getattr(parameter, name);
    if (!gradient.is_none()) gradients.append(gradient);
  }
  return gradients;
}

void clip(const Context& context, const std::vector<Tensor>& tensors,
          const OptionalTensor& loss_scale, std::optional<float> max_norm,
          std::optional<float> max_value, const Tensor& norm) {
  dispatch(context, [&](const auto& call) {
    Gradients<SpaceOf<decltype(call.where)>> gradients;
    gradients.reserve(tensors.size());
    for (const Tensor& tensor : tensors) gradients.push_back(flat(call, tensor));
    call.run(clip_gradients_workspace_bytes(call.where, gradients), [&](auto workspace) {
      clip_gradients(call.where, gradients, {view<float, 1>(call, "norm", norm)}, workspace,
                     {view<float, 1>(call, "loss_scale", loss_scale), max_norm, max_value});
    });
  });
}

void rescale(const Context& context, const Tensor& from, const Tensor& to,
             const OptionalTensor& weights) {
  dispatch(context, [&](const auto& call) {
    const detail::Check check("Reducer");
    check.that(
        from.size() == to.size() && (!weights || (weights->size() == 2 && is_dense(*weights))),
        "the sizes differ");
    const detail::Rescaling<SpaceOf<decltype(call.where)>> job{
        detail::as_input(flat(call, from)), flat(call, to),
        view<float, 1>(call, "weights", weights).data()};
    call.run(0, [&](auto /*workspace*/) { detail::rescale(call.where, job); });
  });
}

}  // namespace

void bind_gradients(nb::module_& module) {
  using detail::BucketSchedule;
  nb::class_<BucketSchedule>(module, "BucketSchedule")
      .def(nb::init<const std::vector<std::int64_t>&, std::int64_t, std::int64_t>())
      .def("count", &BucketSchedule::count)
      .def("bucket_of", &BucketSchedule::bucket_of)
      .def("offset_of", &BucketSchedule::offset_of)
      .def("size_of", &BucketSchedule::size_of)
      .def("size", &BucketSchedule::size)
      .def("fingerprint", &BucketSchedule::fingerprint)
      .def("begin", &BucketSchedule::begin)
      .def("mark_ready", &BucketSchedule::mark_ready);
  module.attr("tensors_per_launch") = detail::tensors_per_launch;
  module.def("clip_gradients", clip);
  module.def("gradients_of", gradients_of);
  module.def("rescale", rescale);
}

}  // namespace fasttts::python
