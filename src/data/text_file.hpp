#pragma once

#include <filesystem>
#include <string>

namespace fasttts::detail {

struct Text {
  /// Stands for bytes that encode no character. UTF-8 never holds it.
  static constexpr char invalid = '\xff';

  std::string utf8;
  const char* encoding;  ///< The file's own
};

/// Reads a file of UTF-8 or UTF-16, which may be gzipped. It may stop early after a NUL, which no
/// text holds. Throws `Error` if the file cannot be read.
Text read_text(const std::filesystem::path& path);

}  // namespace fasttts::detail
