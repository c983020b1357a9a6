#include "common/text.hpp"

#include <iconv.h>

#include <locale>
#include <stdexcept>

namespace example {
namespace {

/// The input must be valid.
template <class From, class To>
void convert(const char* from_name, std::basic_string_view<From> from, const char* to_name,
             std::basic_string<To>& to) {
  to.resize(4 * from.size() / sizeof(To) + from.size());
  auto* in = const_cast<char*>(reinterpret_cast<const char*>(from.data()));
  auto* out = reinterpret_cast<char*>(to.data());
  std::size_t in_left = from.size() * sizeof(From);
  std::size_t out_left = to.size() * sizeof(To);
  iconv_t converter = iconv_open(to_name, from_name);
  iconv(converter, &in, &in_left, &out, &out_left);
  iconv_close(converter);
  to.resize(to.size() - out_left / sizeof(To));
}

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
  std::u32string text;
  convert("UTF-8", bytes, "WCHAR_T", text);
  return text;
}

std::string to_utf8(std::u32string_view text) {
  std::string bytes;
  convert("WCHAR_T", text, "UTF-8", bytes);
  return bytes;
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
  // Locales count combining marks as punctuation. Those of Latin and of the IPA are not.
  const bool is_mark = character >= 0x2b0 && character <= 0x36f;
  if (is_space(character) || (!is_mark && unicode().is(std::ctype_base::punct, wide))) return gap;
  return static_cast<char32_t>(unicode().tolower(wide));
}

}  // namespace example
