#pragma once

#include <string>
#include <string_view>

namespace example {

std::u32string from_utf8(std::string_view bytes);
std::string to_utf8(std::u32string_view text);

/// The text with each run of white space made one space, and with none at its ends.
std::u32string squeeze_spaces(std::u32string_view text);

/// The sound that spaces and punctuation share.
inline constexpr char32_t gap = U' ';

/// A character in lower case, or `gap`. An apostrophe is part of its word.
char32_t sound_of(char32_t character);

}  // namespace example
