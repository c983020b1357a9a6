// Bad input. The first five cases are faults of the search code that trainers carry today.
#include <cmath>

#include "alignment/batch.hpp"

namespace test {
namespace {

using fasttts::BFloat16;
using fasttts::Float16;

float zero(int /*frame*/, int /*token*/) { return 0; }

/// Aligns `bad` between two good items, and checks that only it fails.
void expect_lone_failure(Item bad, Status status) {
  ScoreBatch<float> batch({6, 5}, {{6, 3}, bad, {4, 2}});
  batch.fill(0, zero);
  batch.fill(2, zero);
  batch.align();
  batch.expect(0, {1, 1, 4});
  batch.expect(1, {}, status);
  batch.expect(2, {1, 3});
}

TEST_CASE("align: more tokens than frames fails that item alone") {
  expect_lone_failure({4, 5}, Status::too_few_frames);
}

TEST_CASE("align: a length of zero fails that item alone") {
  expect_lone_failure({0, 3}, Status::empty);
  expect_lone_failure({6, 0}, Status::empty);
}

TEST_CASE_TEMPLATE("align: NaN on a reachable cell, or no finite path, is a status", Score, float,
                   Float16, BFloat16) {
  const Item extents{200, 150};
  for (const Layout layout : {Layout::dense, Layout::transposed}) {
    ScoreBatch<Score> batch(extents, std::vector<Item>(8, extents), layout);
    // The best path runs along the diagonal, far from most of the bad cells.
    batch.fill([](int frame, int token) { return token == std::min(frame, 149) ? 0.0F : -1.0F; });
    batch.scores(0, 0, 0) = Score(NAN);
    batch.scores(1, 199, 149) = Score(NAN);
    batch.scores(2, 178, 128) = Score(NAN);
    batch.scores(3, 100, 70) = Score(INFINITY);
    for (int token = 0; token < 150; ++token) batch.scores(4, 90, token) = Score(-INFINITY);
    for (int frame = 0; frame < 200; ++frame) batch.scores(5, frame, 128) = Score(-INFINITY);
    batch.scores(6, 199, 149) = Score(-INFINITY);
    batch.scores(7, 100, 70) = Score(-INFINITY);
    batch.align();

    for (const int item : {0, 1, 2, 3}) batch.expect(item, {}, Status::bad_score);
    for (const int item : {4, 5, 6}) batch.expect(item, {}, Status::no_path);
    std::vector<int> diagonal(150, 1);
    diagonal.back() = 51;
    batch.expect(7, diagonal);
  }
}

TEST_CASE("align: scores below -1e9 are scores like any other") {
  ScoreBatch<float> batch({4, 2}, {{4, 2}}, Layout::transposed);
  batch.fill([](int frame, int token) { return frame != 1 ? 0 : token == 0 ? -2e9F : -1.5e9F; });
  batch.align();
  batch.expect(0, {1, 3});
}

TEST_CASE("align: a length of 257 is exact beside 16-bit scores") {
  ScoreBatch<BFloat16> batch({257, 257}, {{257, 257}});
  batch.fill(zero);
  batch.align();
  batch.expect(0, std::vector<int>(257, 1));
}

TEST_CASE("align: lengths outside the view are a status") {
  for (const Item bad :
       {Item{-1, 3}, Item{6, -1}, Item{7, 3}, Item{6, 6}, Item{INT32_MIN, INT32_MAX}}) {
    expect_lone_failure(bad, Status::bad_length);
  }
  ScoreBatch<float> batch({6, 3}, {{6, 3}});
  batch.fill(zero);
  batch.frame_lengths(0) += std::int64_t{1} << 32;
  batch.align();
  batch.expect(0, {}, Status::bad_length);
}

TEST_CASE("align: the largest scores") {
  ScoreBatch<float> batch({6, 3}, {{6, 3}, {6, 3}});
  batch.fill(zero);
  batch.scores(0, 2, 0) = 9e29F;
  batch.scores(1, 2, 0) = 1e30F;
  batch.align();
  batch.expect(0, {3, 1, 2});
  batch.expect(1, {}, Status::bad_score);
}

TEST_CASE("align: empty views") {
  CHECK_NOTHROW(ScoreBatch<float>({6, 3}, {}).align());
  for (const Item extents : {Item{0, 3}, Item{6, 0}, Item{0, 0}}) {
    ScoreBatch<float> batch(extents, {extents});
    batch.align();
    batch.expect(0, {}, Status::empty);
  }
}

TEST_CASE("align: errors name the argument, its value and the limit") {
  fasttts::Array<float, 3, Space> scores({2, 3000, 700});
  fasttts::Array<std::int32_t, 2, Space> durations({2, 700});
  fasttts::Array<std::int32_t, 2, Space> tokens({2, 3000});
  fasttts::Array<std::int32_t, 1, Space> three({3});
  fasttts::Array<Status, 1, Space> status({2});
  const fasttts::Alignment<Space> out{durations.view(), tokens.view(), status.view()};
  const auto in = scores.view();

  CHECK_ERROR(fasttts::align(where(), in, {}, {}, out, {}),
              "fasttts::align: workspace has 0 bytes, but needs ");
  CHECK_ERROR(fasttts::align(where(), in, {}, three.view(), out, {}),
              "token_lengths has shape [3], but must have shape [2]");
  CHECK_ERROR(fasttts::align(where(), in.transposed(1, 2), {}, {}, out, {}),
              "durations has shape [2, 700], but must have shape [2, 3000]");
  CHECK_ERROR(fasttts::align(where(), decltype(in)(nullptr, in.shape()), {}, {}, out, {}),
              "scores has shape [2, 3000, 700] and no data");
  const fasttts::View<Status, 1, Space> broadcast(out.status.data(), {2}, {0});
  CHECK_ERROR(fasttts::align(where(), in, {}, {}, {out.durations, out.frame_tokens, broadcast}, {}),
              "status has stride 0 on axis 0");
  CHECK_ERROR(fasttts::align_workspace_bytes(where(), {1, 20'000'000, 5}),
              "the number of frames is 20000000, but must be from 0 to 16777216");
}

}  // namespace
}  // namespace test
