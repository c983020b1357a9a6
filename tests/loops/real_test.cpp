#include <cfloat>

#include "loops/formulas.hpp"
#include "support/real_tensor.hpp"

namespace test {
namespace {

using Reference = std::function<double(double, double)>;

/// Compares a function on every pair of a value from `first` and one from `second`.
void check(Function function, const std::vector<float>& first, const std::vector<float>& second,
           const Reference& reference, double error) {
  const Shape<3> shape{1, static_cast<int>(second.size()), static_cast<int>(first.size())};
  RealTensor a({1, 1, shape[2]}, Type::float32);
  RealTensor b({1, shape[1], 1}, Type::float32);
  RealTensor out(shape, Type::float32);
  a.fill([&](int, int, int t) { return first[t]; });
  b.fill([&](int, int c, int) { return second[c]; });
  Call call;
  const Pass<Where> operands{shape, {a.input(call), b.input(call)}, {out.output(call)}};
  call.run(unwatched, 0, [&](auto /*workspace*/) { evaluate(where(), function, operands); });
  RealTensor::for_each_index(shape, [&](int, int c, int t) {
    const double exact = reference(first[t], second[c]);
    const double expected = std::abs(exact) > FLT_MAX ? exact * INFINITY : exact;
    const double found = out(0, c, t);
    INFO("function ", static_cast<int>(function), " of ", first[t], " and ", second[c], " is ",
         found, ", not ", expected);
    CHECK((std::isnan(expected) ? std::isnan(found)
           : std::isinf(expected)
               ? found == expected
               : std::abs(found - expected) <= error * std::abs(expected) + 1e-44));
  });
}

TEST_CASE("loops: each function keeps its relative precision over the whole range of a float") {
  std::vector<float> values{0, INFINITY, NAN, FLT_MAX, FLT_MIN, 1, 88.7F, 88.8F, 104, 1 - 0x1p-24F};
  for (int step = -440; step < 385; ++step) values.push_back(std::pow(10.0, step / 10.0));
  for (int step = 1; step < 600; ++step) values.push_back(static_cast<float>(step) / 101);
  for (const float value : std::vector(values)) values.push_back(-value);

  const auto check_one = [&](Function function, double (*reference)(double)) {
    check(
        function, values, {0}, [&](double x, double) { return reference(x); }, 1e-6);
  };
  check_one(Function::exp, [](double x) { return std::exp(x); });
  check_one(Function::log, [](double x) { return std::log(x); });
  check_one(Function::log1p, [](double x) { return std::log1p(x); });
  check_one(Function::softplus, [](double x) { return x > 40 ? x : std::log1p(std::exp(x)); });
  check_one(Function::erf, [](double x) { return std::erf(x); });
  check_one(Function::rsqrt, [](double x) { return 1 / std::sqrt(x); });
}

TEST_CASE("loops: comparisons are those of a float, and min and max pass a NaN on") {
  const std::vector<float> values{-INFINITY, -2, -0.0F, 0, 1e-30F, 1, 3, INFINITY, NAN};
  const auto check_pairs = [&](Function function, const Reference& reference) {
    check(function, values, values, reference, 0);
  };
  check_pairs(Function::min,
              [](double a, double b) { return std::isunordered(a, b) ? NAN : std::min(a, b); });
  check_pairs(Function::max,
              [](double a, double b) { return std::isunordered(a, b) ? NAN : std::max(a, b); });
  check_pairs(Function::comparisons, [](double a, double b) {
    int bits = 0;
    for (const bool holds :
         {(a > 0 && !(b > 0)) || a<-1, a != b, a == b, a >= b, a> b, a <= b, a < b})
      bits = 2 * bits + (holds ? 1 : 0);
    return bits;
  });
}

}  // namespace
}  // namespace test
