// Compares an audio file with the size that its header states.
#pragma once

#include "data/audio_bytes.hpp"

namespace fasttts::detail {

/// libsndfile opens a truncated WAV, AIFF or similar file without an error, and counts only the
/// frames that are there. This compares the file with the size that its header states. `decoder`
/// must be reading `bytes`. FLAC, Ogg and MP3 state no size in bytes, so for them it is false.
bool is_truncated(SNDFILE* decoder, const SF_INFO& info, const AudioBytes& bytes);

/// A program that writes a WAV or RF64 file to a pipe may leave its size as 0, and libsndfile would
/// then find no samples. This hides such a size from it, so that it reads to the end.
void mend_size_of_zero(AudioBytes& bytes);

}  // namespace fasttts::detail
