#include "support/counts.hpp"

#include "gradients/tensors.hpp"

namespace test {
namespace {

TEST_CASE("clip: a thousand tensors take a handful of launches, and are read once" *
          doctest::test_suite("counts")) {
  Random random(0);
  Tensors tensors(random, 0, 0);
  for (int i = 0; i < 1000; ++i)
    tensors.floats.push_back(
        Tensor<float, 1>::of(std::vector<float>(i % 100 == 0 ? 40000 : 192, 1)));
  std::vector<emulator::LaunchReport> launches;
  const Watcher watch = [&](const std::function<void()>& call) { launches = launches_of(call); };
  const auto traffic = [&] {
    double bytes = 0;
    for (const auto& launch : launches) bytes += static_cast<double>(launch.global_bytes());
    return bytes / (4 * (10 * 40000 + 990 * 192));
  };
  tensors.clip(1, {}, {}, watch);
  MESSAGE("the norm's traffic is ", traffic(), " times the floor");
  CHECK(launches.size() == 5);
  CHECK(traffic() <= 1.05);
  tensors.clip(1, 1e9, {}, watch);
  CHECK(traffic() <= 1.2);
  tensors.clip(1, 1, {}, watch);
  CHECK(launches.size() == 9);
  CHECK(traffic() <= 3.2);
}

}  // namespace
}  // namespace test
