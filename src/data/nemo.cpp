// NeMo's manifest: a JSON object on each line.
#include <nlohmann/json.hpp>

#include "data/formats.hpp"

namespace fasttts::detail {
namespace {

using nlohmann::json;

/// Returns nullptr for a member that is absent or null.
const json* member(const json& row, const char* name) {
  const auto found = row.find(name);
  return found == row.end() || found->is_null() ? nullptr : &*found;
}

std::string text_of(const json& row, const char* name) {
  const json* value = member(row, name);
  if (value == nullptr) return "";
  if (!value->is_string())
    throw BadRow(std::string(name) + " is " + value->type_name() + ", not a string");
  return std::string(trimmed(value->get_ref<const std::string&>()));
}

std::optional<double> seconds_of(const json& row, const char* name) {
  const json* value = member(row, name);
  if (value == nullptr) return {};
  if (!value->is_number() || value->get<double>() < 0)
    throw BadRow(std::string(name) + " must be a number of seconds, and not negative");
  return value->get<double>();
}

json parsed(const std::string& line) {
  try {
    json row = json::parse(line);
    if (!row.is_object())
      throw BadRow(std::string("it is a JSON ") + row.type_name() + ", not an object");
    return row;
  } catch (const json::parse_error& error) {
    throw BadRow("it is not a whole JSON object: see byte " + std::to_string(error.byte));
  } catch (const json::out_of_range&) {
    throw BadRow("it has a number that is too large");
  }
}

}  // namespace

Clips read_nemo(const ListFile& list) {
  Clips clips;
  list.for_each_row([&](const Line& line) {
    const json row = parsed(line.text);
    Clip clip = clip_of(text_of(row, "audio_filepath"), text_of(row, "normalized_text"));
    if (clip.audio.path.empty()) throw BadRow("it has no audio_filepath");
    if (clip.text.empty()) clip.text = text_of(row, "text");
    if (clip.text.empty()) throw BadRow("it has no text");
    const json* speaker = member(row, "speaker");
    clip.speaker = speaker != nullptr && speaker->is_number_integer() ? speaker->dump()
                                                                      : text_of(row, "speaker");
    // With no offset, the duration only describes the file, and is often rounded.
    if (const std::optional<double> offset = seconds_of(row, "offset")) {
      clip.audio.offset = *offset;
      clip.audio.duration = seconds_of(row, "duration");
    }
    clips.push_back(std::move(clip));
  });
  return clips;
}

}  // namespace fasttts::detail
