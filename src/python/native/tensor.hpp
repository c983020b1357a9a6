// A tensor from Python, as DLPack describes it. Nothing here is linked against PyTorch.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <cstddef>
#include <cstdint>
#include <optional>

namespace fasttts::python {

namespace nb = nanobind;

/// Describes a tensor through the C interface of its type, which takes a few nanoseconds and
/// allocates nothing. The result is valid until the tensor is resized or freed. There is none if
/// the tensor is not strided or the type lacks that interface, as before PyTorch 2.10.
std::optional<nb::dlpack::dltensor> borrow(nb::handle tensor) noexcept;

/// Whether `borrow` can describe any tensor.
bool can_borrow() noexcept;

/// Whether the object is a tensor of any subclass.
bool is_tensor(nb::handle object) noexcept;

/// Whether it is a tensor or a parameter, and not of a subclass that might change their behavior.
bool has_plain_type(nb::handle object) noexcept;

/// It is never a converted copy, so a kernel's output always reaches the caller's tensor. Copying
/// or destroying one needs the GIL.
class Tensor {
 public:
  /// Returns false if the object is not a tensor or an array that DLPack can describe.
  bool load(nb::handle object) noexcept;

  void* data() const { return static_cast<std::byte*>(found_.data) + found_.byte_offset; }
  nb::dlpack::dtype dtype() const { return found_.dtype; }
  int device_type() const { return found_.device.device_type; }
  int device_id() const { return found_.device.device_id; }
  std::size_t ndim() const { return found_.ndim; }
  std::size_t shape(std::size_t axis) const { return found_.shape[axis]; }

  std::int64_t stride(std::size_t axis) const {
    // NumPy may leave out the strides of a contiguous array.
    return found_.strides != nullptr ? found_.strides[axis]
                                     : static_cast<std::int64_t>(size_from(axis + 1));
  }

  std::size_t size() const { return size_from(0); }

 private:
  std::size_t size_from(std::size_t axis) const {
    std::size_t count = 1;
    for (; axis < ndim(); ++axis) count *= shape(axis);
    return count;
  }

  nb::dlpack::dltensor found_;
  nb::object owner_;
};

using OptionalTensor = std::optional<Tensor>;

/// A tensor or None, by reference, which is safe without the GIL.
class TensorRef {
 public:
  TensorRef(const Tensor& tensor) : tensor_(&tensor) {}
  TensorRef(const OptionalTensor& tensor) : tensor_(tensor ? &*tensor : nullptr) {}

  explicit operator bool() const { return tensor_ != nullptr; }
  const Tensor& operator*() const { return *tensor_; }
  const Tensor* operator->() const { return tensor_; }

 private:
  const Tensor* tensor_;
};

}  // namespace fasttts::python

template <>
struct nanobind::detail::type_caster<fasttts::python::Tensor> {
  NB_TYPE_CASTER(fasttts::python::Tensor, const_name("Tensor"))

  bool from_python(handle source, std::uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    return value.load(source);
  }
};
