#pragma once

#include <cstdint>

#include <type_traits>
#include <vector>

#include "fasttts/core/array.hpp"
#include "fasttts/spectrogram/bank.hpp"
#include "fasttts/spectrogram/fft_tables.hpp"
#include "fasttts/spectrogram/framing.hpp"
#include "fasttts/spectrogram/options.hpp"
#include "fasttts/spectrogram/pointwise.hpp"

namespace fasttts {
namespace detail {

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
  SparseView bank;             ///< [n_mels, bins]
  SparseView transposed_bank;  ///< [bins, n_mels]
  const float* dct;

  constexpr bool has_range() const { return compression.range != Compression::unlimited; }
};

struct MelPlanAccess;

}  // namespace detail

/// The tables of one `MelOptions`, on the host or on the GPU that is current when it is made. Make
/// it once: that allocates and waits. Any number of threads and streams may then share it.
template <class Space>
class MelPlan {
 public:
  /// Throws `Error`, naming the option, if the options are impossible.
  template <class Where, class = std::enable_if_t<std::is_same_v<SpaceOf<Where>, Space>>>
  MelPlan(Where where, const MelOptions& options) : options_(detail::checked(options)) {
    using namespace detail;
    const int bins = bins_of(options);
    const std::vector<float> dense = dense_bank(options);
    const SparseMatrix bank(options.n_mels, bins,
                            [&](int band, int bin) { return dense[band * bins + bin]; });
    const SparseMatrix turned(bins, options.n_mels,
                              [&](int bin, int band) { return dense[band * bins + bin]; });
    for (const SparseRow row : bank.rows) empty_bands_ += row.columns == 0 ? 1 : 0;
    const auto view_of = [&](const SparseMatrix& matrix) {
      return SparseView{upload(where, matrix.rows), upload(where, matrix.weights),
                        static_cast<int>(matrix.weights.size())};
    };

    const FftConstants fft(options.n_fft);
    const int padded = options.padding == Padding::centre    ? options.n_fft
                       : options.padding == Padding::hifigan ? options.n_fft - options.hop_length
                                                             : 0;
    tables_ = {{options.n_fft, options.hop_length, padded / 2, options.pad_mode == PadMode::reflect,
                options.drop_last_frame ? 1 : 0},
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
               view_of(turned),
               upload(where, dct_matrix(options))};
  }

  MelPlan(MelPlan&&) noexcept = default;
  MelPlan& operator=(MelPlan&&) noexcept = default;

  const MelOptions& options() const { return options_; }

  /// n_fft / 2 + 1
  int bins() const { return tables_.framing.bins(); }

  /// The frames that a clip of this many samples gives.
  std::int64_t frames(std::int64_t samples) const {
    detail::Check("MelPlan::frames").range("samples", samples, 0, detail::max_samples);
    return tables_.framing.frames(samples);
  }

  /// How many bands catch no bin, and so are constant. It means too many mels for this n_fft.
  int empty_bands() const { return empty_bands_; }

 private:
  friend struct detail::MelPlanAccess;

  explicit MelPlan(const detail::MelTables& borrowed) : tables_(borrowed) {}

  template <class Where, class T>
  const T* upload(Where where, const std::vector<T>& values) {
    const Shape<1> bytes{static_cast<std::int64_t>(values.size() * sizeof(T))};
    const auto memory = memory_.emplace_back(bytes).view();
    copy(where,
         HostView<const std::byte, 1>(reinterpret_cast<const std::byte*>(values.data()), bytes),
         memory);
    synchronize(where);
    return reinterpret_cast<const T*>(memory.data());
  }

  MelOptions options_;
  int empty_bands_ = 0;
  std::vector<Array<std::byte, 1, Space>> memory_;
  detail::MelTables tables_{};
};

template <class Where>
MelPlan(Where, const MelOptions&) -> MelPlan<SpaceOf<Where>>;

namespace detail {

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
}  // namespace fasttts
