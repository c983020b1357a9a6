#include <bitset>

#include "attention/batch.hpp"

namespace test {
namespace {

using fasttts::BFloat16;
using fasttts::Float16;
using fasttts::Status;

template <class T>
void check(const AttentionCase& sizes, double float_error = 1e-5) {
  Random random(1);
  AttentionBatch<T>(random, sizes).check(float_error);
}

AttentionCase draw_case(Random& random, int most_tokens, int channels) {
  AttentionCase sizes{random.integer(1, 2), random.integer(17, most_tokens), channels, {}};
  sizes.lengths = {random.integer(17, sizes.tokens), random.integer(0, 20) % sizes.tokens};
  sizes.window = random.integer(0, 16);
  sizes.key_tables = random.integer(0, sizes.heads);
  sizes.value_tables = random.integer(0, sizes.heads);
  sizes.options.dropout = random.integer(0, 2) * 0.1;
  sizes.options.proximal_bias = random.integer(0, 2) == 0;
  sizes.options.causal = random.integer(0, 3) == 0;
  if (random.integer(0, 2) == 0) sizes.options.band_limit = random.integer(1, most_tokens / 2);
  sizes.layout = random.layout();
  sizes.output_layout = random.layout();
  return sizes;
}

TEST_CASE_TEMPLATE("attention: any options, layouts and head size", T, float, Float16, BFloat16) {
  constexpr int head_sizes[] = {32, 64, 96, 128, 7, 50, 100};
  Random random(sizeof(T) + std::is_same_v<T, Float16>);
  for (int index = 0; index < cases(7); ++index) {
    CAPTURE(index);
    AttentionBatch<T>(random, draw_case(random, 100, head_sizes[index % 7])).check();
  }
}

TEST_CASE("attention: any options, layouts and head size in TF32") {
  constexpr int head_sizes[] = {96, 50, 128, 7};
  Random random(5);
  for (int index = 0; index < cases(4); ++index) {
    CAPTURE(index);
    AttentionCase sizes = draw_case(random, 80, head_sizes[index % 4]);
    sizes.options.allow_tf32 = true;
    AttentionBatch<float>(random, sizes).check();
  }
}

TEST_CASE_TEMPLATE("attention: lengths at the edges of tiles", T, float, Float16) {
  check<T>(
      {1, 129, 32, {15, 16, 17, 31, 33, 63, 64, 65, 128, 129}, 4, 1, 1, {0.1}, Layout::transposed});
}

TEST_CASE("attention: several blocks of keys, with and without a limit") {
  check<Float16>({1, 275, 32, {275}, 16, 1, 1, {0.1, true}});
  check<Float16>({1, 530, 32, {520}, 4, 1, 1, {0.1, false, 70}});
  check<Float16>({1, 275, 32, {257}, 4, 1, 1, {0, false, 2, true}});
}

TEST_CASE("attention: dense floats, which the CPU uses in place, in several blocks") {
  // The limit ends within a group of queries, for the first block of keys.
  check<float>({1, 340, 32, {330}, 4, 1, 1, {0.1, false, 20}});
}

TEST_CASE("attention: heads too large for shared memory") {
  check<float>({2, 70, 192, {66}, 4, 2, 1, {0.1}});
  check<Float16>({1, 20, 130, {20, 3}, 9, 1, 1, {0, true}, Layout::transposed});
}

TEST_CASE("attention: the largest window at the largest staged head") {
  check<Float16>({1, 66, 128, {66}, 16});
  check<float>({1, 40, 128, {40}, 16});
}

TEST_CASE_TEMPLATE("attention: empty, single, short and impossible items", T, float, Float16,
                   BFloat16) {
  Random random(0);
  AttentionBatch<T> batch(random, {2, 3, 96, {0, 1, 3, -1, 4, std::int64_t{1} << 32 | 2}});
  batch.check();
  CHECK(to_vector(batch.status.view()) == std::vector{Status::empty, Status::ok, Status::ok,
                                                      Status::bad_length, Status::bad_length,
                                                      Status::bad_length});
  // PyTorch's gradients for the scores of one key are exactly zero, which leaves ours no room.
  check<T>({2, 1, 96, {1, 1}});
  check<T>({1, 9, 32, {9}, 4, 1, 1, {0, false, 0}});
}

TEST_CASE("attention: no items, and no tokens") {
  check<float>({2, 5, 8, {}});
  Random random(0);
  AttentionBatch<float> batch(random, {2, 0, 8, {0, 1}});
  batch.check();
  CHECK(to_vector(batch.status.view()) == std::vector{Status::empty, Status::bad_length});
}

TEST_CASE_TEMPLATE("attention: very large scores", T, float, Float16, BFloat16) {
  // They reach 1e9, where float32 has steps of 64. Keys 0 and 40 tie for every query, and the rest
  // are far below.
  Random random(0);
  AttentionBatch<T> batch(random, {1, 70, 32, {70}, 4, 0, 1});
  for (int token = 0; token < 70; ++token) {
    for (int channel = 0; channel < 32; ++channel) {
      batch.queries(0, 0, token, channel) = T(random.real(1e4, 2e4));
      batch.keys(0, 0, token, channel) = T(token % 40 == 0 ? 1.5e4F : random.real(-1e4, 1e4));
    }
  }
  batch.forward();
  batch.backward();
  const auto found = batch.found();
  const auto exact = batch.expected(unrounded);
  for (const int i : {0, 2, 3, 5}) CHECK(found[i].isApprox(exact[i], sizeof(T) == 4 ? 1e-5 : 1e-2));
  // The queries' gradient is zero, as the difference of two terms of about 1e4.
  CHECK((found[1].array().abs() <= (sizeof(T) == 4 ? 0.1 : 100)).all());
}

TEST_CASE_TEMPLATE("attention: a few keys dominate", T, Float16, BFloat16) {
  check<T>({2, 40, 64, {40}, 4, 1, 1, {}, Layout::dense, Layout::dense, 8});
}

TEST_CASE("attention: NaN in a valid token reaches the output, and no other item") {
  Random random(0);
  AttentionBatch<Float16> batch(random, {1, 20, 32, {20, 20}});
  batch.keys(0, 0, 7, 3) = Float16(NAN);
  batch.forward();
  const MatrixXd output = batch.found()[0];
  CHECK(output.topRows(20).array().isNaN().all());
  CHECK(output.bottomRows(20).allFinite());
}

TEST_CASE("attention: the same bits on each run, whatever the other items are") {
  Random random(0);
  AttentionBatch<Float16> batch(random, {2, 70, 32, {70, 50, 9}, 4, 1, 1, {0.1}});
  batch.forward();
  batch.backward();
  const auto first = batch.found();
  batch.forward();
  batch.backward();
  CHECK(batch.found() == first);
  batch.given_lengths(0) = 3;
  batch.forward();
  batch.backward();
  for (int i = 0; i < 4; ++i) CHECK(batch.found()[i].bottomRows(280) == first[i].bottomRows(280));
}

TEST_CASE("attention: dropout of everything gives zeros") {
  check<float>({1, 20, 8, {20}, 4, 1, 1, {1.0}});
}

TEST_CASE("attention: the dropout generator") {
  // Random123's known answer for Philox-4x32-7.
  const reference::Words counter{0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344};
  CHECK(reference::philox_7(counter, 0x299f31d0a4093822) ==
        reference::Words{0x4dfccaba, 0x190a87f0, 0xc47362ba, 0xb6b5242a});

  // Each of a draw's 8 cells has the rate, and so has each pair, to 4 standard deviations.
  constexpr int draws = 1 << 20;
  const fasttts::detail::DropoutMask mask{
      {1, 2}, 3, 4, fasttts::detail::DropoutRate(0.1).threshold};
  std::array<int, 256> counts{};
  for (int i = 0; i < draws; ++i) ++counts[mask.kept(i / 1024, i % 1024)];
  for (unsigned cells = 1; cells < 256; ++cells) {
    const auto size = static_cast<int>(std::bitset<8>(cells).count());
    if (size > 2) continue;
    int dropped = 0;
    for (unsigned kept = 0; kept < 256; ++kept) dropped += (kept & cells) == 0 ? counts[kept] : 0;
    const double mean = draws * std::pow(0.1, size);
    CHECK(std::abs(dropped - mean) <= 4 * std::sqrt(mean));
  }
}

TEST_CASE("attention: split_heads") {
  std::vector<float> values(2 * 6 * 5);
  const fasttts::HostView<float, 3> view(values.data(), {2, 6, 5});
  CHECK(fasttts::split_heads(view, 2).shape() == Shape<4>{2, 2, 5, 3});
  CHECK(fasttts::split_heads(view, 2).address(1, 1, 4, 2) == view.address(1, 5, 4));
  CHECK_ERROR(fasttts::split_heads(view, 4), "heads is 4, but must divide the 6 channels");
}

TEST_CASE("attention: bad arguments are named") {
  fasttts::Array<float, 1, Space> memory({4096});
  float* data = memory.view().data();
  const auto tokens = [&](const Shape<4>& shape) {
    return fasttts::View<float, 4, Space>(data, shape);
  };
  const auto table = [&](const Shape<3>& shape) {
    return fasttts::View<float, 3, Space>(data, shape);
  };
  const auto x = tokens({1, 2, 3, 8});
  const auto run = [&](const fasttts::AttentionInputs<Space>& inputs,
                       const fasttts::AttentionOptions& options = {},
                       fasttts::View<float, 1, Space> saved = {}) {
    fasttts::relative_attention(where(), inputs, {x, saved}, {}, options);
  };
  CHECK_ERROR(run({x, tokens({1, 2, 4, 8}), x}),
              "keys has shape [1, 2, 4, 8], but must have shape [1, 2, 3, 8]");
  CHECK_ERROR(run({tokens({1, 1, 1, 1025}), x, x}),
              "the size of a head is 1025, but must be from 1 to 1024");
  CHECK_ERROR(run({x, x, x, {}, table({3, 9, 8})}),
              "rel_keys has shape [3, 9, 8], but must be [1 or 2, 2 * window + 1, 8]");
  CHECK_ERROR(run({x, x, x, {}, {}, table({1, 8, 8})}), "rel_values has shape [1, 8, 8]");
  CHECK_ERROR(run({x, x, x, {}, table({1, 35, 8})}), "a window of 17, but the limit is 16");
  CHECK_ERROR(run({x, x, x, {}, table({1, 9, 8}), table({1, 7, 8})}),
              "rel_keys has 9 rows, but rel_values has 7");
  CHECK_ERROR(run({x, x, x}, {1.5}), "dropout is 1.5, but must be from 0 to 1");
  CHECK_ERROR(run({x, x, x}, {NAN}), "dropout is nan");
  CHECK_ERROR(run({x, x, x}, {0.1}), "dropout_seed has shape [0], but must have shape [1]");
  CHECK_ERROR(run({x, x, x}, {0, false, -1}), "band_limit is -1");
  CHECK_ERROR(run({x, x, x}, {}, memory.view().sliced(0, 1, 61)), "aligned to 16 bytes");
  CHECK_ERROR(run({x, x, x}), "workspace has 0 bytes");
}

TEST_CASE_TEMPLATE("attention: the trainers' shapes" * doctest::test_suite("slow"), T, float,
                   Float16, BFloat16) {
  check<T>({2, 257, 96, {257, 180}, 4, 1, 1, {0.1}, Layout::transposed});
  check<T>({1, 1001, 64, {1001}, 4, 0, 0});
}

TEST_CASE("attention: the largest head" * doctest::test_suite("slow")) {
  check<float>({1, 66, 1024, {66}});
}

}  // namespace
}  // namespace test
