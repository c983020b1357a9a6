// A text as tokens and words.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace aligner {

enum class Spelling { characters, phonemes };

enum class Kind {
  sound,
  mark,   ///< An accent, a stress mark or an apostrophe. It may have no sound of its own.
  pause,  ///< A space or punctuation
};

inline constexpr int no_word = -1;

struct Token {
  std::string text;
  Kind kind;
  int word;  ///< An index of `Transcript::words`, or `no_word`
};

struct Transcript {
  Spelling spelling = Spelling::characters;
  std::vector<Token> tokens;
  std::vector<std::string> words;

  /// What the model knows a token by: a character in lower case, or a phoneme as it is.
  std::string symbol(int token) const;
};

/// docs/forced-aligner.md gives the rules.
Transcript transcribe(std::string_view text, Spelling spelling);

}  // namespace aligner
