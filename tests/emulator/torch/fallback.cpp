// The results of an operator must be allocated before it runs. Their layouts come from a trial run
// of the CPU's kernel on scratch tensors, which is made once for each signature.
#include "emulator/torch/fallback.hpp"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/EmptyTensor.h>
#include <ATen/core/LegacyTypeDispatch.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/DeviceGuard.h>

#include <mutex>
#include <set>
#include <sstream>
#include <unordered_map>

#include "emulator/torch/device.hpp"
#include "emulator/torch/generator.hpp"
#include "emulator/torch/work.hpp"

namespace emulator::pytorch {
namespace {

using at::Tensor;
using c10::IValue;
using torch::jit::Stack;

/// Replaces each tensor in a value, which may be a list.
IValue map_tensors(const IValue& value, c10::function_ref<Tensor(const Tensor&)> change) {
  if (value.isTensor()) return value.toTensor().defined() ? change(value.toTensor()) : value;
  if (!value.isList()) return value;
  auto list = value.toList().copy();
  for (std::size_t i = 0; i < list.size(); ++i) list.set(i, map_tensors(list.get(i), change));
  return list;
}

Stack map_tensors(Stack values, c10::function_ref<Tensor(const Tensor&)> change) {
  for (IValue& value : values) value = map_tensors(value, change);
  return values;
}

template <class Values>
std::vector<Tensor> tensors_in(const Values& values) {
  std::vector<Tensor> found;
  map_tensors(values, [&](const Tensor& tensor) { return found.emplace_back(tensor); });
  return found;
}

bool is_written(const c10::Argument& argument) {
  return argument.alias_info() != nullptr && argument.alias_info()->isWrite();
}

bool is_view(const c10::FunctionSchema& schema) {
  return !schema.returns().empty() && schema.returns()[0].alias_info() != nullptr &&
         !is_written(schema.returns()[0]);
}

bool is_narrow(const Tensor& tensor) { return c10::isReducedFloatingType(tensor.scalar_type()); }

/// Runs the CPU's kernel. Some run on float32 copies of 16-bit tensors: products, because the CPU's
/// are very slow, and softmaxes, because only CUDA's take mixed types.
Stack run(const c10::OperatorHandle& op, const Stack& arguments) {
  static const std::set<std::string> widened{
      "aten::convolution",  "aten::convolution_backward",
      "aten::mm",           "aten::addmm",
      "aten::bmm",          "aten::baddbmm",
      "aten::_softmax",     "aten::_softmax_backward_data",
      "aten::_log_softmax", "aten::_log_softmax_backward_data"};
  const c10::DispatchKeySet cpu(c10::DispatchKey::CPU);
  const std::vector<Tensor> given = tensors_in(arguments);
  const auto narrow = std::find_if(given.begin(), given.end(), is_narrow);
  if (narrow == given.end() || widened.count(op.schema().name()) == 0) {
    Stack results = arguments;
    op.redispatchBoxed(cpu, &results);
    return results;
  }

  Stack wide = map_tensors(arguments, [](const Tensor& tensor) { return tensor.to(c10::kFloat); });
  if (const auto index = op.schema().argumentIndexWithName("half_to_float")) wide[*index] = false;
  if (const auto index = op.schema().argumentIndexWithName("input_dtype"))
    wide[*index] = c10::kFloat;
  op.redispatchBoxed(cpu, &wide);
  if (op.schema().arguments().back().is_out())
    return {arguments.back().toTensor().copy_(wide[0].toTensor())};
  return map_tensors(wide, [&](const Tensor& tensor) { return tensor.to(narrow->scalar_type()); });
}

Tensor layout_of(const Tensor& tensor) {
  return at::detail::empty_strided_meta(tensor.sizes(), tensor.strides(), tensor.scalar_type());
}

Tensor scratch_like(const Tensor& tensor, int value) {
  const auto bytes = at::detail::computeStorageNbytes(tensor.sizes(), tensor.strides(),
                                                      tensor.itemsize(), tensor.storage_offset());
  const auto elements = static_cast<std::int64_t>(bytes / tensor.itemsize());
  const Tensor flat = at::detail::empty_cpu({elements}, tensor.scalar_type());
  return rebased(tensor, flat.fill_(value).storage());
}

/// What a trial found, with meta tensors in place of real ones.
struct Layouts {
  Stack arguments;  ///< An `out` argument may have been resized.
  Stack results;
};

class Call {
 public:
  Call(const c10::OperatorHandle& op, Stack arguments)
      : op_(op), schema_(op.schema()), arguments_(std::move(arguments)), stream_(find_stream()) {}

