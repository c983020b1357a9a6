// The limits that a launch must keep.
#include <boost/core/demangle.hpp>
#include <map>
#include <tuple>
#include <typeindex>

#include "emulator/fault.hpp"
#include "emulator/grid.hpp"
#include "emulator/host.hpp"
#include "emulator/streams.hpp"

namespace emulator {
namespace {

/// The most dynamic shared memory that a kernel may have on the current device.
std::size_t& shared_allowance(const std::type_info& kernel) {
  static std::map<std::tuple<std::type_index, int, int>, std::size_t> allowances;
  const auto key = std::make_tuple(std::type_index(kernel), current_device(), model().architecture);
  return allowances.try_emplace(key, 48 * 1024).first->second;
}

std::string broken_limit(const Launch& launch) {
  using std::to_string;
  if (launch.blocks == 0 || launch.blocks > INT32_MAX) {
    return "a grid of " + to_string(launch.blocks) + " blocks";
  }
  if (launch.threads == 0 ||
      launch.threads > static_cast<unsigned>(std::min(launch.max_threads, 1024))) {
    return to_string(launch.threads) + " threads, with launch bounds of " +
           to_string(launch.max_threads);
  }
  if (launch.shared_bytes > shared_allowance(*launch.kernel)) {
    return to_string(launch.shared_bytes) + " shared bytes, with an opt-in for " +
           to_string(shared_allowance(*launch.kernel));
  }
  return "";
}

}  // namespace

cudaFuncAttributes attributes_of(const std::type_info& kernel) {
  return {static_cast<int>(shared_allowance(kernel)), model().architecture};
}

cudaError_t allow_shared_bytes(const std::type_info& kernel, int bytes) {
  if (bytes < 0 || bytes > model().shared_bytes_per_block) {
    return refuse(cudaErrorInvalidValue, "an opt-in for more shared memory than the device has");
  }
  shared_allowance(kernel) = bytes;
  return cudaSuccess;
}

cudaError_t enqueue(Launch launch, cudaStream_t stream) {
  const auto lock = runtime_lock();
  const std::string name = boost::core::demangle(launch.kernel->name());
  if (const std::string problem = broken_limit(launch); !problem.empty()) {
    return refuse(cudaErrorInvalidConfiguration, "cannot launch " + name + " with " + problem);
  }

  if (resolve(stream).device != current_device()) {
    return refuse(cudaErrorInvalidResourceHandle,
                  "cannot launch " + name + " on a stream of another device");
  }

  Recording* const recorder = recording();
  const std::size_t index = recorder != nullptr ? recorder->launches.size() : 0;
  if (recorder != nullptr) {
    recorder->launches.push_back(
        {name, nvtx_range(), 0, {}, static_cast<std::int64_t>(launch.shared_bytes)});
  }

  submit(stream, [=, launch = std::move(launch), device = current_device()] {
    const bool counted =
        recorder != nullptr && recorder == recording() && index < recorder->launches.size();
    try {
      run_grid(launch, device, counted ? &recorder->launches[index] : nullptr);
    } catch (const Fault& caught) {
      fault(name, ", ", caught.what());
    }
  });
  return cudaSuccess;
}

}  // namespace emulator
