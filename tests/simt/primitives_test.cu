// Each primitive against its documented meaning. The same tests run on the emulator and on a GPU,
// which is what entitles the emulator to stand in for one.
#include <cmath>

#include "simt/kernel.hpp"

namespace test {
namespace {

using fasttts::BFloat16;
using fasttts::Float16;

int identity(int i) { return i; }

struct Indices {
  FASTTTS_DEVICE void operator()(int* data) const {
    simt::store(data + simt::block_index() * simt::block_size() + simt::thread_index(),
                simt::grid_size() * 1000 + simt::warp_index() * 100 + simt::lane_index());
  }
};

TEST_CASE("simt: indices") {
  CHECK(run_kernel(Indices{}, {3, 64}, std::vector<int>(192)) ==
        table(192, [](int i) { return 3000 + i % 64 / 32 * 100 + i % 32; }));
}

struct Advance {
  std::int64_t stride;

  FASTTTS_DEVICE void operator()(int* data) const {
    simt::store(simt::advanced(data + 2, stride), 7);
  }
};

TEST_CASE("simt: advanced") {
  CHECK(run_kernel(Advance{1}, {1, 1}, std::vector<int>(4)) == std::vector{0, 0, 0, 7});
  CHECK(run_kernel(Advance{-2}, {1, 1}, std::vector<int>(4)) == std::vector{7, 0, 0, 0});
}

struct LoadBits {
  FASTTTS_DEVICE void operator()(int* data) const {
    const int thread = simt::thread_index();
    const auto* low_half = reinterpret_cast<const std::uint16_t*>(data + 2);
    simt::store(data + thread, static_cast<int>(simt::load_bits_if(thread == 0, low_half)));
  }
};

TEST_CASE("simt: load_bits_if") {
  CHECK(run_kernel(LoadBits{}, {1, 2}, std::vector{-1, -1, -2}) == std::vector{0xfffe, 0, -2});
}

struct Index {
  int index;
  int stride;

  /// The first offset needs more than 32 bits.
  FASTTTS_DEVICE void operator()(int* data) const {
    std::byte* far =
        simt::indexed(reinterpret_cast<std::byte*>(data + 2), index * (1 << 20), 1 << 20);
    std::byte* near = simt::advanced(far, index * -(std::int64_t{1} << 40));
    simt::store(reinterpret_cast<int*>(simt::indexed(near, index, stride)), 7);
  }
};

TEST_CASE("simt: indexed") {
  CHECK(run_kernel(Index{-1, -4}, {1, 1}, std::vector<int>(4)) == std::vector{0, 0, 0, 7});
  CHECK(run_kernel(Index{2, -4}, {1, 1}, std::vector<int>(4)) == std::vector{7, 0, 0, 0});
}

struct Shuffles {
  bool up;

  FASTTTS_DEVICE void operator()(int* data) const {
    const int thread = simt::thread_index();
    simt::store(data + thread, up ? simt::shuffle_up(thread) : simt::shuffle(thread, 7 * thread));
  }
};

TEST_CASE("simt: shuffles") {
  CHECK(run_kernel(Shuffles{false}, {1, 64}, std::vector<int>(64)) ==
        table(64, [](int i) { return i / 32 * 32 + 7 * i % 32; }));
  CHECK(run_kernel(Shuffles{true}, {1, 64}, std::vector<int>(64)) ==
        table(64, [](int i) { return i % 32 == 0 ? i : i - 1; }));
}

enum class Barrier { warp, block, roles };

/// Each thread takes the value of thread `index ^ flip`, through shared memory.
struct Swap {
  Barrier barrier;
  int flip;

