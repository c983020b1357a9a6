// Which element of a matrix each lane's registers hold, as NVIDIA's CuTe describes it.
// cute_test.cu compares these with CuTe's own traits, so they owe nothing to our kernels.
#pragma once

#include <utility>
#include <vector>

namespace test {

/// A number is taken apart into digits, lowest first. Each has a range and a stride.
struct LaneLayout {
  using Digits = std::vector<std::pair<int, int>>;

  Digits of_lane;
  Digits of_value;

  int values() const {
    int count = 1;
    for (const auto& digit : of_value) count *= digit.first;
    return count;
  }

  int operator()(int lane, int value) const {
    return offset(of_lane, lane) + offset(of_value, value);
  }

 private:
  static int offset(const Digits& digits, int number) {
    int sum = 0;
    for (const auto& [range, stride] : digits) {
      sum += number % range * stride;
      number /= range;
    }
    return sum;
  }
};

// mma.m16n8k16, into column-major matrices: [16,16], [8,16] and [16,8].
inline const LaneLayout left_layout{{{4, 32}, {8, 1}}, {{2, 16}, {2, 8}, {2, 128}}};
inline const LaneLayout right_layout{{{4, 16}, {8, 1}}, {{2, 8}, {2, 64}}};
inline const LaneLayout sums_layout{{{4, 32}, {8, 1}}, {{2, 16}, {2, 8}}};

// mma.m16n8k8 in TF32: [16,8] and [8,8]. Its sums are as above.
inline const LaneLayout tf32_left_layout{{{4, 16}, {8, 1}}, {{2, 8}, {2, 64}}};
inline const LaneLayout tf32_right_layout{{{4, 8}, {8, 1}}, {{2, 32}}};

// ldmatrix.x4, into the 32 rows of 8 elements that the lanes point to.
inline const LaneLayout loaded_layout{{{32, 2}}, {{2, 1}, {4, 64}}};
inline const LaneLayout transposed_layout{{{4, 16}, {8, 1}}, {{2, 8}, {4, 64}}};

}  // namespace test
