// Recordings on their way to the spectrogram, in padded batches of a bounded size.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "common/staged.hpp"

namespace example {

class Recordings {
 public:
  /// `budget` counts samples, with their padding. A longer recording gets a batch to itself.
  explicit Recordings(std::int64_t budget) : budget_(budget) {}

  /// If not, process the batch and clear it before adding these samples.
  bool has_room_for(const std::vector<float>& samples) const {
    const auto length = static_cast<std::int64_t>(samples.size());
    return size() == 0 || (size() + 1) * std::max(longest_, length) <= budget_;
  }

  void add(std::vector<float> samples) {
    longest_ = std::max(longest_, static_cast<std::int64_t>(samples.size()));
    items_.push_back(std::move(samples));
  }

  void clear() { *this = Recordings(budget_); }

  std::int64_t size() const { return static_cast<std::int64_t>(items_.size()); }
  std::int64_t longest() const { return longest_; }
  std::int64_t length(int item) const { return static_cast<std::int64_t>(items_[item].size()); }

  template <class Where>
  Staged<float, 2, Where> audio(Where where) const {
    Staged<float, 2, Where> audio(where, {size(), longest_});
    for (int item = 0; item < size(); ++item)
      std::copy(items_[item].begin(), items_[item].end(), audio.host().address(item, 0));
    return audio;
  }

  template <class Where>
  Staged<std::int64_t, 1, Where> lengths(Where where) const {
    Staged<std::int64_t, 1, Where> lengths(where, {size()});
    for (int item = 0; item < size(); ++item) lengths.host()(item) = length(item);
    return lengths;
  }

 private:
  std::int64_t budget_;
  std::int64_t longest_ = 0;
  std::vector<std::vector<float>> items_;
};

}  // namespace example
