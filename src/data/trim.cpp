#include <algorithm>
#include <cmath>

#include "fasttts/core/detail/check.hpp"
#include "fasttts/data/audio.hpp"

namespace fasttts {

SampleRange trim_silence(HostView<const float, 1> samples, const TrimOptions& options) {
  const detail::Check check("trim_silence");
  check.input("samples", samples);
  check.that(options.top_db > 0, "top_db is ", options.top_db, ", but must be above 0");
  check.range("frame_length", options.frame_length, 1, 1 << 24);
  check.range("hop_length", options.hop_length, 1, 1 << 24);
  const auto [top_db, length, hop] = options;
  const std::int64_t size = samples.extent(0);

  // The energy of a frame is the difference between two running sums.
  struct RunningSum {
    HostView<const float, 1> samples;
    std::int64_t end = 0;
    double sum = 0;

    double up_to(std::int64_t sample) {
      for (; end < std::min(sample, samples.extent(0)); ++end)
        sum += static_cast<double>(samples(end)) * samples(end);
      return sum;
    }
  } before{samples}, through{samples};
  constexpr double least_power = 1e-10;
  std::vector<double> powers;
  for (std::int64_t start = -(length / 2); start + length <= size + length / 2; start += hop) {
    const double energy = through.up_to(start + length) - before.up_to(start);
    powers.push_back(std::max(least_power, energy / static_cast<double>(length)));
  }
  check.that(std::isfinite(through.up_to(size)), "a sample is NaN or infinite");
  if (powers.empty()) return {0, size};

  const double loudest = *std::max_element(powers.begin(), powers.end());
  const double threshold = loudest * std::pow(10, -top_db / 10);
  const auto is_sound = [&](double power) { return power > threshold || power == loudest; };
  const auto first = std::find_if(powers.begin(), powers.end(), is_sound);
  const auto end = std::find_if(powers.rbegin(), powers.rend(), is_sound).base();
  return {(first - powers.begin()) * hop, std::min(size, (end - powers.begin()) * hop)};
}

}  // namespace fasttts
