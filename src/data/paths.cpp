// Resolves a list's paths to files, and derives clip ids from those paths.
#include <cmath>

#include "data/formats.hpp"

namespace fasttts::detail {
namespace {

namespace fs = std::filesystem;
using Folders = std::vector<fs::path>;

bool is_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

/// The folders in which a format's audio may lie. The first is the usual one.
Folders folders_for(std::string_view format, const fs::path& folder, bool is_root) {
  if (format == "ljspeech") return {folder / "wavs"};
  if (format == "jsut") return {folder / "wav", folder / "wav24kHz16bit", folder};
  if (format.substr(0, 8) == "aishell3") return {folder / "wav", folder};
  if (format == "common_voice") return {folder / "clips", folder};
  if (format == "kss") return {folder, folder / "kss"};
  // Trainers resolve paths from their working folder, which is most often above the list.
  std::error_code ignored;
  const fs::path above = folder.parent_path();
  Folders all{folder};
  if (!is_root) all.insert(all.end(), {fs::current_path(ignored), above, above.parent_path()});
  if (format == "table") all.insert(all.end(), {folder / "wavs", folder / "wav", folder / "clips"});
  return all;
}

/// One base serves the whole list: the first under which any of up to 16 sampled clips exists.
fs::path base_of(const Clips& clips, const Folders& folders) {
  for (const fs::path& base : folders) {
    for (std::size_t i = 0; i < clips.size(); i += clips.size() / 16 + 1) {
      const fs::path path = clips[i].audio.path;
      if (path.is_relative() && is_file(base / path)) return base;
    }
  }
  return folders[0];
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

std::string extension_of(std::string_view path) {
  const std::size_t dot = path.find_last_of("./");
  return dot == path.npos || path[dot] == '/' ? "" : lowered(path.substr(dot + 1));
}

bool has_audio_extension(std::string_view path) {
  // The last line has formats that libsndfile cannot decode. Their error says how to convert them.
  constexpr std::string_view known[] = {"wav",  "flac", "mp3", "ogg",  "oga", "opus", "aif",
                                        "aiff", "aifc", "au",  "caf",  "sph", "w64",  "rf64",  //
                                        "m4a",  "aac",  "wma", "webm", "mp4"};
  return std::count(std::begin(known), std::end(known), extension_of(path)) > 0;
}

std::string id_of(const AudioSource& source, const fs::path& folder) {
  fs::path path = fs::path(source.path).lexically_normal();
  if (const fs::path below = path.lexically_relative(folder.lexically_normal());
      path.is_absolute() && !below.empty() && *below.begin() != "..")
    path = below;
  std::string id = path.relative_path();
  while (id.rfind("../", 0) == 0) id.erase(0, 3);
  if (has_audio_extension(id)) id.erase(id.rfind('.'));
  if (source.offset > 0)
    id += "_" + std::to_string(std::llround(std::min(source.offset, 1e9) * 1000));
  return id;
}

void resolve_paths(Clips& clips, std::string_view format, const fs::path& list,
                   const std::string& root) {
  const fs::path folder =
      root.empty() ? fs::absolute(list).lexically_normal().parent_path() : fs::absolute(root);
  const auto for_each_clip = [&](auto change) {
    for (Clip& clip : clips) {
      ProgressWatcher::report(
          {"paths", &clip - clips.data(), static_cast<std::int64_t>(clips.size())});
      change(clip, clip.audio.path);
    }
  };
  const bool lists_ids =
      format == "ljspeech" || format == "jsut" || format.substr(0, 8) == "aishell3";
  for_each_clip([&](Clip& clip, std::string& path) {
    std::replace(path.begin(), path.end(), '\\', '/');
    const bool is_id = lists_ids || (format == "table" && path == clip.id);  // It may hold a dot.
    if (clip.id.empty()) clip.id = id_of(clip.audio, folder);
    if (is_id ? !has_audio_extension(path) : format == "table" && extension_of(path).empty())
      path += ".wav";
  });
  const fs::path base = base_of(clips, folders_for(format, folder, !root.empty()));
  for_each_clip([&](Clip& /*clip*/, std::string& path) {
    path = format == "piper" ? piper_path(folder, path) : base / path;
  });
}

}  // namespace fasttts::detail
