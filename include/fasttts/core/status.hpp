#pragma once

#include <cstdint>

namespace fasttts {

/// The outcome for one item of a batch. A failed item never affects the others.
/// The numbers are stable, and later releases may add more.
enum class Status : std::int32_t {
  ok = 0,
  bad_length = 1,      ///< A length is negative, or larger than the view.
  empty = 2,           ///< The item has no frames or no tokens.
  too_few_frames = 3,  ///< The item has more tokens than frames.
  bad_score = 4,       ///< A score that some path can reach is NaN, or 1e30 or more.
  no_path = 5,         ///< Every path has a total of minus infinity.
  bad_duration = 6,    ///< A duration is negative, or they add up to more than the frames.
  bad_offset = 7,      ///< A segment does not lie within its item.
};

/// A phrase that completes "item 3: ...".
constexpr const char* describe(Status status) {
  switch (status) {
    case Status::ok: return "success";
    case Status::bad_length: return "a length is negative or larger than its tensor";
    case Status::empty: return "no frames or no tokens";
    case Status::too_few_frames: return "more tokens than frames";
    case Status::bad_score: return "a reachable score is NaN, or 1e30 or more";
    case Status::no_path: return "no path has a finite score";
    case Status::bad_duration: return "a duration is negative, or they overrun the frames";
    case Status::bad_offset: return "the segment does not lie within the item";
  }
  return "unknown status";
}

}  // namespace fasttts
