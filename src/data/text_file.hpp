// The characters of a file in UTF-8 or UTF-16. RapidJSON's AutoUTF stream finds the encoding, with
// or without a byte-order mark, and decodes it. This file only adapts a file to that stream.
#pragma once

#include <rapidjson/encodedstream.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <system_error>
#include <vector>

#include "fasttts/core/error.hpp"

namespace fasttts::detail {

/// A file as a RapidJSON byte stream. Unlike RapidJSON's own, it reports read errors, and it tells
/// the end of the file from a NUL.
class ByteStream {
 public:
  using Ch = char;

  explicit ByteStream(const std::filesystem::path& path)
      : path_(path), file_(std::fopen(path.c_str(), "rbe"), std::fclose) {
    if (!file_) fail_to_read();
    refill();
    first_two_twice_ = {buffer_[0], buffer_[1], buffer_[0], buffer_[1]};
  }

  /// Without a byte-order mark, RapidJSON expects two ASCII characters at the start. A list needs
  /// only one, so RapidJSON is shown the first two bytes twice.
  const char* Peek4() const { return end_ - next_ >= 2 ? first_two_twice_.data() : nullptr; }

  char Take() {
    if (next_ < end_ || refill()) return *next_++;
    ++taken_past_end_;
    return '\0';
  }

  int taken_past_end() const { return taken_past_end_; }

 private:
  bool refill() {
    next_ = buffer_.data();
    end_ = next_ + std::fread(buffer_.data(), 1, buffer_.size(), file_.get());
    if (std::ferror(file_.get()) != 0) fail_to_read();
    return next_ < end_;
  }

  [[noreturn]] void fail_to_read() const {
    const std::string cause = std::generic_category().message(errno);
    fail("read_corpus", "cannot read ", path_.string(), ": ", cause);
  }

  std::filesystem::path path_;
  std::vector<char> buffer_ = std::vector<char>(1 << 16);
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
  std::array<char, 4> first_two_twice_{};
  const char* next_ = nullptr;
  const char* end_ = nullptr;
  int taken_past_end_ = 0;
};

class TextFile {
 public:
  /// These two are not code points.
  static constexpr char32_t invalid = 0x110000;
  static constexpr char32_t end_of_file = 0x110001;

  explicit TextFile(const std::filesystem::path& path) : bytes_(path), units_(bytes_) {}

  const char* encoding() const {
    const rapidjson::UTFType type = units_.GetType();
    return type == rapidjson::kUTF8      ? "UTF-8"
           : type == rapidjson::kUTF16LE ? "UTF-16LE"
                                         : "UTF-16BE";
  }

  /// The next code point, `invalid` for bytes that encode none, or `end_of_file`.
  char32_t next() {
    // The stream reads one code unit ahead, so that unit is what lies past the end.
    if (bytes_.taken_past_end() > 0) {
      const bool is_half_a_unit =
          bytes_.taken_past_end() == 1 && units_.GetType() != rapidjson::kUTF8;
      units_.Take();
      return is_half_a_unit ? invalid : end_of_file;
    }
    if (units_.Peek() < 0x80) return units_.Take();  // ASCII needs no decoding.
    NonAsciiUnits units{*this};
    unsigned code_point = 0;
    return rapidjson::AutoUTF<unsigned>::Decode(units, &code_point) ? code_point : invalid;
  }

 private:
  /// The decoder takes as many code units as the first one announces, whatever they are. This view
  /// of the stream stops at ASCII, so that a broken character cannot swallow the end of its line.
  struct NonAsciiUnits {
    using Ch = unsigned;

    TextFile& file;

    rapidjson::UTFType GetType() const { return file.units_.GetType(); }
    Ch Take() {
      return file.units_.Peek() >= 0x80 && file.bytes_.taken_past_end() == 0 ? file.units_.Take()
                                                                             : 0;
    }
  };

  ByteStream bytes_;
  rapidjson::AutoUTFInputStream<unsigned, ByteStream> units_;
};

}  // namespace fasttts::detail
