// The operators whose CUDA versions differ from the CPU's in more than their maths: allocation,
// copies, and indexing. Each waits for the device exactly where CUDA's does.
#include <ATen/Context.h>
#include <ATen/EmptyTensor.h>
#include <ATen/ExpandUtils.h>
#include <ATen/MemoryOverlap.h>
#include <ATen/native/Resize.h>
#include <ATen/ops/nonzero.h>
#include <c10/core/DeviceGuard.h>
#include <torch/library.h>

#include "emulator/torch/allocator.hpp"
#include "emulator/torch/device.hpp"
#include "emulator/torch/fallback.hpp"
#include "emulator/torch/work.hpp"

namespace emulator::pytorch {
namespace {

using at::Tensor;
using std::optional;

const c10::DispatchKeySet cuda_keys(c10::DispatchKey::CUDA);

Tensor empty(c10::IntArrayRef sizes, optional<c10::ScalarType> type,
             optional<c10::Layout> /*layout*/, optional<c10::Device> device, optional<bool> pinned,
             optional<c10::MemoryFormat> format) {
  TORCH_CHECK(!pinned.value_or(false), "Only dense CPU tensors can be pinned");
  const c10::OptionalDeviceGuard guard(device);
  return at::detail::empty_generic(sizes, &device_allocator(), cuda_keys,
                                   c10::dtype_or_default(type), format);
}

Tensor empty_strided(c10::IntArrayRef sizes, c10::IntArrayRef strides,
                     optional<c10::ScalarType> type, optional<c10::Layout> /*layout*/,
                     optional<c10::Device> device, optional<bool> /*pinned*/) {
  const c10::OptionalDeviceGuard guard(device);
  return at::detail::empty_strided_generic(sizes, strides, &device_allocator(), cuda_keys,
                                           c10::dtype_or_default(type));
}

/// Gives a tensor's storage room for its sizes and strides, and keeps the values.
void grow_storage(const Tensor& tensor) {
  const c10::Storage& storage = tensor.storage();
  const std::size_t bytes = at::detail::computeStorageNbytes(
      tensor.sizes(), tensor.strides(), tensor.itemsize(), tensor.storage_offset());
  if (bytes <= storage.nbytes()) return;
  TORCH_CHECK(storage.resizable(), "Trying to resize storage that is not resizable");
  const c10::DeviceGuard guard(storage.device());
  c10::DataPtr larger = device_allocator().allocate(bytes);
  if (storage.nbytes() > 0)
    device_allocator().copy_data(larger.get(), storage.data(), storage.nbytes());
  storage.set_data_ptr_noswap(std::move(larger));
  storage.set_nbytes(bytes);
}

const Tensor& resize(const Tensor& self, c10::IntArrayRef sizes,
                     optional<c10::MemoryFormat> format) {
  if (self.sizes() != sizes) self.unsafeGetTensorImpl()->set_sizes_contiguous(sizes);
  if (format) self.unsafeGetTensorImpl()->empty_tensor_restride(*format);
  grow_storage(self);
  return self;
}

Tensor& set_storage(Tensor& self, c10::Storage storage, std::int64_t offset, c10::IntArrayRef sizes,
                    c10::IntArrayRef strides) {
  at::native::checkSetStorage(self, std::move(storage), offset, sizes, strides, false);
  c10::TensorImpl& own = *self.unsafeGetTensorImpl();
  own.set_storage_offset(offset);
  strides.empty() ? own.set_sizes_contiguous(sizes) : own.set_sizes_and_strides(sizes, strides);
  grow_storage(self);
  return self;
}

Tensor& set_empty(Tensor& self) { return self.set_(self.new_empty({0})); }

void record_tensor(Tensor& self, c10::Stream stream) {
  record_stream(self.storage().data_ptr(), stream);
}

void queue_copy(c10::Stream stream, Operands operands, const Tensor& to, const Tensor& from) {
  std::move(operands).submit(stream, "aten::copy_", [to, from] { to.copy_(from); });
}

/// It runs on the source's stream, after all that is on the target's, and before all that follows.
void copy_on_devices(const Tensor& to, const Tensor& from) {
  const c10::Stream source = current_stream(from.device().index());
  const c10::Stream target = current_stream(to.device().index());
  Operands operands;
  const Tensor views[] = {operands.view_of(to), operands.view_of(from)};
  if (source != target) wait_for(source, target);
  queue_copy(source, std::move(operands), views[0], views[1]);
  if (source != target) wait_for(target, source);
}

/// Only pinned memory is touched after the call has returned, and only if no conversion needs a
/// temporary tensor on the host.
void copy_across(const Tensor& to, const Tensor& from, bool non_blocking) {
  const Tensor& host = to.is_cuda() ? from : to;
  const Tensor& device = to.is_cuda() ? to : from;
  const c10::Stream stream = current_stream(device.device().index());
  const bool is_direct = hold_pinned(host.storage().data_ptr()) && host.sizes() == device.sizes() &&
                         host.is_non_overlapping_and_dense();
  TORCH_CHECK(is_direct || !is_capturing(stream),
              "Cannot copy between CPU and CUDA tensors during CUDA graph capture unless the CPU "
              "tensor is pinned.");

  const PlainCpu plain;
  Operands operands;
  const Tensor on_device = operands.view_of(device);
  const Tensor on_host = is_direct ? operands.view_of(host) : host.clone();
  to.is_cuda() ? queue_copy(stream, std::move(operands), on_device, on_host)
               : queue_copy(stream, std::move(operands), on_host, on_device);
  if (!non_blocking) synchronize(stream);
  if (is_direct || to.is_cuda()) return;
  check(cudaStreamSynchronize(handle_of(stream)));  // The driver's own wait, which goes unreported
  to.copy_(on_host);
}

Tensor& copy(Tensor& self, const Tensor& source, bool non_blocking) {
  if (source._is_zerotensor()) return self.zero_();
  TORCH_CHECK(at::is_expandable_to(source.sizes(), self.sizes()), "output with shape ",
              self.sizes(), " doesn't match the broadcast shape ", source.sizes());
  at::assert_no_internal_overlap(self);
  if (self.numel() == 0 || self.is_same(source)) return self;
  if (self.is_cuda() && source.is_cuda()) {
    copy_on_devices(self, source);
  } else {
    copy_across(self, source, non_blocking);
  }
  return self;
}

using Indices = c10::List<optional<Tensor>>;

bool is_mask(const Tensor& index) {
  return index.scalar_type() == c10::kBool || index.scalar_type() == c10::kByte;
}

/// Turns masks into integers, and brings those to the device. Both make the host wait.
Indices expand_indices(const Tensor& self, const Indices& given) {
  Indices expanded;
  for (const optional<Tensor> index : given) {
    if (!index || !index->defined()) {
      expanded.push_back(index);
      continue;
    }
    if (is_mask(*index)) {
      const auto covered = self.sizes().slice(expanded.size(), index->dim());
      TORCH_CHECK_INDEX(index->sizes() == covered, "The shape of the mask ", index->sizes(),
                        " does not match the shape of the indexed tensor ", self.sizes());
    }
    for (const Tensor& axis : is_mask(*index) ? at::nonzero(*index).unbind(1) : std::vector{*index})
      expanded.push_back(axis.to(self.device()));
  }
  return expanded;
}

void index(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const auto arguments = stack->end() - static_cast<int>(op.schema().arguments().size());
  const Tensor self = arguments[0].toTensor();
  TORCH_CHECK(self.is_cuda(),
              "indices should be either on cpu or on the same device as the indexed",
              " tensor (cpu)");
  arguments[1] = expand_indices(self, arguments[1].toOptionalTensorList());
  queue_on_cpu(op, stack);
}

void index_put(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const auto arguments = stack->end() - static_cast<int>(op.schema().arguments().size());
  const Tensor self = arguments[0].toTensor();
  const Tensor values = arguments[2].toTensor();
  const std::vector<optional<Tensor>> indices = arguments[1].toOptionalTensorVector();
  const auto is_given = [](const optional<Tensor>& index) { return index && index->defined(); };
  const auto first = std::find_if(indices.begin(), indices.end(), is_given);

  // One value from the host through one mask is a `masked_fill_`, which does not wait.
  if (std::count_if(indices.begin(), indices.end(), is_given) == 1 && is_mask(**first) &&
      (*first)->device() == self.device() && values.is_cpu() && values.numel() == 1 &&
      !arguments[3].toBool()) {
    Tensor mask = **first;
    while (first - indices.begin() + mask.dim() < self.dim()) mask = mask.unsqueeze(-1);
    self.masked_fill_(mask, values.item());
    stack->erase(arguments + 1, stack->end());
    return;
  }
  if (values.dim() == 0) arguments[2] = values.to(self.device());
  index(op, stack);
}

void without_touching_memory(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), stack);
}

