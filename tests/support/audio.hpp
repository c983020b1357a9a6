// Audio files for tests.
#pragma once

#include <cmath>
#include <filesystem>
#include <fstream>
#include <sndfile.hh>
#include <string>
#include <vector>

namespace test {

/// A sine whose frequency is given in cycles for each sample.
inline std::vector<float> tone(int samples, float amplitude = 0.5, double turns = 0.02) {
  std::vector<float> all(samples);
  for (int i = 0; i < samples; ++i)
    all[i] = static_cast<float>(amplitude * std::sin(2 * M_PI * turns * i));
  return all;
}

/// `samples` has its channels interleaved.
inline std::filesystem::path write_audio(const std::filesystem::path& path,
                                         const std::vector<float>& samples, int rate,
                                         int format = SF_FORMAT_WAV | SF_FORMAT_FLOAT,
                                         int channels = 1) {
  std::filesystem::create_directories(path.parent_path());
  SndfileHandle(path.string(), SFM_WRITE, format, channels, rate)
      .write(samples.data(), static_cast<sf_count_t>(samples.size()));
  return path;
}

inline std::filesystem::path write_bytes(const std::filesystem::path& path,
                                         const std::string& bytes) {
  std::filesystem::create_directories(path.parent_path());
  std::ofstream(path, std::ios::binary) << bytes;
  return path;
}

inline std::string bytes_of(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

}  // namespace test
