// The functions that a CUDA build of PyTorch has in `torch._C`. python/emulated_torch puts them
// there.
#include <c10/core/DeviceGuard.h>
#include <nanobind/nanobind.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <map>
#include <utility>

#include "emulator/host.hpp"
#include "emulator/torch/allocator.hpp"
#include "emulator/torch/device.hpp"
#include "emulator/torch/generator.hpp"

namespace emulator::pytorch {
namespace {

namespace nb = nanobind;

/// `torch.cuda.CUDAGraph`.
class Graph {
 public:
  Graph() = default;
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph() { reset(); }

  /// Graphs that are given the same number share their memory.
  void begin(int pool, cudaStreamCaptureMode mode) {
    static std::map<int, std::weak_ptr<Pool>> pools;
    TORCH_CHECK(graph_ == nullptr, "This CUDAGraph instance already owns a captured graph.");
    stream_ = current_stream(-1);
    TORCH_CHECK(stream_->id() != 0, "CUDA graphs must be captured on a non-default stream.");
    check(cudaStreamBeginCapture(handle_of(*stream_), mode));
    pool_ = pools[pool].lock();
    if (!pool_) pools[pool] = pool_ = make_pool(stream_->device_index());
    allocate_from(pool_);
  }

  void end() {
    TORCH_CHECK(stream_ && stream_ == current_stream(-1),
                "Capture must end on the same stream it began on.");
    allocate_from(nullptr);
    draws_ = take_captured_draws();
    check(cudaStreamEndCapture(handle_of(*stream_), &graph_));
  }

  void replay() {
    TORCH_CHECK(graph_ != nullptr,
                "Called CUDAGraph::replay without a preceding successful capture.");
    const c10::Stream stream = current_stream(stream_->device_index());
    for (const Draw& captured : draws_) captured.renew(stream);
    check(cudaGraphLaunch(graph_, handle_of(stream)));
  }

  /// During a capture this spoils that capture, whose end reports it.
  void reset() {
    if (graph_ != nullptr) cudaGraphDestroy(std::exchange(graph_, nullptr));
    pool_ = nullptr;
  }

 private:
  cudaGraph_t graph_ = nullptr;
  std::optional<c10::Stream> stream_;
  std::shared_ptr<Pool> pool_;
  std::vector<Draw> draws_;
};

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const c10::Error& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what_without_backtrace());
  }
}

c10::Device device_at(c10::DeviceIndex index) { return {c10::kCUDA, index}; }

void bind_devices(nb::module_& module) {
  module.attr("device_count") = device_count;
  module.def("current_device", current_device);
  module.def("set_device", [](c10::DeviceIndex device) {
    c10::impl::getDeviceGuardImpl(c10::kCUDA)->setDevice(device_at(device));
  });
  module.def("has_context", has_context);
  module.def("model", [] { return std::pair(model().architecture, model().multiprocessors); });
  module.def("pose_as", pose_as);
  module.def("install_driver", install_driver);
  module.def(
      "synchronize", [] { check(cudaDeviceSynchronize()); },
      nb::call_guard<nb::gil_scoped_release>());
  module.def("sync_debug_mode", sync_debug_mode);
  module.def("set_sync_debug_mode", set_sync_debug_mode);
  module.def("memory_use", [](c10::DeviceIndex device) {
    const auto lock = runtime_lock();
    return std::pair(memory_use(device).current, memory_use(device).peak);
  });
  module.def("reset_peak", [](c10::DeviceIndex device) {
    const auto lock = runtime_lock();
    memory_use(device).peak = memory_use(device).current;
  });
}

void bind_streams(nb::module_& module) {
  module.def("current_stream", [](c10::DeviceIndex device) { return current_stream(device).id(); });
  module.def("set_current_stream", [](c10::DeviceIndex device, c10::StreamId id) {
    set_current_stream(c10::Stream(c10::Stream::UNSAFE, device_at(device), id));
  });
  module.def("is_capturing", [] { return is_capturing(current_stream(-1)); });
  nb::enum_<cudaStreamCaptureMode>(module, "CaptureMode")
      .value("global", cudaStreamCaptureModeGlobal)
      .value("thread_local", cudaStreamCaptureModeThreadLocal)
      .value("relaxed", cudaStreamCaptureModeRelaxed);
  nb::class_<Graph>(module, "Graph")
      .def(nb::init<>())
      .def("begin", &Graph::begin)
      .def("end", &Graph::end)
      .def("replay", &Graph::replay)
      .def("reset", &Graph::reset);
}

}  // namespace

NB_MODULE(_back_end, module) {
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  bind_devices(module);
  bind_streams(module);
  module.def(
      "launches_of",
      [](const nb::callable& work) {
        const Recording recorded;
        work();
        std::vector<std::string> names(recorded.launches.size());
        std::transform(recorded.launches.begin(), recorded.launches.end(), names.begin(),
                       [](const LaunchReport& launch) { return launch.kernel; });
        return names;
      },
      "The names of the kernels and operators that a function queues on this thread.");
}

}  // namespace emulator::pytorch
