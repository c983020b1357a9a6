#pragma once

#include <cstdint>
#include <optional>

#include "fasttts/core/any_view.hpp"
#include "fasttts/core/lengths.hpp"
#include "fasttts/core/status.hpp"

namespace fasttts {

/// The views may have any strides: see `split_heads` for the trainers' [B,H*d,T].
template <class Space>
struct AttentionInputs {
  RealInput<4, Space> queries;  ///< [B,H,T,d]
  RealInput<4, Space> keys;
  RealInput<4, Space> values;
  Lengths<Space> lengths{};

  /// [H,2w+1,d], or [1,2w+1,d] if the heads share it. Row w + r is for the key r places after the
  /// query. Each table is optional, and two must have the same window w.
  RealInput<3, Space> rel_keys{};
  RealInput<3, Space> rel_values{};

  /// [1], and needed only with dropout. It is in memory so that a captured graph can change it.
  /// One seed gives the same mask on any processor.
  IntegerInput<1, Space> dropout_seed{};
};

struct AttentionOptions {
  double dropout = 0;                        ///< The probability that a weight is dropped
  bool proximal_bias = false;                ///< Adds -ln(1 + |r|) to the scores
  std::optional<std::int64_t> band_limit{};  ///< Hides the keys with |r| above it
  bool causal = false;                       ///< Hides the keys with r above 0

  /// Lets a GPU from sm_80 multiply float32 on its tensor cores, with each factor rounded to 10
  /// bits of mantissa. The CPU ignores it, and it needs no more workspace.
  bool allow_tf32 = false;
};

template <class Space>
struct AttentionOutputs {
  RealOutput<4, Space> output;  ///< [B,H,T,d]

  /// What the backward call needs: `attention_saved_size` floats, contiguous and aligned to 16
  /// bytes. Their meaning is private. It is optional.
  View<float, 1, Space> saved{};
  View<Status, 1, Space> status{};  ///< [B]: `ok`, `bad_length` or `empty`. It is optional.
};

/// Each gradient has the shape of its input, and is optional.
template <class Space>
struct AttentionGradients {
  RealOutput<4, Space> queries{};
  RealOutput<4, Space> keys{};
  RealOutput<4, Space> values{};
  RealOutput<3, Space> rel_keys{};
  RealOutput<3, Space> rel_values{};
};

}  // namespace fasttts
