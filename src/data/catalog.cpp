#include "data/catalog.hpp"

#include <atomic>
#include <cmath>
#include <future>
#include <map>
#include <set>
#include <sstream>

#include "data/audio_file.hpp"
#include "data/formats.hpp"

namespace fasttts::detail {
namespace {

constexpr Check check("Loader");

PlanOptions budgets_of(const LoaderOptions& options) {
  return {std::llround(options.batch_seconds * options.sample_rate),
          options.batch_tokens,
          options.world_size,
          options.bucket_width,
          options.shapes,
          options.shuffle};
}

/// Checks the options before any file is opened.
const LoaderOptions& checked(const LoaderOptions& options, std::size_t clips, std::size_t tokens) {
  check.range("sample_rate", options.sample_rate, min_sample_rate, max_sample_rate);
  check.range("batch_seconds", options.batch_seconds, 1e-3, 1e6);
  check.range("world_size", options.world_size, 1, 1 << 20);
  check.range("rank", options.rank, 0, options.world_size - 1);
  check.range("min_seconds", options.min_seconds, 0, 1e6);
  if (options.max_seconds)
    check.range("max_seconds", *options.max_seconds, options.min_seconds, HUGE_VAL);
  check.range("crop_samples", options.crop_samples, 0, budgets_of(options).batch_samples);
  if (options.peak)
    check.that(*options.peak > 0 && std::isfinite(*options.peak), "peak is ", *options.peak,
               ", but must be above 0");
  check.range("threads", options.threads, 1, 256);
  check.range("cache_bytes", options.cache_bytes, 0, INT64_MAX);
  check.that(tokens == clips || (tokens == 0 && options.batch_tokens == 0), "there are ", clips,
             " clips, but tokens for ", tokens);
  [[maybe_unused]] const BatchPlan empty_plan({}, {}, budgets_of(options));
  return options;
}

std::vector<AudioSource> sources_of(const std::vector<Clip>& clips) {
  std::vector<AudioSource> sources(clips.size());
  std::transform(clips.begin(), clips.end(), sources.begin(),
                 [](const Clip& clip) { return clip.audio; });
  return sources;
}

/// It fills in `names` if they are needed and were not given.
std::vector<std::int64_t> speaker_ids_of(const std::vector<Clip>& clips,
                                         std::vector<std::string>& names) {
  std::set<std::string> present;
  for (const Clip& clip : clips) present.insert(clip.speaker);
  const auto is_id = [](const std::string& name) { return is_number(name) && name.size() <= 18; };
  const bool are_numbers =
      names.empty() && std::any_of(present.begin(), present.end(), is_id) &&
      std::all_of(present.begin(), present.end(),
                  [&](const std::string& name) { return name.empty() || is_id(name); });
  if (names.empty() && !are_numbers) names.assign(present.begin(), present.end());

  std::map<std::string, std::int64_t> ids;
  for (const std::string& name : names)
    check.that(ids.emplace(name, ids.size()).second, "speakers has \"", name, "\" twice");
  for (const std::string& name : present) {
    if (are_numbers) ids[name] = name.empty() ? -1 : std::stoll(name);
    check.that(ids.count(name) > 0, "speakers lacks \"", name, "\", whom the corpus has");
  }
  std::vector<std::int64_t> all(clips.size());
  std::transform(clips.begin(), clips.end(), all.begin(),
                 [&](const Clip& clip) { return ids[clip.speaker]; });
  return all;
}

}  // namespace

Catalog::Catalog(const std::vector<Clip>& clips, const LoaderOptions& given,
                 std::vector<std::vector<std::int64_t>> ids)
    : options(checked(given, clips.size(), ids.size())),
      sources(sources_of(clips)),
      tokens(std::move(ids)),
      speaker_ids(speaker_ids_of(clips, options.speakers)),
      samples(clips.size()),
      plan(planned()) {}

/// Clips are claimed in order, so the first bad one is found even if the threads stop early.
void Catalog::read_headers() {
  std::atomic<std::size_t> claimed{0};
  const auto work = [&] {
    std::vector<LeftOut> bad;
    for (std::size_t clip = claimed++; clip < sources.size(); clip = claimed++) {
      try {
        const AudioFile file(sources[clip]);
        samples[clip] = file.info().samples_at(options.sample_rate);
        if (samples[clip] == 0) file.refuse("is too short for one sample");
      } catch (const AudioError& error) {
        bad.push_back({static_cast<std::int64_t>(clip), error.reason()});
        if (options.on_error == OnError::stop) claimed = sources.size();
      }
    }
    return bad;
  };
  std::vector<std::future<std::vector<LeftOut>>> shares(options.threads);
  for (auto& share : shares) share = std::async(std::launch::async, work);
  for (auto& share : shares) {
    for (LeftOut& bad : share.get()) skipped.push_back(std::move(bad));
  }
  std::sort(skipped.begin(), skipped.end(),
            [](const LeftOut& a, const LeftOut& b) { return a.clip < b.clip; });
  if (options.on_error == OnError::stop && !skipped.empty()) fail("Loader", skipped[0].reason);
}

void Catalog::exclude(const PlanOptions& budgets) {
  for (std::int64_t clip = 0; clip < static_cast<std::int64_t>(samples.size()); ++clip) {
    if (samples[clip] == 0) continue;
    const double seconds = static_cast<double>(samples[clip]) / options.sample_rate;
    const char* limit = seconds < options.min_seconds                      ? "under min_seconds"
                        : seconds > options.max_seconds.value_or(HUGE_VAL) ? "over max_seconds"
                        : length_of(clip) > budgets.batch_samples          ? "over batch_seconds"
                        : budgets.batch_tokens > 0 && tokens_of(clip) > budgets.batch_tokens
                            ? "over batch_tokens"
                            : nullptr;
    if (limit == nullptr) continue;
    std::ostringstream reason;
    reason << sources[clip].path << " has " << seconds << " s";
    if (!tokens.empty()) reason << " and " << tokens_of(clip) << " tokens";
    excluded.push_back({clip, reason.str() + ", which is " + limit});
    samples[clip] = 0;
  }
}

BatchPlan Catalog::planned() {
  read_headers();
  exclude(budgets_of(options));
  std::vector<std::int64_t> lengths(samples.size());
  std::vector<std::int64_t> counts(samples.size());
  for (std::size_t clip = 0; clip < samples.size(); ++clip) {
    lengths[clip] = length_of(static_cast<std::int64_t>(clip));
    counts[clip] = tokens_of(static_cast<std::int64_t>(clip));
  }
  BatchPlan made(lengths, counts, budgets_of(options));
  const std::vector<LeftOut>& causes = excluded.empty() ? skipped : excluded;
  check.that(made.steps() > 0, "no clip is usable",
             causes.empty() ? "" : ". For one, " + causes[0].reason);
  return made;
}

}  // namespace fasttts::detail
