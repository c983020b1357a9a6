#include <fasttts/core/detail/random.hpp>

#include "alignment/gaussian_batch.hpp"

namespace test {
namespace {

TEST_CASE_TEMPLATE("gaussian: scores, paths and gradients of ragged batches", Real, float,
                   fasttts::Float16, fasttts::BFloat16) {
  for (int seed = 0; seed < cases(6); ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const int tokens = random.integer(1, 70);
    const Item extents{tokens + random.integer(0, 60), tokens};
    GaussianBatch<Real> batch(random, seed == 0 ? 192 : random.integer(1, 70), extents,
                              ragged(random, 3, extents), layouts[seed % 5], layouts[seed % 3]);
    batch.unit_variance = seed % 2 == 1;
    batch.with_prior = seed % 4 >= 2;
    batch.score();
    batch.expect_scores();
    batch.check_gradients(seed % 6 != 4, seed % 6 != 5);

    batch.noise_scale(0) = seed % 3 == 2 ? 5 : 0;
    const Ties ties = seed % 2 == 0 ? Ties::stay : Ties::move;
    batch.score();
    batch.score_and_align(ties);
    batch.expect_same_as(reference::recurrence, ties);
  }
}

TEST_CASE("gaussian: extents of zero and one") {
  Random random(0);
  for (const Item extents : {Item{1, 1}, Item{5, 1}, Item{1, 5}, Item{0, 5}, Item{5, 0}}) {
    for (const Layout layout : {Layout::dense, Layout::transposed}) {
      for (const int channels : {0, 1}) {
        GaussianBatch<float> batch(random, channels, extents,
                                   {extents, {0, extents.tokens}, {extents.frames, 0}}, layout,
                                   layout);
        batch.score();
        batch.expect_scores();
        batch.check_gradients(true, true);
      }
    }
  }
}

TEST_CASE("gaussian: an item that fails leaves the others alone") {
  Random random(1);
  GaussianBatch<float> batch(random, 3, {9, 4}, {{9, 4}, {0, 0}, {3, 4}, {9, 4}});
  batch.token_lengths(1) = 5;
  batch.score();
  batch.expect_scores();
  CHECK(batch.status(1) == Status::bad_length);

  batch.frames(3, 1, 4) = NAN;
  batch.score_and_align(Ties::stay);
  CHECK(to_vector(batch.status.view()) ==
        std::vector{Status::ok, Status::bad_length, Status::too_few_frames, Status::bad_score});
  CHECK_ERROR(
      GaussianBatch<float>(random, 3, {9, 4}, {{9, 4}}, Layout::dense, Layout::strided).score(),
      "scores has strides [72, 8, 2], but must be contiguous along frames or along tokens");
}

TEST_CASE("gaussian: Threefry gives its published answers") {
  using fasttts::detail::threefry;
  CHECK(threefry({0, 0}, {0, 0}).first == 0x6b200159);
  CHECK(threefry({0, 0}, {0, 0}).second == 0x99ba4efe);
  CHECK(threefry({0x13198a2e, 0x03707344}, {0x243f6a88, 0x85a308d3}).first == 0xc4923a9c);
  CHECK(threefry({0x13198a2e, 0x03707344}, {0x243f6a88, 0x85a308d3}).second == 0x483df7a0);
}

TEST_CASE("gaussian: the noise is normal, and depends only on its seed and its cell") {
  Random random(2);
  GaussianBatch<float> batch(random, 0, {301, 130}, {{301, 130}, {200, 99}});
  batch.noise_scale(0) = 3;
  batch.noise_seed(0) = (std::int64_t{5} << 32) + 7;
  batch.score();
  for (int item = 0; item < 2; ++item) {
    const auto box_muller = [item](Eigen::Index frame, Eigen::Index token) {
      const auto [a, b] = fasttts::detail::threefry(
          {7, 5U + item}, {static_cast<std::uint32_t>(token), static_cast<std::uint32_t>(frame)});
      return 3 * std::sqrt(-2 * std::log(((a >> 8) + 1) * 0x1p-24)) *
             std::cos(2 * M_PI * ((b >> 8) + 1) * 0x1p-24);
    };
    expect_corner(
        batch.scores, item,
        MatrixXd::NullaryExpr(batch.items[item].frames, batch.items[item].tokens, box_muller),
        2e-5);
  }
  const Eigen::ArrayXXd noise = matrix_of(batch.scores, 0, 301, 130) / 3;
  CHECK(std::abs(noise.mean()) < 0.02);
  CHECK(std::abs(noise.square().mean() - 1) < 0.03);
  CHECK(std::abs(noise.square().square().mean() - 3) < 0.2);
}

}  // namespace
}  // namespace test
