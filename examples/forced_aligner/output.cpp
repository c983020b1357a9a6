#include "forced_aligner/output.hpp"

#include <cmath>
#include <nlohmann/json.hpp>
#include <sstream>

namespace aligner {
namespace {

double rounded(double value) { return std::round(value * 1e4) / 1e4; }

/// Frame f is centred on sample f * hop_length, so it starts half a hop earlier.
double start_of(int frame, const Clip& clip) {
  if (frame == clip.frames()) return rounded(clip.seconds);
  return frame == 0 ? 0 : rounded((frame - 0.5) * frame_seconds);
}

Interval interval_of(int token, const Clip& clip) {
  const Span span = clip.spans[token];
  return {clip.text.tokens[token].text, start_of(span.start, clip), start_of(span.end, clip)};
}

/// Praat's only escape is to double a quotation mark, and it cannot read a null character.
std::string praat_string(const std::string& text) {
  std::string result = "\"";
  for (const char byte : text) result.append(byte == '"' ? 2 : 1, byte == '\0' ? ' ' : byte);
  return result + '"';
}

/// A tier must cover the clip, so silence gets intervals with no text.
void write_tier(std::ostream& out, int number, const char* name,
                const std::vector<Interval>& labelled, double seconds) {
  std::vector<Interval> all;
  const auto fill_to = [&](double time) {
    const double last = all.empty() ? 0 : all.back().end;
    if (time > last) all.push_back({"", last, time});
  };
  for (const Interval& interval : labelled) {
    fill_to(interval.start);
    all.push_back(interval);
  }
  fill_to(seconds);

  out << "    item [" << number << "]:\n"
      << "        class = \"IntervalTier\"\n"
      << "        name = \"" << name << "\"\n"
      << "        xmin = 0\n"
      << "        xmax = " << seconds << "\n"
      << "        intervals: size = " << all.size() << "\n";
  for (std::size_t i = 0; i < all.size(); ++i) {
    out << "        intervals [" << i + 1 << "]:\n"
        << "            xmin = " << all[i].start << "\n"
        << "            xmax = " << all[i].end << "\n"
        << "            text = " << praat_string(all[i].text) << "\n";
  }
}

}  // namespace

std::vector<Interval> words_of(const Clip& clip) {
  std::vector<Interval> words;
  for (int token = 0; token < clip.tokens(); ++token) {
    const int word = clip.text.tokens[token].word;
    if (word == no_word) continue;
    const Interval part = interval_of(token, clip);
    if (word == static_cast<int>(words.size()))
      words.push_back({clip.text.words[word], part.start, 0});
    words.back().end = part.end;
  }
  return words;
}

std::string durations_jsonl(const std::vector<Clip>& clips) {
  using Json = nlohmann::ordered_json;
  std::string lines;
  for (const Clip& clip : clips) {
    Json tokens = Json::array();
    for (const Token& token : clip.text.tokens) tokens.push_back(token.text);
    Json words = Json::array();
    for (const Interval& word : words_of(clip))
      words.push_back({{"word", word.text}, {"start", word.start}, {"end", word.end}});
    Json row{{"id", clip.id},
             {"tokens", std::move(tokens)},
             {"durations", clip.durations},
             {"words", std::move(words)},
             {"score", rounded(clip.score)}};
    if (!clip.warning.empty()) row["warning"] = clip.warning;
    lines += row.dump() + "\n";
  }
  return lines;
}

std::string textgrid(const Clip& clip) {
  std::vector<Interval> tokens;
  for (int token = 0; token < clip.tokens(); ++token) {
    if (clip.text.tokens[token].word != no_word) tokens.push_back(interval_of(token, clip));
  }
  const double seconds = rounded(clip.seconds);
  std::ostringstream out;
  out.precision(10);
  out << "File type = \"ooTextFile\"\nObject class = \"TextGrid\"\n\n"
      << "xmin = 0\nxmax = " << seconds << "\ntiers? <exists>\nsize = 2\nitem []:\n";
  write_tier(out, 1, "words", words_of(clip), seconds);
  write_tier(out, 2, clip.text.spelling == Spelling::phonemes ? "phones" : "characters", tokens,
             seconds);
  return out.str();
}

}  // namespace aligner
