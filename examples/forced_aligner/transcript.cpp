#include "forced_aligner/transcript.hpp"

#include <algorithm>
#include <clocale>
#include <cwctype>

#include "common/text.hpp"

namespace aligner {
namespace {

using namespace example;

bool is_one_of(char32_t character, std::u32string_view set) {
  return set.find(character) != std::u32string_view::npos;
}

/// Locales count many of these as punctuation, such as Hindi's virama and Thai's tone marks.
bool is_mark(char32_t character) {
  static const locale_t unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  static const wctype_t combining = unicode != nullptr ? wctype_l("combining", unicode) : 0;
  return (character >= 0x2b0 && character <= 0x36f) || is_one_of(character, U"\u200c\u200d") ||
         (combining != 0 && iswctype_l(character, combining, unicode) != 0);
}

bool is_apostrophe(char32_t character) { return sound_of(character) == U'\''; }

bool is_letter(char32_t character) {
  return is_mark(character) || (sound_of(character) != gap && !is_apostrophe(character));
}

/// Chinese characters and kana, which are written with no spaces.
bool is_syllable(char32_t c) {
  return (c >= 0x3040 && c <= 0x30ff) || (c >= 0x3400 && c <= 0x9fff) ||
         (c >= 0xf900 && c <= 0xfaff) || (c >= 0xff66 && c <= 0xff9f) ||
         (c >= 0x20000 && c <= 0x3ffff) || is_one_of(c, U"々〇");
}

bool continues_syllable(char32_t character) {
  return is_mark(character) ||
         is_one_of(character, U"ぁぃぅぇぉゃゅょゎっァィゥェォャュョヮッーｧｨｩｪｫｬｭｮｯｰﾞﾟ");
}

Transcript from_characters(const std::u32string& text) {
  Transcript result;
  bool in_word = false;
  bool in_syllable = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char32_t character = text[i];
    const bool joins = in_word && !in_syllable && i + 1 < text.size() && is_letter(text[i + 1]) &&
                       !is_syllable(text[i + 1]) &&
                       (is_apostrophe(character) || is_one_of(character, U"-.\u2010\u2011"));
    Kind kind = joins && is_apostrophe(character) ? Kind::mark : Kind::pause;
    if (is_letter(character)) {
      kind = is_mark(character) ? Kind::mark : Kind::sound;
      if (!in_word || !continues_syllable(character)) {
        if (!in_word || in_syllable || is_syllable(character)) result.words.emplace_back();
        in_syllable = is_syllable(character);
      }
    }
    in_word = joins || is_letter(character);
    const int word = in_word ? static_cast<int>(result.words.size()) - 1 : no_word;
    result.tokens.push_back({to_utf8({&character, 1}), kind, word});
    if (in_word) result.words.back() += result.tokens.back().text;
  }
  return result;
}

/// Other ASCII signs are left to X-SAMPA, which writes vowels with "@", "{" and "&".
bool is_separator(std::u32string_view token) {
  const auto separates = [](char32_t character) {
    return character < 0x80 ? is_one_of(character, U"/|_#,.;:!?-\"'()") : !is_letter(character);
  };
  return token == U"sil" || token == U"sp" || token == U"pau" ||
         std::all_of(token.begin(), token.end(), separates);
}

Transcript from_phonemes(std::u32string_view text) {
  Transcript result;
  result.spelling = Spelling::phonemes;
  for (std::size_t start = 0; start < text.size();) {
    const std::u32string_view phoneme = text.substr(start, text.find(U' ', start) - start);
    start += phoneme.size() + 1;
    Token token{to_utf8(phoneme), Kind::pause, no_word};
    if (!is_separator(phoneme)) {
      if (result.tokens.empty() || result.tokens.back().word == no_word) {
        result.words.push_back(token.text);
      } else {
        result.words.back() += " " + token.text;
      }
      token.kind = std::all_of(phoneme.begin(), phoneme.end(), is_mark) ? Kind::mark : Kind::sound;
      token.word = static_cast<int>(result.words.size()) - 1;
    }
    result.tokens.push_back(std::move(token));
  }
  return result;
}

}  // namespace

std::string Transcript::symbol(int token) const {
  const std::string& text = tokens[token].text;
  if (spelling == Spelling::phonemes || tokens[token].kind != Kind::sound) return text;
  const char32_t lower = sound_of(from_utf8(text).front());
  return to_utf8({&lower, 1});
}

Transcript transcribe(std::string_view text, Spelling spelling) {
  const std::u32string squeezed = squeeze_spaces(from_utf8(text));
  return spelling == Spelling::phonemes ? from_phonemes(squeezed) : from_characters(squeezed);
}

}  // namespace aligner
