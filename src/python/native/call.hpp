// Converts the arguments of a call from Python. The first is a context that says where to run. The
// package has checked its users' arguments, so these checks only guard memory.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/tuple.h>

#include <cstdint>
#include <fasttts/core.hpp>
#include <optional>
#include <tuple>
#include <variant>

#include "native/tensor.hpp"

namespace fasttts::python {

/// The first two members are a GPU's index and its stream, or -1 and the number of CPU threads. The
/// third is a function that allocates a tensor of a given number of bytes on that device.
using Context = std::tuple<int, std::uintptr_t, nb::callable>;

template <class T>
constexpr nb::dlpack::dtype dtype_of() {
  using Code = nb::dlpack::dtype_code;
  const Code code = detail::is_one_of<T, BFloat16> ? Code::Bfloat
                    : detail::is_real<T>           ? Code::Float
                    : sizeof(T) == 1               ? Code::UInt
                                                   : Code::Int;
  return {static_cast<std::uint8_t>(code), 8 * sizeof(T), 1};
}

/// Calls `use(T{})` for the tensor's element type.
template <class... Types, class Use>
void with_element(const char* name, const Tensor& tensor, Use use) {
  if (!((tensor.dtype() == dtype_of<Types>() && (use(Types{}), true)) || ...)) {
    detail::fail("python", name, " has an unsupported dtype");
  }
}

template <class Use>
void with_real(const char* name, const Tensor& tensor, Use use) {
  with_element<float, Float16, BFloat16>(name, tensor, use);
}

template <class Where>
struct Call {
  using Space = SpaceOf<Where>;

  Where where;
  int device;
  nb::handle allocate;

  Lengths<Space> lengths(const char* name, TensorRef tensor) const;

  /// Calls `work(workspace)` without the GIL.
  template <class Work>
  void run(std::int64_t workspace_bytes, Work work) const;
};

template <class Where>
void check_device(const Call<Where>& call, const char* name, const Tensor& tensor) {
  const detail::Check check("python");
  const int type = tensor.device_type();
  check.that(call.device < 0
                 ? type == nb::device::cpu::value || type == nb::device::cuda_host::value
                 : type == nb::device::cuda::value && tensor.device_id() == call.device,
             name, " is on the wrong device");
}

template <class T, int Rank, class Where>
View<T, Rank, SpaceOf<Where>> view(const Call<Where>& call, const char* name,
                                   const Tensor& tensor) {
  const detail::Check check("python");
  check_device(call, name, tensor);
  check.that(tensor.dtype() == dtype_of<T>(), name, " has the wrong dtype");
  if constexpr (Rank == 1) {  // A scalar is a vector of one element.
    if (tensor.ndim() == 0) return {static_cast<T*>(tensor.data()), {1}};
  }
  check.that(tensor.ndim() == Rank, name, " has ", tensor.ndim(), " axes, but must have ", Rank);
  Shape<Rank> shape{};
  Shape<Rank> strides{};
  for (int axis = 0; axis < Rank; ++axis) {
    shape[axis] = static_cast<std::int64_t>(tensor.shape(axis));
    strides[axis] = tensor.stride(axis);
  }
  return {static_cast<T*>(tensor.data()), shape, strides};
}

/// Returns an empty view if the argument is None.
template <class T, int Rank, class Where>
View<T, Rank, SpaceOf<Where>> view(const Call<Where>& call, const char* name, TensorRef tensor) {
  return tensor ? view<T, Rank>(call, name, *tensor) : View<T, Rank, SpaceOf<Where>>();
}

/// The next three functions return a view of the tensor's own type, or an empty view for None.
template <int Rank, class Where>
auto reals(const Call<Where>& call, const char* name, TensorRef tensor) {
  RealInput<Rank, SpaceOf<Where>> any;
  if (tensor)
    with_real(name, *tensor, [&](auto t) { any = view<decltype(t), Rank>(call, name, *tensor); });
  return any;
}

template <int Rank, class Where>
auto real_output(const Call<Where>& call, const char* name, TensorRef tensor) {
  RealOutput<Rank, SpaceOf<Where>> any;
  if (tensor)
    with_real(name, *tensor, [&](auto t) { any = view<decltype(t), Rank>(call, name, *tensor); });
  return any;
}

template <int Rank, class Where>
auto integers(const Call<Where>& call, const char* name, TensorRef tensor) {
  IntegerInput<Rank, SpaceOf<Where>> any;
  if (tensor)
    with_element<std::int32_t, std::int64_t>(
        name, *tensor, [&](auto t) { any = view<decltype(t), Rank>(call, name, *tensor); });
  return any;
}

template <class Where>
auto Call<Where>::lengths(const char* name, TensorRef tensor) const -> Lengths<Space> {
  if (!tensor) return {};
  if (tensor->dtype() == dtype_of<std::int32_t>())
    return view<std::int32_t, 1>(*this, name, *tensor);
  return view<std::int64_t, 1>(*this, name, *tensor);
}

template <class Where>
template <class Work>
void Call<Where>::run(std::int64_t workspace_bytes, Work work) const {
  OptionalTensor memory;
  if (workspace_bytes > 0) memory = nb::cast<Tensor>(allocate(workspace_bytes), /*convert=*/false);
  const Workspace<Space> workspace = view<std::byte, 1>(*this, "workspace", memory);
  const nb::gil_scoped_release unlocked;
  work(workspace);
}

/// Holds a `Kind<Host>`, or in a CUDA build a `Kind<Device>`.
template <template <class> class Kind>
struct AnySpace {
#ifdef FASTTTS_HAS_CUDA
  std::variant<Kind<Host>, Kind<Device>> held;
#else
  std::variant<Kind<Host>> held;
#endif

  template <class Where>
  const auto& on(Where /*where*/) const {
    return std::get<Kind<SpaceOf<Where>>>(held);
  }
};

/// Calls `body` with the `Call<Cpu>` or `Call<Cuda>` that the context describes.
template <class Body>
auto dispatch(const Context& context, Body body) {
  const auto& [device, handle, allocate] = context;
  if (device < 0) return body(Call<Cpu>{{static_cast<int>(handle)}, device, allocate});
#ifdef FASTTTS_HAS_CUDA
  detail::set_device(device);
  return body(Call<Cuda>{{detail::bit_cast<CUstream_st*>(handle)}, device, allocate});
#else
  throw detail::DeviceError(
      "fasttts was built without CUDA: put nvcc on PATH and install it again");
#endif
}

void bind_alignment(nb::module_& module);
void bind_attention(nb::module_& module);
void bind_corpus(nb::module_& module);
void bind_durations(nb::module_& module);
void bind_gradients(nb::module_& module);
void bind_layers(nb::module_& module);
void bind_loader(nb::module_& module);
void bind_location(nb::module_& module);
void bind_mel_options(nb::module_& module);
void bind_plan(nb::module_& module);
void bind_programs(nb::module_& module);
void bind_scores(nb::module_& module);
void bind_screening(nb::module_& module);
void bind_spectrogram(nb::module_& module);
void bind_tensor(nb::module_& module);
void bind_timing(nb::module_& module);

}  // namespace fasttts::python
