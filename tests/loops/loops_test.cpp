#include <deque>
#include <optional>

#include "loops/formulas.hpp"
#include "support/real_tensor.hpp"

#ifdef FASTTTS_TEST_EMULATOR
#include "support/counts.hpp"
#endif

namespace test {
namespace {

/// Lengths on both sides of a quad, a vector, a small team, a chunk and both kinds of segment.
Shape<3> draw_shape(Random& random) {
  constexpr int lengths[] = {1, 2, 3, 5, 8, 17, 33, 64, 65, 129, 257, 1024, 1025, 2100};
  const int length = lengths[random.integer(0, std::size(lengths) - 1)];
  return {random.integer(1, 3), random.integer(1, length > 300 ? 5 : 37), length};
}

/// `shape`, with an extent of 1 on some axes.
Shape<3> draw_broadcast(Shape<3> shape, Random& random) {
  for (std::int64_t& extent : shape) extent = random.integer(0, 2) == 0 ? 1 : extent;
  return shape;
}

/// The shape of an output that is whole, or of one of the four kinds of sum.
Shape<3> draw_output(const Shape<3>& shape, Random& random) {
  if (random.integer(0, 1) == 0) return shape;
  return {random.integer(0, 1) == 0 ? 1 : shape[0], random.integer(0, 1) == 0 ? 1 : shape[1], 1};
}

/// One pass of `compare`. Where its mask is zero, its first input is NaN.
struct Pair {
  Shape<3> shape;
  RealTensor a;
  RealTensor b;
  RealTensor product;
  RealTensor distance;
  std::optional<RealTensor> mask;

  Pair(const Shape<3>& full, Random& random)
      : shape(full),
        a(random.integer(0, 4) == 0 ? draw_broadcast(shape, random) : shape, random),
        b(draw_broadcast(shape, random), random),
        product(draw_output(shape, random), random),
        distance(draw_output(shape, random), random) {
    if (random.integer(0, 1) == 0) return;
    mask.emplace(draw_broadcast(shape, random), random);
    mask->fill([&](int, int, int) { return 0.5F * static_cast<float>(random.integer(0, 2)); });
    if (a.shape() != shape) return;
    a.fill([&](int i, int c, int t) { return (*mask)(i, c, t) == 0 ? NAN : a(i, c, t); });
  }

  PairList<Where>::value_type operands(Call& call) {
    return {shape,
            {a.input(call), b.input(call)},
            {product.output(call), distance.output(call)},
            mask ? mask->input(call) : fasttts::RealInput<3, Space>()};
  }

