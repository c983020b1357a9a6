// What only the emulator can show of the NCCL path.
#include "emulator/emulator.hpp"
#include "gradients/model.hpp"

namespace test {
namespace {

TEST_CASE("ranks: a step on GPUs neither allocates nor waits") {
  for (const std::string& report : World{2}.run([](Where where, Communicator&world) {
         Model model(where, world, fasttts::Transport::bfloat16);
         const emulator::Recording recording;
         model.step();
         const int count = recording.allocations + recording.host_waits;
         fasttts::synchronize(where);
         return std::to_string(count);
       })) {
    CHECK(report == "0");
  }
}

TEST_CASE("ranks: two on one GPU are refused") {
  const TemporaryFolder folder;
  const auto join = [&](int rank) {
    return error_of([&] { fasttts::nccl_communicator({{rank, 2}, folder / ""}); });
  };
  std::future<std::string> other = std::async(std::launch::async, join, 1);
  CHECK(doctest::String(join(0).c_str()) == doctest::Contains("Do two ranks have the same GPU?"));
  other.get();
}

}  // namespace
}  // namespace test
