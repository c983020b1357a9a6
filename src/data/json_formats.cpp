// Lists with a JSON object on each line: NeMo's, Hugging Face's and Lhotse's.
#include <cmath>
#include <nlohmann/json.hpp>

#include "data/formats.hpp"

namespace fasttts::detail {
namespace {

using nlohmann::json;

/// Python writes NaN and Infinity, which JSON lacks. Each becomes this object.
constexpr std::string_view not_finite = R"({"not finite":true})";

std::string as_strict_json(std::string_view line) {
  std::string strict;
  for (bool is_quoted = false; !line.empty();) {
    std::size_t length = is_quoted && line[0] == '\\' ? 2 : 1;
    std::string_view piece = line.substr(0, length);
    is_quoted = is_quoted != (line[0] == '"');
    for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
      if (is_quoted || line.substr(0, word.size()) != word) continue;
      length = word.size();
      piece = not_finite;
    }
    strict += piece;
    line.remove_prefix(std::min(length, line.size()));
  }
  return strict;
}

json parsed(const std::string& line) {
  json row = json::parse(line, nullptr, false);
  if (row.is_discarded()) row = json::parse(as_strict_json(line), nullptr, false);
  if (row.is_discarded())
    throw BadRow("it is not a whole JSON object, or has a number that is too large");
  if (!row.is_object())
    throw BadRow(std::string("it is a JSON ") + row.type_name() + ", not an object");
  return row;
}

/// A key in another letter case serves only if no key is spelled exactly so.
json::const_iterator find_key(const json& row, const std::string& name) {
  auto found = row.find(name);
  if (found != row.end() || !row.is_object()) return found;
  for (found = row.begin(); found != row.end(); ++found)
    if (found.key().size() == name.size() && lowered(found.key()) == lowered(name)) break;
  return found;
}

/// The first of these members that is neither null nor empty, or else null.
const json& member(const json& row, const std::vector<std::string>& names) {
  static const json absent;
  for (const std::string& name : names) {
    const auto found = find_key(row, name);
    if (found == row.end() || found->empty()) continue;
    if (found->is_string() && trimmed(found->get_ref<const std::string&>()).empty()) continue;
    if (found->contains("not finite")) throw BadRow(name + " is NaN or infinite");
    return *found;
  }
  return absent;
}

std::string text_of(const json& row, const std::vector<std::string>& names) {
  const json& value = member(row, names);
  if (value.is_null()) return "";
  if (!value.is_string())
    throw BadRow(names.back() + " is " + value.type_name() + ", not a string");
  return std::string(trimmed(value.get_ref<const std::string&>()));
}

/// A name that may be written as a number.
std::string label_of(const json& row, const std::vector<std::string>& names) {
  const json& value = member(row, names);
  return value.is_number() ? value.dump() : text_of(row, names);
}

std::optional<double> seconds_in(const json& row, const std::vector<std::string>& names) {
  const json& value = member(row, names);
  if (value.is_null()) return {};
  if (!value.is_number() || value.get<double>() < 0)
    throw BadRow(names.back() + " must be a number of seconds, and not negative");
  return value.get<double>();
}

json channels_of(const json& row) {
  const json& channel = member(row, {"channel"});
  return channel.is_number() ? json::array({channel}) : channel;
}

/// The file that holds a cut's channels, all of which will be mixed down.
std::string source_of(const json& cut) {
  const json& recording = member(cut, {"recording"});
  if (recording.is_null()) throw BadRow("it has no recording, and features are not read");
  for (const json& transform : member(recording, {"transforms"})) {
    if (const std::string name = text_of(transform, {"name"}); name != "Resample")
      throw BadRow("its recording has the transform " + name + ": save the cuts' audio first");
  }
  const json channels = channels_of(cut);
  for (const json& source : member(recording, {"sources"})) {
    if (!channels.is_null() && member(source, {"channels"}) != channels) continue;
    if (text_of(source, {"type"}) != "file")
      throw BadRow("its audio is not a file, and commands are never run: save the cuts' audio");
    return text_of(source, {"source"});
  }
  throw BadRow("no file holds just its channels: save the cuts' audio first");
}

constexpr double rounding = 2e-3;  // Lhotse allows a supervision to stick out by about this.

double start_of(const json& supervision) {
  const json& start = member(supervision, {"start"});
  if (!start.is_number()) return seconds_in(supervision, {"start"}).value_or(0);
  if (start.get<double>() < -rounding)
    throw BadRow("a supervision starts before the cut, so a part of its text is not heard");
  return std::max(start.get<double>(), 0.0);
}

/// A cut with one supervision is one clip. One with several is a clip for each.
Clips clips_of_cut(const json& cut) {
  if (cut.contains("sources") || cut.contains("recording_id"))
    throw BadRow("it is a recording or a supervision, not a cut: use CutSet.from_manifests");
  const std::string type = text_of(cut, {"type"});
  if (type != "MonoCut" && type != "MultiCut" && type != "Cut" && !cut.contains("recording"))
    throw BadRow("it is not a cut of one recording" + (type.empty() ? "" : ", but a " + type));
  Clip whole = clip_of(source_of(cut));
  whole.id = label_of(cut, {"id"});
  whole.audio.offset = seconds_in(cut, {"start"}).value_or(0);
  whole.audio.duration = seconds_in(cut, {"duration"});

  const json& supervisions = member(cut, {"supervisions"});
  if (!supervisions.is_null() && !supervisions.is_array())
    throw BadRow("its supervisions are not a list");
  Clips clips(std::max<std::size_t>(supervisions.size(), 1), whole);
  auto clip = clips.begin();
  for (const json& supervision : supervisions) {
    if (channels_of(supervision) != channels_of(supervisions.front()))
      throw BadRow(
          "its supervisions are on different channels, but channels are always mixed down");
    const double start = start_of(supervision);
    const std::optional<double> duration = seconds_in(supervision, {"duration"});
    if (start + duration.value_or(0) > whole.audio.duration.value_or(HUGE_VAL) + rounding)
      throw BadRow("a supervision ends after the cut, so a part of its text is not heard");
    if (clips.size() > 1) {
      clip->id = label_of(supervision, {"id"});
      clip->audio = {whole.audio.path, whole.audio.offset + start, duration};
    }
    clip->text = text_of(member(supervision, {"custom"}), {"normalized_text"});
    if (clip->text.empty()) clip->text = text_of(supervision, {"text"});
    clip->speaker = label_of(supervision, {"speaker"});
    clip->language = label_of(supervision, {"language"});
    ++clip;
  }
  return clips;
}

}  // namespace

