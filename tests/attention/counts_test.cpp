// What attention costs a GPU, as far as counting can tell.
#include "support/counts.hpp"

#include "attention/batch.hpp"
#include "attention/occupancy.hpp"

namespace test {
namespace {

using fasttts::BFloat16;
using fasttts::Float16;
using Launches = std::vector<emulator::LaunchReport>;

/// The launches of both passes.
template <class T>
Launches launches(const AttentionCase& sizes) {
  Launches all;
  const Watcher watch = [&](const std::function<void()>& call) {
    for (const auto& launch : launches_of(call)) all.push_back(launch);
  };
  Random random(0);
  AttentionBatch<T> batch(random, sizes);
  batch.forward(watch);
  batch.backward(watch);
  batch.expect();
  return all;
}

void expect_kernels(const Launches& all, const std::vector<std::string>& kernels) {
  REQUIRE(all.size() == kernels.size());
  for (std::size_t i = 0; i < all.size(); ++i) {
    CAPTURE(all[i].kernel);
    CHECK(ran(all[i], kernels[i]));
    CHECK(all[i].nvtx_range.rfind("fasttts::relative_attention", 0) == 0);
  }
}

/// The one place with conflicts reads the band transposed, once for each block.
void expect_no_conflicts_in_loops(const Launches& all) {
  for (const auto& launch : all) {
    CAPTURE(launch.kernel);
    CHECK(launch.conflicts_in("") == launch.conflicts_in("backward_tables.cuh"));
  }
}

TEST_CASE("attention: VITS's ragged batch" * doctest::test_suite("counts")) {
  const Launches all =
      launches<Float16>({1, 257, 96, {257, 180}, 4, 1, 1, {0.1}, Layout::transposed});
  expect_kernels(all, {"PackOperands", "AttentionForward", "PackOperands", "BackwardQueries",
                       "BackwardKeys", "SumTables"});
  for (const int i : {1, 3, 4}) CHECK(ran(all[i], "TensorTile<fasttts::Float16, 96>"));
  expect_no_conflicts_in_loops(all);

  // In rows of 96 halves. A block reads its own rows once, and two for each token of its item.
  constexpr double valid = 257 + 180;
  constexpr double padded = 2 * 257;
  constexpr double passing = 2 * (5 * 257 + 3 * 180);
  const double floors[] = {6 * valid, valid + passing + 3 * padded, 8 * valid,
                           4 * valid + passing + padded, 2 * valid + passing + 2 * padded};
  for (int i = 0; i < 5; ++i) {
    const double traffic = static_cast<double>(all[i].global_bytes()) / (192 * floors[i]);
    MESSAGE(all[i].kernel, ": traffic is ", traffic, " times the floor; ", all[i].conflicts_in(""),
            " bank conflicts");
    CHECK(traffic <= 1.5);
  }
}

TEST_CASE("attention: each head size has tiles of its own, with no bank conflicts" *
          doctest::test_suite("counts")) {
  const int architecture = emulator::model().architecture;
  for (const int channels : {32, 64, 96, 128}) {
    const std::string depth = std::to_string(channels) + ">";
    const AttentionCase sizes{1, 66, channels, {66}, 9};
    const Launches halves = launches<Float16>(sizes);
    CHECK(ran(halves[1], "TensorTile<fasttts::Float16, " + depth));
    expect_no_conflicts_in_loops(halves);
    CHECK(ran(launches<BFloat16>({1, 9, channels, {9}})[1],
              "TensorTile<fasttts::BFloat16, " + depth) == (architecture >= 80));
    const Launches floats = launches<float>({1, 66, channels, {66}});
    CHECK(
        ran(floats[1], architecture == 75 && channels > 96 ? "GlobalTile" : "FloatTile<" + depth));
    expect_no_conflicts_in_loops(floats);
  }
}

TEST_CASE("attention: TF32 runs only if allowed, and has its own error" *
          doctest::test_suite("counts")) {
  const bool has_tf32 = emulator::model().architecture >= 80;
  AttentionCase sizes{1, 40, 96, {40}, 4, 1, 1, {0.1}};
  const auto results = [&] {
    Random random(0);
    AttentionBatch<float> batch(random, sizes);
    batch.check();
    return batch.found();
  };
  const auto exact = results();
  sizes.options.allow_tf32 = true;
  const auto rounded = results();
  for (int i = 0; i < 6; ++i) {
    const double error = (rounded[i] - exact[i]).norm() / exact[i].norm();
    CHECK((has_tf32 ? error > 1e-4 && error < 1e-3 : error == 0));
  }
  const Launches all = launches<float>(sizes);
  for (const int i : {1, 3, 4}) CHECK(ran(all[i], has_tf32 ? "Tf32, 96>" : "FloatTile<96>"));
  expect_no_conflicts_in_loops(all);
  CHECK(ran(launches<Float16>(sizes)[1], "Float16, 96>"));
}

TEST_CASE("attention: shared memory has room for two blocks" * doctest::test_suite("counts")) {
  const int architecture = emulator::model().architecture;
  const int widest_halves = architecture == 75 ? 96 : 128;
  // With 128 floats, registers cannot hold a tile, and only sm_90 has room for four in shared
  // memory.
  const int widest_floats = architecture == 75 ? 32 : architecture < 90 ? 96 : 128;
  for (const int channels : {32, 64, 96, 128}) {
    CAPTURE(channels);
    AttentionCase sizes{1, 9, channels, {9}};
    if (channels <= widest_halves) CHECK(fewest_blocks(launches<Float16>(sizes)) >= 2);
    if (channels > widest_floats) continue;
    for (const bool allow_tf32 : {false, true}) {
      sizes.options.allow_tf32 = allow_tf32;
      CHECK(fewest_blocks(launches<float>(sizes)) >= 2);
    }
  }
  // RVC's window is 10.
  if (architecture >= 80) CHECK(fewest_blocks(launches<Float16>({1, 9, 96, {9}, 10})) >= 2);
}

TEST_CASE("attention: plain and channels last, nothing is packed" * doctest::test_suite("counts")) {
  expect_kernels(launches<Float16>({2, 33, 64, {33}, 0, 0, 0}),
                 {"AttentionForward", "BackwardQueries", "BackwardKeys"});
}

TEST_CASE("attention: padding and hidden tiles are not read" * doctest::test_suite("counts")) {
  const auto key_reads = [](int tokens, std::optional<std::int64_t> limit) {
    const AttentionCase sizes{1, 512, 32, {tokens}, 0, 0, 0, {0, false, limit}};
    // Less the queries, the output and what is saved. Each step reads 64 keys and values.
    return (launches<Float16>(sizes)[0].global_bytes() - 64 * tokens - 512 * (64 + 136)) /
           (128 * 64);
  };
  CHECK(key_reads(128, {}) == 2 * 2);
  CHECK(key_reads(512, 4) == 3 * 8 - 2);
}

}  // namespace
}  // namespace test
