// Systematic sampling over clips that are sorted by length. The clips lie along a line, each as
// wide as its weight, and the line is cut into rows of one width. In each epoch a row takes the
// clip under one of its points. A row's clips are neighbors in length, so buckets are cut once.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <utility>
#include <vector>

#include "fasttts/core/detail/random.hpp"
#include "fasttts/data/detail/buckets.hpp"

namespace fasttts::detail {

/// A stored loader state depends on these very values.
class Weighting {
 public:
  Weighting() = default;

  /// `weights` is indexed by `SizedClip::index`, and is positive for these clips.
  Weighting(std::vector<SizedClip> clips, const std::vector<double>& weights)
      : clips_(std::move(clips)) {
    double total = 0;
    for (const SizedClip& clip : clips_) total += weights[clip.index];
    const auto width = static_cast<double>(start_of(clips_.size()));
    double sum = 0;
    for (const SizedClip& clip : clips_) {
      sum += weights[clip.index];
      ends_.push_back(std::llround(sum / total * width));
    }
  }

  bool empty() const { return clips_.empty(); }
  const std::vector<std::uint64_t>& ends() const { return ends_; }

  /// For each row, the most samples and tokens of any clip that it can take.
  std::vector<SizedClip> rows() const {
    std::vector<SizedClip> all;
    for (std::size_t row = 0; row < clips_.size(); ++row) {
      std::size_t clip = under(start_of(row));
      all.push_back(clips_[clip]);
      for (const std::size_t last = under(start_of(row + 1) - 1); clip <= last; ++clip)
        all.back().tokens = std::max(all.back().tokens, clips_[clip].tokens);
    }
    return all;
  }

  /// The point moves by the golden ratio in each epoch, so light clips soon get their turns.
  const SizedClip& clip_at(std::int64_t row, std::int64_t seed, std::int64_t epoch) const {
    const std::uint32_t first = philox(item_key(seed, 0), {~0U, ~0U, ~0U, ~0U}).x;
    const std::uint32_t point = first + static_cast<std::uint32_t>(epoch) * 0x9E3779B9U;
    return clips_[under(start_of(row) + point)];
  }

 private:
  static std::uint64_t start_of(std::uint64_t row) { return row << 32; }

  std::size_t under(std::uint64_t point) const {
    return std::upper_bound(ends_.begin(), ends_.end(), point) - ends_.begin();
  }

  std::vector<SizedClip> clips_;
  std::vector<std::uint64_t> ends_;
};

}  // namespace fasttts::detail
