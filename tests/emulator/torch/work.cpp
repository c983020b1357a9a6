#include "emulator/torch/work.hpp"

#include "emulator/fault.hpp"
#include "emulator/host.hpp"
#include "emulator/memory.hpp"
#include "emulator/streams.hpp"
#include "emulator/torch/allocator.hpp"
#include "emulator/torch/device.hpp"

namespace emulator::pytorch {
namespace {

/// A GPU's queue is about this deep, and the host blocks when it is full. The limit also bounds the
/// memory that freed tensors keep.
constexpr std::size_t queue_depth = 2048;

/// Every feature of the dispatcher but those that an operator on plain CPU tensors needs.
c10::DispatchKeySet other_features() {
  using Key = c10::DispatchKey;
  const c10::DispatchKeySet needed(
      {Key::Dense, Key::MkldnnCPU, Key::BackendSelect, Key::Conjugate, Key::Negative});
  return {c10::DispatchKeySet::RAW, ~needed.raw_repr() & ~c10::full_backend_mask &
                                        c10::DispatchKeySet(c10::DispatchKeySet::FULL).raw_repr()};
}

}  // namespace

PlainCpu::PlainCpu()
    : keys_(c10::DispatchKeySet(c10::DispatchKey::BackendSelect), other_features()) {}

at::Tensor rebased(const at::Tensor& model, c10::Storage storage) {
  const c10::DispatchKeySet keys(c10::computeDispatchKey({}, {}, storage.device()));
  at::Tensor made =
      at::detail::make_tensor<c10::TensorImpl>(std::move(storage), keys, model.dtype());
  c10::TensorImpl& own = *made.unsafeGetTensorImpl();
  own.set_sizes_and_strides(model.sizes(), model.strides(), model.storage_offset());
  own._set_conj(model.is_conj());
  own._set_neg(model.is_neg());
  if (model.unsafeGetTensorImpl()->is_wrapped_number()) own.set_wrapped_number(true);
  return made;
}

at::Tensor Operands::view_of(const at::Tensor& tensor) {
  const c10::Storage& own = tensor.storage();
  c10::Storage& view = storages_[own.data()];
  if (!view) {
    const auto lock = runtime_lock();
    pinned_.push_back(hold_pinned(own.data_ptr()));
    view = {{}, own.nbytes(), c10::DataPtr(backing(own.data(), own.nbytes()), c10::kCPU)};
  }
  return rebased(tensor, view);
}

void Operands::submit(c10::Stream stream, const std::string& name, std::function<void()> work) && {
  const auto lock = runtime_lock();
  if (recording() != nullptr) recording()->launches.push_back({name, nvtx_range(), 0, {}});
  const cudaStream_t handle = handle_of(stream);
  emulator::submit(handle, [operands = std::move(*this), name, work = std::move(work)] {
    for (const auto& [address, view] : operands.storages_) {
      if (is_device_address(address) && find_allocation(address, view.nbytes()) == nullptr)
        fault(name, ": access to freed memory");
    }
    try {
      const PlainCpu plain;
      work();
    } catch (const c10::Error& error) {
      fault("device-side assert triggered in ", name, ": ", error.what_without_backtrace());
    } catch (const std::exception& error) {
      fault("device-side assert triggered in ", name, ": ", error.what());
    }
  });
  if (handle->queue.size() > queue_depth) {
    const cudaError_t result = query({handle, handle->end().position - queue_depth});
    if (result != cudaErrorNotReady) check(result);
  }
}

}  // namespace emulator::pytorch
