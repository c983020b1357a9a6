// Finds audio files that are shorter than their headers say.
#pragma once

#include "data/audio_bytes.hpp"

namespace fasttts::detail {

/// libsndfile opens a truncated WAV, AIFF or similar file without an error, and counts only the
/// frames that are there. This compares the file with the size that its header states. `decoder`
/// must be reading `bytes`. FLAC, Ogg and MP3 state no size in bytes, so for them it is false.
bool is_truncated(SNDFILE* decoder, const SF_INFO& info, const AudioBytes& bytes);

}  // namespace fasttts::detail
