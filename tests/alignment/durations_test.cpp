#include "alignment/durations_batch.hpp"

namespace test {
namespace {

TEST_CASE_TEMPLATE("durations: each operation equals its product with the one-hot path", Real,
                   float, fasttts::Float16, fasttts::BFloat16) {
  for (int seed = 0; seed < cases(5); ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const Item extents =
        seed % 5 == 0 ? Item{600, 259} : Item{random.integer(1, 90), random.integer(1, 40)};
    const int channels = seed % 5 == 1 ? 259 : random.integer(1, 35);
    DurationBatch<Real>(random, channels, extents, ragged(random, 3, extents), layouts[seed % 5],
                        seed % 2 == 1 ? Layout::transposed : random.layout())
        .check_all();
  }
}

TEST_CASE("durations: a bad one fails its item alone") {
  Random random(0);
  const Item extents{300, 270};
  DurationBatch<float> batch(random, 2, extents, std::vector<Item>(7, extents), Layout::dense,
                             Layout::dense);
  batch.durations(0, 269) += 1;
  batch.durations(1, 100) = -1;
  batch.durations(2, 0) = (std::int64_t{1} << 32) + 1;
  for (int token = 0; token < 270; ++token) batch.durations(3, token) = INT64_MAX;
  for (int item = 0; item < 4; ++item) batch.expect_failure(item, Status::bad_duration);
  batch.token_lengths(4) = 271;
  batch.token_lengths(5) = -1;
  for (int item = 4; item < 6; ++item) batch.expect_failure(item, Status::bad_length);
  batch.check_all();

  // Padding frames are out of bounds too.
  batch.frame_lengths(6) = 299;
  batch.expect_failure(6, Status::bad_duration);
  batch.check_sum();
}

TEST_CASE("durations: empty views and items") {
  Random random(0);
  for (const Item extents : {Item{0, 3}, Item{3, 0}, Item{3, 2}}) {
    for (const int channels : {0, 1}) {
      DurationBatch<float>(random, channels, extents, {extents, {0, 0}}, Layout::dense,
                           Layout::dense)
          .check_all();
    }
  }
  DurationBatch<float>(random, 1, {3, 2}, {}, Layout::dense, Layout::dense).check_all();
}

TEST_CASE("durations_from_path: counts cells that are not zero, and not padding") {
  Items<> batch({70, 3}, {{69, 2}, {71, 3}});
  Tensor<float, 3> path(batch.shape());
  Tensor<std::int32_t, 2> durations({2, 3});
  fill_corner(path, 0, 69, 2, [] { return 0.5F; });
  path(0, 68, 1) = 0;
  Call call(path, batch.frame_lengths, batch.token_lengths, durations, batch.status);
  call.run(unwatched, fasttts::durations_workspace_bytes(where(), batch.shape()),
           [&](auto workspace) {
             fasttts::durations_from_path(where(), call[path], call[batch.frame_lengths],
                                          call[batch.token_lengths], call[durations],
                                          call[batch.status], workspace);
           });
  CHECK(to_vector(durations.memory()) == std::vector{69, 68, 0, 0, 0, 0});
  CHECK(to_vector(batch.status.view()) == std::vector{Status::ok, Status::bad_length});
}

TEST_CASE("durations: errors name the argument") {
  fasttts::Array<float, 3, Space> values({2, 4, 3});
  fasttts::Array<float, 3, Space> expanded({2, 5, 9});
  fasttts::Array<std::int32_t, 2, Space> durations({2, 4});
  CHECK_ERROR(
      fasttts::expand(where(), values.view(), durations.view(), {}, expanded.view(), {}, {}),
      "fasttts::expand: values has shape [2, 4, 3], but must have shape [2, 5, 3]");
  CHECK_ERROR(fasttts::expand(where(), values.view(), durations.view(), {},
                              expanded.view().sliced(1, 0, 4), {}, {}),
              "durations has shape [2, 4], but must have shape [2, 3]");
}

}  // namespace
}  // namespace test
