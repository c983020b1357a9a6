#include "attention/location_batch.hpp"

namespace test {
namespace {

using fasttts::Normalize;

template <class T = float>
void run(const LocationCase& sizes, std::uint32_t seed = 0) {
  Random random(seed);
  LocationBatch<T> batch(random, sizes);
  batch.forward();
  batch.backward();
  batch.expect();
}

TEST_CASE("location: each trainer's sizes, with empty items and lengths out of range") {
  run({49, {49, 0, 1, 17, 50, -1}, 128, 512});
  run<fasttts::Float16>({33, {33, 16}, 256, 256, {32, 2, 31}, Normalize::sigmoid});
  run<fasttts::BFloat16>({33, {32, 7}, 256, 600, {0, 0, 0}});
  run({40, {40}, 130, 8, {10, 1, 201}});
}

TEST_CASE("location: the largest filters, and no items, tokens or memory") {
  run({20, {20}, 130, 8, {64, 2, 31}});
  run({20, {20}, 130, 8, {16, 1, 255}});
  run({20, {20}, 130, 8, {32, 8, 15}});
  run({5, {}});
  run({0, {0, 3}});
  run({5, {5}, 16, 0});
}

TEST_CASE("location: a long text, and more tiles than a GPU runs at once") {
  run({2049, {2049, 300, 2047}, 8, 8, {3, 2, 5}});
  // With Tacotron 2's filters, sm_86 uses the compact layout. A block takes tiles of two items.
  run({1312, {70, 0, 0, 33, 40}, 12, 1});
  run({2500, {2500, 2400, 2300, 90}, 3, 1, {1, 1, 3}, Normalize::sigmoid});
}

TEST_CASE("location: random sizes and layouts") {
  Random random(9);
  for (int i = 0; i < cases(10); ++i) {
    CAPTURE(i);
    const int tokens = random.integer(1, 70);
    const Shape<3> filters{random.integer(1, 36), random.integer(1, 3),
                           2 * random.integer(0, 17) + 1};
    const LocationCase sizes{tokens,
                             {tokens, random.integer(0, tokens)},
                             random.integer(1, 150),
                             random.integer(1, 70),
                             i % 5 == 4 ? Shape<3>{} : filters,
                             i % 2 == 0 ? Normalize::softmax : Normalize::sigmoid,
                             random.layout()};
    (i % 3 == 0 ? run<fasttts::Float16> : run<float>)(sizes, i);
  }
}

TEST_CASE("location: energies far from zero") {
  for (const Normalize normalize : {Normalize::softmax, Normalize::sigmoid}) {
    for (const float size : {-300.0F, -20.0F, 300.0F}) {
      CAPTURE(size);
      Random random(1);
      LocationBatch<fasttts::Float16> batch(random, {21, {21}, 16, 8, {4, 2, 5}, normalize});
      // One channel's tanh is 1 for every token, so its v shifts all the energies.
      batch.query.value(0, 0, 0) = fasttts::Float16(60000);
      batch.v.value(0, 0, 0) = size;
      batch.forward();
      batch.backward();
      batch.expect(2e-3);
    }
  }
}

TEST_CASE("location: NaN in one item reaches its weights, and no other item") {
  for (const Normalize normalize : {Normalize::softmax, Normalize::sigmoid}) {
    Random random(2);
    LocationBatch<float> batch(random, {21, {21, 21}, 16, 8, {4, 2, 5}, normalize});
    batch.forward();
    const MatrixXd clean = matrix_of(batch.weights.value, 1, 1, 21);
    batch.keys.value(0, 7, 3) = std::nanf("");
    batch.forward();
    CHECK(matrix_of(batch.weights.value, 0, 1, 21).array().isNaN().all());
    CHECK(matrix_of(batch.weights.value, 1, 1, 21) == clean);
  }
}

/// Each step's history is the previous weights and their running sum. Ours and the reference's each
/// follow their own, so errors can build up.
void run_sequence(const LocationCase& sizes) {
  constexpr int steps = 50;
  Random random(3);
  std::vector<LocationBatch<float>> ours;
  LocationBatch<float> batch(random, sizes);
  const bool located = batch.features > 0;
  const auto each_token = [&](auto use) {
    for (int item = 0; located && item < batch.batch; ++item) {
      for (int token = 0; token < batch.length(item); ++token) use(item, token);
    }
  };
  each_token(
      [&](int i, int t) { batch.history.value(i, 0, t) = batch.history.value(i, 1, t) = 0; });
  for (int step = 0; step < steps; ++step) {
    batch.draw_step(random);
    batch.forward();
    ours.push_back(batch);
    each_token([&](int i, int t) {
      batch.history.value(i, 1, t) += batch.history.value(i, 0, t) = batch.weights.value(i, 0, t);
    });
  }

  MatrixXd later = MatrixXd::Zero(batch.batch, batch.tokens);
  for (int step = steps - 1; step >= 0; --step) {
    LocationBatch<float> now = ours[step];
    if (step < steps - 1) {
      each_token([&](int i, int t) {
        later(i, t) += batch.history.gradient(i, 1, t);
        now.weights.gradient(i, 0, t) += batch.history.gradient(i, 0, t) + later(i, t);
      });
      now.keys = batch.keys, now.memory = batch.memory, now.v = batch.v;
      now.filters = batch.filters, now.projection = batch.projection;
    }
    now.backward(step < steps - 1);
    ours[step].query.gradient = now.query.gradient;
    batch = now;
  }

  std::vector<reference::Location> sums(batch.batch);
  for (int item = 0; item < batch.batch; ++item) {
    const int length = batch.length(item);
    std::vector<reference::LocationStep> exact;
    MatrixXd history = MatrixXd::Zero(batch.histories, length);
    for (auto& step : ours) {
      reference::Location inputs = step.exact_inputs(item);
      inputs.history = history;
      exact.emplace_back(inputs, sizes.normalize == Normalize::sigmoid);
      batch.expect_close(step.weights.value, item, exact.back().weights, 1e-4);
      batch.expect_close(step.context.value, item, exact.back().context, 1e-4);
      if (located) history.row(1) += history.row(0) = exact.back().weights;
    }
    MatrixXd grad_history = MatrixXd::Zero(2, length);
    for (int step = steps - 1; step >= 0; --step) {
      const reference::Location of = exact[step].backward(
          matrix_of(ours[step].context.gradient, item, 1, batch.memory_channels),
          matrix_of(ours[step].weights.gradient, item, 1, length) + grad_history.colwise().sum());
      batch.expect_close(ours[step].query.gradient, item, of.query, 2e-4);
      if (located)
        grad_history.row(0) = of.history.row(0), grad_history.row(1) += of.history.row(1);
      for (const auto part :
           {&reference::Location::keys, &reference::Location::memory, &reference::Location::v,
            &reference::Location::filters, &reference::Location::projection})
        sums[item].*part = step == steps - 1 ? of.*part : MatrixXd(sums[item].*part + of.*part);
    }
  }
  batch.expect_shared(sums, 2e-4);
}

TEST_CASE("location: 50 chained steps, with the shared gradients added in place") {
  run_sequence({19, {19, 6}, 24, 10, {6, 2, 7}});
  run_sequence({19, {19, 6}, 24, 10, {6, 2, 7}, Normalize::sigmoid});
  run_sequence({19, {19, 6}, 24, 10, {0, 0, 0}});
}

TEST_CASE("location: absent lengths, gradients and outputs") {
  Random random(4);
  LocationBatch<float> batch(random, {21, {21, 21}, 16, 8, {4, 2, 5}});
  LocationBatch<float> sparse = batch;
  for (int item = 0; item < 2; ++item)
    fill_corner(batch.context.gradient, item, 1, 8, [] { return 0.0F; });
  batch.forward();
  batch.backward();

  Call call = sparse.mirrored();
  auto inputs = sparse.inputs(call);
  inputs.lengths = {};
  const auto weights = sparse.rows(call[sparse.weights.value]);
  fasttts::LocationGradients<Space> out;
  out.keys = call[sparse.keys.gradient];
  out.memory = call[sparse.memory.gradient];
  call.run(unwatched, location_attention_backward_workspace_bytes(where(), inputs), [&](auto room) {
    location_attention(where(), inputs, {{}, weights, call[sparse.saved]}, room);
    location_attention_backward(
        where(), inputs,
        {weights, call[sparse.saved], {}, sparse.rows(call[sparse.weights.gradient])}, out, room);
  });
  for (int item = 0; item < 2; ++item) {
    expect_corner(sparse.keys.gradient, item, matrix_of(batch.keys.gradient, item, 21, 16));
    expect_corner(sparse.memory.gradient, item, {});
  }
}

TEST_CASE("location: wrong arguments are named") {
  Random random(5);
  LocationBatch<float> batch(random, {9, {9}, 16, 8, {4, 2, 5}});
  const Call call = batch.mirrored();
  const auto with = [&](auto change) {
    auto inputs = batch.inputs(call);
    change(inputs);
    location_attention(where(), inputs, batch.outputs(call), {});
  };
  using Inputs = fasttts::LocationInputs<Space>;
  CHECK_ERROR(with([](Inputs&) {}), "location_attention: workspace has 0 bytes");
  CHECK_ERROR(with([](Inputs& in) { in.history = {}; }), "all of history, filters and projection");
  CHECK_ERROR(with([](Inputs& in) { in.filters = in.filters.sliced(2, 0, 4); }),
              "is 4, but must be odd");
  CHECK_ERROR(with([](Inputs& in) { in.memory = in.memory.sliced(1, 0, 8); }),
              "memory has shape [1, 8, 8], but must have shape [1, 9, 8]");
  CHECK_ERROR(with([](Inputs& in) { in.v = in.v.sliced(0, 0, 15); }), "v has shape [15]");
  CHECK_ERROR(run({9, {9}, 16, 8, {64, 2, 33}}), "C * H * K at most 4096");
}

}  // namespace
}  // namespace test
