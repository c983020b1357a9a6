// Runs the tests on a stream of their own: on the emulator, which poses as the architecture in
// FASTTTS_TEST_SM, or on a real GPU.
#define DOCTEST_CONFIG_IMPLEMENT
#include <cuda_runtime.h>

#include <cstdio>

#include "support/backend.hpp"

#ifdef FASTTTS_TEST_EMULATOR
#include "emulator/emulator.hpp"
#endif

namespace {

cudaStream_t stream = nullptr;

}  // namespace

test::Where test::where() { return {stream}; }

int main(int argc, char** argv) {
#ifdef FASTTTS_TEST_EMULATOR
  if (const char* architecture = std::getenv("FASTTTS_TEST_SM")) {
    emulator::pose_as(std::stoi(architecture));
    emulator::seed(std::stoi(architecture));
  }
#endif
  if (std::getenv("FASTTTS_TEST_HOST_ONLY") != nullptr) return doctest::Context(argc, argv).run();
  if (fasttts::cuda_device_count() == 0) {
    constexpr int skipped = 77;
    std::puts("This machine has no GPU.");
    return std::getenv("FASTTTS_REQUIRE_GPU") != nullptr ? 1 : skipped;
  }
  std::printf("GPU: %s\n", fasttts::cuda_device_name().c_str());
  if (cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking) != cudaSuccess) return 1;
  return doctest::Context(argc, argv).run();
}
