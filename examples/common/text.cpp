#include "common/text.hpp"

#include <iconv.h>

#include <algorithm>
#include <locale>
#include <stdexcept>

namespace example {
namespace {

/// Appends as much of the input as is valid, and returns whether that was all of it.
template <class From, class To>
bool convert(const char* from_name, std::basic_string_view<From> from, const char* to_name,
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
  return in_left == 0;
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

std::u32string decode(std::string_view bytes) {
  const bool wide = bytes.substr(0, 2) == "\xff\xfe" || bytes.substr(0, 2) == "\xfe\xff";
  std::u32string text;
  const bool whole = convert(wide ? "UTF-16" : "UTF-8", bytes, "WCHAR_T", text);
  const auto end = std::find(text.begin(), text.end(), U'\0');
  if (!whole || end != text.end()) {
    throw std::runtime_error("line " + std::to_string(std::count(text.begin(), end, U'\n') + 1) +
                             " is not UTF-8 text: save the list as UTF-8");
  }
  constexpr char32_t byte_order_mark = 0xfeff;
  text.erase(std::remove(text.begin(), text.end(), byte_order_mark), text.end());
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
