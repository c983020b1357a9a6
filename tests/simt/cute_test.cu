// Holds lane_layouts.hpp to CuTe. It runs on the host, and fails by its exit status.
#include <cstdio>
#include <cute/tensor.hpp>

#include "simt/lane_layouts.hpp"

namespace {

int failures = 0;

/// CuTe counts a copy's values in bits, which makes its `unit` 16. It may have only the `part`
/// of our values that an instruction half as deep takes.
template <class Theirs>
void compare(const char* name, const test::LaneLayout& ours, int unit = 1, int part = 1) {
  bool same = cute::size<1>(Theirs{}) * part == ours.values() * unit;
  for (int lane = 0; lane < 32; ++lane) {
    for (int value = 0; value < ours.values() / part; ++value)
      same = same && Theirs{}(lane, value * unit) == ours(lane, value) * unit;
  }
  std::printf("%s: %s\n", name, same ? "same" : "DIFFERENT");
  failures += same ? 0 : 1;
}

template <class Instruction>
void compare_product(const char* name, int part, const test::LaneLayout& left = test::left_layout,
                     const test::LaneLayout& right = test::right_layout) {
  using Traits = cute::MMA_Traits<Instruction>;
  compare<typename Traits::ALayout>(name, left, 1, part);
  compare<typename Traits::BLayout>(name, right, 1, part);
  compare<typename Traits::CLayout>(name, test::sums_layout);
}

template <class Instruction>
void compare_load(const char* name, const test::LaneLayout& ours) {
  compare<typename cute::Copy_Traits<Instruction>::SrcLayout>(name, {{{32, 8}}, {{8, 1}}}, 16);
  compare<typename cute::Copy_Traits<Instruction>::DstLayout>(name, ours, 16);
}

}  // namespace

int main() {
  compare_product<cute::SM80_16x8x16_F32F16F16F32_TN>("mma.m16n8k16.f16", 1);
  compare_product<cute::SM80_16x8x16_F32BF16BF16F32_TN>("mma.m16n8k16.bf16", 1);
  compare_product<cute::SM75_16x8x8_F32F16F16F32_TN>("mma.m16n8k8.f16", 2);
  compare_product<cute::SM80_16x8x8_F32TF32TF32F32_TN>(
      "mma.m16n8k8.tf32", 1, test::tf32_left_layout, test::tf32_right_layout);
  compare_load<cute::SM75_U32x4_LDSM_N>("ldmatrix.x4", test::loaded_layout);
  compare_load<cute::SM75_U16x8_LDSM_T>("ldmatrix.x4.trans", test::transposed_layout);
  return failures;
}
