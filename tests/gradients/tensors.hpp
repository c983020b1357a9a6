// Gradients of mixed types and alignments.
#pragma once

#include <deque>

#include "support/call.hpp"

namespace test {

struct Tensors {
  std::deque<Tensor<float, 1>> floats;
  std::deque<Tensor<fasttts::Float16, 1>> halves;
  std::deque<Tensor<fasttts::BFloat16, 1>> brains;

  Tensors(Random& random, int count, int largest) {
    const auto add = [&](auto& list) {
      auto& tensor = list.emplace_back(Shape<1>{random.integer(0, largest)},
                                       random.integer(0, 1) == 0 ? Layout::dense : Layout::sliced);
      const auto view = tensor.view();
      for (int i = 0; i < view.size(); ++i)
        view(i) = std::decay_t<decltype(view(0))>(random.real(-1, 1));
    };
    for (int i = 0; i < count; ++i)
      i % 3 == 0 ? add(floats) : i % 3 == 1 ? add(halves) : add(brains);
  }

  /// Calls `use(tensor, rounding)`.
  template <class Use>
  void each(Use use) {
    for (auto& tensor : floats) use(tensor, 4e-6);
    for (auto& tensor : halves) use(tensor, 0x1.1p-11);
    for (auto& tensor : brains) use(tensor, 0x1.1p-8);
  }

  std::vector<double> values() {
    std::vector<double> all;
    each([&](auto& tensor, double) {
      for (const auto value : to_vector(tensor.view())) all.push_back(static_cast<float>(value));
    });
    return all;
  }

  std::vector<double> roundings() {
    std::vector<double> all;
    each([&](auto& tensor, double rounding) {
      all.resize(all.size() + tensor.extent(0), rounding);
    });
    return all;
  }

  /// Returns the norm, the flag and the factor. A scale of 1 is not given.
  std::vector<float> clip(float scale, std::optional<float> max_norm,
                          std::optional<float> max_value, const Watcher& watch = unwatched) {
    auto given = Tensor<float, 1>::of({scale});
    Tensor<float, 2> found({3, 1});
    Call call(given, found);
    fasttts::Gradients<Space> gradients;
    each([&](auto& tensor, double) {
      call.add(tensor);
      gradients.emplace_back(call[tensor]);
    });
    call.run(
        watch, fasttts::clip_gradients_workspace_bytes(where(), gradients), [&](auto workspace) {
          fasttts::clip_gradients(
              where(), gradients, {call[found][0], call[found][1], call[found][2]}, workspace,
              {scale == 1 ? fasttts::View<float, 1, Space>() : call[given], max_norm, max_value});
        });
    return to_vector(found.memory());
  }
};

}  // namespace test
