// Which bucket each gradient lives in, and when a bucket may be sent. C++ and Python share it.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <vector>

#include "fasttts/core/detail/check.hpp"
#include "fasttts/core/detail/random.hpp"

namespace fasttts::detail {

/// Mixes numbers into a tag that ranks compare.
inline std::uint32_t tag_of(std::initializer_list<std::int64_t> numbers) {
  std::uint32_t tag = 0;
  for (const std::int64_t number : numbers) tag = philox(item_key(number, 0), {tag, 0, 0, 0}).x;
  return tag;
}

/// Backward reaches the last parameter first, so buckets are filled from there. They are sent in
/// that order on every rank, whatever order they become ready in.
class BucketSchedule {
 public:
  /// Sizes are in elements. The first bucket is smaller, so that sending starts early.
  BucketSchedule(const std::vector<std::int64_t>& sizes, std::int64_t first_bucket,
                 std::int64_t later_buckets)
      : buckets_(sizes.size()), offsets_(sizes.size()), is_ready_(sizes.size()) {
    for (auto index = static_cast<std::int64_t>(sizes.size()) - 1; index >= 0; --index) {
      Check("GradientReducer").range("a gradient's size", sizes[index], 0, std::int64_t{1} << 40);
      if (count() == 0 || size_of(count() - 1) >= (count() == 1 ? first_bucket : later_buckets)) {
        starts_.push_back(starts_.back());
        members_.push_back(0);
      }
      buckets_[index] = count() - 1;
      offsets_[index] = starts_.back();
      starts_.back() += round_up(sizes[index], alignment);
      ++members_.back();
      fingerprint_ = tag_of({fingerprint_, sizes[index], count()});
    }
  }

  int count() const { return static_cast<int>(members_.size()); }
  int bucket_of(std::int64_t index) const { return buckets_[index]; }

  /// Buckets follow each other in one array.
  std::int64_t offset_of(std::int64_t index) const { return offsets_[index]; }
  std::int64_t start_of(int bucket) const { return starts_[bucket]; }
  std::int64_t size_of(int bucket) const { return starts_[bucket + 1] - starts_[bucket]; }
  std::int64_t size() const { return starts_.back(); }
  std::uint32_t fingerprint() const { return fingerprint_; }

  void begin() {
    missing_ = members_;
    is_ready_.assign(is_ready_.size(), false);
    sendable_ = 0;
  }

  /// Returns how many buckets, from the first, may now be sent.
  int mark_ready(std::int64_t index) {
    const Check check("GradientReducer");
    check.range("the gradient's index", index, 0, static_cast<std::int64_t>(is_ready_.size()) - 1);
    check.that(!is_ready_[index], "gradient ", index,
               " is ready a second time, and may already have been sent. To accumulate, reduce "
               "only the last backward pass");
    is_ready_[index] = true;
    --missing_.at(buckets_[index]);
    while (sendable_ < count() && missing_[sendable_] == 0) ++sendable_;
    return sendable_;
  }

 private:
  static constexpr std::int64_t alignment = 8;  ///< 16 bytes, even in 16 bits

  std::vector<int> buckets_;
  std::vector<std::int64_t> offsets_;
  std::vector<std::int64_t> starts_{0};
  std::vector<int> members_;
  std::uint32_t fingerprint_ = 0;
  std::vector<int> missing_;
  std::vector<bool> is_ready_;
  int sendable_ = 0;
};

}  // namespace fasttts::detail
