// Lists with a clip on each line, whose columns are known by their places.
#include "data/columns.hpp"

namespace fasttts::detail {
namespace {

constexpr std::size_t none = SIZE_MAX;

/// One way in which a format lays out its rows.
struct Layout {
  std::string_view format;
  std::size_t width;
  const char* form;
  std::size_t text;
  std::size_t speaker = none;
  std::size_t language = none;
  bool ends_with_token_ids = false;

  Places places() const {
    Places found{};
    found(Field::path) = 0;
    found(Field::text) = text;
    if (speaker != none) found(Field::speaker) = speaker;
    if (language != none) found(Field::language) = language;
    return found;
  }
};

constexpr Layout layouts[] = {
    {"ljspeech", 2, "id|text", 1},
    {"ljspeech", 3, "id|raw|normalized", 2},
    {"vits", 2, "path|text", 1},
    {"vits", 3, "path|speaker|text", 2, 1},
    {"styletts2", 2, "path|text", 1},
    {"styletts2", 3, "path|text|speaker", 1, 2},
    {"piper", 2, "file|text", 1},
    {"piper", 3, "file|text|phoneme ids", 1, none, none, true},
    {"piper", 3, "file|speaker|text", 2, 1},
    {"piper", 4, "file|speaker|text|phoneme ids", 2, 1, none, true},
    {"gpt_sovits", 4, "path|speaker|language|text", 3, 1, 2},
    {"gpt_sovits", 7, "path|speaker|language|text|phones|tones|word2ph", 3, 1, 2},
    {"kss", 6, "path|script|expanded|decomposed|duration|translation", 2},
    {"kss", 5, "path|script|expanded|decomposed|duration", 2}};

const Layout* layout_of(std::string_view format, std::size_t width, bool ends_with_token_ids) {
  for (const Layout& layout : layouts) {
    if (layout.format == format && layout.width == width &&
        (ends_with_token_ids || !layout.ends_with_token_ids))
      return &layout;
  }
  return nullptr;
}

std::string forms_of(std::string_view format) {
  std::string forms;
  for (const Layout& layout : layouts)
    if (layout.format == format) forms += (forms.empty() ? "" : " or ") + std::string(layout.form);
  return forms;
}

/// KSS has three forms of each text, so only the duration shows that its columns have moved.
bool has_moved_duration(const Row& row) {
  const auto is_duration = [](std::string_view text) {
    return !text.empty() && text.find_first_not_of("0123456789.,") == text.npos;
  };
  return !is_duration(row[4]) && (is_duration(row[3]) || is_duration(row[5]));
}

/// Whether `text` holds something short, and `other` holds the texts.
bool are_swapped(const Column& text, const Column& other) {
  const bool is_longer = other.mean_bytes > 2 * text.mean_bytes;
  if (text.is_labels && !text.is_sentences)
    return other.is_phrases || (other.count >= 4 && !other.is_labels && is_longer);
  return other.is_sentences && (text.is_token_ids || (is_longer && !text.is_sentences));
}

/// Throws `Error` if the columns do not hold what the layout says. A row alone would not show that.
void check_contents(const ListFile& list, const Columns& columns, const Layout& layout) {
  const auto refuse = [&](const char* found, const char* expected, const std::string& advice) {
    list.refuse(" has ", found, " where the format ", layout.format, " has ", expected, ". ",
                advice, "Otherwise name its columns");
  };
  const Column text = columns[layout.text];
  if (text.is_files) refuse("names of files", "text", "Is it a list of features? ");
  if (layout.width == 2 && (text.is_labels || text.count < 2) && !text.is_sentences &&
      columns.most_rows([](const Row& row) { return row.ends_with_separator; }) && !text.is_phrases)
    refuse("speakers", "text", "Are the texts after them empty? ");
  if (layout.width == 3 && !layout.ends_with_token_ids &&
      are_swapped(text, columns[3 - layout.text])) {
    const char* other = layout.text == 1 ? "vits" : text.is_token_ids ? "piper" : "styletts2";
    refuse("speakers or numbers", "text", std::string("Is it in the format ") + other + "? ");
  }
  if (layout.language != none && !columns[layout.language].is_languages)
    refuse("no codes such as EN", "languages", "");
  if (layout.speaker == none) return;
  const Column speaker = columns[layout.speaker];
  if (speaker.is_files) refuse("names of files", "speakers", "Is it a list of features? ");
  if (speaker.is_token_ids) refuse("phoneme ids", "speakers", "Is it in the format piper? ");
  if (speaker.is_sentences && !speaker.is_labels) refuse("sentences", "speakers", "");
}

/// Naming the columns is how a user overrules `check_contents`, so this only warns.
void warn_of_contents(const ListFile& list, const Columns& columns, const Places& places) {
  const Column text = columns[places(Field::text).value_or(none)];
  const Column speaker = columns[places(Field::speaker).value_or(none)];
  if (text.is_files) list.warn(" has names of files in the column that is named text");
  if (speaker.is_sentences && !speaker.is_labels)
    list.warn(" has sentences in the column that is named speaker");
}

bool is_among(std::string_view name, const std::vector<std::string>& names) {
  return std::count(names.begin(), names.end(), lowered(name)) > 0;
}

std::string has_columns(const Row& row) {
  return "it has " + std::to_string(row.size()) + " columns, but ";
}

}  // namespace

Clip clip_at(const Row& row, const Places& places) {
  row.require_whole();
  const auto at = [&](Field field) { return row[places(field).value_or(none)]; };
  Clip clip = clip_of(at(places(Field::path) ? Field::path : Field::id), at(Field::text),
                      at(Field::speaker), at(Field::language));
  if (clip.audio.path.empty()) throw BadRow("it names no audio");
  if (places(Field::text) && clip.text.empty()) throw BadRow("its text is empty");
  clip.id = at(Field::id);
  if (!at(Field::offset).empty()) clip.audio.offset = seconds_of(at(Field::offset));
  if (places(Field::offset) && !at(Field::duration).empty())
    clip.audio.duration = seconds_of(at(Field::duration));
  if (clip.audio.offset < 0 || clip.audio.duration.value_or(1) <= 0)
    throw BadRow("it must start at 0 or later, and last for some time");
  return clip;
}

Clips read_columns(const ListFile& list, std::string_view format) {
  // Piper reads its list with Python's csv module. The other trainers only split their lines.
  const Columns columns(list, format == "piper" ? Quotes::always : Quotes::where_needed);
  const std::size_t usual = columns.width();
  const bool has_ids =
      usual > 2 && columns[usual - 1].is_token_ids && !columns[usual - 2].is_numbers;
  const Layout* usual_layout = layout_of(format, usual, has_ids);
  if (usual_layout != nullptr) check_contents(list, columns, *usual_layout);

  const std::vector<std::string> headings =
      columns[0].is_audio ? names_for(format)(Field::path) : std::vector<std::string>();
  Clips clips;
  list.for_each_row([&](const Line& line) {
    const Row row = columns.dialect().split(line.text);
    if (row.empty()) return;
    if (is_among(row[0], headings))
      throw BadRow("it is a header with no column of text that is known: name the columns");
    if (row.size() == 1) throw BadRow("it has no text, but rows are " + forms_of(format));
    const Layout* layout = layout_of(format, row.size(), has_ids);
    if (layout == nullptr) throw BadRow(has_columns(row) + "rows are " + forms_of(format));
    // Otherwise a separator in one text would make its first half a speaker.
    const bool may_be_short = row.size() < usual && (format == "ljspeech" || format == "kss");
    if (usual_layout != nullptr && layout != usual_layout && !may_be_short)
      throw BadRow(has_columns(row) + "most rows have " + std::to_string(usual));
    if (format == "kss" && has_moved_duration(row))
      throw BadRow("its fifth column is not a duration, but rows are " + forms_of(format));
    clips.push_back(clip_at(row, layout->places()));
    if (format == "ljspeech") clips.back().id = row[0];
  });
  return clips;
}

Clips read_columns(const ListFile& list, const Places& places, std::size_t width) {
  const Columns columns(list, Quotes::where_needed);
  warn_of_contents(list, columns, places);
  const Names known = names_for("table");
  const std::size_t needed = **std::max_element(places.begin(), places.end()) + 1;
  const std::size_t path = places(Field::path).value_or(none);
  const bool has_extensions = columns[path].is_audio;
  Clips clips;
  list.for_each_row([&](const Line& line) {
    const Row row = columns.dialect().split(line.text);
    if (row.empty()) return;
    // A line loses the tabs at its end, so there an empty last column looks like a missing one.
    const bool is_short =
        row.size() < needed && !row.ends_with_separator && columns.dialect().separator != '\t';
    if (row.size() > width || is_short)
      throw BadRow(has_columns(row) + std::to_string(width) + " have been named");
    const auto is_heading = [&](Field field) {
      return places(field) && is_among(row[*places(field)], known(field));
    };
    if ((clips.empty() && has_extensions && extension_of(row[path]).empty()) ||
        (is_heading(Field::text) && (is_heading(Field::id) || is_heading(Field::path))))
      throw BadRow("it seems to be a header: name the columns as it does, such as text=sentence");
    clips.push_back(clip_at(row, places));
  });
  return clips;
}

Clips read_paths(const ListFile& list) {
  const Names known = names_for("table");
  Clips clips;
  list.for_each_row([&](const Line& line) {
    const Row row = Dialect{}.split(line.text);
    if (row.size() > 1) throw BadRow("it has a \"|\", but rows are only a path");
    const bool is_header = clips.empty() && is_among(row[0], known(Field::path));
    if (!row.empty() && !is_header) clips.push_back(clip_of(row[0]));
  });
  return clips;
}

}  // namespace fasttts::detail
