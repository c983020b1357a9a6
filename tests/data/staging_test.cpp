// Staging on the emulator's lazy streams, where a missing event gives a wrong answer.
#include <cuda_runtime.h>

#include <thread>

#include "data/recordings.hpp"
#include "emulator/emulator.hpp"

namespace test {
namespace {

/// Sends 1, 2 and 3 through one slot, and returns what a consumer that lags finds there.
std::vector<int> staged_values(bool releases) {
  fasttts::StagingSlot slot(1);
  std::vector<std::byte> found(3);
  for (int value = 1; value <= 3; ++value) {
    std::thread([&] {
      slot.host()(0) = static_cast<std::byte>(value);
      slot.upload(1);
    }).join();
    fasttts::copy(where(), slot.acquire(where()),
                  fasttts::HostView<std::byte, 1>(&found[value - 1], {1}));
    if (releases) slot.release(where());
  }
  fasttts::synchronize(where());
  return {static_cast<int>(found[0]), static_cast<int>(found[1]), static_cast<int>(found[2])};
}

TEST_CASE("staging: only the consumer's event frees a slot") {
  CHECK(staged_values(true) == std::vector{1, 2, 3});
  CHECK(staged_values(false) != std::vector{1, 2, 3});
}

TEST_CASE("staging: a producer's thread is put on the slot's GPU") {
  fasttts::detail::set_device(1);
  fasttts::StagingSlot slot(1);
  fasttts::detail::set_device(0);
  int device = 0;
  std::thread([&] {
    slot.upload(1);
    cudaGetDevice(&device);
  }).join();
  CHECK(device == 1);
  CHECK_ERROR(slot.upload(2), "bytes is 2, but must be from 0 to 1");
}

TEST_CASE_FIXTURE(Recordings, "loader: the trainer's thread never allocates, copies or waits") {
  Loader loader(where(), clips, options, tokens);
  const emulator::Recording recording;
  int batches = 0;
  for (int epoch = 0; epoch < 3; ++epoch) {
    while (loader.next(where())) ++batches;
  }
  CHECK(batches == 3 * loader.steps());
  CHECK(recording.allocations + recording.copies + recording.host_waits == 0);
}

}  // namespace
}  // namespace test
