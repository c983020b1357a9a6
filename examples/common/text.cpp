#include "common/text.hpp"

#include <boost/locale/encoding_utf.hpp>
#include <locale>
#include <stdexcept>

namespace example {
namespace {

const std::ctype<wchar_t>& unicode() {
  static const std::locale locale = [] {
    try {
      return std::locale("C.UTF-8");
    } catch (const std::runtime_error&) {
      return std::locale::classic();
    }
  }();
  return std::use_facet<std::ctype<wchar_t>>(locale);
}

bool is_space(char32_t character) {
  constexpr char32_t no_break_space = 0xa0;
  return character == no_break_space ||
         unicode().is(std::ctype_base::space, static_cast<wchar_t>(character));
}

}  // namespace

std::u32string from_utf8(std::string_view bytes) {
  return boost::locale::conv::utf_to_utf<char32_t>(bytes.data(), bytes.data() + bytes.size());
}

std::string to_utf8(std::u32string_view text) {
  return boost::locale::conv::utf_to_utf<char>(text.data(), text.data() + text.size());
}

std::u32string squeeze_spaces(std::u32string_view text) {
  std::u32string squeezed;
  bool after_space = false;
  for (const char32_t character : text) {
    if (!is_space(character)) {
      if (after_space && !squeezed.empty()) squeezed += U' ';
      squeezed += character;
    }
    after_space = is_space(character);
  }
  return squeezed;
}

char32_t sound_of(char32_t character) {
  if (character == U'\'' || character == U'\u2019') return U'\'';
  const auto wide = static_cast<wchar_t>(character);
  // Locales count modifier letters and combining marks as punctuation, but in Latin scripts and
  // in the IPA they are part of a word.
  const bool is_mark = character >= 0x2b0 && character <= 0x36f;
  if (is_space(character) || (!is_mark && unicode().is(std::ctype_base::punct, wide))) return gap;
  return static_cast<char32_t>(unicode().tolower(wide));
}

}  // namespace example
