// Decodes and resamples a block at a time, so that memory does not depend on the file.
#include "fasttts/data/audio.hpp"

#include <soxr.h>

#include <algorithm>
#include <cmath>

#include "data/audio_file.hpp"
#include "fasttts/core/detail/check.hpp"

namespace fasttts {
namespace {

using detail::AudioFile;

/// Reads a source's samples in order, at the requested rate.
class Samples {
 public:
  static constexpr std::int64_t block = 8192;

  Samples(const AudioSource& source, const AudioOptions& options)
      : file_(checked(source, options)) {
    const int own = file_.info().sample_rate;
    const int rate = options.sample_rate > 0 ? options.sample_rate : own;
    size_ = file_.info().samples_at(rate);
    if (size_ == 0) file_.refuse("is too short for one sample at ", rate, " Hz");
    file_.seek(0);
    if (rate == own) return;
    soxr_error_t error = nullptr;
    resampler_.reset(soxr_create(own, rate, 1, &error, nullptr, nullptr, nullptr));
    if (error != nullptr) file_.refuse("cannot be resampled: ", error);
    input_.resize(block);
  }

  std::int64_t size() const { return size_; }

  /// Seeks to a sample if that needs no decoding, and returns whether it did. Call it before
  /// `read`.
  bool jump_to(std::int64_t sample) {
    if (resampler_ || !file_.seeks_exactly()) return false;
    file_.seek(sample);
    return true;
  }

  void read(float* to, std::int64_t count) {
    for (std::int64_t done = 0; done < count; done += block) {
      const std::int64_t part = std::min(block, count - done);
      resampler_ ? resample(to + done, part) : file_.read(to + done, part);
    }
  }

 private:
  static const AudioSource& checked(const AudioSource& source, const AudioOptions& options) {
    const detail::Check check("read_audio");
    if (options.sample_rate != 0)
      check.range("sample_rate", options.sample_rate, detail::min_sample_rate,
                  detail::max_sample_rate);
    if (options.peak)
      check.that(*options.peak > 0 && std::isfinite(*options.peak), "peak is ", *options.peak,
                 ", but must be above 0");
    return source;
  }

  void resample(float* to, std::int64_t count) {
    while (count > 0) {
      if (used_ == filled_) {
        filled_ = std::min(block, file_.info().samples - decoded_);
        if (filled_ > 0) file_.read(input_.data(), filled_);
        decoded_ += filled_;
        used_ = 0;
      }
      std::size_t taken = 0;
      std::size_t made = 0;
      // A null input flushes the samples that soxr has buffered.
      const soxr_error_t error =
          soxr_process(resampler_.get(), filled_ > 0 ? &input_[used_] : nullptr, filled_ - used_,
                       &taken, to, count, &made);
      if (error != nullptr) file_.refuse("cannot be resampled: ", error);
      if (filled_ == 0 && made == 0) break;
      used_ += static_cast<std::int64_t>(taken);
      to += made;
      count -= static_cast<std::int64_t>(made);
    }
    std::fill_n(to, count, 0.0F);  // Where soxr rounds a half down, it is one sample short.
  }

  AudioFile file_;
  std::int64_t size_ = 0;
  std::unique_ptr<soxr, decltype(&soxr_delete)> resampler_{nullptr, soxr_delete};
  std::vector<float> input_;
  std::int64_t used_ = 0;
  std::int64_t filled_ = 0;
  std::int64_t decoded_ = 0;
};

float peak_of(const float* samples, std::int64_t count) {
  // Non-negative floats sort as their bits do, and the compiler vectorizes a maximum of integers.
  std::int32_t most = 0;
  for (std::int64_t i = 0; i < count; ++i)
    most = std::max(most, detail::bit_cast<std::int32_t>(samples[i]) & INT32_MAX);
  return detail::bit_cast<float>(most);
}

/// Scales the samples so that `peak` becomes `wanted`. Silence stays as it is.
void scale(float* samples, std::int64_t count, float peak, float wanted) {
  for (std::int64_t i = 0; peak > 0 && i < count; ++i) samples[i] = samples[i] / peak * wanted;
}

/// Reads and discards `count` samples, and returns their peak.
float skip_samples(Samples& samples, std::int64_t count) {
  std::vector<float> block(std::min(count, Samples::block));
  float peak = 0;
  for (; count > 0; count -= Samples::block) {
    const std::int64_t part = std::min(count, Samples::block);
    samples.read(block.data(), part);
    peak = std::max(peak, peak_of(block.data(), part));
  }
  return peak;
}

}  // namespace

AudioInfo audio_info(const AudioSource& source) { return AudioFile(source).info(); }

std::vector<float> read_audio(const AudioSource& source, const AudioOptions& options) {
  Samples samples(source, options);
  // The vector grows only as samples arrive, since a compressed file's header may overstate them.
  std::vector<float> all;
  for (std::int64_t done = 0, end = 0; done < samples.size(); done = end) {
    end = std::min(samples.size(), std::max<std::int64_t>(4 * done, 1 << 20));
    all.resize(end);
    samples.read(&all[done], end - done);
  }
  if (options.peak)
    scale(all.data(), samples.size(), peak_of(all.data(), samples.size()), *options.peak);
  return all;
}

std::int64_t read_audio(const AudioSource& source, const AudioOptions& options, std::int64_t first,
                        HostView<float, 1> to) {
  const detail::Check check("read_audio");
  check.output("to", to, to.shape());
  check.that(to.is_contiguous(), "to must be contiguous");
  check.that(first >= 0, "first is ", first, ", but must not be negative");
  Samples samples(source, options);
  if (to.size() > samples.size() - first) {
    detail::fail<detail::AudioError>("read_audio", source.path, " has ", samples.size(),
                                     " samples, and not ", to.size(), " from ", first, " on");
  }

  const float before = !options.peak && samples.jump_to(first) ? 0 : skip_samples(samples, first);
  samples.read(to.data(), to.size());
  if (options.peak) {
    const float after = skip_samples(samples, samples.size() - first - to.size());
    scale(to.data(), to.size(), std::max({before, peak_of(to.data(), to.size()), after}),
          *options.peak);
  }
  return samples.size();
}

}  // namespace fasttts
