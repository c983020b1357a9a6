#include "alignment/segments_batch.hpp"

namespace test {
namespace {

using fasttts::Status;

TEST_CASE_TEMPLATE("slice_segments: windows and their gradients, in every layout", Real, float,
                   fasttts::Float16, fasttts::BFloat16) {
  for (int i = 0; i < 5; ++i) {
    check_segments<Real>({{0, 301}, {269, 301}, {77, 200}, {0, 31}, {0, 0}}, 1 + 9 * i, 301, 32,
                         layouts[i], layouts[(i + 1) % 5]);
  }
  check_segments<Real>({{0, 5}}, 2, 5, 8, Layout::dense, Layout::dense);
}

TEST_CASE("slice_segments: an offset out of range fails its item alone") {
  check_segments<float>({{-1, 40, Status::bad_offset},
                         {9, 40, Status::bad_offset},
                         {8, 39, Status::bad_offset},
                         {1, 20, Status::bad_offset},
                         {INT64_MAX, 40, Status::bad_offset},
                         {INT64_MIN, 40, Status::bad_offset},
                         {std::int64_t{1} << 32, 40, Status::bad_offset},
                         {0, 41, Status::bad_length},
                         {0, INT64_MIN, Status::bad_length},
                         {8, 40}},
                        3, 40, 32, Layout::dense, Layout::dense);
}

}  // namespace
}  // namespace test
