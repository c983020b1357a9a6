#include <map>
#include <numeric>
#include <set>

#include "support/backend.hpp"
#include "support/lengths.hpp"

namespace test {
namespace {

using fasttts::BatchPlan;
using fasttts::PlannedBatch;
using fasttts::PlanOptions;
using Numbers = std::vector<std::int64_t>;

struct Tally {
  double padding;    ///< As a fraction of what the batches hold
  double imbalance;  ///< The same for ranks that wait for the largest batch of each step
};

/// Checks what every plan promises.
Tally check_epoch(const Numbers& samples, const Numbers& tokens, const PlanOptions& options,
                  fasttts::Epoch epoch) {
  const BatchPlan plan(samples, tokens, options);
  const std::vector<fasttts::BatchShape> shapes = plan.shapes();
  std::vector<int> uses(samples.size());
  std::int64_t repeats = 0;
  int wrong = 0;
  double used = 0;
  double padded = 0;
  double waited = 0;
  for (std::int64_t step = 0; step < plan.steps(); ++step) {
    std::int64_t largest = 0;
    for (int rank = 0; rank < options.world_size; ++rank) {
      const PlannedBatch batch = plan.batch(epoch, step, rank);
      const fasttts::BatchShape shape = batch.shape;
      wrong +=
          shape.clips > 0 && shape.clips == static_cast<std::int64_t>(batch.clips.size()) ? 0 : 1;
      wrong += shape.clips * shape.samples <= options.batch_samples ? 0 : 1;
      wrong +=
          options.batch_tokens == 0 || shape.clips * shape.tokens <= options.batch_tokens ? 0 : 1;
      wrong += std::none_of(shapes.begin(), shapes.end(), [&](const fasttts::BatchShape& most) {
        return options.shapes > 0 ? shape.clips == most.clips && shape.samples == most.samples &&
                                        shape.tokens == most.tokens
                                  : shape.clips <= most.clips && shape.samples <= most.samples &&
                                        shape.tokens <= most.tokens;
      });
      for (std::int64_t row = 0; row < shape.clips; ++row) {
        const std::int64_t clip = batch.clips[row];
        wrong += samples[clip] <= shape.samples && (tokens.empty() || tokens[clip] <= shape.tokens)
                     ? 0
                     : 1;
        uses[clip] += row < shape.clips - batch.repeats ? 1 : 0;
        used += static_cast<double>(samples[clip]);
      }
      repeats += batch.repeats;
      padded += static_cast<double>(shape.clips * shape.samples);
      largest = std::max(largest, shape.clips * shape.samples);
    }
    waited += static_cast<double>(largest * options.world_size);
  }
  CHECK(wrong == 0);
  CHECK(repeats == plan.repeats());
  if (options.shapes > 0) CHECK(static_cast<int>(shapes.size()) <= options.shapes);

  for (const std::int64_t clip : plan.excluded()) {
    CHECK((samples[clip] == 0 || samples[clip] > options.batch_samples ||
           (options.batch_tokens > 0 && tokens[clip] > options.batch_tokens)));
    ++uses[clip];
  }
  CHECK(uses == std::vector<int>(samples.size(), 1));
  return {1 - used / padded, 1 - padded / waited};
}

TEST_CASE("plan: any corpus, budgets, world size and shapes") {
  Random random(0);
  for (int index = 0; index < cases(400); ++index) {
    CAPTURE(index);
    const int longest = random.integer(1, 1000);
    Numbers samples(random.integer(0, index % 2 == 0 ? 12 : 400));
    Numbers tokens;
    for (std::int64_t& length : samples) {
      length = random.integer(random.integer(0, longest), longest);
      tokens.push_back(random.integer(0, 20) == 0 ? random.integer(0, 400) : length / 10);
    }
    const PlanOptions options{random.integer(1, 8 * longest),
                              random.integer(0, 1) * random.integer(1, 600),
                              random.integer(1, 9),
                              random.integer(0, 4) * 0.25,
                              random.integer(0, 3) == 0 ? random.integer(1, 5) : 0,
                              index % 5 != 0};
    check_epoch(samples, tokens, options, {index, index % 3});
  }
}

TEST_CASE("plan: lengths like LJ Speech's are padded by under 5%, and ranks are level") {
  const Numbers samples = speech_lengths(13100);
  for (const int world_size : {1, 2, 8}) {
    for (const int seconds : {60, 200, 400}) {
      const Tally tally = check_epoch(samples, {}, {seconds * 22050, 0, world_size}, {});
      MESSAGE(world_size, " ranks of ", seconds, " s: padding ", tally.padding, ", imbalance ",
              tally.imbalance);
      CHECK(tally.padding < 0.05);
      CHECK(tally.imbalance < 0.01);
    }
  }
  const Tally fixed = check_epoch(samples, {}, {200 * 22050, 0, 2, 0, 8}, {});
  MESSAGE("8 shapes: padding ", fixed.padding);
  CHECK(fixed.padding < 0.1);
}

TEST_CASE("plan: a gap in the lengths leaves no empty bucket, and outliers do not vanish") {
  Numbers samples(50, 100);
  samples.insert(samples.end(), {1, 5000, 9999, 10001});
  check_epoch(samples, {}, {10000, 0, 2}, {});
  CHECK(BatchPlan(samples, {}, {10000, 0, 2}).excluded() == Numbers{53});
  CHECK(BatchPlan({}, {}, {10000}).steps() == 0);
}

TEST_CASE("plan: one long text shrinks only its own shape") {
  Numbers samples(100, 100);
  samples.resize(200, 10);
  Numbers tokens(200, 1);
  tokens.back() = 100;
  CHECK(BatchPlan(samples, tokens, {1000, 100, 1, 0, 2}).shapes()[0].clips == 10);
}

TEST_CASE("plan: padding counts against the budget") {
  // Their sum is 100, and as one batch they would hold 910.
  const BatchPlan plan({91, 1, 1, 1, 1, 1, 1, 1, 1, 1}, {}, {100});
  CHECK(plan.steps() == 2);
}

TEST_CASE("plan: a clip repeats only if a rank would otherwise have none") {
  for (int clips = 4; clips < 60; ++clips) {
    Numbers samples(clips);
    std::iota(samples.begin(), samples.end(), 100);
    CHECK(BatchPlan(samples, {}, {500, 0, 4, 0}).repeats() == 0);
  }
  CHECK(BatchPlan({5, 5, 5}, {}, {100, 0, 8}).repeats() == 5);
}

TEST_CASE("plan: seeds and epochs change the order and the company, evenly") {
  const BatchPlan plan(Numbers(5, 1), {}, {5});
  std::map<Numbers, int> orders;
  for (int index = 0; index < 12000; ++index)
    ++orders[plan.batch({index % 100, index / 100}, 0, 0).clips];
  double chi_squared = 0;
  for (const auto& [order, count] : orders) chi_squared += (count - 100.0) * (count - 100) / 100;
  CHECK(orders.size() == 120);
  CHECK(chi_squared < 181);  // Four standard deviations above its mean.

  const BatchPlan speech(speech_lengths(13100), {}, {200 * 22050});
  std::set<std::set<std::int64_t>> batches;
  for (int epoch = 0; epoch < 2; ++epoch) {
    for (int step = 0; step < speech.steps(); ++step) {
      const Numbers clips = speech.batch({0, epoch}, step, 0).clips;
      batches.emplace(clips.begin(), clips.end());
    }
  }
  CHECK(batches.size() > 1.95 * speech.steps());
}

TEST_CASE("plan: what a stored state of version 1 depends on never changes") {
  Numbers samples(100);
  for (int i = 0; i < 100; ++i) samples[i] = 100 + i * 37 % 61;
  const BatchPlan plan(samples, {}, {500, 0, 2});
  CHECK(plan.fingerprint() == 5106865139593077262);
  CHECK(plan.batch({7, 3}, 5, 1).clips == Numbers{60, 37, 4});
  CHECK(BatchPlan(samples, samples, {500, 400, 2, 0, 3}).fingerprint() == 3337223718480735042);
  samples[50] += 1;
  CHECK(BatchPlan(samples, {}, {500, 0, 2}).fingerprint() != plan.fingerprint());
}

TEST_CASE("plan: bad arguments are named") {
  CHECK_ERROR(BatchPlan({1}, {}, {}), "batch_samples is 0");
  CHECK_ERROR(BatchPlan({1, -1}, {}, {9}), "clip 1 has -1 samples");
  CHECK_ERROR(BatchPlan({1}, {}, {9, 9}), "there are 1 clips, but tokens for 0");
  CHECK_ERROR(BatchPlan({1}, {}, {9, 0, 1, NAN}), "bucket_width is nan");
  CHECK_ERROR(BatchPlan({1}, {}, {9}).batch({}, 1, 0), "step is 1, but must be from 0 to 0");
  CHECK_ERROR(BatchPlan({1}, {}, {9}).batch({}, 0, 1), "rank is 1");
}

TEST_CASE("plan: each clip's share of the rows is that of its weight, within the budgets") {
  Random random(0);
  for (int index = 0; index < cases(30); ++index) {
    constexpr int clips = 60;
    constexpr int epochs = 40;
    std::vector<std::int64_t> samples(clips);
    std::vector<std::int64_t> tokens(clips);
    std::vector<double> weights(clips);
    for (int clip = 0; clip < clips; ++clip) {
      samples[clip] = random.integer(1, 100);
      tokens[clip] = random.integer(1, 30);
      weights[clip] = clip == 0 ? 0 : std::pow(2, random.integer(-4, 4));
    }
    const fasttts::PlanOptions options{400, 100, 1 + index % 3, 0.06, index % 2 * 3};
    const BatchPlan plan(samples, tokens, options, weights);
    CHECK(plan.excluded() == std::vector<std::int64_t>{0});
    std::vector<double> uses(clips);
    int over_budget = 0;
    for (int epoch = 0; epoch < epochs; ++epoch) {
      for (std::int64_t turn = 0; turn < plan.steps() * options.world_size; ++turn) {
        const auto [chosen, shape, repeats] =
            plan.batch({index, epoch}, turn % plan.steps(), static_cast<int>(turn / plan.steps()));
        over_budget +=
            shape.clips * shape.samples > 400 || shape.clips * shape.tokens > 100 ? 1 : 0;
        for (std::int64_t row = 0; row < shape.clips - repeats; ++row) ++uses[chosen[row]];
      }
    }
    CHECK(over_budget == 0);
    const double each = epochs * (clips - 1) / std::accumulate(weights.begin(), weights.end(), 0.0);
    for (int clip = 0; clip < clips; ++clip) CHECK(std::abs(uses[clip] - each * weights[clip]) < 3);
  }
  CHECK(BatchPlan({5, 5}, {}, {10}, {1, 2}).fingerprint() !=
        BatchPlan({5, 5}, {}, {10}, {2, 1}).fingerprint());
  CHECK_ERROR(BatchPlan({5}, {}, {10}, {NAN}), "clip 0 has a weight of nan");
  CHECK_ERROR(BatchPlan({5}, {}, {10}, {1, 1}), "weights for 2");
}

}  // namespace
}  // namespace test
