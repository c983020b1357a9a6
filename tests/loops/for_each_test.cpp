#include <stdexcept>

#include "loops/for_each_operations.hpp"
#include "support/real_tensor.hpp"

namespace test {
namespace {

TEST_CASE("for_each: each index is visited once, with any types and strides") {
  Random random(0);
  for (int trial = 0; trial < cases(30); ++trial) {
    const Shape<3> shape{random.integer(0, 3), random.integer(1, 7), random.integer(1, 70)};
    RealTensor x(shape, random);
    RealTensor out(shape, random);
    Tensor<std::int64_t, 1> offsets({shape[0]});
    for (int b = 0; b < shape[0]; ++b) offsets(b) = random.integer(-9, 9);
    Tensor<std::int32_t, 3> visits(shape, random.layout());
    RealTensor::for_each_index(shape, [&](int b, int c, int t) { visits(b, c, t) = 0; });

    Call call(offsets, visits);
    const AddOffsets<Space> operation{x.input(call), call[offsets], out.output(call), call[visits]};
    call.run(unwatched, 0, [&](auto /*workspace*/) { for_each(where(), shape, operation); });

    out.check(shape, [&](int b, int c, int t) { return x(b, c, t) + offsets(b); });
    int wrong = 0;
    RealTensor::for_each_index(shape, [&](int b, int c, int t) { wrong += visits(b, c, t) != 1; });
    CHECK(wrong == 0);
  }
}

TEST_CASE("for_each: a shape that is negative or too large is refused") {
  const AddOffsets<Space> operation{};
  CHECK_ERROR(for_each(where(), Shape<3>{2, -1, 2}, operation), "for_each: an extent is -1");
  CHECK_ERROR(for_each(where(), Shape<3>{1 << 30, 1 << 30, 1 << 30}, operation), "has more than");
}

TEST_CASE("for_each: an exception on a CPU thread reaches the caller") {
  const auto operation = [](std::int64_t index) {
    if (index == 977) throw std::out_of_range("977");
  };
  CHECK_THROWS_AS(for_each(fasttts::Cpu{3}, Shape<1>{1000}, operation), std::out_of_range);
}

}  // namespace
}  // namespace test
