#include "data/text_file.hpp"

#include <boost/endian/arithmetic.hpp>
#include <boost/locale/utf.hpp>
#include <cerrno>
#include <fstream>
#include <iterator>
#include <string_view>
#include <system_error>

#include "fasttts/core/detail/error.hpp"

namespace fasttts::detail {
namespace {

using namespace std::string_view_literals;
namespace utf = boost::locale::utf;

std::string bytes_of(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  std::string bytes;
  // Three zeros hold a NUL in either encoding, so a huge file given by mistake is not read whole.
  for (char block[1 << 16]; file.read(block, sizeof block).gcount() > 0;) {
    const std::string_view read(block, file.gcount());
    bytes += read;
    if (read.find("\0\0\0"sv) != read.npos) return bytes;
  }
  if (!file.eof()) {
    const std::string cause = std::generic_category().message(errno);
    fail("read_corpus", "cannot read ", path.string(), ": ", cause);
  }
  return bytes;
}

/// Boost's `utf_to_utf` can only drop a broken character or stop at it. Here it is marked, so that
/// its line can be reported and skipped.
template <class Unit>
std::string decoded(const std::string& bytes) {
  std::string text;
  const auto* next = reinterpret_cast<const Unit*>(bytes.data());
  for (const Unit* const end = next + bytes.size() / sizeof(Unit); next != end;) {
    const Unit* const start = next;
    const utf::code_point character = utf::utf_traits<Unit>::decode(next, end);
    if (utf::is_valid_codepoint(character)) {
      utf::utf_traits<char>::encode(character, std::back_inserter(text));
    } else {
      text += Text::invalid;
      next = start + 1;
    }
  }
  return text.append(bytes.size() % sizeof(Unit), Text::invalid);
}

}  // namespace

Text read_text(const std::filesystem::path& path) {
  const std::string bytes = bytes_of(path);
  // UTF-16 starts with a byte-order mark, or else with an ASCII character and so a zero.
  const std::string start = bytes.substr(0, 2);
  if (start == "\xfe\xff" || start.find('\0') == 0)
    return {decoded<boost::endian::big_uint16_t>(bytes), "UTF-16BE"};
  if (start == "\xff\xfe" || start.find('\0') == 1)
    return {decoded<boost::endian::little_uint16_t>(bytes), "UTF-16LE"};
  return {decoded<char>(bytes), "UTF-8"};
}

}  // namespace fasttts::detail
