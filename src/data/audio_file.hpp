// An open audio file whose header has been checked.
#pragma once

#include <sndfile.h>

#include <memory>
#include <string>
#include <vector>

#include "data/audio_bytes.hpp"
#include "data/continuity.hpp"
#include "fasttts/core/detail/error.hpp"
#include "fasttts/data/audio.hpp"

namespace fasttts::detail {

inline constexpr int min_sample_rate = 1000;
inline constexpr int max_sample_rate = 768000;

/// An error that one audio file causes. A loader may skip that file and go on.
class AudioError : public Error {
 public:
  using Error::Error;

  /// The message without the operation's name.
  std::string reason() const {
    const std::string message = what();
    return message.substr(message.find(": ") + 2);
  }
};

class AudioFile {
 public:
  explicit AudioFile(const AudioSource& source);
  AudioFile(const AudioFile&) = delete;
  AudioFile& operator=(const AudioFile&) = delete;

  /// Describes the source, which may be only a part of the file.
  const AudioInfo& info() const { return info_; }

  /// Whether a seek gives exactly the samples that decoding from the start would give.
  bool seeks_exactly() const { return is_lossless_; }

  /// Moves to a sample of the source. It cannot move backward.
  void seek(std::int64_t sample);

  /// Reads the next `count` samples, and averages their channels.
  void read(float* to, std::int64_t count);

  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... cause) const {
    fail<AudioError>("read_audio", path_, " ", cause...);
  }

 private:
  void open_bytes();
  SF_INFO open_decoder();
  void check_last_ogg_page() const;
  bool states_mp3_length() const;
  std::int64_t count_by_decoding(bool is_mp3);
  void check_decoder();
  void choose_part(const AudioSource& source);

  std::string path_;
  AudioBytes bytes_;
  std::unique_ptr<SNDFILE, decltype(&sf_close)> decoder_{nullptr, sf_close};
  AudioInfo info_{};
  std::int64_t first_ = 0;
  std::int64_t position_ = 0;
  bool is_lossless_ = false;
  bool has_integers_ = false;
  std::optional<Continuity> continuity_;
  std::vector<float> interleaved_;
};

}  // namespace fasttts::detail
