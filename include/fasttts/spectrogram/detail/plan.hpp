// The definitions for <fasttts/spectrogram/plan.hpp>.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "fasttts/spectrogram/detail/options.hpp"
#include "fasttts/spectrogram/plan.hpp"

namespace fasttts {
namespace detail {

inline Framing framing_of(const MelOptions& options) {
  const int padded = options.padding == Padding::centre    ? options.n_fft
                     : options.padding == Padding::hifigan ? options.n_fft - options.hop_length
                                                           : 0;
  return {options.n_fft, options.hop_length, padded / 2, options.pad_mode == PadMode::reflect,
          options.drop_last_frame ? 1 : 0};
}

struct MelPlanAccess {
  template <class Space>
  static const MelTables& tables(const MelPlan<Space>& plan) {
    return plan.tables_;
  }

  /// A plan that borrows the tables of `plan`, and has no options. A `window` that is not null
  /// takes the place of its own, and must be laid out and scaled as `frame_window` makes it.
  template <class Space>
  static MelPlan<Space> with_window(const MelPlan<Space>& plan, const float* window) {
    MelTables tables = plan.tables_;
    if (window != nullptr) tables.window = window;
    return MelPlan<Space>(tables);
  }
};

}  // namespace detail

template <class Space>
template <class Where, class>
MelPlan<Space>::MelPlan(Where where, const MelOptions& options)
    : options_(detail::checked(options)) {
  using namespace detail;
  const int bins = bins_of(options);
  const std::vector<float> dense = dense_bank(options);
  const SparseMatrix bank(options.n_mels, bins,
                          [&](int band, int bin) { return dense[band * bins + bin]; });
  const SparseMatrix transposed(ceil_div(bins, row_quantum), options.n_mels * row_quantum,
                                [&](int quad, int column) {
                                  const int bin = quad * row_quantum + column % row_quantum;
                                  return bin < bins ? dense[column / row_quantum * bins + bin] : 0;
                                });
  for (const SparseRow row : bank.rows) empty_bands_ += row.columns == 0 ? 1 : 0;
  const auto view_of = [&](const SparseMatrix& matrix) {
    return SparseView{upload(where, matrix.rows), upload(where, matrix.weights),
                      static_cast<int>(matrix.weights.size())};
  };

  const FftConstants fft(options.n_fft);
  tables_ = {framing_of(options),
             options.preemphasis,
             {options.power == 1, options.power_floor, options.magnitude_epsilon},
             Compression::of(options),
             options.compress_linear,
             options.n_mels,
             options.n_mfcc,
             upload(where, frame_window(options)),
             {fft_points(options.n_fft), upload(where, fft.roots), upload(where, fft.chirp),
              upload(where, fft.response), upload(where, fft.slots)},
             view_of(bank),
             view_of(transposed),
             upload(where, dct_matrix(options))};
}

template <class Space>
std::int64_t MelPlan<Space>::frames(std::int64_t samples) const {
  detail::Check("MelPlan::frames").range("samples", samples, 0, detail::max_samples);
  return tables_.framing.frames(samples);
}

template <class Space>
template <class Where, class T>
const T* MelPlan<Space>::upload(Where where, const std::vector<T>& values) {
  const Shape<1> bytes{static_cast<std::int64_t>(values.size() * sizeof(T))};
  const auto memory = memory_.emplace_back(bytes).view();
  copy(where,
       HostView<const std::byte, 1>(reinterpret_cast<const std::byte*>(values.data()), bytes),
       memory);
  synchronize(where);
  return reinterpret_cast<const T*>(memory.data());
}

}  // namespace fasttts
