// An open audio file whose header has been checked.
#pragma once

#include <sndfile.h>

#include <memory>
#include <string>
#include <vector>

#include "fasttts/core/detail/error.hpp"
#include "fasttts/data/audio.hpp"

namespace fasttts::detail {

inline constexpr int min_sample_rate = 1000;
inline constexpr int max_sample_rate = 768000;

/// A file's fault, which a loader may skip.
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

  /// Of the source, which may be a part of the file.
  const AudioInfo& info() const { return info_; }

  /// Whether a seek gives the very samples that decoding up to there would.
  bool seeks_exactly() const { return is_lossless_; }

  /// Only forwards.
  void seek(std::int64_t sample);

  /// The next `count` means of the channels.
  void read(float* to, std::int64_t count);

  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... cause) const {
    fail<AudioError>("read_audio", path_, " ", cause...);
  }

 private:
  /// libsndfile is given these and not a name, so that it can only go by content.
  struct Bytes {
    int descriptor = -1;
    sf_count_t size = 0;
    sf_count_t position = 0;
    int error = 0;

    ~Bytes();
    sf_count_t read(void* to, sf_count_t count);
    std::string at(sf_count_t offset, sf_count_t count) const;
  };

  void open_bytes();
  SF_INFO open_decoder();
  bool is_cut_short(const SF_INFO& header) const;
  void check_last_ogg_page() const;
  bool states_mp3_length() const;
  std::int64_t count_by_decoding();
  void choose_part(const AudioSource& source);

  std::string path_;
  Bytes bytes_;
  std::unique_ptr<SNDFILE, decltype(&sf_close)> decoder_{nullptr, sf_close};
  AudioInfo info_{};
  std::int64_t first_ = 0;
  std::int64_t position_ = 0;
  bool is_lossless_ = false;
  bool has_integers_ = false;
  std::vector<float> interleaved_;
};

}  // namespace fasttts::detail
