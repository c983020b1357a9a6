// Dropout for a functor. A formula that asks for it gets one more argument after its inputs: a
// factor that is 0 for a dropped element, and 1 / (1 - rate) for a kept one.
//
// The factor depends only on the seed, the rate, the mask's number and the element's position in
// the pass's [items,rows,length]. So two passes over one shape drop the same elements, with any
// strides and on any processor. The passes of a list would all drop the same positions.
#pragma once

#include <cstdint>

#include "fasttts/core/detail/check.hpp"
#include "fasttts/core/detail/dropout.hpp"

namespace fasttts::detail::loops {

class Dropout {
 public:
  /// One Philox draw decides this many neighboring elements of a row.
  static constexpr int group_size = 8;

  /// `seed` is [1], and is needed only if `probability` is not zero. `name` is the probability's,
  /// for errors. Masks with one seed are independent if their numbers differ.
  template <class Space>
  Dropout(const Check& check, const char* name, double probability,
          const IntegerInput<1, Space>& seed, int number = 0)
      : rate_(checked(check, name, probability)),
        seed_(seed.data()),
        is_seed_wide_(seed.template holds<std::int64_t>()),
        number_(number) {
    if (probability > 0) check.input("dropout_seed", seed, {1});
  }

  constexpr bool is_on() const { return rate_.is_on(); }
  constexpr float gain() const { return rate_.gain; }

  /// The seed is in the back end's memory, as an int64 if it is wide and otherwise as an int32.
  constexpr bool is_seed_wide() const { return is_seed_wide_; }

  template <class Word>
  constexpr const Word* seed() const {
    return static_cast<const Word*>(seed_);
  }

  constexpr DropoutMask mask_of(std::int64_t value, int item) const {
    return {item_key(value, 0), static_cast<std::uint32_t>(item), number_, rate_.threshold};
  }

 private:
  static double checked(const Check& check, const char* name, double probability) {
    check.range(name, probability, 0, 1);
    return probability;
  }

  DropoutRate rate_;
  const void* seed_;
  bool is_seed_wide_;
  std::uint32_t number_;
};

}  // namespace fasttts::detail::loops
