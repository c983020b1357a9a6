// Where a test runs. Each test body is compiled twice: for `Cpu`, which runs once for each SIMD
// target, and for `Cuda`, which is linked both to the emulator and to the real library.
#pragma once

#include <doctest/doctest.h>

#include <cstdlib>
#include <fasttts/fasttts.hpp>
#include <string>

#include "support/tensor.hpp"

namespace test {

#ifdef FASTTTS_TEST_CUDA
using Where = fasttts::Cuda;
#else
using Where = fasttts::Cpu;
#endif
using Space = fasttts::SpaceOf<Where>;

/// Several threads, or a stream that is not the default one.
Where where();

/// How many cases a property test draws. FASTTTS_TEST_LONG multiplies it.
inline int cases(int quick) {
  return std::getenv("FASTTTS_TEST_LONG") != nullptr ? 20 * quick : quick;
}

/// A copy of a tensor, with the same strides, in the memory under test.
template <class T, int Rank>
class Mirror {
 public:
  explicit Mirror(Tensor<T, Rank>& tensor) : tensor_(tensor), memory_(tensor.memory().shape()) {
    fasttts::copy(where(), tensor.memory(), memory_.view());
  }

  fasttts::View<T, Rank, Space> view() { return tensor_.view_in(memory_.view()); }

  void copy_back() {
    fasttts::copy(where(), memory_.view(), tensor_.memory());
    fasttts::synchronize(where());
    CHECK_MESSAGE(tensor_.gaps_are_untouched(), "something wrote between the elements of a view");
  }

 private:
  Tensor<T, Rank>& tensor_;
  fasttts::Array<T, 1, Space> memory_;
};

template <class T, int Rank>
Mirror(Tensor<T, Rank>&) -> Mirror<T, Rank>;

/// A workspace of exactly `bytes`, at an odd address and full of NaN.
class Scratch {
 public:
  explicit Scratch(std::int64_t bytes) : bytes_({bytes + 1}), mirror_(bytes_) {}

  fasttts::Workspace<Space> view() { return mirror_.view().sliced(0, 1, bytes_.extent(0)); }

 private:
  Tensor<std::byte, 1> bytes_;
  Mirror<std::byte, 1> mirror_;
};

/// The message of the `fasttts::Error` that `call` throws.
template <class Call>
std::string error_of(Call call) {
  try {
    call();
  } catch (const fasttts::Error& error) {
    return error.what();
  }
  return "no error";
}

}  // namespace test

#define CHECK_ERROR(expression, text) \
  CHECK(doctest::String(test::error_of([&] { expression; }).c_str()) == doctest::Contains(text))
