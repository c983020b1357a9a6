// The lengths of a ragged batch.
#pragma once

#include <algorithm>
#include <vector>

#include "support/backend.hpp"

namespace test {

using fasttts::Status;

struct Item {
  int frames;
  int tokens;
};

template <class Length = std::int32_t>
struct Items {
  Item extents;
  std::vector<Item> items;
  Tensor<Length, 1> frame_lengths;
  Tensor<Length, 1> token_lengths;
  Tensor<Status, 1> status;

  Items(Item most, const std::vector<Item>& lengths, Layout layout = Layout::dense)
      : extents(most),
        items(lengths),
        frame_lengths({size()}, layout),
        token_lengths({size()}, layout),
        status({size()}, layout) {
    for (int item = 0; item < size(); ++item) {
      frame_lengths(item) = items[item].frames;
      token_lengths(item) = items[item].tokens;
    }
  }

  int size() const { return static_cast<int>(items.size()); }
  Shape<3> shape() const { return {size(), extents.frames, extents.tokens}; }
};

/// The first item fills the extents, and the others have from `shortest` to all of each.
inline std::vector<Item> ragged(Random& random, int batch, Item extents, float shortest = 0) {
  const auto draw = [&](int most) {
    return random.integer(std::max(1, static_cast<int>(shortest * static_cast<float>(most))), most);
  };
  std::vector<Item> items{extents};
  while (static_cast<int>(items.size()) < batch) {
    const int frames = draw(extents.frames);
    items.push_back({frames, std::min(frames, draw(extents.tokens))});
  }
  return items;
}

}  // namespace test
