#include "native/tensor.hpp"

#include "native/call.hpp"

namespace fasttts::python {
namespace {

/// The start of `DLPackExchangeAPI`, whose layout holds for every minor version.
struct ExchangeApi {
  std::uint32_t major_version;
  std::uint32_t minor_version;
  const ExchangeApi* older;
  void* managed_tensor_functions[3];
  int (*describe)(void* tensor, nb::dlpack::dltensor* found);
};

// These last as long as the process.
nb::handle tensor_type;
nb::handle parameter_type;
nb::handle to_capsule;
const ExchangeApi* exchange = nullptr;

const ExchangeApi* exchange_api_of(nb::handle type) {
  constexpr const char* name = "dlpack_exchange_api";
  const nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
  if (PyCapsule_IsValid(capsule.ptr(), name) == 0) return nullptr;
  const auto* api = static_cast<const ExchangeApi*>(PyCapsule_GetPointer(capsule.ptr(), name));
  while (api != nullptr && api->major_version != 1) api = api->older;
  return api != nullptr && api->describe != nullptr ? api : nullptr;
}

/// `exporter(tensor)` returns a DLPack capsule. It serves where the type has no C interface.
void set_tensor_types(nb::type_object tensor, nb::type_object parameter, nb::callable exporter) {
  exchange = exchange_api_of(tensor);
  tensor_type = tensor.release();
  parameter_type = parameter.release();
  to_capsule = exporter.release();
}

}  // namespace

bool can_borrow() noexcept { return exchange != nullptr; }

bool is_tensor(nb::handle object) noexcept {
  auto* type = reinterpret_cast<PyTypeObject*>(tensor_type.ptr());
  return type != nullptr && PyObject_TypeCheck(object.ptr(), type);
}

bool has_plain_type(nb::handle object) noexcept {
  return object.type().is(tensor_type) || object.type().is(parameter_type);
}

std::optional<nb::dlpack::dltensor> borrow(nb::handle tensor) noexcept {
  if (!can_borrow()) return {};
  nb::dlpack::dltensor found;
  if (exchange->describe(tensor.ptr(), &found) == 0) return found;
  PyErr_Clear();
  return {};
}

bool Tensor::load(nb::handle object) noexcept {
  const bool is_array = !is_tensor(object);
  if (const auto borrowed = is_array ? std::nullopt : borrow(object)) {
    found_ = *borrowed;
    owner_ = nb::borrow(object);
    return true;
  }
  // The capsule is left unconsumed, so it frees the description when it is dropped.
  owner_ =
      nb::steal(is_array ? PyObject_CallMethod(object.ptr(), "__dlpack__", nullptr)
                         : PyObject_CallFunctionObjArgs(to_capsule.ptr(), object.ptr(), nullptr));
  const void* managed = owner_ ? PyCapsule_GetPointer(owner_.ptr(), "dltensor") : nullptr;
  if (managed == nullptr) {
    PyErr_Clear();
    return false;
  }
  found_ = *static_cast<const nb::dlpack::dltensor*>(managed);
  return true;
}

void bind_tensor(nb::module_& module) { module.def("set_tensor_types", set_tensor_types); }

}  // namespace fasttts::python
