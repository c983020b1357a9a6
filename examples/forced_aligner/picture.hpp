#pragma once

#include <string>
#include <vector>

#include "forced_aligner/clip.hpp"

namespace aligner {

/// A PNG file of the token boundaries over the spectrogram, for the start of each clip that kept
/// its mel. Characters outside ASCII are drawn as "?".
std::string picture_png(const std::vector<Clip>& clips);

}  // namespace aligner
