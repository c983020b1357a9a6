#include "data/signatures.hpp"

#include <algorithm>
#include <filesystem>
#include <fstream>

namespace fasttts::detail {
namespace {

constexpr Signature signatures[] = {{"WAV", "RIFF????WAVE", true},
                                    {"WAV", "RF64", true},
                                    {"FLAC", "fLaC", true},
                                    {"Ogg", "OggS", true},
                                    {"MP3", "ID3", true},
                                    {"MP3", "\xff\xfb", true},
                                    {"MP3", "\xff\xf3", true},
                                    {"AIFF", "FORM????AIF", true},
                                    {"SPHERE", "NIST_1A", true},
                                    {"CAF", "caff", true},
                                    {"AU", ".snd", true},
                                    {"M4A or MP4", "????ftyp", false},
                                    {"WebM or Matroska", "\x1a\x45\xdf\xa3", false},
                                    {"AAC", "\xff\xf1", false},
                                    {"AAC", "\xff\xf9", false},
                                    {"WMA", "\x30\x26\xb2\x75", false},
                                    {"AMR", "#!AMR", false},
                                    {"WavPack", "wvpk", false},
                                    {"Monkey's Audio", "MAC ", false},
                                    {"AC-3", "\x0b\x77", false},
                                    {"AVI", "RIFF????AVI", false}};

std::string for_shell(const std::filesystem::path& path) {
  // ffmpeg would take a relative path that has a colon for a URL, and "-x" for an option.
  std::string quoted = path.is_absolute() ? "'" : "'./";
  for (const char c : path.native()) quoted += c == '\'' ? "'\\''" : std::string(1, c);
  return quoted + "'";
}

}  // namespace

const Signature* signature_of(const std::string& path) {
  std::error_code ignored;
  char start[12] = {};
  if (!std::filesystem::is_regular_file(path, ignored)) return nullptr;
  std::ifstream(path, std::ios::binary).read(start, sizeof start);
  for (const Signature& signature : signatures) {
    if (std::equal(signature.start.begin(), signature.start.end(), start,
                   [](char expected, char found) { return expected == '?' || expected == found; }))
      return &signature;
  }
  return nullptr;
}

std::string advice_to_convert(const Signature& signature, const std::string& path) {
  std::filesystem::path converted = path;
  converted.replace_extension(converted.extension() == ".wav" ? ".flac" : ".wav");
  return std::string("is ") + signature.name +
         ", which cannot be decoded. Convert it with: " + "ffmpeg -i " + for_shell(path) + " " +
         for_shell(converted);
}

}  // namespace fasttts::detail
