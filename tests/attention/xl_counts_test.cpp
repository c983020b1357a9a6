// What Transformer-XL's attention costs a GPU, as far as counting can tell.
#include "attention/occupancy.hpp"
#include "attention/xl_batch.hpp"
#include "support/counts.hpp"

namespace test {
namespace {

using fasttts::BFloat16;
using fasttts::Float16;
using Launches = std::vector<emulator::LaunchReport>;

/// The launches of both passes.
template <class T>
Launches launches(const XlCase& sizes) {
  Launches all;
  const Watcher watch = [&](const std::function<void()>& call) {
    for (const auto& launch : launches_of(call)) all.push_back(launch);
  };
  Random random(0);
  XlBatch<T> batch(random, sizes);
  batch.forward(watch);
  batch.backward(watch);
  batch.expect();
  return all;
}

TEST_CASE("xl_attention: ESPnet's ragged batch" * doctest::test_suite("counts")) {
  const auto shows = [](int item, int key) { return key < (item == 0 ? 257 : 180); };
  const Launches all = launches<Float16>({1, 257, 96, {257, 257}, 0.1, shows});
  const std::string kernels[] = {"PackOperands",     "XlForward",          "PackOperands",
                                 "XlBackwardScores", "XlBackwardProducts", "XlBackwardSums"};
  REQUIRE(all.size() == 6);
  for (const int i : {1, 3, 4}) CHECK(ran(all[i], "TensorTile<fasttts::Float16, 96>"));

  // In rows of 96 halves. A block of 64 rows reads its own once, and each row that it multiplies
  // by.
  constexpr double tokens = 2 * 257;
  constexpr double keys = 257 + 180;
  constexpr double table = 513;
  constexpr double passing = 5 * keys;
  constexpr double passing_table = passing + 2 * 257;
  constexpr double cells = 257 * keys / 96;
  const double floors[] = {3 * tokens + 4 * keys + 2 * table,
                           5 * tokens + 2 * passing + passing_table,
                           5 * tokens + 4 * keys + 2 * table,
                           5 * tokens + 2 * passing + passing_table + 2 * cells,
                           3 * tokens + 4 * table + 3 * passing + 2 * passing_table + 2 * cells,
                           5 * table};
  // One launch misses the usual bound, since the products read the scores' gradients four times.
  const double most[] = {1.25, 1.25, 1.25, 1.25, 1.35, 1.25};
  for (int i = 0; i < 6; ++i) {
    CAPTURE(all[i].kernel);
    CHECK(ran(all[i], kernels[i]));
    CHECK(all[i].nvtx_range.rfind("fasttts::xl_attention", 0) == 0);
    CHECK(all[i].conflicts_in("") == 0);
    const double traffic = static_cast<double>(all[i].global_bytes()) / (192 * floors[i]);
    MESSAGE(kernels[i], ": traffic is ", traffic, " times the floor");
    CHECK(traffic <= most[i]);
  }
}

TEST_CASE("xl_attention: the tiles for each type and head size" * doctest::test_suite("counts")) {
  const int architecture = emulator::model().architecture;
  for (const int channels : {64, 96, 128}) {
    CAPTURE(channels);
    const std::string depth = std::to_string(channels) + ">";
    XlCase sizes{1, 9, channels, {9}};
    CHECK(ran(launches<Float16>(sizes)[1], architecture == 75 && channels == 128
                                               ? "GlobalTile"
                                               : "TensorTile<fasttts::Float16, " + depth));
    CHECK(ran(launches<BFloat16>(sizes)[1], "TensorTile<fasttts::BFloat16, " + depth) ==
          (architecture >= 80));
    const bool is_staged = channels <= (architecture == 75 ? 64 : 96);
    CHECK(ran(launches<float>(sizes)[1], is_staged ? "FloatTile<" + depth : "GlobalTile"));
    sizes.allow_tf32 = true;
    const Launches rounded = launches<float>(sizes);
    for (const int i : {1, 3, 4}) {
      CHECK(ran(rounded[i], "Tf32, " + depth) ==
            (architecture >= 80 && (architecture != 86 || channels <= 96)));
      CHECK(rounded[i].conflicts_in("") == 0);
    }
  }
}

TEST_CASE("xl_attention: shared memory has room for two blocks" * doctest::test_suite("counts")) {
  const int architecture = emulator::model().architecture;
  CHECK(fewest_blocks(launches<Float16>({1, 9, 64, {9}})) >= 2);
  if (architecture >= 80) CHECK(fewest_blocks(launches<Float16>({1, 9, 96, {9}})) >= 2);
}

}  // namespace
}  // namespace test
