#include <optional>

#include "support/real_tensor.hpp"

#ifdef FASTTTS_TEST_EMULATOR
#include "support/counts.hpp"
#endif

namespace test {
namespace {

/// Its tensors are [1,rows,length], and `g` is [1,rows,1].
struct Weight {
  RealTensor v, weight, grad_weight;
  std::optional<RealTensor> grad_v = {}, g = {}, grad_g = {};

  /// The gradients come from the Jacobian of u = v / |v|, which is (I - u u') / |v|.
  void check() const {
    const Shape<3>& shape = v.shape();
    std::vector<double> norms(shape[1]);
    std::vector<double> along(shape[1]);
    for (int r = 0; g && r < shape[1]; ++r) {
      for (int i = 0; i < shape[2]; ++i) norms[r] = std::hypot(norms[r], v(0, r, i));
      for (int i = 0; i < shape[2]; ++i) along[r] += grad_weight(0, r, i) * v(0, r, i) / norms[r];
    }
    const auto unit = [&](int r, int i) { return v(0, r, i) / norms[r]; };
    weight.check(shape,
                 [&](int, int r, int i) { return g ? (*g)(0, r, 0) * unit(r, i) : v(0, r, i); });
    const auto slope = [&](int, int r, int i) {
      const double given = grad_weight(0, r, i);
      return g ? (*g)(0, r, 0) * (given - along[r] * unit(r, i)) / norms[r] : given;
    };
    if (grad_v) grad_v->check(shape, slope, 1e-5);
    if (grad_g)
      grad_g->check(
          grad_g->shape(), [&](int, int r, int) { return along[r]; }, 1e-5);
  }
};

void run(std::vector<Weight>& weights, const Watcher& watch = unwatched) {
  Call call;
  std::vector<fasttts::WeightNormTensors<Space>> forward;
  std::vector<fasttts::WeightNormBackwardTensors<Space>> backward;
  for (Weight& each : weights) {
    const auto v = each.v.input(call)[0];
    const auto g = each.g ? each.g->input(call).transposed(1, 2)[0][0] : decltype(v[0])();
    forward.push_back({v, g, each.weight.output(call)[0]});
    backward.push_back({v, g, each.grad_weight.input(call)[0]});
    if (each.grad_v) backward.back().grad_v = each.grad_v->output(call)[0];
    if (each.grad_g) backward.back().grad_g = each.grad_g->output(call).transposed(1, 2)[0][0];
  }
  call.run(watch, 0, [&](auto /*workspace*/) {
    weight_norm(where(), forward);
    weight_norm_backward(where(), backward);
  });
}

/// A convolution's weight under mixed precision.
Weight dense_weight(int rows, int length, bool has_g) {
  RealTensor wide({1, rows, length}, Type::float32);
  RealTensor narrow({1, rows, length}, Type::float16);
  for (RealTensor* each : {&wide, &narrow})
    each->fill([&](int, int r, int i) { return std::cos(0.1F * r + (each == &wide ? i : 3 * i)); });
  Weight weight{wide, {wide.shape(), Type::float16}, narrow, {{wide.shape(), Type::float32}}};
  if (has_g) {
    weight.g = weight.grad_g = RealTensor({1, rows, 1}, Type::float32);
    weight.g->fill([](int, int r, int) { return 1 + 0.01F * r; });
  }
  return weight;
}

TEST_CASE("weight_norm: values and gradients, for a list that takes several launches") {
  Random random(0);
  // A GPU's team changes size at 192 and each of its doubles. Beyond 6144, a row is read in pieces.
  // Only lengths that are multiples of four move as vectors.
  const int lengths[] = {1,    192,  196,  369,  752,  767,  768,  769,
                         1537, 3071, 3072, 6143, 6144, 6145, 6148, 13001};
  std::vector<Weight> weights;
  for (int i = 0; i < 75; ++i) {
    const bool is_long = i < 2 * static_cast<int>(std::size(lengths));
    const int rows = i == 40 ? 0 : is_long ? 3 : random.integer(1, 19);
    const Shape<3> shape{1, rows, is_long ? lengths[i / 2] : random.integer(2, 70)};
    Weight each{{shape, random}, {shape, random}, {shape, random}};
    if (i % 7 != 6) each.grad_v.emplace(shape, random);
    if (i % 4 != 3) each.g.emplace(Shape<3>{1, rows, 1}, random);
    if (each.g && i % 5 != 4) each.grad_g.emplace(Shape<3>{1, rows, 1}, random);
    weights.push_back(each);
  }
  for (const int rows : {7, 12, 96}) weights.push_back(dense_weight(rows, 1001 / rows * 9, false));
  run(weights);
  for (const Weight& each : weights) each.check();
}

TEST_CASE("weight_norm: a row of zeros gives NaN, and spoils no other") {
  std::vector<Weight> weights{dense_weight(3, 5, true)};
  weights[0].v.fill([](int, int r, int) { return r == 1 ? 0 : 1; });
  run(weights);
  for (int r = 0; r < 3; ++r) CHECK(std::isnan(weights[0].weight(0, r, 4)) == (r == 1));
}

TEST_CASE("weight_norm: a wrong shape is named, with its entry") {
  const auto error_with = [](auto Weight::*tensor, const Shape<3>& shape, bool has_g = true) {
    std::vector<Weight> weights(2, dense_weight(3, 5, has_g));
    weights[1].*tensor = RealTensor(shape, Type::float32);
    return doctest::String(error_of([&] { run(weights); }).c_str());
  };
  using doctest::Contains;
  CHECK(error_with(&Weight::g, {1, 5, 1}) == Contains("entry 1: g has shape [5]"));
  CHECK(error_with(&Weight::weight, {1, 5, 3}) == Contains("weight has shape [5, 3]"));
  CHECK(error_with(&Weight::grad_weight, {1, 3, 4}) == Contains("v has shape [3, 5]"));
  CHECK(error_with(&Weight::grad_v, {1, 3, 1}) == Contains("grad_v has shape"));
  CHECK(error_with(&Weight::grad_g, {1, 1, 1}) == Contains("grad_g has shape"));
  CHECK(error_with(&Weight::grad_g, {1, 3, 1}, false) == Contains("no g"));
}

#ifdef FASTTTS_TEST_EMULATOR
TEST_CASE("weight_norm: one launch each way, which reads each element once" *
          doctest::test_suite("counts")) {
  for (const int length : {164, 257, 960, 1001, 5120}) {
    std::vector<Weight> weights{dense_weight(16, length, true), dense_weight(2, length, false),
                                dense_weight(16, 1, false)};
    std::vector<emulator::LaunchReport> launches;
    run(weights, [&](const auto& call) { launches = launches_of(call); });
    REQUIRE(launches.size() == 2);
    CHECK(ran(launches[0], "WeightNormJob"));
    const double forward = launches[0].global_bytes() / (18.0 * 6 * length);
    const double backward = launches[1].global_bytes() / ((16.0 * 10 + 2 * 6) * length);
    MESSAGE("the traffic at ", length, " is ", forward, " and ", backward, " times the floor");
    CHECK(forward <= 1.25);
    CHECK(backward <= 1.25);
  }
}
#endif

}  // namespace
}  // namespace test