  FASTTTS_DEVICE void operator()(int* data) const {
    const int thread = simt::thread_index();
    simt::store(shared<int>() + thread, simt::load(data + thread));
    if (barrier == Barrier::warp) simt::sync_warp();
    if (barrier == Barrier::block) simt::sync_block();
    if (barrier == Barrier::roles && thread < 32) simt::sync_roles();
    if (barrier == Barrier::roles && thread >= 32) simt::sync_roles();
    simt::store(data + thread, simt::load(shared<int>() + (thread ^ flip)));
  }
};

TEST_CASE("simt: barriers order shared memory") {
  for (const Swap swap :
       {Swap{Barrier::warp, 31}, Swap{Barrier::block, 127}, Swap{Barrier::roles, 127}}) {
    CHECK(run_kernel(swap, {1, 128, 512}, table(128, identity)) ==
          table(128, [&](int i) { return i ^ swap.flip; }));
  }
}

TEST_CASE("simt: shared memory above 48 KiB") {
  CHECK(run_kernel(Swap{Barrier::block, 1}, {1, 32, 64 << 10}, table(32, identity))[0] == 1);
}

struct Vote {
  FASTTTS_DEVICE void operator()(int* data) const {
    int* own = data + simt::block_index() * 64 + simt::thread_index();
    simt::store(own, simt::sync_block_any(simt::load(own) == 100) ? 1 : 0);
  }
};

TEST_CASE("simt: sync_block_any") {
  CHECK(run_kernel(Vote{}, {2, 64}, table(128, identity)) ==
        table(128, [](int i) { return i / 64; }));
}

struct CopyThenReverse {
  FASTTTS_DEVICE void operator()(float* data) const {
    const int thread = simt::thread_index();
    for (int i = thread; i < 256; i += 64) simt::copy_async(shared<float>() + i, data + i);
    simt::wait_for_copies();
    simt::sync_block();
    simt::store(simt::as_pack<4>(data) + thread,
                simt::load(simt::as_pack<4>(shared<float>()) + (63 - thread)));
  }
};

TEST_CASE("simt: asynchronous copies and vector accesses") {
  CHECK(run_kernel(CopyThenReverse{}, {1, 64, 1024}, table<float>(256, identity)) ==
        table<float>(256, [](int i) { return 252 - i / 4 * 4 + i % 4; }));
}

/// Odd threads copy nothing, and so overwrite their ones with zeros.
struct CopySixteens {
  FASTTTS_DEVICE void operator()(float* data) const {
    const int thread = simt::opaque(simt::thread_index());
    auto* own = simt::as_pack<4>(shared<float>()) + thread;
    simt::store(own, {{1, 1, 1, 1}});
    simt::sync_block();
    simt::copy_16_async(own, data + 4 * thread, thread % 2 == 0);
    simt::wait_for_copies();
    simt::store(simt::as_pack<4>(data) + thread, simt::load(own));
  }
};

TEST_CASE("simt: a 16-byte copy that is not wanted writes zeros") {
  CHECK(run_kernel(CopySixteens{}, {1, 32, 512}, table<float>(128, identity)) ==
        table<float>(128, [](int i) { return i / 4 % 2 == 0 ? i : 0; }));
}

/// Half of the threads point past the array.
struct Predicated {
  FASTTTS_DEVICE void operator()(int* data) const {
    const int thread = simt::thread_index();
    simt::store_if(thread < 4, data + thread, 10 * simt::load_if(thread < 2, data + thread, -1));
  }
};

TEST_CASE("simt: predicated accesses") {
  CHECK(run_kernel(Predicated{}, {1, 8}, std::vector{1, 2, 3, 4}) == std::vector{10, 20, -10, -10});
}

struct CountBits {
  FASTTTS_DEVICE void operator()(std::uint32_t* data) const {
    const std::uint32_t bits = simt::load(data + simt::thread_index());
    simt::store(data + simt::thread_index(),
                100 * simt::popcount(bits) + simt::leading_zeros(bits));
  }
};

TEST_CASE("simt: bit counts") {
  using Words = std::vector<std::uint32_t>;
  CHECK(run_kernel(CountBits{}, {1, 4}, Words{0, 1, 0x00f0000f, 0xffffffff}) ==
        Words{32, 131, 808, 3200});
}

struct Functions {
  FASTTTS_DEVICE void operator()(float* data) const {
    const float x = simt::load(data + simt::thread_index());
    float sine = 0;
    float cosine = 0;
    simt::sincospi(x, &sine, &cosine);
    simt::store(data + simt::thread_index(), simt::approximate_sqrt(x));
    simt::store(data + 256 + simt::thread_index(), sine);
    simt::store(data + 512 + simt::thread_index(), cosine);
  }
};

TEST_CASE("simt: approximate_sqrt and sincospi") {
  const auto x = table<float>(768, [](int i) { return i == 1 ? 1e-40 : i / 100.0; });
  const auto y = run_kernel(Functions{}, {1, 256}, x);
  for (int i = 0; i < 256; ++i) {
    CHECK(std::abs(y[i] - (i == 1 ? 0 : std::sqrt(double{x[i]}))) <= 0x1p-22 * y[i]);
    CHECK(std::abs(y[256 + i] - std::sin(M_PI * x[i])) <= 0x1p-23);
    CHECK(std::abs(y[512 + i] - std::cos(M_PI * x[i])) <= 0x1p-23);
  }
}

struct Exp2AndReciprocal {
  FASTTTS_DEVICE void operator()(float* data) const {
    const float x = simt::load(data + simt::thread_index());
    simt::store(data + simt::thread_index(), simt::approximate_exp2(x));
    simt::store(data + 256 + simt::thread_index(), simt::approximate_reciprocal(3 - x));
  }
};

TEST_CASE("simt: approximate_exp2 and approximate_reciprocal") {
  const auto x = table<float>(512, [](int i) {
    return i == 255 ? -1e38 : i < 200 ? -i : i / 55.0 - 4.1;
  });
  const auto y = run_kernel(Exp2AndReciprocal{}, {1, 256}, x);
  for (int i = 0; i < 255; ++i) {
    const double power = x[i] < -126 ? 0 : std::exp2(double{x[i]});
    CHECK(std::abs(y[i] - power) <= (i < 200 ? 0 : 0x1p-22 * power));
    CHECK(std::abs(y[256 + i] * double{3 - x[i]} - 1) <= 0x1p-23);
  }
  CHECK(y[255] == 0);
}

struct Log2 {
  FASTTTS_DEVICE void operator()(float* data) const {
    float* own = data + simt::thread_index();
    simt::store(own, simt::approximate_log2(simt::load(own)));
  }
};

TEST_CASE("simt: approximate_log2") {
  const auto x = table<float>(256, [](int i) { return std::pow(1.06, i); });
  const auto y = run_kernel(Log2{}, {1, 256}, x);
  for (int i = 0; i < 256; ++i)
    CHECK(std::abs(y[i] - std::log2(double{x[i]})) <= 0x1p-22 * std::max(1.0F, y[i]));
}

template <class T>
struct RoundTrip {
  FASTTTS_DEVICE void operator()(float* data) const {
    float* own = data + simt::thread_index();
    simt::store(own, simt::to_float(simt::from_float<T>(simt::load(own))));
  }
};

TEST_CASE("simt: conversions round to nearest, ties to even") {
  using Floats = std::vector<float>;
  CHECK(run_kernel(RoundTrip<Float16>{}, {1, 6},
                   Floats{2049, 2051, 65519, -65520, 0x3p-25F, -INFINITY}) ==
        Floats{2048, 2052, 65504, -INFINITY, 0x1p-23F, -INFINITY});
  CHECK(run_kernel(RoundTrip<BFloat16>{}, {1, 3}, Floats{257, 259, -INFINITY}) ==
        Floats{256, 260, -INFINITY});
  CHECK(std::isnan(run_kernel(RoundTrip<Float16>{}, {1, 1}, Floats{NAN})[0]));
  CHECK(std::isnan(run_kernel(RoundTrip<BFloat16>{}, {1, 1}, Floats{NAN})[0]));
}

}  // namespace
}  // namespace test
