#include "data/list_file.hpp"

#include <iconv.h>

#include <algorithm>
#include <cstdio>
#include <memory>
#include <optional>
#include <system_error>
#include <utility>

namespace fasttts::detail {
namespace {

constexpr std::size_t max_line_bytes = 1 << 20;

class Converter {
 public:
  Converter(const char* from, const char* to) : handle_(iconv_open(to, from)) {
    if (reinterpret_cast<std::intptr_t>(handle_) == -1)
      fail("read_corpus", "this system's iconv lacks ", from, " or ", to);
  }
  ~Converter() { iconv_close(handle_); }
  Converter(const Converter&) = delete;
  Converter& operator=(const Converter&) = delete;

  /// Nothing, if the text is not valid.
  std::optional<std::string> operator()(std::string text) const {
    std::string result(2 * text.size(), '\0');
    char* in = text.data();
    char* out = result.data();
    std::size_t in_left = text.size();
    std::size_t out_left = result.size();
    iconv(handle_, &in, &in_left, &out, &out_left);
    if (in_left > 0) return {};
    result.resize(result.size() - out_left);
    return result;
  }

 private:
  iconv_t handle_;
};

/// Splits a file at CR, LF or CRLF, before it is decoded.
class LineReader {
 public:
  explicit LineReader(const std::filesystem::path& path)
      : path_(path), file_(std::fopen(path.c_str(), "rbe"), std::fclose) {
    if (!file_) unreadable();
    refill();
    // UTF-16 has a byte-order mark, or else a zero beside each ASCII character.
    const std::string_view start(buffer_.data(), std::min<std::size_t>(size_, 2));
    if (start.size() < 2 || start == std::string_view("\0\0", 2)) return;
    is_big_endian_ = start == "\xfe\xff" || start[0] == '\0';
    is_wide_ = is_big_endian_ || start == "\xff\xfe" || start[1] == '\0';
  }

  const char* encoding() const {
    return !is_wide_ ? "UTF-8" : is_big_endian_ ? "UTF-16BE" : "UTF-16LE";
  }
  bool is_wide() const { return is_wide_; }
  std::int64_t number() const { return number_; }

  /// Returns false at the end of the file.
  bool next(std::string& line) {
    line.clear();
    ++number_;
    for (const std::size_t width = is_wide_ ? 2 : 1; position_ < size_ || refill();
         position_ += width) {
      const char* bytes = &buffer_[position_];
      const bool is_whole = position_ + width <= size_;
      const bool is_ascii = !is_wide_ || (is_whole && bytes[is_big_endian_ ? 0 : 1] == '\0');
      const char character = is_ascii ? bytes[is_big_endian_ ? 1 : 0] : '?';
      if (std::exchange(after_return_, character == '\r') && character == '\n') continue;
      if (character == '\r' || character == '\n') return position_ += width, true;
      if (character == '\0')
        refuse("it has a NUL character, so this is not a list in UTF-8 or UTF-16");
      if (line.size() >= width * max_line_bytes) refuse("the line is over 1 MiB long");
      line.push_back(bytes[0]);
      if (is_wide_ && is_whole) line.push_back(bytes[1]);
    }
    return !line.empty();
  }

 private:
  bool refill() {
    position_ = 0;
    size_ = std::fread(buffer_.data(), 1, buffer_.size(), file_.get());
    if (std::ferror(file_.get()) != 0) unreadable();
    return size_ > 0;
  }

  [[noreturn]] void unreadable() const {
    const std::string cause = std::generic_category().message(errno);
    fail("read_corpus", "cannot read ", path_.string(), ": ", cause);
  }

  /// No row after it could be trusted, so it is never skipped.
  [[noreturn]] void refuse(const char* cause) const {
    fail("read_corpus", path_.string(), ":", number_, ": ", cause);
  }

  const std::filesystem::path& path_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
  std::vector<char> buffer_ = std::vector<char>(1 << 16);
  std::size_t position_ = 0;
  std::size_t size_ = 0;
  std::int64_t number_ = 0;
  bool is_wide_ = false;
  bool is_big_endian_ = false;
  bool after_return_ = false;
};

}  // namespace

ListFile::ListFile(std::filesystem::path path, RowFaults& faults)
    : path_(std::move(path)), faults_(faults) {
  LineReader reader(path_);
  // UTF-8 is checked by turning it into UTF-16, which has no room for what is not Unicode.
  const Converter convert(reader.encoding(), reader.is_wide() ? "UTF-8" : "UTF-16LE");
  for (std::string bytes; reader.next(bytes);) {
    const bool is_ascii =
        !reader.is_wide() &&
        std::all_of(bytes.begin(), bytes.end(), [](unsigned char c) { return c < 0x80; });
    const std::optional<std::string> converted = is_ascii ? "" : convert(bytes);
    if (!converted) {
      faults.add(path_, reader.number(),
                 std::string("it is not ") + reader.encoding() + " text: save the list as UTF-8");
    } else if (const std::string_view text = trimmed(reader.is_wide() ? *converted : bytes);
               !text.empty()) {
      lines_.push_back({reader.number(), std::string(text)});
    }
  }
}

std::string_view trimmed(std::string_view text) {
  // The last three are a no-break space, an ideographic space and a byte-order mark.
  constexpr std::string_view blanks[] = {" ",    "\t",       "\v",           "\f",
                                         "\x1a", "\xc2\xa0", "\xe3\x80\x80", "\xef\xbb\xbf"};
  for (std::size_t before = 0; before != text.size();) {
    before = text.size();
    for (const std::string_view blank : blanks) {
      if (text.substr(0, blank.size()) == blank) text.remove_prefix(blank.size());
      if (text.size() >= blank.size() && text.substr(text.size() - blank.size()) == blank)
        text.remove_suffix(blank.size());
    }
  }
  return text;
}

std::vector<std::string_view> columns_of(std::string_view line, char separator) {
  std::vector<std::string_view> columns;
  for (std::size_t start = 0, end = 0; start <= line.size(); start = end + 1) {
    end = std::min(line.find(separator, start), line.size());
    columns.push_back(trimmed(line.substr(start, end - start)));
  }
  while (!columns.empty() && columns.back().empty()) columns.pop_back();
  return columns;
}

}  // namespace fasttts::detail
