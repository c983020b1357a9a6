#include "data/speakers.hpp"

#include <map>
#include <set>

#include "data/formats.hpp"

namespace fasttts::detail {
namespace {

constexpr Check check("Loader");

/// Numbering the speakers in the order of their names would change every one that is a number.
bool are_numbers(const std::set<std::string>& present) {
  std::size_t numbers = 0;
  std::vector<std::string> names;
  for (const std::string& speaker : present) {
    if (whole_number(speaker)) {
      ++numbers;
    } else if (!speaker.empty()) {
      names.push_back(speaker);
    }
  }
  if (!names.empty() && numbers > names.size()) {
    fail("Loader", "most speakers are numbers, but \"", names[0],
         "\" is not. Correct it, or give speakers, in the order of their ids");
  }
  return numbers > 0 && names.empty();
}

}  // namespace

std::vector<std::int64_t> speaker_ids_of(const std::vector<Clip>& clips,
                                         const std::vector<std::int64_t>& samples,
                                         std::vector<std::string>& names) {
  std::set<std::string> present;
  for (std::size_t clip = 0; clip < clips.size(); ++clip)
    if (samples[clip] > 0) present.insert(clips[clip].speaker);
  const bool is_numbered = names.empty() && are_numbers(present);
  if (names.empty() && !is_numbered) names.assign(present.begin(), present.end());

  std::map<std::string, std::int64_t> ids;
  for (const std::string& name : names)
    check.that(ids.emplace(name, ids.size()).second, "speakers has \"", name, "\" twice");
  for (const std::string& name : present) {
    if (is_numbered) ids[name] = whole_number(name).value_or(-1);
    check.that(ids.count(name) > 0, "speakers lacks \"", name, "\", whom the corpus has");
  }
  std::vector<std::int64_t> all(clips.size());
  std::transform(clips.begin(), clips.end(), all.begin(),
                 [&](const Clip& clip) { return ids[clip.speaker]; });
  return all;
}

std::vector<double> weights_of(const std::vector<Clip>& clips,
                               const std::vector<std::int64_t>& samples,
                               const LoaderOptions& options) {
  std::vector<double> weights = options.weights;
  if (!options.balance_speakers && !options.balance_languages) return weights;
  weights.resize(clips.size(), 1);
  const auto is_used = [&](std::size_t clip) { return samples[clip] > 0 && weights[clip] > 0; };
  // These are the clips of each speaker of each language. What is not balanced is one group.
  std::map<std::string, std::map<std::string, double>> counts;
  const auto speakers_beside = [&](const Clip& clip) -> auto& {
    return counts[options.balance_languages ? clip.language : ""];
  };
  const auto count_for = [&](const Clip& clip) -> double& {
    return speakers_beside(clip)[options.balance_speakers ? clip.speaker : ""];
  };
  for (std::size_t clip = 0; clip < clips.size(); ++clip)
    if (is_used(clip)) ++count_for(clips[clip]);
  for (std::size_t clip = 0; clip < clips.size(); ++clip) {
    if (!is_used(clip)) continue;
    weights[clip] /=
        count_for(clips[clip]) * static_cast<double>(speakers_beside(clips[clip]).size());
  }

  const auto has_any = [&](std::string Clip::*label) {
    return std::any_of(clips.begin(), clips.end(),
                       [&](const Clip& clip) { return !(clip.*label).empty(); });
  };
  check.that(!options.balance_speakers || has_any(&Clip::speaker),
             "speakers cannot be balanced, since no clip has one");
  check.that(!options.balance_languages || has_any(&Clip::language),
             "languages cannot be balanced, since no clip has one");
  return weights;
}

}  // namespace fasttts::detail
