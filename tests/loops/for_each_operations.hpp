// An operation as a user would write it. for_each_kernels.cu compiles it for a GPU.
#pragma once

#include <fasttts/core/for_each.hpp>

namespace test {

template <class Space>
struct AddOffsets {
  fasttts::RealInput<3, Space> x;
  fasttts::IntegerInput<1, Space> offsets;
  fasttts::RealOutput<3, Space> out;
  fasttts::View<std::int32_t, 3, Space> visits;

  FASTTTS_HOST_DEVICE void operator()(std::int64_t b, std::int64_t c, std::int64_t t) const {
    store(out, load(x, b, c, t) + static_cast<float>(load(offsets, b)), b, c, t);
    store(visits, load(visits, b, c, t) + 1, b, c, t);
  }
};

}  // namespace test
