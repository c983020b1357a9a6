// The matrix instructions against CuTe's lane layouts, on the emulator and on a GPU.
#include "simt/tensor_cores.cuh"

#include "simt/kernel.hpp"
#include "simt/lane_layouts.hpp"

namespace test {
namespace {

using fasttts::BFloat16;
using fasttts::Float16;
using simt::Tf32;

/// Each 16-bit element is its own index. The lanes point to the rows in reverse.
struct LoadMatrices {
  bool transposed;

  FASTTTS_DEVICE void operator()(float* data) const {
    const int lane = simt::lane_index();
    std::uint16_t* row = shared<std::uint16_t>() + 8 * (31 - lane);
    for (int i = 0; i < 8; ++i) simt::store(row + i, 8 * lane + i);
    simt::sync_warp();
    std::uint32_t words[4];
    transposed ? simt::load_matrices_transposed(words, row) : simt::load_matrices(words, row);
    FASTTTS_UNROLL
    for (int i = 0; i < 8; ++i)
      simt::store(data + 8 * lane + i, words[i / 2] >> i % 2 * 16 & 0xffff);
  }
};

TEST_CASE("simt: load_matrices") {
  if (!has_tensor_cores<Float16, LoadMatrices>()) return;
  for (const bool transposed : {false, true}) {
    const LaneLayout& layout = transposed ? transposed_layout : loaded_layout;
    CHECK(run_kernel(LoadMatrices{transposed}, {1, 32, 512}, std::vector<float>(256)) ==
          table<float>(256, [&](int i) { return layout(i / 8, i % 8); }));
  }
}

/// A lane has 16 floats: its left values, its right ones, and its sums. A word of TF32 takes the
/// first of each two.
template <class T>
struct Multiply {
  FASTTTS_DEVICE void operator()(float* data) const {
    float* own = data + 16 * simt::lane_index();
    const auto pair = [own](int i) {
      if constexpr (std::is_same_v<T, Tf32>) {
        return simt::from_float<T>(simt::load(own + 2 * i)).bits;
      } else {
        return simt::pack_pair<T>(simt::load(own + 2 * i), simt::load(own + 2 * i + 1));
      }
    };
    auto sums = simt::load(simt::as_pack<4>(own + 12));
    simt::multiply_add<T>(sums.values, {pair(0), pair(1), pair(2), pair(3)}, pair(4), pair(5));
    simt::store(simt::as_pack<4>(own + 12), sums);
  }
};

TEST_CASE_TEMPLATE("simt: multiply_add", T, Float16, BFloat16, Tf32) {
  constexpr bool is_tf32 = std::is_same_v<T, Tf32>;
  if (!has_tensor_cores<T, Multiply<T>>()) return;
  Random random(0);
  const auto draw = [&](int) { return random.integer(-100, 100); };
  const auto left = table(256, draw);
  const auto right = table(128, draw);
  auto sums = table(128, draw);
  const auto registers = [&](int i) {
    const int value = i % 16;
    if (is_tf32 && value < 8) return left[tf32_left_layout(i / 16, value / 2)];
    if (is_tf32 && value < 12) return right[tf32_right_layout(i / 16, value / 2 - 4)];
    return value < 8    ? left[left_layout(i / 16, value)]
           : value < 12 ? right[right_layout(i / 16, value - 8)]
                        : sums[sums_layout(i / 16, value - 12)];
  };
  const auto found = run_kernel(Multiply<T>{}, {1, 32}, table<float>(512, registers));
  for (int i = 0; i < 128; ++i) {
    for (int k = 0; k < (is_tf32 ? 8 : 16); ++k)
      sums[i] += left[i % 16 + 16 * k] * right[i / 16 + 8 * k];
  }
  CHECK(found == table<float>(512, registers));
}

template <class T>
struct PackPair {
  float first;
  float second;

  FASTTTS_DEVICE void operator()(std::uint32_t* data) const {
    simt::store(data, simt::pack_pair<T>(first, second));
  }
};

TEST_CASE("simt: pack_pair rounds to nearest, ties to even") {
  const std::vector<std::uint32_t> word(1);
  CHECK(run_kernel(PackPair<Float16>{2049, -2051}, {1, 1}, word)[0] == 0xe8026800);
  CHECK(run_kernel(PackPair<BFloat16>{257, -259}, {1, 1}, word)[0] == 0xc3824380);
}

struct RoundToTf32 {
  FASTTTS_DEVICE void operator()(float* data) const {
    float* own = data + simt::thread_index();
    simt::store(own, simt::to_float(simt::from_float<Tf32>(simt::load(own))));
  }
};

TEST_CASE("simt: TF32 rounds to nearest, ties away from zero") {
  if (!has_tensor_cores<Tf32, RoundToTf32>()) return;
  std::vector<float> found =
      run_kernel(RoundToTf32{}, {1, 7},
                 std::vector<float>{2049, -2049, 2048.9F, 4095, 0x1.003p100F, INFINITY, NAN});
  CHECK(std::isnan(found.back()));
  found.pop_back();
  CHECK(found == std::vector<float>{2050, -2050, 2048, 4096, 0x1.004p100F, INFINITY});
}

}  // namespace
}  // namespace test
