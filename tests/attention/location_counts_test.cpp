// What a decoder step costs a GPU, as far as counting can tell.
#include "attention/location_batch.hpp"
#include "support/counts.hpp"

namespace test {
namespace {

TEST_CASE("location: Tacotron 2's ragged batch" * doctest::test_suite("counts")) {
  std::vector<emulator::LaunchReport> all;
  const Watcher watch = [&](const std::function<void()>& call) {
    for (const auto& launch : launches_of(call)) all.push_back(launch);
  };
  Random random(0);
  LocationBatch<float> batch(random, {257, {257, 180}, 128, 512});
  batch.forward(watch);
  batch.backward(false, watch);
  batch.expect();

  // In floats. Each tile reads the parameters, and going back writes its share of their gradients.
  constexpr double valid = 257 + 180;
  constexpr double padded = 2 * 257;
  constexpr double parameters = (17 + 12) * (128 + 128 * 32 + 32 * 62);
  const std::pair<const char*, double> floors[] = {
      {"ComputeEnergies", 128 * valid + parameters},
      {"ComputeContext", 512 * valid},
      {"ContextBackward", 512 * (2 * valid + padded)},
      {"EnergiesBackward", 2 * (128 * valid + parameters)},
      {"SumPartials", parameters}};
  REQUIRE(all.size() == std::size(floors));
  for (std::size_t i = 0; i < all.size(); ++i) {
    const double traffic = static_cast<double>(all[i].global_bytes()) / (4 * floors[i].second);
    MESSAGE(all[i].kernel, ": traffic is ", traffic, " times the floor");
    CHECK(ran(all[i], floors[i].first));
    CHECK(all[i].nvtx_range.rfind("fasttts::location_attention", 0) == 0);
    CHECK(all[i].conflicts_in("") == 0);
    CHECK(traffic <= 1.6);
  }
}

}  // namespace
}  // namespace test
