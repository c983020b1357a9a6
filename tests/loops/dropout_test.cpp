#include "support/dropout.hpp"

#include "loops/formulas.hpp"
#include "support/real_tensor.hpp"

namespace test {
namespace {

using fasttts::detail::loops::Dropout;

constexpr fasttts::detail::Check check("drop");

TEST_CASE("loops: dropout depends on the position, and not on strides, types or the kind of pass") {
  Random random(4);
  constexpr int lengths[] = {1, 3, 7, 9, 33, 65, 131, 515, 1027};
  constexpr double rates[] = {0, 0.1, 0.5, 0.9, 1};
  for (int trial = 0; trial < cases(54); ++trial) {
    const int length = lengths[trial % std::size(lengths)];
    // A GPU moves these as vectors, once for each length.
    const bool is_dense = trial % 2 == 0 && trial < 18;
    const int rows = random.integer(1, length > 300 ? 5 : 37);
    const Shape<3> shape{random.integer(1, 3), is_dense ? 8 : rows, length};
    const auto draw = [&](const Shape<3>& extents) {
      RealTensor tensor =
          is_dense ? RealTensor(extents, Type::float16) : RealTensor(extents, random);
      tensor.fill([&](int, int, int) { return random.real(1, 2); });
      return tensor;
    };
    const bool is_row_wise = trial % 2 == 1;
    const double first_rate = rates[random.integer(0, 4)];
    const double second_rate = rates[random.integer(0, 4)];
    const bool is_transposed = !is_dense && trial % 3 == trial / 9 % 3;
    RealTensor a =
        is_transposed ? RealTensor(shape, Type::float32, Layout::transposed) : draw(shape);
    a.fill([&](int, int, int) { return random.real(1, 2); });
    RealTensor b = draw(shape);
    RealTensor first = draw(shape);
    RealTensor second = draw({shape[0], shape[1], is_row_wise ? 1 : length});
    Seed seed((std::int64_t{trial} << 40) - 7);
    Call call;
    const auto given = seed.input(call);
    const std::array dropouts{Dropout(check, "first", first_rate, given, 0),
                              Dropout(check, "second", second_rate, given, 1)};
    const Pass<Where> operands{
        shape, {a.input(call), b.input(call)}, {first.output(call), second.output(call)}};
    call.run(unwatched, 0, [&](auto) { drop(where(), dropouts, is_row_wise, operands); });
    first.check(shape, [&](int i, int c, int t) {
      return a(i, c, t) * seed.factor(first_rate, 0, i, c, t);
    });
    second.check(shape, [&](int i, int c, int t) {
      return b(i, c, t) * seed.factor(second_rate, 1, i, c, t);
    });
  }
}

TEST_CASE("loops: dropout has its rate, and neighbors on any axis or mask are independent") {
  const Shape<3> shape{4, 32, 512};
  RealTensor one({1, 1, 1}, Type::float32);
  one.fill([](int, int, int) { return 1.0F; });
  RealTensor first(shape, Type::float32);
  RealTensor second(shape, Type::float32);
  auto seed = Tensor<std::int32_t, 1>::of({12});
  Call call(seed);
  const fasttts::IntegerInput<1, Space> given = call[seed];
  const std::array dropouts{Dropout(check, "rate", 0.3, given, 0),
                            Dropout(check, "rate", 0.3, given, 1)};
  const auto ones = one.input(call);
  const Pass<Where> operands{shape, {ones, ones}, {first.output(call), second.output(call)}};
  call.run(unwatched, 0, [&](auto) { drop(where(), dropouts, false, operands); });

  // A factor has a mean of 1, and so has the product of two that are independent.
  std::array<double, 6> sums{};
  RealTensor::for_each_index(shape, [&](int b, int c, int t) {
    const std::array others{1.0,
                            first(b + 1, c, t),
                            first(b, c + 1, t),
                            first(b, c, t + 1),
                            first(b, c, t + 8),
                            second(b, c, t)};
    for (std::size_t k = 0; k < sums.size(); ++k) sums[k] += first(b, c, t) * others[k];
  });
  for (const double sum : sums) CHECK(std::abs(sum / (4 * 32 * 512) - 1) < 0.025);
}

TEST_CASE("loops: dropout refuses a rate that is no probability, and a missing seed") {
  const fasttts::IntegerInput<1, Space> absent;
  CHECK_ERROR(Dropout(check, "rate", 1.5, absent), "rate is 1.5, but must be from 0 to 1");
  CHECK_ERROR(Dropout(check, "rate", NAN, absent), "rate is nan");
  CHECK_ERROR(Dropout(check, "rate", 0.5, absent), "dropout_seed has shape [0]");
}

}  // namespace
}  // namespace test
