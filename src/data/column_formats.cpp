// Lists with a clip on each line and no header. Quotes are ordinary text.
#include <map>
#include <set>

#include "data/formats.hpp"

namespace fasttts::detail {
namespace {

using Row = std::vector<std::string_view>;

/// Up to 1,000 rows, evenly spaced through the list.
std::vector<Row> sample_of(const ListFile& list) {
  std::vector<Row> rows;
  for (std::size_t i = 0; i < list.lines().size(); i += list.lines().size() / 1000 + 1) {
    if (Row row = columns_of(list.lines()[i].text); !row.empty()) rows.push_back(std::move(row));
  }
  return rows;
}

/// The most common number of columns. In a tie, the number that occurs first wins.
std::size_t width_of(const std::vector<Row>& rows) {
  std::map<std::size_t, int> counts;
  for (const Row& row : rows) ++counts[row.size()];
  std::size_t usual = 0;
  for (const Row& row : rows) usual = counts[row.size()] > counts[usual] ? row.size() : usual;
  return usual;
}

/// The kind of values in one column, judged from the rows that have three columns.
struct Column {
  bool is_numbers = true;
  bool is_labels = false;  ///< The values are numbers, or a few values repeat.
  bool is_sentences = false;

  Column(const std::vector<Row>& rows, int index) {
    std::size_t count = 0;
    std::set<std::string_view> values;
    std::set<std::string_view> spaced;
    for (const Row& row : rows) {
      if (row.size() != 3) continue;
      ++count;
      values.insert(row[index]);
      is_numbers = is_numbers && is_number(row[index]);
      if (row[index].find(' ') != std::string_view::npos) spaced.insert(row[index]);
    }
    is_labels = is_numbers || 2 * values.size() <= count;
    is_sentences = 2 * spaced.size() > count;
  }
};

bool finds_audio(const ListFile& list, const Row& row, const char* format,
                 const std::string& root) {
  Clips clips{clip_of(row[0])};
  resolve_paths(clips, format, list.path(), root);
  std::error_code ignored;
  return std::filesystem::exists(clips[0].audio.path, ignored);
}

[[noreturn]] void fail_as_ambiguous(const ListFile& list, const char* formats) {
  fail("read_corpus", list.path().string(), " could be in the format ", formats, ": say which");
}

}  // namespace

Clips read_columns(const ListFile& list, std::string_view format) {
  const bool is_ljspeech = format == "ljspeech";
  const int text = format == "styletts2" ? 1 : 2;
  const std::string form = is_ljspeech ? "id|text or id|raw|normalized"
                           : text == 1 ? "path|text|speaker"
                                       : "path|text or path|speaker|text";
  const std::vector<Row> sample = sample_of(list);
  const std::size_t usual = width_of(sample);
  if (usual == 3 && Column(sample, text).is_labels && Column(sample, 3 - text).is_sentences) {
    fail("read_corpus", list.path().string(), " has speakers where the format ", format,
         " has text. Is it in the format ", text == 1 ? "vits" : "styletts2", "?");
  }

  Clips clips;
  list.for_each_row([&](const Line& line) {
    const Row row = columns_of(line.text);
    if (row.empty()) return;
    if (row.size() == 1) throw BadRow("it has no text after a \"|\", but rows are " + form);
    const auto has = [&] { return "it has " + std::to_string(row.size()) + " columns, but "; };
    if (row.size() > 3) throw BadRow(has() + "rows are " + form);
    // Otherwise a "|" in one text would make its first half a speaker.
    if (row.size() != usual && (usual == 2 || (usual == 3 && !is_ljspeech)))
      throw BadRow(has() + "most rows have " + std::to_string(usual));
    if (row[0].empty()) throw BadRow("its first column is empty");

    Clip clip = clip_of(row[0], row[row.size() == 3 ? text : 1]);
    if (clip.text.empty()) throw BadRow("its text is empty");
    if (is_ljspeech) clip.id = row[0];
    if (row.size() == 3 && !is_ljspeech) clip.speaker = row[3 - text];
    clips.push_back(std::move(clip));
  });
  return clips;
}

Clips read_paths(const ListFile& list) {
  Clips clips;
  list.for_each_row([&](const Line& line) {
    const Row row = columns_of(line.text);
    if (row.size() > 1) throw BadRow("it has a \"|\", but rows are only a path");
    if (!row.empty()) clips.push_back(clip_of(row[0]));
  });
  return clips;
}

std::string guess_format(const ListFile& list, const std::string& root) {
  const std::vector<Row> sample = sample_of(list);
  if (sample.empty()) return "paths";
  if (list.lines()[0].text[0] == '{') return "nemo";
  if (has_coqui_header(list)) return "coqui";

  const std::size_t width = width_of(sample);
  const Row& row = *std::find_if(sample.begin(), sample.end(),
                                 [&](const Row& each) { return each.size() == width; });
  const bool is_path = has_audio_extension(row[0]);
  if (width == 1 && is_path) return "paths";
  if (width == 1 || width > 3) {
    fail("read_corpus", list.path().string(), " is in no known format: most rows have ", width,
         " columns, if \"|\" is the separator");
  }

  // Piper's rows look like those of vits and ljspeech. Only the place of the audio differs.
  const auto or_piper = [&](const char* format) {
    return !finds_audio(list, row, format, root) && finds_audio(list, row, "piper", root) ? "piper"
                                                                                          : format;
  };
  if (width == 2) return or_piper(is_path ? "vits" : "ljspeech");
  const Column middle(sample, 1);
  const Column last(sample, 2);
  if (middle.is_numbers && !last.is_numbers) return is_path ? or_piper("vits") : "piper";
  if (last.is_numbers && !middle.is_numbers && is_path) return "styletts2";
  if (is_path)
    fail_as_ambiguous(list, "vits or piper (path|speaker|text), or styletts2 (path|text|speaker)");
  const auto same = std::count_if(sample.begin(), sample.end(), [](const Row& each) {
    return each.size() == 3 && each[1] == each[2];
  });
  if (2 * static_cast<std::size_t>(same) > sample.size()) return "ljspeech";
  fail_as_ambiguous(list, "ljspeech (id|raw|normalized) or piper (file|speaker|text)");
}

}  // namespace fasttts::detail
