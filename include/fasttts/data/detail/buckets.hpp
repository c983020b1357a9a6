// Cuts clips, sorted longest first, into buckets that each fill a whole number of steps. An epoch
// only shuffles within and among them, so every epoch has the same steps and the same largest
// batch.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <vector>

#include "fasttts/core/detail/arithmetic.hpp"
#include "fasttts/data/buckets.hpp"

namespace fasttts::detail {

struct SizedClip {
  std::int64_t samples;
  std::int32_t tokens;
  std::int32_t index;
};

struct Bucket {
  std::int64_t first;  ///< Among the sorted clips
  std::int64_t count;
  std::int64_t steps;
  std::int64_t places;  ///< Rows in all its batches. Those above `count` are repeats.
  std::int64_t samples;
  std::int64_t tokens;
};

class Bucketing {
 public:
  Bucketing(const std::vector<SizedClip>& clips, const PlanOptions& options)
      : clips_(clips),
        size_(static_cast<std::int64_t>(clips.size())),
        options_(options),
        ranks_(options.world_size) {}

  std::vector<Bucket> buckets() const {
    return options_.shapes > 0 ? of_fixed_shape() : of_similar_length();
  }

 private:
  std::vector<Bucket> of_similar_length() const {
    std::vector<Bucket> all;
    for (std::int64_t first = 0; first < size_; first += all.back().count) {
      const std::int64_t rows = rows_from(first);
      const double shortest =
          (1 - options_.bucket_width) * static_cast<double>(clips_[first].samples);
      std::int64_t steps = 1;
      std::int64_t end = after(first, rows);
      for (; end < size_; end = after(end, rows), ++steps) {
        const std::int64_t next = after(end, rows);
        if (static_cast<double>(clips_[next - 1].samples) < shortest ||
            !text_fits(rows, most_tokens(end, next)))
          break;
      }
      all.push_back(bucket(first, end, steps));
    }

    // A last step with too few clips for the ranks takes some from the one before, if it can.
    if (all.size() >= 2) {
      Bucket& before = all.end()[-2];
      const std::int64_t cut = all.back().first - (all.back().places - all.back().count);
      if (all.back().steps == 1 && cut - before.first >= before.steps * ranks_) {
        before = bucket(before.first, cut, before.steps);
        all.back() = bucket(cut, size_, 1);
      }
    }
    return all;
  }

  /// Each bucket fills its last step with shorter clips, so only the last one can need repeats.
  std::vector<Bucket> of_fixed_shape() const {
    std::vector<Bucket> all;
    std::int64_t first = 0;
    for (const std::int64_t end : cheapest_cuts()) {
      if (first >= end) continue;
      // The shorter clips that fill the bucket may have longer texts than its rows allow for.
      std::int64_t tokens = most_tokens(first, end);
      Bucket made = full_bucket(first, end, tokens);
      while (made.tokens > tokens) made = full_bucket(first, end, tokens = made.tokens);
      all.push_back(made);
      first += made.count;
    }
    return all;
  }

  /// At least the clips up to `end`, in batches of one size that have room for so many `tokens`.
  Bucket full_bucket(std::int64_t first, std::int64_t end, std::int64_t tokens) const {
    std::int64_t rows = std::min(options_.batch_samples / clips_[first].samples, size_);
    if (!text_fits(rows, tokens)) rows = options_.batch_tokens / tokens;
    const std::int64_t steps = ceil_div(end - first, rows * ranks_);
    rows = std::min(rows, ceil_div(size_ - first, steps * ranks_));
    Bucket made = bucket(first, after(first, steps * rows), steps);
    made.places = steps * rows * ranks_;
    return made;
  }

  /// The ends of the `shapes` runs that need the least padding, among 256 evenly spaced choices.
  std::vector<std::int64_t> cheapest_cuts() const {
    constexpr int choices = 256;
    const auto place = [&](int choice) { return size_ * choice / choices; };
    struct Best {
      double padded = 0;
      int cut = choices;
    };
    // For so many runs, from each choice to the end.
    std::vector<std::vector<Best>> best(options_.shapes + 1, std::vector<Best>(choices + 1));
    for (int runs = 0; runs <= options_.shapes && size_ > 0; ++runs) {
      for (int from = 0; from < choices; ++from) {
        best[runs][from].padded = std::numeric_limits<double>::infinity();
        for (int to = choices; to > from && runs > 0; --to) {
          const double padded = static_cast<double>(clips_[place(from)].samples) *
                                    static_cast<double>(place(to) - place(from)) +
                                best[runs - 1][to].padded;
          if (padded < best[runs][from].padded) best[runs][from] = {padded, to};
        }
      }
    }
    std::vector<std::int64_t> ends;
    for (int runs = options_.shapes, from = 0; from < choices; --runs) {
      from = best[runs][from].cut;
      ends.push_back(place(from));
    }
    return ends;
  }

  /// The most rows that each rank can take, in a step that starts at `first`.
  std::int64_t rows_from(std::int64_t first) const {
    const std::int64_t most = std::min(options_.batch_samples / clips_[first].samples, size_);
    std::int64_t tokens = 0;
    for (std::int64_t rows = 0; rows < most; ++rows) {
      tokens = std::max(tokens, most_tokens(after(first, rows), after(first, rows + 1)));
      if (!text_fits(rows + 1, tokens)) return rows;
    }
    return most;
  }

  Bucket bucket(std::int64_t first, std::int64_t end, std::int64_t steps) const {
    return {first,
            end - first,
            steps,
            std::max(end - first, steps * ranks_),
            clips_[first].samples,
            most_tokens(first, end)};
  }

  /// The index that follows `rows` clips for each rank, from `first`.
  std::int64_t after(std::int64_t first, std::int64_t rows) const {
    return std::min(size_, first + rows * ranks_);
  }

  std::int64_t most_tokens(std::int64_t first, std::int64_t end) const {
    std::int32_t most = 0;
    for (std::int64_t i = first; i < end; ++i) most = std::max(most, clips_[i].tokens);
    return most;
  }

  bool text_fits(std::int64_t rows, std::int64_t tokens) const {
    return options_.batch_tokens == 0 || tokens <= options_.batch_tokens / rows;
  }

  const std::vector<SizedClip>& clips_;
  std::int64_t size_;
  PlanOptions options_;
  std::int64_t ranks_;
};

}  // namespace fasttts::detail
