// For the tests of layers that have many optional tensors.
#pragma once

#include <optional>

#include "support/real_tensor.hpp"

#ifdef FASTTTS_TEST_EMULATOR
#include "support/counts.hpp"
#endif

namespace test {

using Optional = std::optional<RealTensor>;

inline fasttts::RealInput<3, Space> input(Call& call, Optional& tensor) {
  return tensor ? tensor->input(call) : fasttts::RealInput<3, Space>();
}

inline fasttts::RealOutput<3, Space> output(Call& call, Optional& tensor) {
  return tensor ? tensor->output(call) : fasttts::RealOutput<3, Space>();
}

/// [1,C,1] as [C].
template <class AnyTensor>
auto channels_of(const AnyTensor& view) {
  return view.data() == nullptr ? decltype(view[0][0])() : view.transposed(1, 2)[0][0];
}

inline double value(const Optional& tensor, int b, int c, int t, double otherwise = 0) {
  return tensor ? (*tensor)(b, c, t) : otherwise;
}

inline double masked(double unmasked, const Optional& mask, int b, int t) {
  const double weight = value(mask, b, 0, t, 1);
  return weight == 0 ? 0 : weight * unmasked;
}

inline void draw(const Shape<3>& shape, Random& random, std::initializer_list<Optional*> tensors) {
  for (Optional* tensor : tensors) tensor->emplace(shape, random);
}

/// Its values are from -0.5 to 1, and `spoiled` gets NaN where it is zero.
inline void draw_mask(Optional& mask, Random& random, RealTensor& spoiled) {
  auto& drawn = mask.emplace(Shape<3>{spoiled.shape()[0], 1, spoiled.shape()[2]}, random);
  drawn.fill([&](int, int, int) { return 0.5F * static_cast<float>(random.integer(-1, 2)); });
  spoiled.fill([&](int b, int c, int t) { return drawn(b, 0, t) == 0 ? NAN : spoiled(b, c, t); });
}

/// The error of a case in which one member is changed.
template <class Case, class Member>
doctest::String error_with(Case layer, Member Case::*member, const Member& changed) {
  layer.*member = changed;
  return error_of([&] { layer.run(); }).c_str();
}

template <class Case>
doctest::String error_with(const Case& layer, Optional Case::*tensor, const Shape<3>& shape) {
  return error_with(layer, tensor, Optional(RealTensor(shape, Type::float32)));
}

#ifdef FASTTTS_TEST_EMULATOR
/// The case must take one launch forward and two backward, near these floors in bytes.
template <class Case>
void check_counts(Case layer, const char* kernel, double forward_floor, double backward_floor,
                  double most_backward = 1.25) {
  std::vector<emulator::LaunchReport> launches;
  layer.run([&](const auto& call) { launches = launches_of(call); });
  REQUIRE(launches.size() == 3);
  CHECK(ran(launches[0], kernel));
  CHECK(ran(launches[1], kernel));
  const double forward = launches[0].global_bytes() / forward_floor;
  const double backward =
      (launches[1].global_bytes() + launches[2].global_bytes()) / backward_floor;
  MESSAGE("the traffic at ", layer.x.shape()[2], " is ", forward, " and ", backward,
          " times the floor");
  CHECK(forward <= 1.25);
  CHECK(backward <= most_backward);
}
#endif

}  // namespace test
