// Each kind of tile, apart from attention: both products of small integers, which are exact.
#include <numeric>

#include "attention/float_tile.cuh"
#include "attention/tensor_tile.cuh"
#include "simt/kernel.hpp"

namespace test {
namespace {

namespace attention = fasttts::detail::attention;
using attention::Cell;

/// With x of 64 rows, it finds (x * x[16:48]^T) * x[32:64].
template <class Tile, bool holds>
struct TwoProducts {
  attention::Rows<typename Tile::Element> rows;

  FASTTTS_DEVICE void operator()(float* data) const {
    const Tile x = Tile::fetch(shared<typename Tile::Element>(), rows, 64);
    attention::wait_for_tiles();
    const int top = 16 * simt::warp_index();
    attention::Sums<Tile::width> sums{};
    const auto own = attention::held_if<holds>(x.below(top));
    x.below(32).add_weighted(x.below(16).template dots<32>(own), sums);
    sums.each([&](Cell cell) {
      simt::store(data + (top + cell.row()) * Tile::width + cell.column(), sums[cell]);
    });
  }
};

template <class Tile, bool holds = false>
void check_tile(int depth = Tile::width, int first_channel = 0, int count = 61) {
  using T = typename Tile::Element;
  if (!std::is_same_v<T, float> && !has_tensor_cores<T, TwoProducts<Tile, holds>>()) return;
  Random random(0);
  const auto x =
      table(64 * depth, [&](int i) { return i / depth < count ? random.integer(-1, 1) : 0; });
  using Stored = std::conditional_t<sizeof(T) == 4, float, T>;  // TF32 has the bits of a float.
  Tensor<Stored, 1> stored({64 * depth});
  for (int i = 0; i < count * depth; ++i) stored(i) = Stored(static_cast<float>(x[i]));
  Mirror on_device(stored);

  std::vector<float> expected(64 * Tile::width);
  for (int row = 0; row < 64; ++row) {
    for (int other = 0; other < 32; ++other) {
      const int* own = &x[row * depth];
      const int dot = std::inner_product(own, own + depth, &x[(16 + other) * depth], 0);
      for (int channel = 0; channel < Tile::width; ++channel)
        expected[row * Tile::width + channel] +=
            dot * x[(32 + other) * depth + first_channel + channel];
    }
  }
  const auto* data = reinterpret_cast<const T*>(on_device.view().data());
  const TwoProducts<Tile, holds> body{{data, depth, count, depth, first_channel}};
  CHECK(run_kernel(body, {1, 128, 64 * Tile::pitch * sizeof(T)},
                   std::vector<float>(expected.size())) == expected);
}

TEST_CASE("attention: tiles") {
  check_tile<attention::TensorTile<fasttts::Float16, 32>, true>();
  check_tile<attention::TensorTile<fasttts::BFloat16, 64>, true>();
  check_tile<attention::TensorTile<fasttts::Float16, 96>>();
  check_tile<attention::TensorTile<fasttts::Float16, 128>, true>();
  check_tile<attention::TensorTile<simt::Tf32, 96>, true>();
  check_tile<attention::FloatTile<96>>();
  check_tile<attention::FloatTile<96>, true>();
  check_tile<attention::GlobalTile>(192, 96, 64);
}

}  // namespace
}  // namespace test
