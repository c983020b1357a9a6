// The seed of a layer's dropout, and the factors that it must give.
#pragma once

#include <fasttts/core/detail/random.hpp>

#include "support/call.hpp"

namespace test {

class Seed {
 public:
  explicit Seed(std::int64_t value) : value_(value), held_(Tensor<std::int64_t, 1>::of({value})) {}

  fasttts::IntegerInput<1, Space> input(Call& call) {
    call.add(held_);
    return call[held_];
  }

  /// The factor of the mask `number` at one position of a pass, found one element at a time.
  double factor(double rate, int number, int item, int row, int index) const {
    const auto word = [](std::int64_t value) { return static_cast<std::uint32_t>(value); };
    const auto drawn = fasttts::detail::philox(
        {word(value_), word(value_ >> 32)}, {word(index / 8), word(row), word(number), word(item)});
    const std::uint32_t words[] = {drawn.x, drawn.y, drawn.z, drawn.w};
    const std::uint32_t shared = words[index % 8 / 2];
    const std::uint32_t own = index % 2 == 0 ? shared : shared << 16 | shared >> 16;
    return rate == 1 || own < std::floor(rate * 0xffffffffU) ? 0 : 1 / (1 - rate);
  }

 private:
  std::int64_t value_;
  Tensor<std::int64_t, 1> held_;
};

}  // namespace test
