// From the gradients of a tile's mel and linear features, to that of its spectra.
#pragma once

#include "spectrogram/tile.cuh"

namespace fasttts::detail {

/// Starts to copy the mel's gradient to where `spectra_backward` expects it.
template <class Fft>
FASTTTS_DEVICE void stage_mel_gradient(const TileWork<Fft>& work, const Tile& tile,
                                       const MelGradients<Device>& gradients) {
  if (gradients.mel.data() == nullptr) return;
  work.for_each_element(gradients.mel, tile, tile.valid,
                        [&](int frame, int band, const float* given) {
                          simt::copy_async(work.mel_of(frame) + band, given);
                        });
}

/// Adds what the bands' gradients give to bins 4 quad to 4 quad + 3.
FASTTTS_DEVICE void add_bands(const SparseView& transposed_bank, int quad, const float* bands,
                              simt::Pack<float, row_quantum>& sums) {
  const SparseRow run = simt::load(transposed_bank.rows + quad);
  const auto* weights = simt::as_pack<row_quantum>(transposed_bank.weights + run.first_weight);
  const float* band = bands + run.first_column / row_quantum;
  FASTTTS_ROLLED
  for (int left = run.columns; left > 0; left -= row_quantum, ++band, ++weights) {
    const float gradient = simt::load(band);
    const auto weight = simt::load(weights);
    FASTTTS_UNROLL
    for (int j = 0; j < row_quantum; ++j) sums[j] = fmaf(gradient, weight[j], sums[j]);
  }
}

/// Replaces a tile's spectra by their gradient. The whole block calls it, and it has a barrier at
/// each end.
template <class Fft>
FASTTTS_DEVICE void spectra_backward(const TileWork<Fft>& work, const Tile& tile,
                                     const MelGradients<Device>& gradients) {
  const MelTables& tables = work.source.tables;
  const auto derivative = [&](float sum) {
    return tables.compression.finish_derivative(level_of(tables.compression, sum)) *
           tables.compression.level_derivative(sum);
  };
  const bool has_mel = gradients.mel.data() != nullptr;
  const bool has_linear = gradients.linear.data() != nullptr;
  simt::sync_block();

  if (has_mel) {
    work.apply_bank(tile, [&](int frame, int band, float sum) {
      float* cell = work.mel_of(frame) + band;
      simt::store(cell, simt::load(cell) * derivative(sum));
    });
    simt::sync_block();
  }

  if (has_linear) {
    work.for_each_element(gradients.linear, tile, tile.valid,
                          [&](int frame, int k, const float* given) {
                            float* cell = work.fft.spectrum_of(frame) + k;
                            if (!tables.compress_linear) return simt::copy_async(cell, given);
                            const float gradient = simt::load(given);
                            simt::store(cell, gradient * derivative(simt::load(cell)));
                          });
    simt::wait_for_copies();
    simt::sync_block();
    if (!has_mel) return;
  }

  work.for_each_cell(tile, ceil_div(tables.framing.bins(), row_quantum), [&](int frame, int quad) {
    auto* cells = simt::as_pack<row_quantum>(work.fft.spectrum_of(frame)) + quad;
    auto sums = has_linear ? simt::load(cells) : simt::Pack<float, row_quantum>{};
    if (has_mel) add_bands(tables.transposed_bank, quad, work.mel_of(frame), sums);
    simt::store(cells, sums);
  });
  simt::sync_block();
}

}  // namespace fasttts::detail
