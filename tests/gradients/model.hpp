// A model whose gradient is a mean over frames, so that a rank's share of any batch is known.
#pragma once

#include <cstring>
#include <numeric>

#include "gradients/world.hpp"

namespace test {

struct Model {
  using Floats = std::vector<float>;

  /// The odd ranks do not use the last but one.
  inline static const std::vector<std::int64_t> sizes{700, 1, 0, 2049, 33, 5};
  static constexpr int unused = 4;

  /// Rank 2 has none, and so a gradient of 0 / 0.
  static int frames_of(int rank) { return rank == 2 ? 0 : 3 + 4 * rank; }

  static double sum_of(int rank, int parameter, std::int64_t element) {
    double sum = 0;
    for (int frame = 0; frame < frames_of(rank) && !(parameter == unused && rank % 2 == 1); ++frame)
      sum += std::sin(static_cast<double>(rank * 100 + frame + 7 * parameter + 13 * element));
    return sum;
  }

  /// The gradient that one process would find on the ranks' batches joined.
  static std::vector<double> joined_gradient(int ranks) {
    std::vector<double> all;
    for (int parameter = 0; parameter < static_cast<int>(sizes.size()); ++parameter) {
      for (std::int64_t element = 0; element < sizes[parameter]; ++element) {
        double sum = 0;
        int frames = 0;
        for (int rank = 0; rank < ranks; frames += frames_of(rank++))
          sum += sum_of(rank, parameter, element);
        all.push_back(sum / frames);
      }
    }
    return all;
  }

  Where where;
  int rank;
  fasttts::GradientReducer<Space> reducer;

  Model(Where place, Communicator& world,
        fasttts::Transport transport = fasttts::Transport::float32)
      : where(place), rank(world.rank()), reducer(place, world, sizes, {transport, 4000, 16}) {}

  void step(std::int64_t number = 0) {
    begin(number);
    backward();
    reducer.finish(where);
  }

  void begin(std::int64_t number = 0) {
    reducer.zero(where);
    reducer.begin(where, static_cast<float>(frames_of(rank)), number);
  }

  /// Odd ranks finish their gradients in the wrong order.
  void backward() {
    for (int turn = 0; turn < static_cast<int>(sizes.size()); ++turn) {
      const int parameter = rank % 2 == 1 ? turn : static_cast<int>(sizes.size()) - 1 - turn;
      if (parameter == unused && rank % 2 == 1) continue;
      Floats values(sizes[parameter]);
      for (std::int64_t i = 0; i < sizes[parameter]; ++i)
        values[i] = static_cast<float>(sum_of(rank, parameter, i) / frames_of(rank));
      fasttts::copy(where, fasttts::HostView<float, 1>(values.data(), {sizes[parameter]}),
                    reducer.gradient(parameter));
      reducer.ready(where, parameter);
    }
  }

  Floats gradients() {
    Floats all(std::accumulate(sizes.begin(), sizes.end(), std::int64_t{0}));
    float* next = all.data();
    for (int parameter = 0; parameter < static_cast<int>(sizes.size()); next += sizes[parameter++])
      fasttts::copy(where, reducer.gradient(parameter),
                    fasttts::HostView<float, 1>(next, {sizes[parameter]}));
    fasttts::synchronize(where);
    return all;
  }

  std::string report() {
    const Floats all = gradients();
    return {reinterpret_cast<const char*>(all.data()), all.size() * sizeof(float)};
  }

  /// Every rank must have the same bits, which must be the joined batch's gradient.
  static void check(const std::vector<std::string>& reports, double tolerance) {
    const std::vector<double> expected = joined_gradient(static_cast<int>(reports.size()));
    for (const std::string& report : reports) {
      REQUIRE_MESSAGE(report.size() == expected.size() * sizeof(float), report);
      CHECK((report == reports[0]));
      Floats found(expected.size());
      std::memcpy(found.data(), report.data(), report.size());
      CHECK(std::equal(found.begin(), found.end(), expected.begin(),
                       [&](float a, double b) { return std::abs(a - b) <= tolerance; }));
    }
  }
};

}  // namespace test
