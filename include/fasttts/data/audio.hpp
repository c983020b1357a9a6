// Audio files, as mono floats. Link `FastTTS::audio`.
//
// It reads whatever libsndfile knows by content, whatever the file is called: WAV, FLAC, MP3, Ogg,
// AIFF, SPHERE and more. Integers are scaled to [-1, 1), and floats are left as they are.
//
// Each function throws `Error`, naming the file, if it is missing, empty, cut short or undecodable,
// if it is over 24 hours long, or if its rate is not from 1,000 to 768,000 Hz.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "fasttts/core/view.hpp"

namespace fasttts {

/// A file, or a part of one.
struct AudioSource {
  std::string path;
  double offset = 0;  ///< In seconds

  /// In seconds; without it, to the end. It may overshoot the end by half a second.
  std::optional<double> duration{};
};

struct AudioInfo {
  int sample_rate;
  int channels;
  std::int64_t samples;  ///< In each channel

  std::int64_t samples_at(int rate) const {
    return (samples * rate + sample_rate / 2) / sample_rate;
  }
};

/// From the header. Only an MP3 or FLAC file that does not state its length is decoded.
AudioInfo audio_info(const AudioSource& source);

struct AudioOptions {
  int sample_rate = 0;          ///< To resample to, with soxr's high quality. 0 keeps the file's.
  std::optional<float> peak{};  ///< Scales the source so that this is its largest magnitude
};

/// The mean of the channels. It also throws if a sample is NaN or infinite.
std::vector<float> read_audio(const AudioSource& source, const AudioOptions& options = {});

/// Writes the same samples from `first` on into `to`, which is contiguous and must not reach past
/// their end. It decodes no more than it must, in constant memory. Returns the source's whole
/// length.
std::int64_t read_audio(const AudioSource& source, const AudioOptions& options, std::int64_t first,
                        HostView<float, 1> to);

/// As in librosa's `effects.trim`, a frame is silent if its power is `top_db` or more below that of
/// the loudest frame.
struct TrimOptions {
  double top_db = 60;
  std::int64_t frame_length = 2048;
  std::int64_t hop_length = 512;
};

struct SampleRange {
  std::int64_t first;
  std::int64_t end;
};

/// The samples that are left when the silence at both ends is trimmed. Frames are centered, and
/// padded with zeros. Samples that are all zero are all kept. Throws `Error` for bad options.
SampleRange trim_silence(HostView<const float, 1> samples, const TrimOptions& options = {});

}  // namespace fasttts
