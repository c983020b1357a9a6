#pragma once

#include <string>
#include <string_view>

namespace example {

std::u32string from_utf8(std::string_view bytes);
std::string to_utf8(std::u32string_view text);

/// The text with each run of white space made one space, and with none at its ends.
std::u32string squeeze_spaces(std::u32string_view text);

/// The aligner models all spaces and punctuation as this one symbol.
inline constexpr char32_t gap = U' ';

/// Returns the character in lower case, or `gap` for a space or punctuation. An apostrophe counts
/// as part of its word.
char32_t sound_of(char32_t character);

}  // namespace example
