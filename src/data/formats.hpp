// The readers of each kind of list. They leave paths as written, and ids empty if there are none.
#pragma once

#include <algorithm>

#include "data/list_file.hpp"

namespace fasttts::detail {

using Clips = std::vector<Clip>;

inline Clip clip_of(std::string_view path, std::string_view text = {},
                    std::string_view speaker = {}) {
  Clip clip;
  clip.audio.path = path;
  clip.text = text;
  clip.speaker = speaker;
  return clip;
}

/// Reads the formats that have "|" between columns and no header.
Clips read_columns(const ListFile& list, std::string_view format);
Clips read_paths(const ListFile& list);
Clips read_coqui(const ListFile& list);
Clips read_nemo(const ListFile& list);
Clips read_kaldi(const std::filesystem::path& wav_scp, RowFaults& faults);

bool has_coqui_header(const ListFile& list);

/// Returns the one format that fits the list. If several fit, it throws `Error` and names them.
std::string guess_format(const ListFile& list, const std::string& root);

bool has_audio_extension(std::string_view path);

inline bool is_number(std::string_view text) {
  return !text.empty() &&
         std::all_of(text.begin(), text.end(), [](char c) { return c >= '0' && c <= '9'; });
}

/// Makes the clips' paths absolute, by the format's rule.
void resolve_paths(Clips& clips, std::string_view format, const std::filesystem::path& list,
                   const std::string& root);

/// Derives an id from the path for each clip that has none.
void name_clips(Clips& clips);

}  // namespace fasttts::detail
