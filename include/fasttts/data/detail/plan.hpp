// The definitions for <fasttts/data/plan.hpp>.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "fasttts/core/detail/check.hpp"
#include "fasttts/data/detail/permutation.hpp"
#include "fasttts/data/plan.hpp"

namespace fasttts {

inline BatchPlan::BatchPlan(const std::vector<std::int64_t>& samples,
                            const std::vector<std::int64_t>& tokens, const PlanOptions& options,
                            const std::vector<double>& weights)
    : options_(options) {
  const detail::Check check("BatchPlan");
  check.range("batch_samples", options.batch_samples, 1, std::int64_t{1} << 40);
  check.range("batch_tokens", options.batch_tokens, 0, std::int64_t{1} << 40);
  check.range("world_size", options.world_size, 1, 1 << 20);
  check.range("bucket_width", options.bucket_width, 0, 1);
  check.range("shapes", options.shapes, 0, 256);
  check.range("the number of clips", samples.size(), 0, INT32_MAX);
  check.that(tokens.size() == samples.size() || (tokens.empty() && options.batch_tokens == 0),
             "there are ", samples.size(), " clips, but tokens for ", tokens.size());
  check.that(weights.empty() || weights.size() == samples.size(), "there are ", samples.size(),
             " clips, but weights for ", weights.size());
  clips_.reserve(samples.size());
  for (std::int32_t index = 0; index < static_cast<std::int32_t>(samples.size()); ++index) {
    const std::int64_t text = tokens.empty() ? 0 : tokens[index];
    check.that(samples[index] >= 0 && text >= 0 && text <= INT32_MAX, "clip ", index, " has ",
               samples[index], " samples and ", text, " tokens");
    const double weight = weights.empty() ? 1 : weights[index];
    check.that(weight >= 0 && weight <= 1e290, "clip ", index, " has a weight of ", weight,
               ", but it must be finite and not negative");
    if (samples[index] == 0 || weight == 0 || samples[index] > options.batch_samples ||
        (options.batch_tokens > 0 && text > options.batch_tokens)) {
      excluded_.push_back(index);
    } else {
      clips_.push_back({samples[index], static_cast<std::int32_t>(text), index});
    }
  }
  std::sort(clips_.begin(), clips_.end(), [](const auto& a, const auto& b) {
    return a.samples != b.samples ? a.samples > b.samples : a.index < b.index;
  });
  if (!weights.empty()) {
    weighting_ = detail::Weighting(std::move(clips_), weights);
    clips_ = weighting_.rows();
  }
  buckets_ = detail::Bucketing(clips_, options).buckets();
  for (const detail::Bucket& bucket : buckets_) first_steps_.push_back(steps() + bucket.steps);
}

inline std::int64_t BatchPlan::repeats() const {
  return buckets_.empty() ? 0 : buckets_.back().places - buckets_.back().count;
}

inline std::vector<BatchShape> BatchPlan::shapes() const {
  std::vector<BatchShape> all;
  all.reserve(buckets_.size());
  for (const detail::Bucket& bucket : buckets_)
    all.push_back(
        {detail::ceil_div(bucket.places, batches_in(bucket)), bucket.samples, bucket.tokens});
  return all;
}

inline PlannedBatch BatchPlan::batch(Epoch epoch, std::int64_t step, int rank) const {
  const detail::Check check("BatchPlan::batch");
  check.range("the epoch", epoch.number, 0, INT32_MAX);
  check.range("step", step, 0, steps() - 1);
  check.range("rank", rank, 0, options_.world_size - 1);
  const auto shuffled = [&](std::int64_t index, std::int64_t size, std::int64_t name) {
    const detail::WordPair names{static_cast<std::uint32_t>(epoch.number),
                                 static_cast<std::uint32_t>(name)};
    return options_.shuffle
               ? detail::Permutation(size, detail::item_key(epoch.seed, 0), names)(index)
               : index;
  };
  step = shuffled(step, steps(), 0);
  const auto number =
      std::upper_bound(first_steps_.begin(), first_steps_.end(), step) - first_steps_.begin();
  const detail::Bucket& bucket = buckets_[number - 1];
  const std::int64_t batch = (step - first_steps_[number - 1]) * options_.world_size + rank;

  PlannedBatch planned;
  if (options_.shapes > 0) planned.shape = {0, bucket.samples, bucket.tokens};
  const std::int64_t end = (batch + 1) * bucket.places / batches_in(bucket);
  for (std::int64_t place = batch * bucket.places / batches_in(bucket); place < end; ++place) {
    const std::int64_t row = bucket.first + shuffled(place % bucket.count, bucket.count, number);
    const detail::SizedClip& clip =
        weighting_.empty() ? clips_[row] : weighting_.clip_at(row, epoch.seed, epoch.number);
    planned.clips.push_back(clip.index);
    planned.shape = {planned.shape.clips + 1, std::max(planned.shape.samples, clip.samples),
                     std::max<std::int64_t>(planned.shape.tokens, clip.tokens)};
    planned.repeats += place >= bucket.count ? 1 : 0;
  }
  return planned;
}

inline std::int64_t BatchPlan::fingerprint() const {
  detail::WordPair hash{static_cast<std::uint32_t>(options_.world_size),
                        options_.shuffle ? 1U : 0U};
  const auto add = [&hash](std::int64_t first, std::int64_t second) {
    const detail::WordQuad mixed =
        detail::philox({}, {hash.first, hash.second, static_cast<std::uint32_t>(first),
                            static_cast<std::uint32_t>(second)});
    hash = {mixed.x, mixed.y};
  };
  for (const detail::SizedClip& clip : clips_) add(clip.index, clip.samples);
  for (const std::uint64_t end : weighting_.ends())
    add(static_cast<std::int64_t>(end >> 32), static_cast<std::int64_t>(end));
  for (const detail::Bucket& bucket : buckets_) {
    add(bucket.count, bucket.steps);
    add(bucket.places, 0);
  }
  return std::int64_t{hash.first >> 1} << 32 | hash.second;
}

inline std::int64_t BatchPlan::batches_in(const detail::Bucket& bucket) const {
  return bucket.steps * options_.world_size;
}

}  // namespace fasttts