  Stack queue() const {
    const c10::DeviceGuard guard(stream_.device());
    const Layouts layouts = depends_on_values() ? try_after_waiting() : remembered_trial();
    Stack results = allocate(layouts);
    if (schema_.is_mutable() || !tensors_in(results).empty()) submit(results);
    return results;
  }

 private:
  /// As on a GPU, all tensors must be on one device, but for scalars on the host.
  c10::Stream find_stream() const {
    std::optional<c10::Device> device;
    const auto check_device = [&](c10::Device other) {
      TORCH_CHECK(other == device.value_or(other),
                  "Expected all tensors to be on the same device, but found at least two devices, ",
                  *device, " and ", other, "! (in ", schema_.name(), ")");
      device = other;
    };
    for (const Tensor& tensor : tensors_in(arguments_)) {
      if (tensor.is_cuda() || tensor.dim() > 0) check_device(tensor.device());
    }
    for (const IValue& argument : arguments_) {
      if (argument.isDevice() && !device) device = argument.toDevice();
    }
    return current_stream(device ? device->index() : -1);
  }

  bool depends_on_values() const {
    // PyTorch does not tag these, or tags them for arguments that `expand_indices` has replaced.
    static const std::map<std::string, bool> exceptions{
        {"aten::index", false}, {"aten::_ctc_loss", false}, {"aten::_unique", true}};
    if (const auto found = exceptions.find(schema_.name()); found != exceptions.end())
      return found->second;
    if (schema_.name() == "aten::repeat_interleave") return arguments_.back().isNone();
    return op_.hasTag(at::Tag::dynamic_output_shape) || op_.hasTag(at::Tag::data_dependent_output);
  }

  /// `stand_in` gives the CPU tensor for each device tensor that is only read.
  Layouts trial(c10::function_ref<Tensor(const Tensor&)> stand_in) const {
    const PlainCpu plain;
    Stack tried = arguments_;
    for (std::size_t i = 0; i < tried.size(); ++i) {
      const c10::Argument& formal = schema_.arguments()[i];
      tried[i] = map_tensors(tried[i], [&](const Tensor& tensor) {
        if (!tensor.is_cuda()) return tensor;
        return formal.is_out() ? scratch_like(tensor, 0) : stand_in(tensor);
      });
    }
    const Stack results = run(op_, for_cpu(tried, 0));
    return {map_tensors(tried, layout_of), map_tensors(results, layout_of)};
  }

  Layouts try_after_waiting() const {
    synchronize(stream_);
    Operands operands;
    return trial([&](const Tensor& tensor) { return operands.view_of(tensor); });
  }

  Layouts remembered_trial() const {
    static auto* const known = new std::unordered_map<std::string, Layouts>;
    static std::mutex mutex;
    const std::string key = signature();
    if (const std::lock_guard lock(mutex); known->count(key) > 0) return known->at(key);
    Layouts found;
    try {  // Zeros are valid as indices, and ones as divisors and probabilities.
      found = trial([](const Tensor& tensor) { return scratch_like(tensor, 0); });
    } catch (const c10::Error&) {
      found = trial([](const Tensor& tensor) { return scratch_like(tensor, 1); });
    }
    const std::lock_guard lock(mutex);
    return known->emplace(key, found).first->second;
  }

  std::string signature() const {
    std::ostringstream text;
    text.precision(17);
    text << op_.operator_name();
    const std::function<void(const IValue&)> describe = [&](const IValue& value) {
      text << '(' << value.tagKind();
      if (value.isList()) {
        for (const IValue& element : value.toListRef()) describe(element);
      } else if (!value.isTensor()) {
        if (!value.isGenerator()) text << value;
      } else if (const Tensor& tensor = value.toTensor(); tensor.defined()) {
        text << tensor.dtype() << tensor.sizes() << tensor.strides()
             << tensor.unsafeGetTensorImpl()->is_wrapped_number();
      }
      text << ')';
    };
    for (const IValue& argument : arguments_) describe(argument);
    return text.str();
  }

