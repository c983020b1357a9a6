// What a `MelPlan` gives to the CPU and CUDA paths.
#pragma once

#include "fasttts/spectrogram/detail/bank.hpp"
#include "fasttts/spectrogram/detail/fft_tables.hpp"
#include "fasttts/spectrogram/detail/framing.hpp"
#include "fasttts/spectrogram/detail/pointwise.hpp"

namespace fasttts::detail {

struct SparseView {
  const SparseRow* rows;
  const float* weights;
  int weight_count;
};

struct FftView {
  int points;
  const Complex* roots;
  const Complex* chirp;  ///< Null unless it is Bluestein's
  const Complex* response;
  const int* slots;
};

/// A plan as a kernel sees it: plain values, and pointers into the plan's memory space.
struct MelTables {
  Framing framing;
  float preemphasis;
  Magnitude magnitude;
  Compression compression;
  bool compress_linear;
  int n_mels;
  int n_mfcc;
  const float* window;
  FftView fft;
  SparseView bank;  ///< [n_mels, bins]
  /// [bins / 4, n_mels * 4]: a row has the weights of four neighboring bins, for one band after
  /// another. Those bins share their few bands, so little of a row is filler.
  SparseView transposed_bank;
  const float* dct;

  constexpr bool has_range() const { return compression.range != Compression::unlimited; }
};

}  // namespace fasttts::detail