bool is_json(const ListFile& list) {
  if (list.lines().empty()) return false;
  const std::string& first = list.lines()[0].text;
  if (first == "[" || first.rfind("[{", 0) == 0)
    list.refuse(" is a JSON array, but must have one JSON object on each line");
  return first[0] == '{' || list.most_lines([](std::string_view line) { return line[0] == '{'; });
}

Clips read_json(const ListFile& list, const Names& names) {
  const bool reads_times = names.are_required || !names(Field::offset).empty();
  UnreadTimes times;
  Clips clips;
  list.for_each_row([&](const Line& line) {
    const json row = parsed(line.text);
    for (const std::vector<std::string>& choices : names) {
      if (names.are_required && !choices.empty() && member(row, choices).is_null())
        throw BadRow("it has no " + choices[0]);
    }
    const std::string id = label_of(row, names(Field::id));
    Clip clip = clip_of(names(Field::path).empty() ? id : text_of(row, names(Field::path)),
                        text_of(row, names(Field::text)), label_of(row, names(Field::speaker)),
                        label_of(row, names(Field::language)));
    clip.id = id;
    if (clip.audio.path.empty()) throw BadRow("it has no " + names(Field::path)[0]);
    if (clip.text.empty() && !names(Field::text).empty()) throw BadRow("it has no text");
    if (!reads_times) {
      if (const json& start = member(row, UnreadTimes::names());
          start.is_primitive() && !start.is_null())
        times.check(list, clip.audio.path, start.dump());
    }
    // With no offset, the duration only describes the file, and is often rounded.
    if (const std::optional<double> offset = seconds_in(row, names(Field::offset))) {
      clip.audio.offset = *offset;
      clip.audio.duration = seconds_in(row, names(Field::duration));
      if (clip.audio.duration == 0.0) clip.audio.duration.reset();  // NeMo reads to the end.
    }
    clips.push_back(std::move(clip));
  });
  return clips;
}

Clips read_lhotse(const ListFile& list) {
  Clips clips;
  list.for_each_row([&](const Line& line) {
    for (Clip& clip : clips_of_cut(parsed(line.text))) clips.push_back(std::move(clip));
  });
  // Cuts for a vocoder have no texts at all.
  const auto lacks_text = [](const Clip& clip) { return clip.text.empty(); };
  const std::size_t count = std::count_if(clips.begin(), clips.end(), lacks_text);
  if (count > 0 && count < clips.size()) {
    list.warn(" has " + std::to_string(count) + " clips with an empty text, such as " +
              std::find_if(clips.begin(), clips.end(), lacks_text)->id);
  }
  return clips;
}

}  // namespace fasttts::detail
