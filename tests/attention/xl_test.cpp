#include "attention/xl_batch.hpp"

namespace test {
namespace {

using fasttts::BFloat16;
using fasttts::Float16;
using fasttts::Status;

template <class T>
void check(const XlCase& sizes) {
  Random random(1);
  XlBatch<T>(random, sizes).check();
}

bool has_holes(int item, int key) { return (key + item) % 7 % 3 != 0; }

TEST_CASE_TEMPLATE("xl_attention: any options, layouts and head size", T, float, Float16,
                   BFloat16) {
  constexpr int head_sizes[] = {64, 96, 128, 7, 100};
  Random random(sizeof(T) + std::is_same_v<T, Float16>);
  for (int index = 0; index < cases(5); ++index) {
    CAPTURE(index);
    XlCase sizes{random.integer(1, 2), random.integer(17, 90), head_sizes[index % 5], {}};
    sizes.lengths = {random.integer(17, sizes.tokens), random.integer(0, 20) % sizes.tokens};
    sizes.dropout = random.integer(0, 2) * 0.1;
    if (random.integer(0, 1) == 0) sizes.shows = has_holes;
    sizes.layout = layouts[index % 5];
    sizes.output_layout = random.layout();
    sizes.has_biases = random.integer(0, 3) > 0;
    XlBatch<T>(random, sizes).check();
  }
}

TEST_CASE("xl_attention: each head size in TF32") {
  for (const int channels : {50, 96, 128}) {
    CAPTURE(channels);
    XlCase sizes{1, 67, channels, {66}, 0.1, has_holes};
    sizes.allow_tf32 = true;
    check<float>(sizes);
  }
}

TEST_CASE_TEMPLATE("xl_attention: lengths at the edges of tiles", T, float, Float16) {
  check<T>({1, 129, 8, {15, 16, 17, 32, 33, 63, 64, 65, 129}, 0.1});
  check<T>({1, 64, 8, {64}});
}

TEST_CASE_TEMPLATE("xl_attention: a mask hides keys, and every query is computed", T, float,
                   Float16) {
  const auto shows = [](int item, int key) {
    const bool of_item[] = {key < 33, key < 1, key >= 66, key == 40, false};
    return of_item[item];
  };
  check<T>({1, 70, 8, {70, 70, 70, 70, 70}, 0.1, shows});
}

TEST_CASE("xl_attention: several blocks of keys") {
  check<Float16>({1, 330, 8, {330, 320}, 0.1, has_holes});
  check<Float16>({1, 325, 8, {321}, 0, [](int /*item*/, int key) { return key > 260; }});
}

TEST_CASE("xl_attention: heads too large for shared memory") {
  check<float>({2, 70, 192, {66}, 0.1, has_holes});
  check<Float16>({1, 20, 130, {20, 3}, 0, {}, Layout::transposed});
}

TEST_CASE_TEMPLATE("xl_attention: empty, single and impossible items", T, float, Float16) {
  Random random(0);
  XlBatch<T> batch(random, {2, 3, 96, {0, 1, 3, -1, 4, std::int64_t{1} << 32 | 2}});
  batch.check();
  CHECK(to_vector(batch.status.view()) == std::vector{Status::empty, Status::ok, Status::ok,
                                                      Status::bad_length, Status::bad_length,
                                                      Status::bad_length});
  check<T>({2, 1, 96, {1, 1}});
}

TEST_CASE("xl_attention: no items, and no tokens") {
  check<float>({2, 5, 8, {}});
  Random random(0);
  XlBatch<float> batch(random, {2, 0, 8, {0, 1}});
  batch.check();
  CHECK(to_vector(batch.status.view()) == std::vector{Status::empty, Status::bad_length});
}

TEST_CASE_TEMPLATE("xl_attention: a few keys dominate", T, Float16, BFloat16) {
  check<T>({2, 40, 64, {40}, 0, {}, Layout::dense, Layout::dense, true, 8});
}

TEST_CASE("xl_attention: dropout of everything gives zeros") {
  check<float>({1, 20, 8, {20}, 1.0});
}

TEST_CASE("xl_attention: NaN in a visible key reaches the output, and no other item") {
  Random random(0);
  XlBatch<Float16> batch(random, {1, 20, 32, {20, 20}});
  batch.keys(0, 0, 7, 3) = Float16(NAN);
  batch.forward();
  const MatrixXd output = batch.found()[0];
  CHECK(output.topRows(20).array().isNaN().all());
  CHECK(output.bottomRows(20).allFinite());
}

TEST_CASE("xl_attention: the same bits on each run, whatever the other items are") {
  Random random(0);
  XlBatch<Float16> batch(random, {2, 70, 8, {70, 50, 9}, 0.1});
  const auto run = [&] {
    batch.forward();
    batch.backward();
    return batch.found();
  };
  const auto first = run();
  CHECK(run() == first);
  batch.given_lengths(0) = 3;
  const auto changed = run();
  for (int i = 0; i < 4; ++i) CHECK(changed[i].bottomRows(280) == first[i].bottomRows(280));
}

TEST_CASE("xl_attention: each gradient can be had alone") {
  const auto found = [](unsigned wanted) {
    Random random(0);
    XlBatch<Float16> batch(random, {1, 20, 8, {20, 9}, 0.1});
    batch.forward();
    batch.backward(unwatched, wanted);
    return batch.found();
  };
  const auto all = found(0x3f);
  for (int i = 0; i < 6; ++i) CHECK(found(1U << i)[i + 1] == all[i + 1]);
}

TEST_CASE("xl_attention: bad arguments are named") {
  using fasttts::View;
  fasttts::Array<float, 1, Space> memory({4096});
  float* data = memory.view().data();
  const View<float, 4, Space> x(data, {1, 2, 3, 8});
  const View<float, 3, Space> table(data, {2, 5, 8});
  const View<float, 2, Space> wrong(data, {2, 3});
  const auto run = [&](const fasttts::XlAttentionInputs<Space>& inputs, double dropout = 0) {
    fasttts::xl_attention(where(), inputs, {x}, {}, {dropout});
  };
  CHECK_ERROR(run({x, x, x, table.sliced(1, 0, 3)}),
              "positions has shape [2, 3, 8], but must have shape [2, 5, 8]");
  CHECK_ERROR(run({x, x, x, table, wrong}),
              "content_bias has shape [2, 3], but must have shape [2, 8]");
  CHECK_ERROR(run({x, x, x, table, {}, wrong}), "position_bias has shape [2, 3]");
  CHECK_ERROR(run({x, x, x, table, {}, {}, {}, wrong}),
              "key_mask has shape [2, 3], but must have shape [1, 3]");
  CHECK_ERROR(run({View<float, 4, Space>(data, {1, 1, 32769, 1}), x, x, table}),
              "the number of tokens is 32769, but must be from 0 to 32768");
  CHECK_ERROR(run({x, x, x, table}, 0.1), "dropout_seed has shape [0], but must have shape [1]");
  CHECK_ERROR(run({x, x, x, table}), "workspace has 0 bytes");
}

TEST_CASE_TEMPLATE("xl_attention: the trainers' shapes" * doctest::test_suite("slow"), T, float,
                   Float16, BFloat16) {
  check<T>({2, 257, 96, {257, 257}, 0.1, [](int item, int key) { return key < 257 - 77 * item; }});
  check<T>({1, 1001, 64, {1001}});
}

TEST_CASE("xl_attention: the largest head" * doctest::test_suite("slow")) {
  check<float>({1, 66, 1024, {66}});
}

}  // namespace
}  // namespace test
