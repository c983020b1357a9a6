// The emulator's launch limits, streams and counters.
#include "emulator/emulator.hpp"
#include "simt/kernel.hpp"

namespace test {
namespace {

using simt::load;
using simt::thread_index;

struct Nothing {
  static constexpr int max_threads = 128;

  void operator()() const {}
};

cudaError_t launch_without_opt_in(std::size_t shared_bytes) {
  Nothing kernel;
  void* arguments[] = {&kernel};
  return cudaLaunchKernel(simt::entry<Nothing>, dim3(1), dim3(32), arguments, shared_bytes,
                          nullptr);
}

TEST_CASE("emulator: enforces launch limits") {
  CHECK_ERROR(simt::launch("test", where(), {0, 32}, Nothing{}), "a grid of 0 blocks");
  CHECK_ERROR(simt::launch("test", where(), {1LL << 31, 32}, Nothing{}), "a grid of 2147483648");
  CHECK_ERROR(simt::launch("test", where(), {1, 160}, Nothing{}), "launch bounds of 128");
  const int too_much = emulator::model().shared_bytes_per_block + 1;
  CHECK_ERROR(simt::launch("test", where(), {1, 32, too_much}, Nothing{}), "shared bytes");
}

TEST_CASE("emulator: the shared-memory opt-in and allocations belong to one device") {
  const fasttts::Array<int, 1, Space> on_first({1});
  CHECK(launch_without_opt_in(48 << 10) == cudaSuccess);
  simt::launch("test", where(), {1, 32, 60 << 10}, Nothing{});
  CHECK(launch_without_opt_in(60 << 10) == cudaSuccess);

  REQUIRE(cudaSetDevice(1) == cudaSuccess);
  CHECK(launch_without_opt_in(60 << 10) == cudaErrorInvalidConfiguration);
  const int* far = on_first.view().data();
  const auto read_far = [=](int*) { load(far); };
  const SmallKernel<decltype(read_far), int> reader{read_far, nullptr};
  CHECK_ERROR(simt::launch("test", where(), {1, 1}, reader), "a stream of another device");
  simt::launch("test", {}, {1, 1}, reader);
  CHECK_ERROR(fasttts::synchronize(fasttts::Cuda{}), "another device's memory");
  REQUIRE(cudaSetDevice(0) == cudaSuccess);
}

TEST_CASE("a driver that is too old is told from none, with both versions") {
  constexpr const char* versions = "it supports CUDA 12.4, and FastTTS was built with CUDA 13.0";
  CHECK(fasttts::cuda_driver_problem().empty());
  emulator::install_driver(12040);
  CHECK(fasttts::cuda_device_count() == 0);
  CHECK(fasttts::cuda_driver_problem().find(versions) != std::string::npos);
  CHECK_ERROR(fasttts::cuda_device_name(), versions);
  emulator::install_driver(0);
  CHECK(fasttts::cuda_driver_problem().empty());
  CHECK_ERROR(fasttts::cuda_device_name(), "no usable GPU");
  emulator::install_driver(CUDART_VERSION);
}

TEST_CASE("a build for another GPU says how to get one for this GPU") {
  CHECK_ERROR(fasttts::detail::check_cuda("test", cudaErrorNoKernelImageForDevice),
              "compiled for other GPUs");
}

TEST_CASE("emulator: a missing stream wait gives a wrong answer") {
  for (const bool waits : {true, false}) {
    fasttts::Cuda producer;
    cudaEvent_t ready = nullptr;
    cudaStreamCreateWithFlags(&producer.stream, cudaStreamNonBlocking);
    cudaEventCreate(&ready);

    fasttts::Array<int, 1, Space> cell({1});
    const auto produce = [](int* data) { simt::store(data, 42); };
    simt::launch("test", producer, {1, 1},
                 SmallKernel<decltype(produce), int>{produce, cell.view().data()});
    cudaEventRecord(ready, producer.stream);
    if (waits) cudaStreamWaitEvent(where().stream, ready);

    int seen = 0;
    fasttts::copy(where(), cell.view(), fasttts::HostView<int, 1>(&seen, {1}));
    CHECK(seen == 0);
    fasttts::synchronize(where());
    CHECK((seen == 42) == waits);
    cudaEventDestroy(ready);
    cudaStreamDestroy(producer.stream);
  }
}

TEST_CASE("emulator: counts allocations, copies, launches and host waits") {
  emulator::Recording recording;
  run_kernel([](int*) {}, {1, 1}, std::vector{0});
  CHECK(recording.allocations == 1);
  CHECK(recording.copies == 2);
  CHECK(recording.launches.size() == 1);
  CHECK(recording.host_waits == 2);  // cudaFree waits too.
}

template <class Body>
emulator::LaunchReport one_warp(Body body) {
  emulator::Recording recording;
  run_kernel(body, {1, 32, 8192}, std::vector<float>(2048));
  return recording.launches.at(0);
}

TEST_CASE("emulator: counts sectors") {
  const auto sectors = [](int offset, int stride) {
    return one_warp([=](float* data) { load(data + offset + stride * thread_index()); }).sectors;
  };
  CHECK(sectors(0, 0) == 1);
  CHECK(sectors(0, 1) == 4);
  CHECK(sectors(1, 1) == 5);
  CHECK(sectors(0, 8) == 32);
  const auto twice = [](float* data) {
    for (int pass = 0; pass < 2; ++pass) load(data + thread_index());
  };
  CHECK(one_warp(twice).sectors == 8);
}

template <int width>
std::int64_t conflicts(int stride) {
  const auto body = [=](float*) {
    load(simt::as_pack<width>(shared<float>() + stride * thread_index()));
  };
  return one_warp(body).conflicts_in("runtime_test.cpp");
}

TEST_CASE("emulator: counts bank conflicts") {
  CHECK(conflicts<1>(0) == 0);
  CHECK(conflicts<1>(1) == 0);
  CHECK(conflicts<1>(2) == 1);
  CHECK(conflicts<1>(32) == 31);
  CHECK(conflicts<1>(33) == 0);
  CHECK(conflicts<2>(2) == 0);
  CHECK(conflicts<2>(4) == 2);
  CHECK(conflicts<4>(4) == 0);
  CHECK(conflicts<4>(32) == 28);
  CHECK(conflicts<4>(36) == 0);
}

TEST_CASE("emulator: pinned memory is read when its copy runs, and not when it is queued") {
  void* memory = nullptr;
  REQUIRE(cudaMallocHost(&memory, sizeof(int)) == cudaSuccess);
  const fasttts::HostView<int, 1> pinned(static_cast<int*>(memory), {1});
  fasttts::Array<int, 1, Space> on_device({1});
  pinned(0) = 1;
  fasttts::copy(where(), pinned, on_device.view());
  pinned(0) = 2;
  int found = 0;
  fasttts::copy(where(), on_device.view(), fasttts::HostView<int, 1>(&found, {1}));
  fasttts::synchronize(where());
  CHECK(found == 2);
  CHECK(cudaFreeHost(memory) == cudaSuccess);
}

}  // namespace
}  // namespace test
