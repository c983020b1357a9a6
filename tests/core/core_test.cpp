#include <cmath>
#include <fasttts/core/eigen.hpp>
#include <numeric>

#include "support/backend.hpp"

namespace test {
namespace {

using fasttts::HostView;

TEST_CASE("view: indexes, transposes and slices") {
  std::vector<int> values(24);
  std::iota(values.begin(), values.end(), 0);
  const HostView<int, 3> view(values.data(), {2, 3, 4});
  CHECK(view(1, 2, 3) == 23);
  CHECK(view[1][0](2) == 14);
  CHECK(view.transposed(1, 2)(0, 3, 1) == 7);
  CHECK(view.sliced(2, 1, 3).shape() == Shape<3>{2, 3, 2});
  CHECK(view.sliced(2, 1, 3)(1, 0, 0) == 13);
  CHECK(view.sliced(0, 1, 2).is_contiguous());
  CHECK_FALSE(view.sliced(2, 1, 3).is_contiguous());
  static_assert(std::is_convertible_v<HostView<int, 1>, HostView<const int, 1>>);
  static_assert(!std::is_convertible_v<HostView<const int, 1>, HostView<int, 1>>);
  static_assert(!std::is_convertible_v<HostView<int, 1>, fasttts::DeviceView<int, 1>>);
}

TEST_CASE("view: of Eigen types") {
  Eigen::MatrixXf columns = Eigen::MatrixXf::Random(4, 5);
  const Eigen::Matrix<float, 4, 5, Eigen::RowMajor> rows = columns;
  CHECK(fasttts::view_of(columns)(3, 1) == columns(3, 1));
  CHECK(fasttts::view_of(rows)(3, 1) == columns(3, 1));
  CHECK(fasttts::view_of(columns.block(1, 2, 3, 2))(2, 1) == columns(3, 3));
  CHECK(fasttts::view_of(columns.row(2))(4) == columns(2, 4));
}

TEST_CASE_TEMPLATE("half: every value survives a round trip", Half, fasttts::Float16,
                   fasttts::BFloat16) {
  int changed = 0;
  for (int bits = 0; bits < 65536; ++bits) {
    const auto value =
        static_cast<float>(fasttts::detail::bit_cast<Half>(static_cast<std::uint16_t>(bits)));
    const bool same =
        std::isnan(value) ? std::isnan(static_cast<float>(Half(value))) : Half(value).bits == bits;
    changed += same ? 0 : 1;
  }
  CHECK(changed == 0);
}

TEST_CASE("half: known bit patterns") {
  CHECK(fasttts::Float16(1.0F).bits == 0x3c00);
  CHECK(fasttts::Float16(-65504.0F).bits == 0xfbff);
  CHECK(fasttts::Float16(0x1p-24F).bits == 1);
  CHECK(fasttts::BFloat16(1.0F).bits == 0x3f80);
}

TEST_CASE("array: refuses impossible shapes and copies") {
  using Floats = fasttts::Array<float, 2, Space>;
  CHECK_ERROR(Floats({2, -1}), "fasttts::Array: an extent is -1");
  CHECK_ERROR(Floats({1LL << 40, 1LL << 40}), "an extent is 1099511627776");
  Floats from({2, 3});
  Floats to({3, 2});
  CHECK_ERROR(fasttts::copy(where(), from.view(), to.view()), "to has shape [3, 2]");
  CHECK_ERROR(fasttts::copy(where(), from.view(), to.view().transposed(0, 1)), "contiguous");
}

}  // namespace
}  // namespace test
