// What the operations around the search cost a GPU, as far as counting can tell. Each batch is
// ragged at 1001 frames and 257 tokens, in the trainers' layouts.
#include "alignment/durations_batch.hpp"
#include "alignment/forward_sum_batch.hpp"
#include "alignment/gaussian_batch.hpp"
#include "alignment/segments_batch.hpp"
#include "support/counts.hpp"

namespace test {
namespace {

constexpr Item extents{1001, 257};
constexpr int channels = 192;
const std::vector<Item> items{extents, {700, 180}};
constexpr double frames = 1001 + 700;
constexpr double tokens = 257 + 180;
constexpr double cells = 1001 * 257 + 700 * 180;

struct Cost {
  const char* kernel;
  double floor_floats = 0;  ///< Each input read once, and each output written once
  double limit = 0;         ///< The most traffic allowed, as a multiple of the floor
};

/// The call must be these launches and nothing else.
Watcher costs(const std::vector<Cost>& expected) {
  return [expected](const std::function<void()>& call) {
    const std::vector<emulator::LaunchReport> launches = launches_of(call);
    REQUIRE(launches.size() == expected.size());
    for (std::size_t i = 0; i < launches.size(); ++i) {
      const std::string kernel = expected[i].kernel;
      CAPTURE(kernel);
      CHECK(ran(launches[i], kernel));
      CHECK(launches[i].nvtx_range.rfind("fasttts::", 0) == 0);
      if (expected[i].floor_floats == 0) continue;
      const double traffic =
          static_cast<double>(launches[i].global_bytes()) / (4 * expected[i].floor_floats);
      MESSAGE(kernel, ": traffic is ", traffic, " times the floor; ", launches[i].conflicts_in(""),
              " bank conflicts");
      CHECK(traffic <= expected[i].limit);
    }
  };
}

TEST_CASE("durations: counts" * doctest::test_suite("counts")) {
  for (const Layout layout : {Layout::dense, Layout::transposed}) {
    Random random(0);
    DurationBatch<float> batch(random, channels, extents, items, layout, layout);
    // A gather asks for a token's values once for each of its frames.
    batch.check_expand(costs({{"Expand", channels * (tokens + 2 * 1001), 1.6}}));
    batch.check_sum(costs({{"PoolFrames", channels * (frames + 2 * 257), 1.5}}));
    batch.check_average(true, costs({{"PoolFrames"}, {"Expand"}}));
    batch.check_paths(costs({{"Expand"}, {"DensePath"}, {"CountFrames", 2 * 1001 * 257, 2}}));
  }
}

TEST_CASE("slice_segments: counts" * doctest::test_suite("counts")) {
  check_segments<float>({{969, 1001}, {3, 700}}, channels, 1001, 32, Layout::dense, Layout::dense,
                        costs({{"CopySegments", channels * 4 * 32, 1.5},
                               {"CopySegments", channels * 2 * (32 + 1001), 1.5}}));
}

TEST_CASE("prior: counts" * doctest::test_suite("counts")) {
  fasttts::Array<float, 3, Space> prior({2, 1001, 257});
  costs({{"BetaBinomial", 2 * 1001 * 257, 1.25}})(
      [&] { fasttts::beta_binomial_prior(where(), {}, {}, prior.view()); });
}

TEST_CASE("forward_sum: counts" * doctest::test_suite("counts")) {
  Random random(0);
  LossBatch<float> batch(random, extents, items, -1.0F);
  // The sweeps read the scores twice, and write and read two shares for each cell.
  batch.run(true, costs({{"SoftmaxSums", cells, 2},
                         {"ForwardSumSweeps<float>", cells + 2 * 1001 * 257, 4}}));
  batch.expect(1);
  batch.blank.reset();
  batch.run(true, costs({{"SoftmaxSums"}, {"ForwardSumSweeps<float>"}}));
}

TEST_CASE("gaussian: counts" * doctest::test_suite("counts")) {
  Random random(0);
  GaussianBatch<float> batch(random, channels, extents, items);
  const double columns = (2 * channels + 1) * 2 * (1001 + 257);
  batch.score(costs(
      {{"PrepareGaussians", channels * (frames + 2 * tokens) + columns, 1.25}, {"cublasSgemm"}}));
  batch.score_and_align(Ties::stay,
                        costs({{"PrepareGaussians"}, {"cublasSgemm"}, {"Search<float"}}));
  batch.expect_same_as(reference::recurrence, Ties::stay);
  batch.check_gradients(
      true, true,
      costs({{"PrepareGaussians"}, {"cublasSgemm"}, {"cublasSgemm"}, {"FinishGaussianGradients"}}));
}

TEST_CASE("gaussian: TF32 is used only if asked for, and does not round the sums of channels") {
  for (const bool unit_variance : {false, true}) {
    CAPTURE(unit_variance);
    Random random(0);
    GaussianBatch<float> batch(random, 192, {30, 9}, {{30, 9}});
    batch.unit_variance = unit_variance;
    const auto error = [&] {
      batch.score();
      return (matrix_of(batch.scores, 0, 30, 9) - batch.gaussians(0).scores()).cwiseAbs().mean();
    };
    CHECK(error() < 1e-3);
    batch.blas = fasttts::Blas(where(), {/*allow_tf32=*/true});
    CHECK((error() > 1e-3) == (emulator::model().architecture >= 80));
    // With inputs that TF32 holds exactly, only the sums are left to round.
    for (auto* tensor : {&batch.frames, &batch.mean}) {
      fill_corner(*tensor, 0, 192, tensor->extent(2),
                  [&] { return static_cast<float>(random.integer(-32, 32)) / 16; });
    }
    fill_corner(batch.log_std, 0, 192, 9, [] { return 0.0F; });
    CHECK(error() < 1e-3);
  }
}

TEST_CASE("gaussian: a context belongs to one GPU") {
  Random random(0);
  GaussianBatch<float> batch(random, 80, {9, 4}, {{9, 4}});
  fasttts::detail::set_device(1);
  batch.blas = fasttts::Blas(where());
  fasttts::detail::set_device(0);
  CHECK_ERROR(batch.score(), "blas was made on GPU 1, but the current one is 0");
}

}  // namespace
}  // namespace test
