// Knows a recording by its first bytes, whether or not libsndfile can decode it.
#pragma once

#include <string>
#include <string_view>

namespace fasttts::detail {

struct Signature {
  const char* name;
  std::string_view start;  ///< "?" stands for any byte.
  bool is_decoded;
};

/// Returns null for any other file.
const Signature* signature_of(const std::string& path);

/// The rest of a message that starts with the path. Its command can be pasted into a shell.
std::string advice_to_convert(const Signature& signature, const std::string& path);

}  // namespace fasttts::detail
