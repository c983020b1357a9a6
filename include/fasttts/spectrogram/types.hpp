#pragma once

#include <cstdint>

#include "fasttts/core/any_view.hpp"
#include "fasttts/core/status.hpp"

namespace fasttts {

/// [B,N]. int16 samples are divided by 32,768, as audio libraries do.
template <class Space>
using Audio = AnyView<2, Space, const float, const Float16, const BFloat16, const std::int16_t>;

/// Where features are written. Each view is optional, may have any strides, and must not overlap
/// anything. For [B,F,n_mels] memory pass `view.transposed(1, 2)`. Frames past a clip's end are
/// written as zero.
template <class Space>
struct MelOutput {
  View<float, 3, Space> mel{};                   ///< [B,n_mels,F]
  View<std::int32_t, 1, Space> frame_lengths{};  ///< [B]
  View<Status, 1, Space> status{};               ///< [B]
  View<float, 3, Space> linear{};                ///< [B,bins,F]
  View<float, 4, Space> stft{};                  ///< [B,bins,F,2]: real and imaginary parts
  View<float, 3, Space> mfcc{};                  ///< [B,n_mfcc,F]

  /// [B,`mel_level_rows`,F]: what a later gradient needs. Most features need none.
  View<float, 3, Space> levels{};
};

/// The gradients of some of the outputs, with their shapes. Their padding may hold anything.
template <class Space>
struct MelGradients {
  View<const float, 3, Space> mel{};
  View<const float, 3, Space> linear{};
  View<const float, 4, Space> stft{};
  View<const float, 3, Space> mfcc{};
  View<const float, 3, Space> levels{};  ///< Not a gradient: as the forward pass left them
};

}  // namespace fasttts
