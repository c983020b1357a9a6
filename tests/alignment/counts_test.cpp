// What the search costs a GPU, as far as counting can tell.
#include "support/counts.hpp"
#include "alignment/batch.hpp"

namespace test {
namespace {

/// The floor reads each score of each item once, and writes each output once.
template <class Score>
void count_search(const char* name, Item extents, const std::vector<Item>& items, Layout layout) {
  Random random(0);
  ScoreBatch<Score> batch(extents, items, layout);
  batch.fill([&](int, int) { return random.real(-4, 0); });
  emulator::LaunchReport report;
  batch.align(Ties::stay, one_launch(report));
  batch.expect_same_as(reference::recurrence, Ties::stay);

  double floor = 0;
  for (const Item item : items) {
    floor +=
        1.0 * item.frames * item.tokens * sizeof(Score) + 4 * (extents.frames + extents.tokens + 3);
  }
  const double traffic = static_cast<double>(report.global_bytes()) / floor;
  MESSAGE(std::string(name), ": traffic is ", traffic, " times the floor");
  // Where rows of halves start at odd addresses, a warp's 64 bytes lie on three sectors, not two.
  const double misalignment = sizeof(Score) == 2 && extents.tokens % 2 == 1 ? 1.5 : 1;
  CHECK(traffic <= 1.25 * misalignment);
  CHECK(report.conflicts_in("") == 0);
  CHECK(report.nvtx_range == "fasttts::align");
  CHECK(ran(report, "search_kernel::Search<"));
  if (emulator::model().shared_bytes_per_block > 160 * 1024) CHECK(ran(report, "InShared"));
}

TEST_CASE("align: counts at 32 x 1024 x 256" * doctest::test_suite("counts")) {
  const Item extents{1024, 256};
  const std::vector<Item> items(32, extents);
  count_search<float>("float [B,F,T]", extents, items, Layout::dense);
  count_search<float>("float [B,T,F]", extents, items, Layout::transposed);
}

TEST_CASE("align: counts, ragged at 1001 x 257" * doctest::test_suite("counts")) {
  Random random(0);
  const Item extents{1001, 257};
  const std::vector<Item> items = ragged(random, 8, extents, 0.6F);
  count_search<fasttts::Float16>("ragged half [B,F,T]", extents, items, Layout::dense);
  count_search<fasttts::Float16>("ragged half [B,T,F]", extents, items, Layout::transposed);
  count_search<float>("ragged float [B,T,F]", extents, items, Layout::transposed);
}

TEST_CASE("align: decisions move to the workspace when they outgrow shared memory") {
  for (const Item extents : {Item{300, 64}, Item{30000, 64}}) {
    ScoreBatch<float> batch(extents, {{300, 64}});
    batch.fill([](int frame, int token) { return frame / 5 == token ? 1.0F : 0.0F; });
    emulator::LaunchReport report;
    batch.align(Ties::stay, one_launch(report));
    batch.expect_same_as(reference::recurrence, Ties::stay);
    CHECK(ran(report, extents.frames == 300 ? "InShared" : "InWorkspace"));
  }
}

TEST_CASE("dense_path: counts" * doctest::test_suite("counts")) {
  for (const Layout layout : {Layout::dense, Layout::transposed}) {
    Tensor<std::int32_t, 2> tokens({2, 1001});
    Tensor<float, 3> path({2, 1001, 257}, layout);
    Mirror in(tokens);
    Mirror out(path);
    emulator::LaunchReport report;
    one_launch(report)([&] { fasttts::dense_path(where(), in.view(), out.view()); });
    CHECK(ran(report, "DensePath<float>"));
    CHECK(static_cast<double>(report.global_bytes()) <= 1.3 * 4 * 2 * 1001 * 258);
  }
}

}  // namespace
}  // namespace test
