// What the GAN losses reduce to: a weighted sum of means, each of |d| or of d squared, where d is
// x - y, or x - target if there is no y.
#pragma once

#include "layers/lists.hpp"

namespace fasttts::detail::lists {

enum class Distance { absolute, squared };

/// One mean. All but `x` may be absent.
template <class Space>
struct Mean {
  RealInput<2, Space> x, y;
  float target;
  RealOutput<2, Space> grad_x, grad_y;

  float size() const { return static_cast<float>(x.extent(0) * x.extent(1)); }
};

/// The list of means, which `mean_at(i)` makes one at a time so that no list is allocated.
template <class MeanAt>
struct Means {
  const char* operation;
  Distance distance;
  float weight;  ///< Of the loss, and not of its terms
  std::int64_t count;
  MeanAt mean_at;
};

template <class MeanAt>
Means(const char*, Distance, float, std::int64_t, MeanAt) -> Means<MeanAt>;

}  // namespace fasttts::detail::lists
