#pragma once

#include <cstdint>

#include "fasttts/core/status.hpp"
#include "fasttts/core/view.hpp"

namespace fasttts {

/// What the walk back from the last frame does when staying and moving score the same.
/// For 6 frames and 3 tokens of zeros, `stay` gives durations 1, 1, 4 and `move` gives 4, 1, 1.
enum class Ties {
  stay,  ///< Glow-TTS, VITS, Matcha, Coqui, Piper, StyleTTS2
  move,  ///< NeMo, JETS
};

struct AlignOptions {
  Ties ties = Ties::stay;
};

/// Where `align` writes. The views may have any strides, and must not overlap anything else.
template <class Space>
struct Alignment {
  View<std::int32_t, 2, Space> durations;     ///< [B,T]: the frames of each token; 0 on padding
  View<std::int32_t, 2, Space> frame_tokens;  ///< [B,F]: the token of each frame; -1 on padding
  View<Status, 1, Space> status;              ///< [B]
};

}  // namespace fasttts
