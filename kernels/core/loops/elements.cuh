// Moves a few separate elements of a type that is known only at run time. The branch on the type is
// uniform, and is taken once for all of them.
#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>

#include "core/loops/job.hpp"
#include "simt/simt.cuh"

namespace fasttts::detail::loops {

/// `Operand::address`, in one instruction for each axis.
FASTTTS_DEVICE std::byte* address_in(const Operand& operand, int item, int row, int index) {
  std::byte* start = simt::indexed(operand.data, item, operand.item_stride);
  return simt::indexed(simt::indexed(start, row, operand.row_stride), index, operand.stride);
}

/// How many elements `address` lies past the start of an aligned run of `size`.
template <int size>
FASTTTS_DEVICE int misalignment(Element element, const std::byte* address) {
  const auto low_bits = static_cast<unsigned>(reinterpret_cast<std::uintptr_t>(address));
  return (low_bits >> (element == Element::float32 ? 2 : 1)) % size;
}

/// Whether 0 <= index < end, in one comparison.
constexpr bool is_below(int index, int end) {
  return static_cast<unsigned>(index) < static_cast<unsigned>(end);
}

struct Access {
  bool is_wanted;
  std::byte* address;
};

/// The elements of a row that one thread holds: `first`, and others `step` apart. They may overhang
/// either end of the row.
struct Slots {
  int first;
  int step;
  int length;

  constexpr int index(int slot) const { return first + slot * step; }
  constexpr bool has(int slot) const { return is_below(index(slot), length); }

  struct Accesses;

  /// Their accesses in a row whose elements are `stride` bytes apart.
  FASTTTS_DEVICE Accesses in(std::byte* row, int stride) const;
};

struct Slots::Accesses {
  Slots slots;
  std::byte* first;
  int stride;

  FASTTTS_DEVICE Access operator()(int slot) const {
    return {slots.has(slot), slot == 0 ? first : simt::indexed(first, slot * slots.step, stride)};
  }
};

FASTTTS_DEVICE Slots::Accesses Slots::in(std::byte* row, int stride) const {
  // Hiding the stride stops the compiler from keeping every slot's offset in registers.
  const int hidden = simt::opaque(stride);
  return {*this, simt::indexed(row, first, hidden), hidden};
}

/// `access(i)` gives an `Access`. One that finds its address from the size of an element takes that
/// too, since it is a constant within each branch on the type.
template <class T, class Accesses>
FASTTTS_DEVICE Access access_of(const Accesses& access, int i) {
  if constexpr (std::is_invocable_v<Accesses, int, int>) {
    return access(i, sizeof(T));
  } else {
    return access(i);
  }
}

template <class Word, class Accesses>
FASTTTS_DEVICE void fetch_word(const Accesses& access, int i, float& bits) {
  const Access from = access_of<Word>(access, i);
  const std::uint32_t word =
      simt::load_bits_if(from.is_wanted, reinterpret_cast<const Word*>(from.address));
  std::memcpy(&bits, &word, sizeof word);
}

/// Starts a load for each `access(i)`, and leaves its bits for `widen`, so that the loads of
/// several tensors can be in flight together. What is not wanted is zero.
template <int count, class Accesses>
FASTTTS_DEVICE void fetch_each(Element element, const Accesses& access, float (&bits)[count]) {
  if (element == Element::float32) {
    FASTTTS_UNROLL
    for (int i = 0; i < count; ++i) fetch_word<std::uint32_t>(access, i, bits[i]);
  } else {
    FASTTTS_UNROLL
    for (int i = 0; i < count; ++i) fetch_word<std::uint16_t>(access, i, bits[i]);
  }
}

/// Turns the bits that a load left into values. A load of four 16-bit elements leaves them
/// `are_paired` in the first two of their four places.
template <bool are_paired = false, int count>
FASTTTS_DEVICE void widen(Element element, float (&values)[count]) {
  std::uint32_t words[count];
  std::memcpy(words, values, sizeof words);
  const auto widen_as = [&](auto half) {
    FASTTTS_UNROLL
    for (int i = count - 1; i >= 0; --i) {
      half.bits = are_paired ? words[i / 4 * 4 + i % 4 / 2] >> (i % 2 * 16) : words[i];
      values[i] = simt::to_float(half);
    }
  };
  if (element == Element::float16) {
    widen_as(Float16{});
  } else if (element == Element::bfloat16) {
    widen_as(BFloat16{});
  }
}

FASTTTS_DEVICE void fetch_one(Element element, Access access, float (&bits)[1]) {
  fetch_each(
      element, [access](int /*i*/) { return access; }, bits);
}

/// `widen` for one value, which is quicker without a branch.
FASTTTS_DEVICE float widened(Element element, float bits) {
  std::uint32_t word;
  std::memcpy(&word, &bits, sizeof word);
  Float16 half{};
  BFloat16 brain{};
  half.bits = brain.bits = word;
  const float narrow = element == Element::float16 ? simt::to_float(half) : simt::to_float(brain);
  return element == Element::float32 ? bits : narrow;
}

FASTTTS_DEVICE float load_one(Element element, std::byte* address) {
  float bits[1];
  fetch_one(element, {true, address}, bits);
  return widened(element, bits[0]);
}

template <int count, class Accesses>
FASTTTS_DEVICE void load_each(Element element, const Accesses& access, float (&values)[count]) {
  fetch_each(element, access, values);
  widen(element, values);
}

/// Stores `values[i]` for each `access(i)` that is wanted.
template <int count, class Accesses>
FASTTTS_DEVICE void store_each(Element element, const Accesses& access,
                               const float (&values)[count]) {
  visit(element, nullptr, [&](auto* type) {
    using T = std::remove_pointer_t<decltype(type)>;
    FASTTTS_UNROLL
    for (int i = 0; i < count; ++i) {
      const Access to = access_of<T>(access, i);
      simt::store_if(to.is_wanted, reinterpret_cast<T*>(to.address),
                     simt::from_float<T>(values[i]));
    }
  });
}

FASTTTS_DEVICE void store_one(Element element, std::byte* address, float value) {
  visit(element, address, [value](auto* to) {
    simt::store(to, simt::from_float<std::remove_pointer_t<decltype(to)>>(value));
  });
}

}  // namespace fasttts::detail::loops
