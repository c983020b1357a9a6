// Delimited lists whose header names their columns.
#include "data/formats.hpp"

namespace fasttts::detail {
namespace {

/// Letter case makes no difference, and a space is the same as an underscore.
std::string plain_name(std::string_view name) {
  std::string plain = lowered(name);
  std::replace(plain.begin(), plain.end(), ' ', '_');
  return plain;
}

struct Header {
  std::size_t line;  ///< An index of the list's lines
  Dialect dialect;
  std::vector<std::string> names;

  Header(const ListFile& list, std::size_t index) : line(index), dialect{'|', Quotes::always} {
    const std::string& text = list.lines()[index].text;
    if (const std::size_t found = text.find_first_of(Dialect::separators); found != text.npos)
      dialect.separator = text[found];
    for (const std::string& name : dialect.split(text).fields) names.push_back(plain_name(name));
  }

  /// The column with the first of these names that occurs. There is none if it occurs twice.
  std::optional<std::size_t> place_of(const std::vector<std::string>& choices) const {
    for (const std::string& choice : choices) {
      const auto found = std::find(names.begin(), names.end(), plain_name(choice));
      if (found == names.end()) continue;
      if (std::count(found, names.end(), *found) > 1) return {};
      return found - names.begin();
    }
    return {};
  }

  bool fits(const Names& known) const {
    const bool has_audio = place_of(known(Field::path)) || place_of(known(Field::id));
    return has_audio && (known(Field::text).empty() || place_of(known(Field::text)));
  }
};

/// Only titles may lie above the header, and so no line that names an audio file.
std::optional<Header> find_header(const ListFile& list, const Names& names) {
  constexpr std::size_t max_titles = 20;
  std::size_t widest = 0;
  for (std::size_t index = 0; index < std::min(list.lines().size(), max_titles + 1); ++index) {
    Header header(list, index);
    if (header.fits(names)) return header.names.size() >= widest ? header : std::optional<Header>();
    if (std::any_of(header.names.begin(), header.names.end(), has_audio_extension)) break;
    if (header.dialect.separator == '|') widest = std::max(widest, header.names.size() + 1);
  }
  return {};
}

std::string any_of(const std::vector<std::string>& names) {
  std::string all;
  for (const std::string& name : names) all += (all.empty() ? "" : " or ") + name;
  return all;
}

}  // namespace

Names names_for(std::string_view format) {
  Names names;
  const auto add = [&](Field field, std::initializer_list<std::string> more) {
    names(field).insert(names(field).end(), more);
  };
  if (format == "coqui" || format == "common_voice") {
    const bool is_coqui = format == "coqui";
    add(Field::path, {is_coqui ? "audio_file" : "path"});
    add(Field::text, {is_coqui ? "text" : "sentence"});
    add(Field::speaker, {is_coqui ? "speaker_name" : "client_id"});
    add(Field::language, {is_coqui ? "language" : "locale"});
    return names;
  }
  add(Field::text, {"normalized_text", "text_normalized"});
  add(Field::speaker, {"speaker"});
  add(Field::language, {"language", "lang"});
  if (format == "nemo") {
    add(Field::path, {"audio_filepath"});
    add(Field::text, {"text"});
    add(Field::offset, {"offset"});
    add(Field::duration, {"duration"});
    return names;
  }
  if (format == "kss" || format == "table") add(Field::text, {"expanded_script", "expanded"});
  add(Field::path, {"file_name"});
  add(Field::text, {"normalized_transcription", "normalized", "text", "transcription", "transcript",
                    "sentence"});
  add(Field::speaker, {"speaker_id", "speaker_name", "client_id"});
  add(Field::language, {"locale"});
  if (format == "audiofolder") return names;
  add(Field::id, {"id"});
  add(Field::path, {"path", "audio_path", "audio_file", "audio_filepath", "wav_path",
                    "wav_filename", "filepath", "filename", "file", "audio", "wav"});
  return names;
}

bool has_header(const ListFile& list, const Names& names) {
  return find_header(list, names).has_value();
}

Clips read_under_header(const ListFile& list, const Names& names, Quotes quotes) {
  if (list.lines().empty()) return {};
  const std::optional<Header> header = find_header(list, names);
  if (!header) {
    const auto& audio = names(names(Field::path).empty() ? Field::id : Field::path);
    list.refuse(":", list.lines()[0].number, ": the header must name ", any_of(audio),
                names(Field::text).empty() ? "" : " and ", any_of(names(Field::text)),
                ", once each");
  }
  Places places{};
  for (std::size_t field = 0; field < places.size(); ++field) {
    places[field] = header->place_of(names[field]);
    if (!places[field] && names.are_required && !names[field].empty())
      list.refuse(": the header must name ", any_of(names[field]), ", once");
  }
  // A bare "start" or "offset" might be in seconds or in samples, and must not be dropped.
  const auto start = names.are_required ? std::nullopt : header->place_of(UnreadTimes::names());
  if (start && !names(Field::id).empty())
    list.refuse(" has times, whose unit is not known: name its columns");

  const Dialect dialect{header->dialect.separator, quotes};
  const std::size_t audio = *places(places(Field::path) ? Field::path : Field::id);
  UnreadTimes times;
  Clips clips;
  const auto read = [&](const Line& line) {
    const Row row = dialect.split(line.text);
    if (!has_audio_extension(row[audio])) {  // Joined lists repeat the header.
      const Header later(list, &line - list.lines().data());
      if (later.names == header->names) return;
      if (later.fits(names))
        list.refuse(":", line.number, ": it is a second header, with other columns than the first");
    }
    if (row.size() > header->names.size()) {
      throw BadRow("it has " + std::to_string(row.size()) + " columns, but the header has " +
                   std::to_string(header->names.size()));
    }
    if (row.empty()) return;
    clips.push_back(clip_at(row, places));
    if (start) times.check(list, clips.back().audio.path, row[*start]);
  };
  list.for_each_row(read, header->line + 1);
  return clips;
}

}  // namespace fasttts::detail
