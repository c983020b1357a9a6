// Stream capture: what a graph replays, and what CUDA forbids while one is being captured.
#include <thread>

#include "emulator/emulator.hpp"
#include "simt/kernel.hpp"

namespace test {
namespace {

cudaStream_t new_stream() {
  cudaStream_t stream = nullptr;
  REQUIRE(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking) == cudaSuccess);
  return stream;
}

void wait_for(cudaStream_t waiting, cudaStream_t other) {
  cudaEvent_t event = nullptr;
  cudaEventCreate(&event);
  cudaEventRecord(event, other);
  cudaStreamWaitEvent(waiting, event);
  cudaEventDestroy(event);
}

/// Captures `body`, and returns what the end of the capture says.
template <class Body>
cudaError_t captured(cudaStreamCaptureMode mode, Body body) {
  REQUIRE(cudaStreamBeginCapture(where().stream, mode) == cudaSuccess);
  body();
  cudaGraph_t graph = nullptr;
  const cudaError_t result = cudaStreamEndCapture(where().stream, &graph);
  if (graph != nullptr) cudaGraphDestroy(graph);
  cudaGetLastError();
  return result;
}

void add_one(cudaStream_t stream, int* cell) {
  const auto body = [](int* data) { simt::store(data, simt::load(data) + 1); };
  simt::launch("test", {stream}, {1, 1}, SmallKernel<decltype(body), int>{body, cell});
}

TEST_CASE("emulator: a capture runs nothing, and each launch of its graph runs it all") {
  int value = 0;
  const fasttts::HostView<int, 1> on_host(&value, {1});
  fasttts::Array<int, 1, Space> cell({1});
  fasttts::copy(where(), on_host, cell.view());

  cudaStream_t side = new_stream();
  cudaGraph_t graph = nullptr;
  REQUIRE(cudaStreamBeginCapture(where().stream, cudaStreamCaptureModeGlobal) == cudaSuccess);
  add_one(where().stream, cell.view().data());
  wait_for(side, where().stream);
  add_one(side, cell.view().data());
  wait_for(where().stream, side);
  REQUIRE(cudaStreamEndCapture(where().stream, &graph) == cudaSuccess);

  for (const int expected : {0, 2, 4}) {
    fasttts::copy(where(), cell.view(), on_host);
    fasttts::synchronize(where());
    CHECK(value == expected);
    CHECK(cudaGraphLaunch(graph, where().stream) == cudaSuccess);
  }
  CHECK(cudaGraphDestroy(graph) == cudaSuccess);
}

TEST_CASE("emulator: waits and dependencies that spoil a capture in any mode") {
  constexpr auto relaxed = cudaStreamCaptureModeRelaxed;
  constexpr auto spoiled = cudaErrorStreamCaptureInvalidated;
  cudaStream_t side = new_stream();
  CHECK(captured(relaxed, [] { cudaStreamSynchronize(where().stream); }) == spoiled);
  CHECK(captured(relaxed, [] { cudaStreamQuery(where().stream); }) == spoiled);
  CHECK(captured(relaxed, [] { cudaDeviceSynchronize(); }) == spoiled);
  CHECK(captured(relaxed, [&] { wait_for(where().stream, side); }) == spoiled);
  CHECK(captured(relaxed, [] { wait_for(nullptr, where().stream); }) == spoiled);
  CHECK(captured(relaxed, [&] { cudaStreamSynchronize(side); }) == cudaSuccess);

  fasttts::Array<int, 1, Space> cell({1});
  const auto fork = [&] {
    wait_for(side, where().stream);
    add_one(side, cell.view().data());
  };
  CHECK(captured(relaxed, fork) == cudaErrorStreamCaptureUnjoined);
  CHECK(cudaStreamBeginCapture(nullptr, relaxed) == cudaErrorStreamCaptureUnsupported);
}

TEST_CASE("emulator: the modes decide whose allocation spoils a capture") {
  std::vector<void*> blocks;
  const auto here = [&] { cudaMalloc(&blocks.emplace_back(), 1); };
  const auto elsewhere = [&](cudaStreamCaptureMode mode) {
    return [&, mode]() mutable {
      std::thread([&] {
        cudaThreadExchangeStreamCaptureMode(&mode);
        here();
      }).join();
    };
  };
  constexpr auto global = cudaStreamCaptureModeGlobal;
  constexpr auto local = cudaStreamCaptureModeThreadLocal;
  constexpr auto relaxed = cudaStreamCaptureModeRelaxed;
  CHECK(captured(global, here) == cudaErrorStreamCaptureInvalidated);
  CHECK(captured(local, here) == cudaErrorStreamCaptureInvalidated);
  CHECK(captured(relaxed, here) == cudaSuccess);
  CHECK(captured(global, elsewhere(global)) == cudaErrorStreamCaptureInvalidated);
  CHECK(captured(global, elsewhere(relaxed)) == cudaSuccess);
  CHECK(captured(local, elsewhere(global)) == cudaSuccess);
  for (void* block : blocks) CHECK(cudaFree(block) == cudaSuccess);
}

}  // namespace
}  // namespace test