template <c10::KernelFunction::BoxedKernelFunction* kernel>
torch::CppFunction boxed() {
  return torch::CppFunction::makeFromBoxedFunction<kernel>();
}

}  // namespace

TORCH_LIBRARY_IMPL(_, CUDA, library) { library.fallback(boxed<queue_on_cpu>()); }

TORCH_LIBRARY_IMPL(aten, CUDA, library) {
  library.impl("empty.memory_format", empty);
  library.impl("empty_strided", empty_strided);
  library.impl("resize_", resize);
  library.impl("set_", set_empty);
  library.impl("set_.source_Storage_storage_offset", set_storage);
  library.impl("record_stream", record_tensor);
  library.impl("copy_", copy);
  library.impl("index.Tensor", boxed<index>());
  library.impl("_index_put_impl_", boxed<index_put>());
  for (const char* name : {"set_.source_Storage", "set_.source_Tensor", "is_set_to"})
    library.impl(name, boxed<without_touching_memory>());

  // These have generic kernels, which would be chosen before the fallback. Those are slow, or call
  // CUDA's directly.
  for (const char* name : {"convolution", "convolution_backward", "native_layer_norm",
                           "native_group_norm", "_weight_norm_interface"})
    library.impl(name, boxed<queue_on_cpu>());
}

/// The way by which Python gets the generators as `torch.Generator` objects.
TORCH_LIBRARY(emulator, library) {
  library.def("default_generator", [](std::int64_t device) {
    return at::globalContext().defaultGenerator(
        {c10::kCUDA, static_cast<c10::DeviceIndex>(device)});
  });
}

}  // namespace emulator::pytorch
