// What the CPU and CUDA attention share.
//
// Both keep scores unscaled, and take a weight as 2^((score - maximum) * to_exponent - log_sum).
// The row's maximum and log_sum are saved separately, since adding them would round log_sum away
// when the maximum is large. The output is saved too, before it is rounded. The backward pass
// subtracts gradient . output from terms that nearly equal it when one key dominates, and a 16-bit
// output would leave only noise.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "fasttts/attention/detail/dropout.hpp"
#include "fasttts/attention/detail/lengths.hpp"
#include "fasttts/attention/types.hpp"
#include "fasttts/core/cpu.hpp"
#include "fasttts/core/cuda.hpp"
#include "fasttts/core/detail/check.hpp"

namespace fasttts::detail {

inline constexpr int max_attention_tokens = 1 << 24;
inline constexpr int max_head_size = 1024;
inline constexpr int max_window = 16;

/// The most channels for which a GPU keeps tiles in shared memory.
inline constexpr int max_staged_channels = 128;

/// Whether a head is exactly as wide as one of those tiles, so that it may need no packing.
constexpr bool fills_tile(int channels) {
  return channels % 32 == 0 && channels <= max_staged_channels;
}

/// Lower than any score, and finite so that a row with no keys so far gives no NaN.
inline constexpr float lowest_maximum = -3e38F;

constexpr int saved_pitch(int channels) { return round_up(channels, 8); }
constexpr int saved_per_token(int channels) { return saved_pitch(channels) + 2; }

/// The tokens [begin, end).
struct Span {
  int begin;
  int end;

  constexpr int size() const { return end - begin; }
};

/// The keys that a query sees, as distances from it.
struct Reach {
  int before;
  int after;

  /// The queries that see a key.
  constexpr Reach mirrored() const { return {after, before}; }
  constexpr bool has(int distance) const { return distance >= -before && distance <= after; }

  /// The keys that any query of `own` sees, in an item of `length` tokens.
  constexpr Span of(Span own, int length) const {
    return {own.begin > before ? own.begin - before : 0,
            own.end + after < length ? own.end + after : length};
  }
  constexpr bool has_any(Span own, Span others) const {
    return others.begin < own.end + after && others.end > own.begin - before;
  }
  constexpr bool has_all(Span own, Span others) const {
    return has(others.begin - own.end + 1) && has(others.end - 1 - own.begin);
  }
};

template <class Space>
struct AttentionProblem : AttentionInputs<Space> {
  std::int64_t batch;
  int heads;
  int tokens;
  int channels;
  int slots;  ///< The rows of a table, or 0
  Reach reach;
  bool proximal_bias;
  bool allow_tf32;
  DropoutRate dropout;
  float scale;        ///< 1 / sqrt(d)
  float to_exponent;  ///< scale / ln(2)

  constexpr bool is_empty() const { return batch == 0; }
  constexpr int window() const { return slots / 2; }

  constexpr Status status_of(std::int64_t length) const { return status_of_length(length, tokens); }
  constexpr int usable(std::int64_t length) const { return usable_length(length, tokens); }
};

inline void check_attention_shape(const Check& check, const Shape<4>& shape) {
  check.range("the number of heads", shape[1], 1, 1 << 16);
  check.range("the number of tokens", shape[2], 0, max_attention_tokens);
  check.range("the size of a head", shape[3], 1, max_head_size);
  // The batch's tiles must fit a CUDA grid. No batch that fits in memory reaches this limit.
  const std::int64_t item = shape[1] * round_up(shape[2] + 1, 64) * round_up(shape[3], 32);
  check.range("the batch size", shape[0], 0, (std::int64_t{1} << 38) / item);
}

/// Returns the table's rows, or 0 if it is absent.
template <class Space>
int checked_table(const Check& check, const char* name, const RealInput<3, Space>& table,
                  const Shape<4>& shape) {
  if (table.data() == nullptr && table.shape() == Shape<3>{}) return 0;
  const auto [heads, rows, channels] = table.shape();
  check.that((heads == 1 || heads == shape[1]) && rows % 2 == 1 && channels == shape[3], name,
             " has shape ", Printed<3>{table.shape()}, ", but must be [1 or ", shape[1],
             ", 2 * window + 1, ", shape[3], "]");
  check.that(rows / 2 <= max_window, name, " has a window of ", rows / 2, ", but the limit is ",
             max_window);
  check.input(name, table);
  return static_cast<int>(rows);
}

template <class Space>
AttentionProblem<Space> checked(const Check& check, const AttentionInputs<Space>& inputs,
                                const AttentionOptions& options) {
  const Shape<4>& shape = inputs.queries.shape();
  check_attention_shape(check, shape);
  check.input("queries", inputs.queries);
  check.input("keys", inputs.keys, shape);
  check.input("values", inputs.values, shape);
  check.lengths("lengths", inputs.lengths, shape[0]);
  const int key_rows = checked_table(check, "rel_keys", inputs.rel_keys, shape);
  const int value_rows = checked_table(check, "rel_values", inputs.rel_values, shape);
  check.that(key_rows == value_rows || key_rows == 0 || value_rows == 0, "rel_keys has ", key_rows,
             " rows, but rel_values has ", value_rows);
  check.range("dropout", options.dropout, 0, 1);
  if (options.dropout > 0) check.input("dropout_seed", inputs.dropout_seed, {1});
  const std::int64_t limit = options.band_limit.value_or(max_attention_tokens);
  check.that(limit >= 0, "band_limit is ", limit, ", but must not be negative");

  const auto before = static_cast<int>(std::min<std::int64_t>(limit, max_attention_tokens));
  const double scale = 1 / std::sqrt(static_cast<double>(shape[3]));
  return {inputs,
          shape[0],
          static_cast<int>(shape[1]),
          static_cast<int>(shape[2]),
          static_cast<int>(shape[3]),
          std::max(key_rows, value_rows),
          {before, options.causal ? 0 : before},
          options.proximal_bias,
          options.allow_tf32,
          DropoutRate(options.dropout),
          static_cast<float>(scale),
          static_cast<float>(scale / std::log(2.0))};
}

template <class T, class Space>
void check_saved(const Check& check, const View<T, 1, Space>& saved, std::int64_t size) {
  check.input("saved", saved, {size});
  check.that(saved.is_contiguous() && bit_cast<std::uintptr_t>(saved.data()) % 16 == 0,
             "saved must be contiguous, and aligned to 16 bytes");
}

std::int64_t attention_bytes(Cpu where, const AttentionProblem<Host>& problem);
std::int64_t attention_bytes(Cuda where, const AttentionProblem<Device>& problem);
std::int64_t attention_backward_bytes(Cpu where, const AttentionProblem<Host>& problem);
std::int64_t attention_backward_bytes(Cuda where, const AttentionProblem<Device>& problem);

void attend(Cpu where, const AttentionProblem<Host>& problem, const AttentionOutputs<Host>& out,
            std::byte* workspace);
void attend(Cuda where, const AttentionProblem<Device>& problem,
            const AttentionOutputs<Device>& out, std::byte* workspace);

void attend_backward(Cpu where, const AttentionProblem<Host>& problem, const float* saved,
                     const RealInput<4, Host>& gradient, const AttentionGradients<Host>& out,
                     std::byte* workspace);
void attend_backward(Cuda where, const AttentionProblem<Device>& problem, const float* saved,
                     const RealInput<4, Device>& gradient, const AttentionGradients<Device>& out,
                     std::byte* workspace);

}  // namespace fasttts::detail