  /// Resizes the `out` arguments, and makes the results that are not among the arguments.
  Stack allocate(const Layouts& layouts) const {
    Stack results = layouts.results;
    for (std::size_t i = 0; i < arguments_.size(); ++i) {
      const c10::Argument& formal = schema_.arguments()[i];
      if (!is_written(formal)) continue;
      const std::vector<Tensor> given = tensors_in(arguments_[i]);
      const std::vector<Tensor> wanted = tensors_in(layouts.arguments[i]);
      for (std::size_t j = 0; j < given.size(); ++j) {
        if (given[j].sizes() == wanted[j].sizes()) continue;
        const at::AutoDispatchBelowADInplaceOrView below;
        given[j].resize_(wanted[j].sizes()).as_strided_(wanted[j].sizes(), wanted[j].strides());
      }
      for (std::size_t j = 0; j < results.size(); ++j) {
        const c10::AliasInfo* alias = schema_.returns()[j].alias_info();
        if (alias != nullptr && *alias == *formal.alias_info()) results[j] = arguments_[i];
      }
    }
    return map_tensors(results, [&](const Tensor& layout) -> Tensor {
      if (!layout.is_meta()) return layout;
      return at::detail::empty_strided_generic(
          layout.sizes(), layout.strides(), c10::GetAllocator(c10::kCUDA),
          c10::DispatchKeySet(c10::DispatchKey::CUDA), layout.scalar_type());
    });
  }

  void submit(const Stack& results) const {
    const PlainCpu plain;
    Operands operands;
    const auto view = [&](const Tensor& tensor) {
      // A scalar on the host is passed by value.
      return tensor.is_cuda() ? operands.view_of(tensor) : rebased(tensor, copy_of(tensor));
    };
    const Stack arguments = for_cpu(map_tensors(arguments_, view), {});
    const std::vector<Tensor> outputs = tensors_in(map_tensors(results, view));

    const auto random = schema_.argumentIndexWithName("generator");
    std::shared_ptr<const std::uint64_t> seed;
    if (random) {
      const auto given = arguments_[*random].toOptional<at::Generator>();
      seed = draw(given.value_or(default_generator(stream_.device_index())), stream_);
    }
    std::move(operands).submit(stream_, schema_.name(),
                               [op = op_, arguments, outputs, random, seed] {
                                 Stack seeded = arguments;
                                 if (random)
                                   seeded[*random] = at::detail::createCPUGenerator(*seed);
                                 const std::vector<Tensor> found = tensors_in(run(op, seeded));
                                 for (std::size_t i = 0; i < outputs.size(); ++i) {
                                   if (!found[i].is_alias_of(outputs[i]))
                                     outputs[i].copy_(found[i]);
                                 }
                               });
  }

  static c10::Storage copy_of(const Tensor& scalar) {
    const Tensor copy = scratch_like(scalar, 0);
    return copy.copy_(scalar).storage();
  }

  /// Replaces devices with the CPU, and the generator with one of the CPU's.
  Stack for_cpu(Stack arguments, std::optional<std::uint64_t> seed) const {
    for (IValue& argument : arguments) {
      if (argument.isDevice()) argument = c10::Device(c10::kCPU);
    }
    if (const auto random = schema_.argumentIndexWithName("generator"))
      arguments[*random] = seed ? at::detail::createCPUGenerator(*seed) : IValue();
    return arguments;
  }

  const c10::OperatorHandle& op_;
  const c10::FunctionSchema& schema_;
  Stack arguments_;
  c10::Stream stream_;
};

}  // namespace

void queue_on_cpu(const c10::OperatorHandle& op, Stack* stack) {
  // The CPU's kernels for views touch no memory, and keep the device.
  if (is_view(op.schema()))
    return op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), stack);
  const Call call(op, torch::jit::pop(*stack, op.schema().arguments().size()));
  for (IValue& result : call.queue()) stack->push_back(std::move(result));
}

}  // namespace emulator::pytorch
