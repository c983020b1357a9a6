#include <optional>

#include "support/real_tensor.hpp"

#ifdef FASTTTS_TEST_EMULATOR
#include "support/counts.hpp"
#endif

namespace test {
namespace {

using Optional = std::optional<RealTensor>;
using Floats = Tensor<float, 1>;

/// Its tensors are [1,rows,length]. The least-squares loss takes `generated` as its scores.
struct Entry {
  RealTensor real, generated;
  Optional grad_real = {}, grad_generated = {};
  float target = 0;

  double size() const { return static_cast<double>(real.shape()[1] * real.shape()[2]); }

  template <class Term>
  double mean(Term term) const {
    double sum = 0;
    RealTensor::for_each_index(real.shape(), [&](int b, int r, int i) { sum += term(b, r, i); });
    return sum / size();
  }
};

fasttts::RealOutput<2, Space> output(Call& call, Optional& tensor) {
  return tensor ? tensor->output(call)[0] : fasttts::RealOutput<2, Space>();
}

/// It is large, as a loss scale is, so that the gradients are not lost in the tolerance.
constexpr float upstream = 300;
constexpr float weight = 1.5F;

float run_matching(std::vector<Entry>& entries, const Watcher& watch = unwatched) {
  Floats loss({1});
  Floats grad_loss = Floats::of({upstream});
  Call call(loss, grad_loss);
  std::vector<fasttts::FeatureMaps<Space>> maps;
  maps.reserve(entries.size());
  for (Entry& each : entries)
    maps.push_back({each.real.input(call)[0], each.generated.input(call)[0],
                    output(call, each.grad_real), output(call, each.grad_generated)});
  call.run(watch, feature_matching_loss_workspace_bytes(where(), maps), [&](auto workspace) {
    feature_matching_loss(where(), maps, weight, call[loss], workspace);
    feature_matching_loss_backward(where(), maps, weight, call[grad_loss]);
  });
  return loss(0);
}

/// The gradient of term i is i.
float run_squares(std::vector<Entry>& entries, Floats& terms, bool of_loss, bool of_terms,
                  const Watcher& watch = unwatched) {
  Floats loss({1});
  Floats grad_loss = Floats::of({upstream});
  Floats grad_terms(terms.shape(), Layout::reversed);
  for (int i = 0; i < terms.extent(0); ++i) grad_terms(i) = static_cast<float>(i);
  Call call(loss, terms, grad_loss, grad_terms);
  std::vector<fasttts::DiscriminatorScores<Space>> list;
  list.reserve(entries.size());
  for (Entry& each : entries)
    list.push_back({each.generated.input(call)[0], each.target, output(call, each.grad_generated)});
  const fasttts::View<float, 1, Space> absent;
  call.run(watch, least_squares_loss_workspace_bytes(where(), list), [&](auto workspace) {
    least_squares_loss(where(), list, call[loss], call[terms], workspace);
    least_squares_loss_backward(where(), list, of_loss ? call[grad_loss] : absent,
                                of_terms ? call[grad_terms] : absent);
  });
  return loss(0);
}

std::vector<Entry> drawn_entries(int count) {
  Random random(count);
  std::vector<Entry> entries;
  for (int i = 0; i < count; ++i) {
    const Shape<3> shape{1, random.integer(1, 2), i % 20 == 0 ? 6144 + i : random.integer(1, 90)};
    Entry each{{shape, random}, {shape, random}};
    each.target = static_cast<float>(random.integer(0, 1));
    for (RealTensor* map : {&each.real, &each.generated})
      map->fill([&](int b, int r, int t) { return t == 3 ? 0.5 : (*map)(b, r, t); });
    if (i % 3 != 1) each.grad_real.emplace(shape, random);
    if (i % 3 != 2) each.grad_generated.emplace(shape, random);
    entries.push_back(each);
  }
  return entries;
}

Entry dense_entry(int rows, int length) {
  RealTensor map({1, rows, length}, Type::float16);
  map.fill([](int, int r, int i) { return static_cast<float>(r + i % 7); });
  return {map, map, {}, map};
}

TEST_CASE("feature_matching_loss: its value and both gradients, in one launch and in several") {
  for (const int count : {1, 70}) {
    std::vector<Entry> entries = drawn_entries(count);
    const float loss = run_matching(entries);
    double expected = 0;
    for (const Entry& each : entries) {
      const auto gap = [&](int b, int r, int i) {
        return each.real(b, r, i) - each.generated(b, r, i);
      };
      const auto slope = [&](int b, int r, int i) {
        return gap(b, r, i) == 0 ? 0 : std::copysign(upstream * weight / each.size(), gap(b, r, i));
      };
      expected += weight * each.mean([&](auto... at) { return std::abs(gap(at...)); });
      if (each.grad_real) each.grad_real->check(each.real.shape(), slope);
      if (each.grad_generated)
        each.grad_generated->check(each.real.shape(), [&](auto... at) { return -slope(at...); });
    }
    CHECK(std::abs(loss - expected) <= 1e-6 * expected);
    CHECK(run_matching(entries) == loss);
  }
}

TEST_CASE("least_squares_loss: the loss, its terms, and the gradient of either or both") {
  for (const int count : {1, 2, 70}) {
    const bool of_loss = count != 2;
    const bool of_terms = count != 1;
    std::vector<Entry> entries = drawn_entries(count);
    Floats terms({count}, Layout::strided);
    const float loss = run_squares(entries, terms, of_loss, of_terms);
    double expected = 0;
    for (int i = 0; i < count; ++i) {
      const Entry& each = entries[i];
      const auto gap = [&](auto... at) { return each.generated(at...) - each.target; };
      const double term = each.mean([&](auto... at) { return std::pow(gap(at...), 2); });
      CHECK(std::abs(terms(i) - term) <= 1e-6 * term);
      expected += term;
      const double scale = 2 * (of_loss * upstream + of_terms * i) / each.size();
      if (each.grad_generated)
        each.grad_generated->check(each.real.shape(),
                                   [&](auto... at) { return scale * gap(at...); });
    }
    CHECK(std::abs(loss - expected) <= 1e-6 * expected);
  }
}

TEST_CASE("least_squares_loss: the mean of an empty tensor is NaN, and spoils no other term") {
  std::vector<Entry> entries{dense_entry(0, 4), dense_entry(1, 3), dense_entry(2, 0)};
  Floats terms({3});
  CHECK(std::isnan(run_squares(entries, terms, true, false)));
  CHECK((std::isnan(terms(0)) && std::isnan(terms(2))));
  CHECK(terms(1) == 5.0F / 3);
}

TEST_CASE("the GAN losses: an empty list or a wrong shape is named") {
  const auto error_with = [](std::vector<Entry> entries, int terms = 0) {
    Floats out({terms});
    const auto run = [&] {
      terms > 0 ? run_squares(entries, out, true, true) : run_matching(entries);
    };
    return doctest::String(error_of(run).c_str());
  };
  using doctest::Contains;
  const Entry right = dense_entry(2, 3);
  const RealTensor other({1, 3, 2}, Type::float32);
  CHECK(error_with({}) == Contains("the list is empty"));
  CHECK(error_with({right, {right.real, other}}) == Contains("entry 1: generated has shape"));
  CHECK(error_with({{right.real, right.real, other}}) == Contains("grad_real has shape"));
  CHECK(error_with({{right.real, right.real, {}, other}}, 1) == Contains("gradient has shape"));
  CHECK(error_with({right}, 2) == Contains("terms has shape [2]"));
}

#ifdef FASTTTS_TEST_EMULATOR
TEST_CASE("the GAN losses: two launches forward and one backward" * doctest::test_suite("counts")) {
  for (const int maps : {2, 1}) {
    std::vector<Entry> entries{dense_entry(32, 257), dense_entry(32, 1001)};
    std::vector<emulator::LaunchReport> launches;
    const Watcher watch = [&](const auto& call) { launches = launches_of(call); };
    Floats terms({2});
    maps == 2 ? run_matching(entries, watch) : run_squares(entries, terms, true, false, watch);
    REQUIRE(launches.size() == 3);
    CHECK(ran(launches[0], "SumDistances"));
    const double bytes = 2 * 32 * (257 + 1001);
    const double forward = (launches[0].global_bytes() + launches[1].global_bytes()) / bytes / maps;
    const double backward = launches[2].global_bytes() / bytes / (maps + 1);
    MESSAGE("the traffic is ", forward, " and ", backward, " times the floor");
    CHECK(forward <= 1.25);
    CHECK(backward <= 1.25);
  }
}
#endif

}  // namespace
}  // namespace test
