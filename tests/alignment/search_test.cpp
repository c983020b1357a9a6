#include <cmath>

#include "alignment/batch.hpp"

namespace test {
namespace {

using fasttts::BFloat16;
using fasttts::Float16;

Ties either_rule(Random& random) { return random.integer(0, 1) == 0 ? Ties::stay : Ties::move; }

TEST_CASE_TEMPLATE("align: small items equal a brute-force search", Score, float, Float16,
                   BFloat16) {
  for (int seed = 0; seed < cases(10); ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const Item extents{11, 6};
    ScoreBatch<Score> batch(extents, ragged(random, 12, extents), layouts[seed % 5]);
    // Small integers sum exactly and tie often.
    batch.fill([&](int, int) {
      return random.integer(0, 11) == 0 ? -INFINITY : static_cast<float>(random.integer(-2, 2));
    });
    for (const Ties ties : {Ties::stay, Ties::move}) {
      batch.align(ties);
      batch.expect_same_as(reference::brute_force, ties);
    }
  }
}

TEST_CASE_TEMPLATE("align: ragged batches equal the plain recurrence", Score, float, Float16,
                   BFloat16) {
  for (int seed = 0; seed < cases(10); ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const int tokens = random.integer(1, seed % 2 == 0 ? 70 : 700);
    const Item extents{tokens + random.integer(0, 200), tokens};
    ScoreBatch<Score> batch(extents, ragged(random, 3, extents), layouts[seed % 5],
                            random.layout());
    // A large offset makes the sums round, so that their order shows.
    const float offset = seed % 3 == 0 ? -3000 : 0;
    batch.fill([&](int, int) { return offset + random.real(-4, 4); });
    const Ties ties = either_rule(random);
    batch.align(ties);
    batch.expect_same_as(reference::recurrence, ties);
  }
}

TEST_CASE("align: lengths on either side of every tile, warp and strip") {
  Random random(1);
  std::vector<Item> items;
  for (const int tokens : {1, 2, 16, 17, 32, 33, 127, 128, 129, 256, 257, 512, 513}) {
    for (const int slack : {0, 1, 31, 32}) items.push_back({tokens + slack, tokens});
  }
  for (const Layout layout : {Layout::dense, Layout::transposed}) {
    ScoreBatch<float> batch({545, 513}, items, layout);
    batch.fill([&](int, int) { return static_cast<float>(random.integer(-1, 1)); });
    const Ties ties = layout == Layout::dense ? Ties::stay : Ties::move;
    batch.align(ties);
    batch.expect_same_as(reference::recurrence, ties);
  }
}

TEST_CASE("align: many tokens, and many frames") {
  Random random(2);
  for (const Item extents : {Item{4200, 4099}, Item{65539, 5}}) {
    for (const Layout layout : {Layout::dense, Layout::transposed}) {
      ScoreBatch<Float16> batch(extents, {extents}, layout);
      batch.fill([&](int, int) { return random.real(-4, 0); });
      batch.align();
      batch.expect_same_as(reference::recurrence, Ties::stay);
    }
  }
}

TEST_CASE("align: 65,536 frames by 4,096 tokens" * doctest::test_suite("slow")) {
  Random random(3);
  const Item extents{65536, 4096};
  ScoreBatch<BFloat16> batch(extents, {extents});
  batch.fill([&](int, int) { return random.real(-4, 0); });
  batch.align();
  batch.expect_same_as(reference::recurrence, Ties::stay);
}

TEST_CASE("align: ties go the way of each trainer") {
  ScoreBatch<float> batch({6, 3}, {{6, 3}});
  batch.fill([](int, int) { return 0.0F; });
  batch.align(Ties::stay);
  batch.expect(0, {1, 1, 4});
  batch.align(Ties::move);
  batch.expect(0, {4, 1, 1});
}

TEST_CASE("align: without lengths every item fills the view") {
  ScoreBatch<float> batch({6, 3}, {{6, 3}});
  batch.fill([](int frame, int token) { return frame / 2 == token ? 1.0F : 0.0F; });
  Mirror scores(batch.scores);
  Mirror durations(batch.durations);
  Mirror tokens(batch.frame_tokens);
  Mirror status(batch.status);
  Scratch roomy(fasttts::align_workspace_bytes(where(), {8, 2000, 600}));
  fasttts::align(where(), scores.view(), {}, {}, {durations.view(), tokens.view(), status.view()},
                 roomy.view());
  durations.copy_back();
  CHECK(to_vector(batch.durations.view()[0]) == std::vector{2, 2, 2});
}

}  // namespace
}  // namespace test
