// The transcripts of JSUT and AISHELL-3, which have a clip's name and then its text on each line.
#include "data/formats.hpp"

namespace fasttts::detail {
namespace {

/// AISHELL-3's texts have no punctuation, so any that a line has came from a spreadsheet.
std::string without_csv(std::string_view line) {
  std::string plain(line);
  std::replace_if(
      plain.begin(), plain.end(),
      [](char c) { return c == '"' || Dialect::separators.find(c) != std::string_view::npos; },
      ' ');
  return std::string(trimmed(plain));
}

/// Such as "guang3". A letter that is not ASCII, such as "ü", may follow the first.
bool is_pinyin(std::string_view word) {
  const auto is_letter = [](char c) { return c >= 'a' && c <= 'z'; };
  const auto fits = [&](char c) {
    return is_letter(c) || (c >= '0' && c <= ':') || (c & 0x80) != 0;
  };
  return !word.empty() && is_letter(word[0]) && std::all_of(word.begin(), word.end(), fits);
}

}  // namespace

Clips read_jsut(const ListFile& list) {
  Clips clips;
  list.for_each_row([&](const Line& line) {
    const std::string_view row = line.text;
    const std::size_t colon = row.find(':');
    if (colon == 0 || colon == row.npos) throw BadRow("rows are id:text, and it is not");
    const Clip clip = clip_of(trimmed(row.substr(0, colon)), trimmed(row.substr(colon + 1)));
    if (clip.text.empty()) throw BadRow("its text is empty");
    clips.push_back(clip);
  });
  return clips;
}

bool is_of_aishell3(std::string_view line) {
  const std::string plain = without_csv(line);
  line = plain;
  const std::string file = take_word(line);
  const bool starts_with_character = !line.empty() && (line[0] & 0x80) != 0;
  return file.rfind("SSB", 0) == 0 && has_audio_extension(file) && starts_with_character &&
         is_number(line.substr(line.size() - 1));
}

Clips read_aishell3(const ListFile& list, bool gives_pinyin) {
  constexpr std::size_t speaker_length = 7;  // Files are named as SSB00050001.wav.
  Clips clips;
  list.for_each_row([&](const Line& line) {
    const std::string plain = without_csv(line.text);
    if (plain.empty()) return;
    std::string_view rest = plain;
    const std::string file = take_word(rest);
    const std::string speaker = file.substr(0, speaker_length);
    if (speaker.size() < speaker_length || !is_number(speaker.substr(3)))
      throw BadRow("it does not start with a file such as SSB00050001.wav");
    if (rest.empty()) throw BadRow("its text is empty");
    Clip clip = clip_of(speaker + "/" + file, "", speaker);
    clip.id = file.substr(0, file.rfind('.'));
    while (!rest.empty()) {
      const std::string characters = take_word(rest);
      const std::string pinyin = take_word(rest);
      if (is_pinyin(characters) && is_number(characters.substr(characters.size() - 1)))
        throw BadRow("the pinyin \"" + characters + "\" has no character before it");
      if (!is_pinyin(pinyin)) throw BadRow("\"" + characters + "\" is not followed by its pinyin");
      clip.text += !gives_pinyin ? characters : clip.text.empty() ? pinyin : " " + pinyin;
    }
    clips.push_back(std::move(clip));
  });
  return clips;
}

}  // namespace fasttts::detail
