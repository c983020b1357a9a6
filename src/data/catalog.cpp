#include "data/catalog.hpp"

#include <atomic>
#include <cmath>
#include <future>
#include <sstream>
#include <unordered_set>

#include "data/audio_file.hpp"
#include "data/speakers.hpp"
#include "fasttts/data/detail/progress.hpp"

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
  check.that(options.weights.empty() || options.weights.size() == clips, "there are ", clips,
             " clips, but weights for ", options.weights.size());
  if (options.trim) trim_silence({}, *options.trim);
  [[maybe_unused]] const BatchPlan empty_plan({}, {}, budgets_of(options));
  return options;
}

std::vector<AudioSource> sources_of(const std::vector<Clip>& clips) {
  std::vector<AudioSource> sources(clips.size());
  std::transform(clips.begin(), clips.end(), sources.begin(),
                 [](const Clip& clip) { return clip.audio; });
  return sources;
}

/// The headers' threads throw this to stop, when the caller's thread has been interrupted.
struct Abandoned : std::exception {};

}  // namespace

Catalog::Catalog(const std::vector<Clip>& clips, const LoaderOptions& given,
                 std::vector<std::vector<std::int64_t>> ids)
    : options(checked(given, clips.size(), ids.size())),
      sources(sources_of(clips)),
      tokens(std::move(ids)),
      trimmed(options.trim ? clips.size() : 0),
      samples(clips.size()),
      plan(planned(clips)) {}

void Catalog::measure(std::size_t clip) {
  const AudioSource& source = sources[clip];
  if (options.trim) {
    const std::vector<float> all = read_audio(source, {options.sample_rate, options.peak});
    const auto size = static_cast<std::int64_t>(all.size());
    const auto [first, end] = trim_silence({all.data(), {size}}, *options.trim);
    trimmed[clip] = {first, size};
    samples[clip] = end - first;
  } else {
    samples[clip] = audio_info(source).samples_at(options.sample_rate);
  }
  if (samples[clip] == 0) fail<AudioError>("Loader", source.path, " is too short for one sample");
}

/// Clips are claimed in order, so the first bad one is found even if the threads stop early.
void Catalog::measure_all() {
  std::atomic<std::size_t> claimed{0};
  std::atomic<bool> is_abandoned{false};
  const auto work = [&] {
    const ProgressWatcher watcher([&](const Progress& /*within_a_clip*/) {
      if (is_abandoned) throw Abandoned();
    });
    std::vector<LeftOut> bad;
    for (std::size_t clip = claimed++; clip < sources.size(); clip = claimed++) {
      try {
        measure(clip);
      } catch (const AudioError& error) {
        bad.push_back({static_cast<std::int64_t>(clip), error.reason()});
        if (options.on_error == OnError::stop) claimed = sources.size();
      }
    }
    return bad;
  };
  const auto total = static_cast<std::int64_t>(sources.size());
  std::vector<std::future<std::vector<LeftOut>>> shares(options.threads);
  try {
    for (auto& share : shares) share = std::async(std::launch::async, work);
    for (auto& share : shares) {
      while (share.wait_for(ProgressWatcher::interval) != std::future_status::ready)
        ProgressWatcher::report(
            {"clips", std::min(static_cast<std::int64_t>(claimed), total), total});
      for (LeftOut& bad : share.get()) skipped.push_back(std::move(bad));
    }
  } catch (...) {
    claimed = sources.size();
    is_abandoned = true;
    throw;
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

BatchPlan Catalog::planned(const std::vector<Clip>& clips) {
  measure_all();
  speaker_ids = speaker_ids_of(clips, samples, options.speakers);
  exclude(budgets_of(options));
  std::vector<std::int64_t> lengths(samples.size());
  std::vector<std::int64_t> counts(samples.size());
  for (std::size_t clip = 0; clip < samples.size(); ++clip) {
    lengths[clip] = length_of(static_cast<std::int64_t>(clip));
    counts[clip] = tokens_of(static_cast<std::int64_t>(clip));
  }
  BatchPlan made(lengths, counts, budgets_of(options), weights_of(clips, samples, options));
  const std::vector<LeftOut>& causes = excluded.empty() ? skipped : excluded;
  check.that(made.steps() > 0, "no clip is usable",
             causes.empty() ? (clips.empty() ? "" : ", since every weight is 0")
                            : ". For one, " + causes[0].reason);
  return made;
}

std::int64_t Catalog::fingerprint() const {
  // The plan sees only the lengths after cropping. If those all differ, they identify the clips.
  std::unordered_set<std::int64_t> lengths;
  const auto is_identified = [&](std::int64_t size) {
    return size == 0 || lengths.insert(size).second;
  };
  if (options.crop_samples == 0 && std::all_of(samples.begin(), samples.end(), is_identified))
    return plan.fingerprint();

  // The folder that the clips share is left out, so that a corpus can be moved.
  std::string_view shared = sources[0].path;
  for (const AudioSource& source : sources) {
    const auto end =
        std::mismatch(shared.begin(), shared.end(), source.path.begin(), source.path.end());
    shared = shared.substr(0, end.first - shared.begin());
  }
  auto hash = static_cast<std::uint64_t>(plan.fingerprint());
  const auto add = [&](std::uint64_t value) {
    hash = (hash ^ value) * 0x9E3779B97F4A7C15;
    hash ^= hash >> 32;
  };
  for (std::size_t clip = 0; clip < sources.size(); ++clip) {
    if (samples[clip] == 0) continue;
    for (const unsigned char byte : sources[clip].path.substr(shared.rfind('/') + 1)) add(byte);
    add(std::llround(sources[clip].offset * 1e3));
    add(samples[clip]);
  }
  return static_cast<std::int64_t>(hash >> 1);
}

}  // namespace fasttts::detail
