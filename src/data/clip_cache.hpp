#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

namespace fasttts::detail {

/// Decoded clips, for any number of threads. It keeps the first that fit and never evicts: each
/// epoch wants every clip once, so no other choice would hit more often.
class ClipCache {
 public:
  ClipCache(std::size_t clips, std::int64_t bytes)
      : entries_(bytes > 0 ? clips : 0), limit_(bytes) {}
  ~ClipCache() {
    for (auto& entry : entries_) delete[] entry.load();
  }
  ClipCache(const ClipCache&) = delete;
  ClipCache& operator=(const ClipCache&) = delete;

  std::int64_t bytes() const { return used_; }

  /// The clip's samples, from `decode(to)` if this is the first call. Null if there is no room.
  template <class Decode>
  const float* get(std::int64_t clip, std::int64_t samples, Decode decode) {
    if (entries_.empty()) return nullptr;
    float* known = entries_[clip].load();
    if (known != nullptr) return known;

    const std::int64_t size = samples * std::int64_t{sizeof(float)};
    for (std::int64_t used = used_; size <= limit_ - used;) {
      if (!used_.compare_exchange_weak(used, used + size)) continue;
      try {
        std::unique_ptr<float[]> decoded(new float[samples]);
        decode(decoded.get());
        if (entries_[clip].compare_exchange_strong(known, decoded.get())) return decoded.release();
      } catch (...) {
        used_ -= size;
        throw;
      }
      used_ -= size;  // Another thread was first.
      break;
    }
    return known;
  }

 private:
  std::vector<std::atomic<float*>> entries_;
  std::int64_t limit_;
  std::atomic<std::int64_t> used_{0};
};

}  // namespace fasttts::detail
