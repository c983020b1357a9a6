#include "alignment/forward_sum_batch.hpp"

namespace test {
namespace {

TEST_CASE_TEMPLATE("forward_sum: ragged batches equal CTC in float64", Score, float,
                   fasttts::Float16, fasttts::BFloat16) {
  for (int seed = 0; seed < cases(10); ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const int tokens = random.integer(1, 70);
    const Item extents{tokens + random.integer(0, 60), tokens};
    const std::optional<float> blank = seed % 4 == 2 ? random.real(-9, 3) : blank_scores[seed % 2];
    LossBatch<Score> batch(random, extents, ragged(random, 3, extents), blank, -6, 2,
                           layouts[seed % 5], random.layout());
    batch.run();
    for (int item = 0; item < 3; ++item) batch.expect(item);

    const std::vector<float> losses = to_vector(batch.loss.view());
    batch.run(/*with_gradient=*/false);
    CHECK(to_vector(batch.loss.view()) == losses);
  }
}

TEST_CASE("forward_sum: lengths on either side of a warp and a strip") {
  Random random(1);
  for (const auto& blank : blank_scores) {
    // 601 columns are two strips of 320.
    LossBatch<float> batch(random, {620, 600},
                           {{620, 600}, {327, 319}, {328, 320}, {31, 31}, {40, 32}, {1, 1}}, blank);
    batch.run();
    for (int item = 0; item < batch.size(); ++item) batch.expect(item);
  }
}

TEST_CASE("forward_sum: long items and large scores keep their digits") {
  Random random(2);
  for (const auto& blank : blank_scores) {
    LossBatch<float> long_item(random, {4000, 20}, {{4000, 20}}, blank);
    long_item.run();
    long_item.expect(0, 5e-5);
    // Gaussian scores are of this size, where a float's own step is 3e-5.
    for (const float low : {-400.0F, 380.0F}) {
      LossBatch<float> large(random, {300, 30}, {{300, 30}}, blank, low, low + 20);
      large.run();
      large.expect(0, 2e-4);
    }
    // The total is far past what a float exponent counts exactly.
    LossBatch<float> huge(random, {1500, 30}, {{1500, 30}}, blank, 2e4, 2e4 + 4);
    huge.run();
    huge.expect(0, 2e-3);
  }
}

TEST_CASE("forward_sum: forbidden cells, and items that fail") {
  Random random(3);
  for (const auto& blank : blank_scores) {
    LossBatch<float> batch(random, {20, 5},
                           {{20, 5}, {4, 5}, {0, 5}, {20, 0}, {20, 5}, {20, 5}, {19, 4}, {19, 4}},
                           blank);
    batch.scores(0, 5, 1) = -INFINITY;
    batch.scores(0, 9, 2) = -1e15F;
    if (!blank) batch.scores(0, 0, 4) = NAN;
    for (int frame = 0; frame < 20; ++frame)
      batch.scores(4, frame, 3) = frame % 2 == 0 ? -INFINITY : -3e38F;
    batch.frame_lengths(5) = 21;
    batch.scores(6, 9, 2) = NAN;
    batch.scores(7, 9, 2) = INFINITY;
    batch.run();

    batch.expect(0);
    CHECK(batch.gradient(0, 5, 1) == 0);
    batch.expect_zero(1, Status::too_few_frames);
    batch.expect_zero(2, Status::empty);
    batch.expect_zero(3, Status::empty);
    batch.expect_zero(4, Status::no_path);
    batch.expect_zero(5, Status::bad_length);
    for (const int item : {6, 7}) {
      CHECK(batch.status(item) == Status::bad_score);
      CHECK(std::isnan(batch.loss(item)));
      const MatrixXd gradient = matrix_of(batch.gradient, item, 20, 5);
      CHECK(gradient.topLeftCorner(19, 4).array().isNaN().all());
      CHECK((gradient.array() == 0).count() == 20 * 5 - 19 * 4);
    }
  }
  CHECK_ERROR(LossBatch<float>(random, {1, 1}, {{1, 1}}, NAN).run(), "blank_score is nan");
}

}  // namespace
}  // namespace test
