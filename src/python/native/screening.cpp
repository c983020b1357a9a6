// Tests that every call pays for, and that would cost more in Python than a small kernel's launch.
// Each only accepts the usual case. Whatever it rejects takes the package's general path.
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "native/call.hpp"

namespace fasttts::python {
namespace {

/// Finds whether a call is ordinary: nothing watches it, and each tensor is just its memory.
class OrdinaryCall {
 public:
  /// No function in `watchers` may return true. `is_lazy(tensor)` says whether a tensor's memory
  /// differs from its values, and `address(tensor)` returns where that memory is.
  OrdinaryCall(nb::tuple watchers, nb::callable is_lazy, nb::callable address)
      : watchers_(std::move(watchers)),
        is_lazy_(std::move(is_lazy)),
        address_(std::move(address)) {}

  /// Lists among the arguments are searched too.
  bool holds_for(const nb::args& arguments) const {
    for (const nb::handle watcher : watchers_)
      if (nb::bool_(watcher())) return false;
    return are_ordinary(arguments);
  }

 private:
  template <class Sequence>
  bool are_ordinary(const Sequence& values) const {
    for (const nb::handle value : values) {
      if (is_tensor(value) ? !is_ordinary(value) : is_unusual_list(value)) return false;
    }
    return true;
  }

  bool is_unusual_list(nb::handle value) const {
    return nb::isinstance<nb::list>(value) && !are_ordinary(nb::borrow<nb::list>(value));
  }

  bool is_ordinary(nb::handle tensor) const {
    return has_plain_type(tensor) && has_memory(tensor) && !nb::bool_(is_lazy_(tensor));
  }

  bool has_memory(nb::handle tensor) const {
    if (can_borrow()) {
      const auto found = borrow(tensor);
      return found && found->data != nullptr;
    }
    try {
      return static_cast<bool>(nb::bool_(address_(tensor)));
    } catch (const nb::python_error&) {
      return false;
    }
  }

  nb::tuple watchers_;
  nb::callable is_lazy_;
  nb::callable address_;
};

nb::dlpack::dtype dtype_named(const std::string& name) {
  const std::map<std::string, nb::dlpack::dtype> known{
      {"float16", dtype_of<Float16>()},    {"bfloat16", dtype_of<BFloat16>()},
      {"float32", dtype_of<float>()},      {"float64", nb::dtype<double>()},
      {"int32", dtype_of<std::int32_t>()}, {"int64", dtype_of<std::int64_t>()},
      {"bool", nb::dtype<bool>()}};
  return known.at(name);
}

/// The first tensor sets the device, which must be the CPU or a GPU.
class OneDevice {
 public:
  bool holds(const nb::dlpack::dltensor& tensor) {
    const auto [type, id] = tensor.device;
    if (!device_) device_ = tensor.device;
    return type == device_->device_type && id == device_->device_id &&
           (type == nb::device::cpu::value || type == nb::device::cuda::value);
  }

 private:
  std::optional<nb::dlpack::device> device_;
};

/// Whether they are all tensors that the kernels take, on one device.
bool are_real_on_one_device(const nb::list& tensors) {
  OneDevice device;
  for (const nb::handle tensor : tensors) {
    const auto found = has_plain_type(tensor) ? borrow(tensor) : std::nullopt;
    if (!found || !device.holds(*found)) return false;
    const nb::dlpack::dtype type = found->dtype;
    if (type != dtype_of<float>() && type != dtype_of<Float16>() && type != dtype_of<BFloat16>())
      return false;
  }
  return true;
}

/// Accepts the tensors that `Check.tensor` would, if they can be borrowed.
class ExpectedTensors {
 public:
  /// Each has a letter for each axis, the names of its dtypes, and whether it may be None.
  using Described = std::tuple<std::string, std::vector<std::string>, bool>;

  explicit ExpectedTensors(const std::vector<Described>& described) {
    for (const auto& [axes, names, is_optional] : described) {
      expected_.push_back({axes, {}, is_optional});
      for (const std::string& name : names) expected_.back().dtypes.push_back(dtype_named(name));
    }
  }

  bool match(const nb::tuple& tensors) const {
    if (tensors.size() != expected_.size()) return false;
    Sizes sizes;
    OneDevice device;
    for (std::size_t i = 0; i < expected_.size(); ++i) {
      const nb::handle tensor = tensors[i];
      if (tensor.is_none() && expected_[i].is_optional) continue;
      const auto found = has_plain_type(tensor) ? borrow(tensor) : std::nullopt;
      if (!found || !expected_[i].admits(*found, sizes) || !device.holds(*found)) return false;
    }
    return true;
  }

 private:
  /// The first tensor with an axis sets its size.
  class Sizes {
   public:
    Sizes() {
      sizes_.fill(unset);
      sizes_['1' % letters] = 1;
    }

    bool agree(char axis, std::int64_t size) {
      std::int64_t& known = sizes_[static_cast<unsigned char>(axis) % letters];
      if (known == unset) known = size;
      return known == size;
    }

   private:
    static constexpr std::size_t letters = 128;
    static constexpr std::int64_t unset = -1;
    std::array<std::int64_t, letters> sizes_{};
  };

  struct Expected {
    std::string axes;
    std::vector<nb::dlpack::dtype> dtypes;
    bool is_optional;

    bool admits(const nb::dlpack::dltensor& found, Sizes& sizes) const {
      if (axes.size() != static_cast<std::size_t>(found.ndim)) return false;
      for (std::size_t axis = 0; axis < axes.size(); ++axis)
        if (!sizes.agree(axes[axis], found.shape[axis])) return false;
      return std::find(dtypes.begin(), dtypes.end(), found.dtype) != dtypes.end();
    }
  };

  std::vector<Expected> expected_;
};

}  // namespace

void bind_screening(nb::module_& module) {
  module.def("are_real_on_one_device", are_real_on_one_device);
  nb::class_<OrdinaryCall>(module, "OrdinaryCall")
      .def(nb::init<nb::tuple, nb::callable, nb::callable>())
      .def("holds_for", &OrdinaryCall::holds_for);
  nb::class_<ExpectedTensors>(module, "ExpectedTensors")
      .def(nb::init<const std::vector<ExpectedTensors::Described>&>())
      .def("match", &ExpectedTensors::match);
}

}  // namespace fasttts::python
