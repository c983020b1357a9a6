// The example trainer on Gloo's processes, the emulator's GPUs, or real ones.
#include <Eigen/Core>

#include "examples/trainer_batch.hpp"
#include "gradients/world.hpp"

namespace test {
namespace {

Eigen::Map<const Eigen::VectorXf> mapped(const std::vector<float>& values) {
  return {values.data(), static_cast<Eigen::Index>(values.size())};
}

TEST_CASE("trainer: the gradient is that of the loss, with dropout on") {
  const Where where{};
  fasttts::SingleProcess<Space> world;
  TrainerBatch batch(where, 0, 2);
  Trainer model(where, world, {batch.shape}, {});
  const std::vector<float> start = scramble(model);
  const auto loss_at = [&](const std::vector<float>& state) {
    model.restore(state);
    model.compute(batch.view(), 3);
    model.reduce();
    return model.outcome().loss;
  };
  loss_at(start);
  const std::vector<float> gradient = model.gradient();

  // Along the gradient of the Gaussians, the queries, the keys, the values, and the relative
  // tables.
  for (int part = 0; part < 5; ++part) {
    CAPTURE(part);
    std::vector<float> direction(gradient.size());
    for (std::size_t i = 0; i < gradient.size(); ++i) {
      const bool in_table = i < trainer::symbols * trainer::row_size;
      if ((in_table ? static_cast<int>(i / trainer::channels % 4) : 4) == part)
        direction[i] = gradient[i];
    }
    const float slope = mapped(direction).norm();
    const float distance = std::min(0.1F, 1e-3F / slope);
    const auto moved = [&](float sign) {
      std::vector<float> state = start;
      for (std::size_t i = 0; i < direction.size(); ++i)
        state[i] += sign * distance * direction[i] / slope;
      return loss_at(state);
    };
    CHECK(slope > 0);
    CHECK(std::abs((moved(1) - moved(-1)) / (2 * distance) / slope - 1) <= 0.02);
  }
}

TEST_CASE("trainer: a clip that cannot be aligned does not change the gradient") {
  const auto gradient_of = [](int clips) {
    fasttts::SingleProcess<Space> world;
    TrainerBatch batch({}, 0, clips, /*cut_short=*/1);
    Trainer model({}, world, {batch.shape}, {0.01F, /*dropout=*/0});
    scramble(model);
    model.compute(batch.view(), 0);
    model.reduce();
    CHECK(model.outcome().unaligned_clips == clips - 1);
    return model.gradient();
  };
  const std::vector<float> alone = gradient_of(1);
  const std::vector<float> beside = gradient_of(2);
  CHECK((mapped(beside) - mapped(alone)).norm() < 1e-5 * mapped(alone).norm());
}

TEST_CASE("ranks: two ranks of the trainer match one on the joined batches") {
  const auto train = [](Where where, Communicator& world, int first, int end) {
    TrainerBatch batch(where, first, end);
    Trainer model(where, world, {batch.shape}, {0.01F, /*dropout=*/0});
    const std::vector<float> start = scramble(model);
    for (int step = 0; step < 3; ++step) model.step(batch.view(), step);
    std::vector<float> moves = model.state();
    for (std::size_t i = 0; i < moves.size(); ++i) moves[i] -= start[i];
    moves.push_back(static_cast<float>(model.outcome().loss));
    return moves;
  };
  const std::vector<std::string> reports = World{2}.run([&](Where where, Communicator& world) {
    const std::vector<float> moves = train(where, world, world.rank(), 1 + 3 * world.rank());
    return std::string(reinterpret_cast<const char*>(moves.data()), moves.size() * sizeof(float));
  });
  if (reports.empty()) return;
  fasttts::SingleProcess<Space> alone;
  std::vector<float> expected = train({}, alone, 0, 4);
  REQUIRE_MESSAGE(reports[0].size() == expected.size() * sizeof(float), reports[0]);
  CHECK((reports[0] == reports[1]));
  std::vector<float> found(expected.size());
  std::memcpy(found.data(), reports[0].data(), reports[0].size());
  CHECK(found.back() == doctest::Approx(expected.back()).epsilon(1e-5));
  found.pop_back();
  expected.pop_back();
  CHECK((mapped(found) - mapped(expected)).norm() <= 1e-3 * mapped(expected).norm());
}

}  // namespace
}  // namespace test
