// Recognizes the format of a list, where only one fits it.
#include "data/columns.hpp"

namespace fasttts::detail {
namespace {

bool finds_audio(const ListFile& list, const Row& row, const char* format,
                 const std::string& root) {
  Clips clips{clip_of(row[0])};
  resolve_paths(clips, format, list.path(), root);
  std::error_code ignored;
  return std::filesystem::exists(clips[0].audio.path, ignored);
}

[[noreturn]] void fail_as_ambiguous(const ListFile& list, const char* formats) {
  list.refuse(" could be in the format ", formats, ": say which");
}

bool is_lone_path(std::string_view line) {
  const Row row = Dialect{}.split(line);
  return row.size() == 1 && has_audio_extension(row[0]) && line.find('\t') == line.npos;
}

bool is_of_jsut(std::string_view line) {
  const std::string id = lowered(trimmed(line.substr(0, line.find(':'))));
  return line.find(':') != line.npos && id.size() > 1 &&
         id.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_-") == id.npos;
}

const char* guess_json(std::string_view line) {
  const auto has = [&](std::string_view key) { return line.find(key) != line.npos; };
  if (has("\"audio_filepath\"")) return "nemo";
  if (has("\"supervisions\"") || has("\"recording_id\"") || has("\"sources\"")) return "lhotse";
  return has("\"file_name\"") ? "audiofolder" : "nemo";
}

const char* guess_columns(const ListFile& list, const std::string& root) {
  const Columns columns(list, Quotes::where_needed);
  const std::size_t width = columns.width();
  if (width == 0) return "paths";
  const bool is_path = columns[0].is_audio;
  const Column last = columns[width - 1];
  // Piper's rows look like those of vits and ljspeech. Only the place of the audio differs.
  const auto or_piper = [&](const char* format) {
    const Row& row = columns.rows()[0];
    return !finds_audio(list, row, format, root) && finds_audio(list, row, "piper", root) ? "piper"
                                                                                          : format;
  };
  const char separator = columns.dialect().separator;
  const bool may_be_prose =
      !is_path && separator != '|' && !finds_audio(list, columns.rows()[0], "piper", root);
  const auto lacks_duration = [](const Row& row) { return !is_number(row[4].substr(0, 1)); };
  if (!may_be_prose) {
    if (width == 2) return or_piper(is_path ? "vits" : "ljspeech");
    if ((width == 4 || width == 7) && columns[2].is_languages) return "gpt_sovits";
    if ((width == 3 || width == 4) && last.is_token_ids && !columns[width - 2].is_numbers)
      return "piper";
    if ((width == 5 || width == 6) && is_path && columns[2].is_phrases == columns[3].is_phrases &&
        !columns[2].is_files && !columns.most_rows(lacks_duration))
      return "kss";
  }
  if (width != 3 || may_be_prose) {
    list.refuse(" is in no known format: most rows have ", width, " columns, if \"",
                separator == '\t' ? "\\t" : std::string(1, separator),
                "\" is the separator. Name its columns");
  }

  const Column middle = columns[1];
  if (middle.is_numbers && !last.is_numbers) return is_path ? or_piper("vits") : "piper";
  if (last.is_numbers && !middle.is_numbers && is_path) return "styletts2";
  if (is_path)
    fail_as_ambiguous(list, "vits or piper (path|speaker|text), or styletts2 (path|text|speaker)");
  if (columns.most_rows([](const Row& row) { return row[1] == row[2]; })) return "ljspeech";
  fail_as_ambiguous(list, "ljspeech (id|raw|normalized) or piper (file|speaker|text)");
}

}  // namespace

std::string guess_format(const ListFile& list, const std::string& root) {
  if (is_json(list)) return guess_json(lowered(list.lines()[list.lines().size() / 2].text));
  for (const char* format : {"coqui", "common_voice", "audiofolder", "table"})
    if (has_header(list, names_for(format))) return format;
  if (list.most_lines(is_lone_path)) return "paths";
  if (list.most_lines(is_of_aishell3)) return "aishell3";
  if (list.most_lines(is_of_jsut)) return "jsut";
  return guess_columns(list, root);
}

}  // namespace fasttts::detail
