#include "data/text_file.hpp"

#include <zlib.h>

#include <boost/endian/arithmetic.hpp>
#include <boost/locale/utf.hpp>
#include <cerrno>
#include <iterator>
#include <memory>
#include <string_view>
#include <system_error>

#include "fasttts/core/detail/error.hpp"
#include "fasttts/data/detail/progress.hpp"

namespace fasttts::detail {
namespace {

using namespace std::string_view_literals;
namespace utf = boost::locale::utf;

/// zlib reads a file that is not compressed as it is.
std::string bytes_of(const std::filesystem::path& path) {
  const auto refuse = [&](const std::string& cause) {
    fail("read_corpus", "cannot read ", path.string(), ": ", cause);
  };
  const std::unique_ptr<gzFile_s, decltype(&gzclose)> file(gzopen(path.c_str(), "rbe"), gzclose);
  if (!file) refuse(std::generic_category().message(errno));
  std::string bytes;
  char block[1 << 16];
  for (int count = 0; (count = gzread(file.get(), block, sizeof block)) > 0;) {
    const std::string_view read(block, count);
    bytes += read;
    // Three zeros hold a NUL in either encoding, so a huge file given by mistake is not read whole.
    if (read.find("\0\0\0"sv) != read.npos) return bytes;
    ProgressWatcher::report({"bytes", static_cast<std::int64_t>(bytes.size()), 0});
  }
  int error = Z_OK;
  gzerror(file.get(), &error);
  if (error == Z_ERRNO) refuse(std::generic_category().message(errno));
  if (error != Z_OK) refuse("its gzip data is damaged or cut short");
  return bytes;
}

/// Boost's `utf_to_utf` can only drop a broken character or stop at it. Here it is marked, so that
/// its line can be reported and skipped.
template <class Unit>
std::string decoded(const std::string& bytes) {
  std::string text;
  const auto* const first = reinterpret_cast<const Unit*>(bytes.data());
  const Unit* next = first;
  for (const Unit* const end = next + bytes.size() / sizeof(Unit); next != end;) {
    const Unit* const start = next;
    if (text.size() % (1 << 16) == 0) ProgressWatcher::report({"bytes", next - first, end - first});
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
