#include "common/audio.hpp"

#include <soxr.h>

#include <Eigen/Core>
#include <array>
#include <cstdio>
#include <cstring>
#include <sndfile.hh>
#include <stdexcept>

namespace example {
namespace {

constexpr double longest_seconds = 3600;

/// libsndfile plays a truncated WAV file as far as it goes, and says so only in its log.
bool is_truncated(SndfileHandle& file) {
  std::array<char, 4096> log{};
  file.command(SFC_GET_LOG_INFO, log.data(), log.size() - 1);
  const char* line = std::strstr(log.data(), "\ndata : ");
  long long stated = 0;
  long long present = 0;
  constexpr long long unknown = 0x7fff0000;  // What a program that writes to a pipe states.
  return line != nullptr &&
         std::sscanf(line, "\ndata : %lld (should be %lld", &stated, &present) == 2 &&
         stated > present && stated < unknown;
}

std::vector<float> resample(const std::vector<float>& samples, int rate, int sample_rate) {
  std::vector<float> resampled(samples.size() * sample_rate / rate + 1);
  std::size_t count = 0;
  const soxr_error_t error =
      soxr_oneshot(rate, sample_rate, 1, samples.data(), samples.size(), nullptr, resampled.data(),
                   resampled.size(), &count, nullptr, nullptr, nullptr);
  if (error != nullptr) throw std::runtime_error(std::string("cannot resample: ") + error);
  resampled.resize(count);
  return resampled;
}

}  // namespace

std::vector<float> read_audio(const std::filesystem::path& path, int sample_rate) {
  const auto refuse = [&](const std::string& reason) {
    throw std::runtime_error(path.string() + " " + reason);
  };
  if (!std::filesystem::exists(path)) refuse("does not exist");
  SndfileHandle file(path.string());
  if (file.error() != 0) refuse(std::string("cannot be decoded: ") + file.strError());
  if (is_truncated(file)) refuse("is shorter than its header says");

  // A compressed file's stated length is only an estimate, so read to the end.
  std::vector<float> samples;
  Eigen::MatrixXf block(file.channels(), 4096);
  while (const sf_count_t count = file.readf(block.data(), block.cols())) {
    samples.resize(samples.size() + count);
    Eigen::Map<Eigen::RowVectorXf>(&*(samples.end() - count), count) =
        block.leftCols(count).colwise().mean();
    if (static_cast<double>(samples.size()) > longest_seconds * file.samplerate()) {
      refuse("is over an hour long");
    }
  }
  if (file.error() != 0) refuse(std::string("is damaged: ") + file.strError());
  if (samples.empty()) refuse("has no samples");
  return file.samplerate() == sample_rate ? samples
                                          : resample(samples, file.samplerate(), sample_rate);
}

}  // namespace example
