// What a loader knows of its clips before it decodes any.
#pragma once

#include "fasttts/data/detail/loader.hpp"

namespace fasttts::detail {

struct Catalog {
  struct Trimmed {
    std::int64_t first;  ///< The first sample that is kept
    std::int64_t whole;  ///< The samples before trimming
  };

  LoaderOptions options;
  std::vector<AudioSource> sources;
  std::vector<std::vector<std::int64_t>> tokens;
  std::vector<std::int64_t> speaker_ids;
  std::vector<LeftOut> skipped;
  std::vector<LeftOut> excluded;
  std::vector<Trimmed> trimmed;       ///< It is empty if clips are not trimmed.
  std::vector<std::int64_t> samples;  ///< Of each clip, after trimming. 0 if it is left out.
  BatchPlan plan;

  /// Checks the options, reads the headers and makes the plan.
  Catalog(const std::vector<Clip>& clips, const LoaderOptions& given,
          std::vector<std::vector<std::int64_t>> ids);

  /// A hash of the plan, and of each clip's name and length. Stored loader states hold it.
  std::int64_t fingerprint() const;

  Trimmed trimming_of(std::int64_t clip) const {
    return trimmed.empty() ? Trimmed{0, samples[clip]} : trimmed[clip];
  }

  /// How many of a clip's samples a batch holds, after cropping.
  std::int64_t length_of(std::int64_t clip) const {
    return options.crop_samples > 0 ? std::min(samples[clip], options.crop_samples) : samples[clip];
  }
  std::int64_t tokens_of(std::int64_t clip) const {
    return tokens.empty() ? 0 : static_cast<std::int64_t>(tokens[clip].size());
  }

 private:
  void measure(std::size_t clip);
  void measure_all();
  void exclude(const PlanOptions& budgets);
  BatchPlan planned(const std::vector<Clip>& clips);
};

}  // namespace fasttts::detail
