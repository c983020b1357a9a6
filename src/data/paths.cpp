// Resolves a list's paths to files, and derives clip ids from those paths.
#include <cmath>

#include "data/formats.hpp"

namespace fasttts::detail {
namespace {

namespace fs = std::filesystem;

bool is_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

/// Trainers resolve paths from their working folder, which is most often above the list. This picks
/// one base for the whole list: the first candidate under which any of up to 16 sampled clips
/// exists.
fs::path base_of(const Clips& clips, const fs::path& folder) {
  std::error_code ignored;
  const fs::path above = folder.parent_path();
  for (const fs::path& base : {folder, fs::current_path(ignored), above, above.parent_path()}) {
    for (std::size_t i = 0; i < clips.size(); i += clips.size() / 16 + 1) {
      const fs::path path = clips[i].audio.path;
      if (path.is_relative() && is_file(base / path)) return base;
    }
  }
  return folder;
}

fs::path piper_path(const fs::path& folder, const std::string& name) {
  for (const char* below : {"", "wav", "wavs"}) {
    for (const char* extension : {"", ".wav"}) {
      if (fs::path path = folder / below / (name + extension); is_file(path)) return path;
    }
  }
  return folder / "wav" / (has_audio_extension(name) ? name : name + ".wav");
}

}  // namespace

bool has_audio_extension(std::string_view path) {
  const std::size_t dot = path.rfind('.');
  if (dot == std::string_view::npos) return false;
  std::string extension(path.substr(dot + 1));
  for (char& c : extension)
    c = static_cast<char>(c | 0x20);  // This lowers letters and keeps digits.
  // Formats that libsndfile cannot decode are listed too, so that such a file gives an error and is
  // not skipped in silence.
  constexpr std::string_view known[] = {"wav", "flac", "mp3",  "ogg", "oga", "opus",
                                        "aif", "aiff", "aifc", "au",  "caf", "sph",
                                        "w64", "rf64", "m4a",  "aac", "wma"};
  return std::count(std::begin(known), std::end(known), extension) > 0;
}

void resolve_paths(Clips& clips, std::string_view format, const fs::path& list,
                   const std::string& root) {
  for (Clip& clip : clips) std::replace(clip.audio.path.begin(), clip.audio.path.end(), '\\', '/');
  const fs::path folder =
      root.empty() ? fs::absolute(list).lexically_normal().parent_path() : fs::absolute(root);
  const bool is_beside = format == "ljspeech" || format == "piper" || !root.empty();
  const fs::path base = is_beside ? folder : base_of(clips, folder);
  for (Clip& clip : clips) {
    std::string& path = clip.audio.path;
    if (format == "ljspeech" && !has_audio_extension(path)) path += ".wav";
    path = format == "piper" ? piper_path(base, path)
                             : (format == "ljspeech" ? base / "wavs" : base) / path;
  }
}

void name_clips(Clips& clips) {
  if (clips.empty()) return;
  std::string_view shared = clips[0].audio.path;
  for (const Clip& clip : clips) {
    const std::string& path = clip.audio.path;
    shared = shared.substr(
        0, std::mismatch(shared.begin(), shared.end(), path.begin(), path.end()).first -
               shared.begin());
  }
  const std::size_t start = shared.rfind('/') + 1;
  for (Clip& clip : clips) {
    if (!clip.id.empty()) continue;
    clip.id = clip.audio.path.substr(start);
    if (has_audio_extension(clip.id)) clip.id.erase(clip.id.rfind('.'));
    if (clip.audio.offset > 0)
      clip.id += "_" + std::to_string(std::llround(std::min(clip.audio.offset, 1e9) * 1000));
  }
}

}  // namespace fasttts::detail
