// The few operations that are this model's own. Each is written for one index, and
// `fasttts::for_each` runs it on CPU threads or as a kernel.
#pragma once

#include <cmath>
#include <cstdint>
#include <fasttts/core/for_each.hpp>

namespace trainer {

using fasttts::for_each;
using fasttts::load;
using fasttts::Shape;
using fasttts::store;
using fasttts::View;
using Index = std::int64_t;

inline constexpr Index mels = 80;

/// A token's Gaussian is its means, and then its log-deviations.
inline constexpr Index channels = 2 * mels;

/// A symbol's row of the table is its own Gaussian, and then its query, key and value.
inline constexpr Index row_size = 4 * channels;

/// Silence would otherwise drive a deviation to zero.
inline constexpr float lowest_log_std = -3;

template <class Space>
struct SetSeed {
  View<Index, 1, Space> seed;
  Index value;

  FASTTTS_HOST_DEVICE void operator()(Index index) const { store(seed, value, index); }
};

template <class Space>
struct LookUp {
  View<const float, 2, Space> table;   ///< [symbols,row_size]
  View<const Index, 2, Space> tokens;  ///< [B,T]
  View<float, 3, Space> rows;          ///< [B,T,row_size]

  FASTTTS_HOST_DEVICE void operator()(Index item, Index token, Index column) const {
    store(rows, load(table, load(tokens, item, token), column), item, token, column);
  }
};

/// Adds each token's own Gaussian to what it has gathered by attention.
template <class Space>
struct AddResidual {
  View<const float, 3, Space> rows;
  View<float, 3, Space> gaussians;  ///< [B,T,channels]

  FASTTTS_HOST_DEVICE void operator()(Index item, Index token, Index channel) const {
    const float sum = load(gaussians, item, token, channel) + load(rows, item, token, channel);
    const bool is_too_low = channel >= mels && sum < lowest_log_std;
    store(gaussians, is_too_low ? lowest_log_std : sum, item, token, channel);
  }
};

/// Counts the frames of the clips that were aligned. The other clips are not in the loss's mean.
template <class Space>
struct CountFrames {
  View<const std::int32_t, 1, Space> frame_lengths;
  View<const fasttts::Status, 1, Space> status;
  View<float, 1, Space> total;

  FASTTTS_HOST_DEVICE void operator()(Index index) const {
    Index sum = 0;
    for (Index item = 0; item < status.size(); ++item) {
      if (load(status, item) == fasttts::Status::ok) sum += load(frame_lengths, item);
    }
    store(total, static_cast<float>(sum), index);
  }
};

/// Finds a frame's negative log-likelihood per mel, and replaces its Gaussian by the gradient of
/// the mean of that over the aligned frames. A frame with no token has zeros.
template <class Space>
struct Likelihood {
  View<const float, 3, Space> mel;                  ///< [B,mels,F]
  View<const std::int32_t, 2, Space> frame_tokens;  ///< [B,F]
  View<float, 3, Space> expanded;                   ///< [B,channels,F]
  View<float, 2, Space> losses;                     ///< [B,F]
  View<const float, 1, Space> aligned_frames;

  FASTTTS_HOST_DEVICE void operator()(Index item, Index frame) const {
    constexpr float half_log_two_pi = 0.91893853F;
    const Index bands = load(frame_tokens, item, frame) >= 0 ? mels : 0;
    const float scale = bands == 0 ? 0 : 1 / load(aligned_frames, 0);
    float sum = 0;
    for (Index band = 0; band < bands; ++band) {
      const float log_std = load(expanded, item, mels + band, frame);
      const float precision = std::exp(-log_std);
      const float z =
          (load(mel, item, band, frame) - load(expanded, item, band, frame)) * precision;
      sum += log_std + z * z / 2 + half_log_two_pi;
      store(expanded, -z * precision * scale / mels, item, band, frame);
      const bool is_clamped = log_std <= lowest_log_std && z * z < 1;
      store(expanded, is_clamped ? 0 : (1 - z * z) * scale / mels, item, mels + band, frame);
    }
    store(losses, sum / mels, item, frame);
  }
};

/// Adds the rows' gradients to their symbols', in the order of the tokens. Each call has one column
/// of one group of symbols, so no two calls write the same sum.
template <class Space>
struct SumBySymbol {
  static constexpr Index groups = std::is_same_v<Space, fasttts::Host> ? 1 : 16;

  View<const float, 3, Space> grad_rows;
  View<const Index, 2, Space> tokens;
  View<float, 2, Space> grad_table;

  FASTTTS_HOST_DEVICE void operator()(Index group, Index column) const {
    for (Index item = 0; item < tokens.extent(0); ++item) {
      for (Index token = 0; token < tokens.extent(1); ++token) {
        const Index symbol = load(tokens, item, token);
        if (symbol % groups != group) continue;
        const float sum = load(grad_table, symbol, column) + load(grad_rows, item, token, column);
        store(grad_table, sum, symbol, column);
      }
    }
  }
};

/// A step whose gradient is not finite changes nothing.
template <class Space>
struct Adam {
  static constexpr float first_decay = 0.9F;
  static constexpr float second_decay = 0.99F;

  View<const float, 1, Space> gradient;
  View<const float, 1, Space> non_finite;
  View<float, 2, Space> state;  ///< [3,size]: the parameters, and the two moments
  float rate;                   ///< With the corrections for the moments' bias

  FASTTTS_HOST_DEVICE void operator()(Index index) const {
    if (load(non_finite, 0) != 0) return;
    const auto update_moment = [&](int row, float decay, float value) {
      const float moment = decay * load(state, row, index) + (1 - decay) * value;
      store(state, moment, row, index);
      return moment;
    };
    const float value = load(gradient, index);
    const float first = update_moment(1, first_decay, value);
    const float second = update_moment(2, second_decay, value * value);
    store(state, load(state, 0, index) - rate * first / (std::sqrt(second) + 1e-9F), 0, index);
  }
};

/// It is in kernels.cu.
void choose_gpu(int index);

}  // namespace trainer