  void check() const {
    INFO("the shape is [", shape[0], ", ", shape[1], ", ", shape[2], "]");
    const auto masked = [&](auto formula) {
      return [this, formula](int i, int c, int t) {
        const double weight = mask ? (*mask)(i, c, t) : 1;
        return weight == 0 ? 0 : weight * formula(a(i, c, t), b(i, c, t));
      };
    };
    product.check(shape, masked(std::multiplies()));
    distance.check(shape, masked([](double x, double y) { return std::abs(x - y); }));
  }
};

void run(Call& call, const PairList<Where>& list, const Watcher& watch = unwatched) {
  call.run(watch, compare_workspace_bytes(where(), list),
           [&](auto workspace) { compare(where(), list, workspace); });
}

void run_and_check(std::deque<Pair>& pairs) {
  Call call;
  PairList<Where> list;
  for (Pair& pair : pairs) list.push_back(pair.operands(call));
  run(call, list);
  for (const Pair& pair : pairs) pair.check();
}

TEST_CASE("loops: any types, strides, broadcasts, masks and sums, alone or in a list") {
  Random random(1);
  for (int trial = 0; trial < cases(2); ++trial) {
    for (const int count : {1, 1, 1, 2, 60}) {
      std::deque<Pair> pairs;
      for (int i = 0; i < count; ++i) pairs.emplace_back(draw_shape(random), random);
      run_and_check(pairs);
    }
  }
}

/// On the emulator, it checks which kind of row the first launch has.
Watcher expecting([[maybe_unused]] const char* row) {
#ifdef FASTTTS_TEST_EMULATOR
  return [row](const auto& work) { CHECK(ran(launches_of(work).at(0), row)); };
#else
  return unwatched;
#endif
}

TEST_CASE("loops: contiguous tensors of any types move as vectors, with each kind of mask") {
  Random random(4);
  int trial = 0;
  for (const int length : {2, 3, 61, 176, 177, 368, 369, 1022, 1025, 2100}) {
    const Shape<3> shape{2, length > 400 ? 12 : 36, length};
    const auto dense = [&](const Shape<3>& extents) {
      RealTensor tensor(extents, static_cast<Type>(random.integer(0, 2)));
      tensor.fill([&](int, int, int) { return 0.5F * static_cast<float>(random.integer(0, 3)); });
      return tensor;
    };
    Pair pair(shape, random);
    pair.a = dense(shape);
    pair.b = dense(trial % 2 == 0 ? shape : Shape<3>{1, shape[1], 1});
    pair.product = RealTensor(shape, static_cast<Type>(trial % 3));
    pair.distance = RealTensor({trial % 2 + 1, shape[1], 1}, Type::float32);
    pair.mask.reset();
    if (trial % 4 > 0)
      pair.mask = dense(trial % 4 == 2 ? Shape<3>{2, shape[1], 1} : Shape<3>{2, 1, length});
    pair.a.fill([&](int i, int c, int t) {
      return pair.mask && (*pair.mask)(i, c, t) == 0 ? NAN : random.real(-2, 2);
    });
    Call call;
    run(call, {pair.operands(call)}, expecting("VectorRow"));
    pair.check();
    ++trial;
  }
}

TEST_CASE("loops: a sum of nothing is zero") {
  Random random(2);
  std::deque<Pair> pairs;
  for (int i = 0; i < 12; ++i) {
    for (const Shape<3> shape : {Shape<3>{0, 3, 5}, {2, 0, 5}, {2, 3, 0}})
      pairs.emplace_back(shape, random);
  }
  run_and_check(pairs);
}

TEST_CASE("loops: the bits of a row's sum do not depend on its alignment or its neighbors") {
  for (const Type type : {Type::float32, Type::float16}) {
    for (const int length : {7, 61, 257, 1001, 2501}) {
      // The rows are equal, and an odd length puts them at every alignment. With 17 of them, an
      // item does not end at the end of a vector.
      std::optional<double> first;
      for (const int rows : {16, 17}) {
        const Shape<3> shape{1, rows, length};
        RealTensor a(shape, type);
        a.fill([](int, int, int t) { return std::exp(9 * std::sin(static_cast<float>(t))); });
        RealTensor b({1, 1, 1}, type);
        b.fill([](int, int, int) { return 0.3F; });
        RealTensor sums({1, rows, 1}, Type::float32);
        Call call;
        run(call, {{shape, {a.input(call), b.input(call)}, {sums.output(call)}}},
            expecting(rows == 16 ? "VectorRow" : "StridedRow"));
        if (!first) first = sums(0, 0, 0);
        for (int row = 0; row < rows; ++row) CHECK(sums(0, row, 0) == *first);
      }
    }
  }
}

TEST_CASE("loops: a row-wise functor, along rows that are contiguous or not") {
  Random random(3);
  for (int trial = 0; trial < cases(40); ++trial) {
    const Shape<3> shape = draw_shape(random);
    const Shape<3> per_row{shape[0], shape[1], 1};
    RealTensor x(shape, random);
    RealTensor weight({1, 1, shape[2]}, random);
    RealTensor mask(per_row, random);
    mask.fill([&](int, int, int) { return static_cast<float>(random.integer(0, 2)); });
    x.fill([&](int b, int c, int t) { return mask(b, c, 0) == 0 ? NAN : x(b, c, t); });
    RealTensor out(shape, random);
    RealTensor mean(per_row, random);
    RealTensor deviation(per_row, random);
    Call call;
    const fasttts::detail::loops::Operands<2, 3, Space> operands{
        shape,
        {x.input(call), weight.input(call)},
        {out.output(call), mean.output(call), deviation.output(call)},
        mask.input(call)};
    call.run(unwatched, 0, [&](auto /*workspace*/) { normalize(where(), operands); });

    Tensor<double, 3> means(per_row);
    Tensor<double, 3> deviations(per_row);
    RealTensor::for_each_index(per_row, [&](int b, int c, int) {
      double sum = 0;
      double squares = 0;
      for (int t = 0; t < shape[2] && mask(b, c, 0) != 0; ++t) {
        sum += x(b, c, t) / shape[2];
        squares += x(b, c, t) * x(b, c, t) / shape[2];
      }
      means(b, c, 0) = sum;
      deviations(b, c, 0) = std::sqrt(squares - sum * sum + 1);
    });
    mean.check(per_row, [&](int b, int c, int) { return means(b, c, 0); });
    deviation.check(per_row, [&](int b, int c, int) { return deviations(b, c, 0); });
    out.check(shape, [&](int b, int c, int t) {
      const double normalized = (x(b, c, t) - means(b, c, 0)) / deviations(b, c, 0);
      return mask(b, c, 0) == 0 ? 0 : mask(b, c, 0) * weight(0, 0, t) * normalized;
    });
  }
}

TEST_CASE("loops: operands that do not fit are refused before anything is written") {
  const Shape<3> shape{2, 3, 5};
  RealTensor a(shape, Type::float32);
  RealTensor wrong({2, 2, 5}, Type::float32);
  RealTensor over_items({1, 3, 5}, Type::float32);
  RealTensor total({1, 1, 1}, Type::float32);
  RealTensor whole(shape, Type::float32);
  a.fill([](int, int, int) { return 1.0F; });
  Call call;
  const auto input = a.input(call);
  const PairList<Where>::value_type good{shape, {input, input}, {total.output(call)}};
  const auto refuse = [&](const PairList<Where>& list) { compare(where(), list, {}); };

  // The good jobs fill more than one launch.
  PairList<Where> mostly_good(100, {shape, {input, input}, {whole.output(call)}});
  mostly_good.push_back({shape, {input, wrong.input(call)}, {}});
  CHECK_ERROR(refuse(mostly_good),
              "fasttts::compare: a tensor of shape [2, 2, 5] cannot be broadcast to [2, 3, 5]");
  CHECK_ERROR(refuse({{shape, {input}, {over_items.output(call)}}}), "its last extent is not 1");
  CHECK_ERROR(refuse({good}), "workspace has 0 bytes");
  CHECK_ERROR(refuse({{{1 << 16, 1 << 15, 1}, {}, {}}}), "is too large");
  const fasttts::View<const float, 3, Space> far(static_cast<const float*>(input.data()), shape,
                                                 {1 << 29, 5, 1});
  CHECK_ERROR(refuse({{shape, {far}, {}}}), "a stride is 536870912");
  call.run(unwatched, 0, [](auto /*workspace*/) {});
  CHECK(std::isnan(whole(0, 0, 0)));
}

#ifdef FASTTTS_TEST_EMULATOR
TEST_CASE("loops: a list takes one launch, and its sums one more" * doctest::test_suite("counts")) {
  std::deque<RealTensor> tensors;
  Call call;
  PairList<Where> list;
  for (int i = 0; i < 24; ++i) {
    const Shape<3> shape{2, 16, 101 + i};
    list.push_back({shape,
                    {tensors.emplace_back(shape, Type::float16).input(call)},
                    {tensors.emplace_back(Shape<3>{1, 1, 1}, Type::float32).output(call)}});
  }
  run(call, list, [](const auto& work) { CHECK(launches_of(work).size() == 2); });
}
#endif

}  // namespace
}  // namespace test
