// Finds damage inside Ogg and MP3 files. Their decoders step over it in silence, and every later
// sample then comes too early.
#pragma once

#include <cstdint>
#include <optional>

#include "data/audio_bytes.hpp"

namespace fasttts::detail {

/// Follows a file's pages or frames as far as its decoder has read.
class Continuity {
 public:
  enum class Kind : std::uint8_t { ogg, mp3 };

  Continuity(const AudioBytes& bytes, Kind kind) : bytes_(bytes), kind_(kind) {}

  /// Call it after a seek. An Ogg page states its own time, so what lies far before the decoder
  /// does not matter. An MP3 frame's time is the count of all the frames before it.
  void note_seek();

  /// Returns the offset of damage before the decoder's position, if there is any.
  std::optional<sf_count_t> find_damage();

  /// Where the next good page or run of frames starts, or else the size of the file.
  sf_count_t resume_from(sf_count_t offset) const;

 private:
  struct Unit {
    sf_count_t size;
    std::uint32_t number = 0;  ///< An Ogg page's place in its stream
  };

  std::optional<Unit> page_at(sf_count_t offset) const;
  std::optional<Unit> frame_at(sf_count_t offset) const;
  std::optional<Unit> unit_at(sf_count_t offset) const;

  const AudioBytes& bytes_;
  Kind kind_;
  std::optional<sf_count_t> next_;
  std::optional<std::uint32_t> next_number_;
};

/// The size of the ID3 tag at this offset, or 0 if there is none.
sf_count_t id3_size(const AudioBytes& bytes, sf_count_t offset);

}  // namespace fasttts::detail
