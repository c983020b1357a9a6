#pragma once

#include <cstdint>
#include <type_traits>
#include <vector>

#include "fasttts/core/array.hpp"
#include "fasttts/spectrogram/framing.hpp"
#include "fasttts/spectrogram/options.hpp"
#include "fasttts/spectrogram/tables.hpp"

namespace fasttts {
namespace detail {

/// A plan as a kernel sees it: plain values, and pointers into the plan's memory space.
struct MelTables {
  Framing framing;
  int n_mels;
  int weight_count;
  float magnitude_epsilon;
  float log_floor;
  const float* window;
  const MelBand* bands;
  const float* weights;
  const FftEntry* fft;  ///< Host only. A GPU computes its twiddles, which saves it the traffic.
};

struct MelPlanAccess;

}  // namespace detail

/// The window and filter bank of one `MelOptions`, on the host or on the GPU that is current when
/// it is made. Make it once: that allocates and waits. Any number of threads and streams may then
/// share it.
template <class Space>
class MelPlan {
 public:
  /// Throws `Error`, naming the option, if the options are impossible.
  template <class Where, class = std::enable_if_t<std::is_same_v<SpaceOf<Where>, Space>>>
  MelPlan(Where where, const MelOptions& options) : options_(detail::checked(options)) {
    const detail::SparseBank bank = detail::mel_bank(options);
    window_ = upload(where, detail::halved_window(options));
    bands_ = upload(where, bank.bands);
    weights_ = upload(where, bank.weights);
    if (std::is_same_v<Space, Host>) fft_ = upload(where, detail::fft_table(options.n_fft));
  }

  const MelOptions& options() const { return options_; }

  /// The frames that a clip of this many samples gives.
  std::int64_t frames(std::int64_t samples) const {
    detail::Check("MelPlan::frames").range("samples", samples, 0, detail::max_samples);
    return framing().frames(samples);
  }

 private:
  friend struct detail::MelPlanAccess;

  template <class Where, class T>
  static Array<T, 1, Space> upload(Where where, const std::vector<T>& values) {
    const Shape<1> shape{static_cast<std::int64_t>(values.size())};
    Array<T, 1, Space> array(shape);
    copy(where, HostView<const T, 1>(values.data(), shape), array.view());
    synchronize(where);
    return array;
  }

  detail::Framing framing() const {
    const int unpadded = options_.padding == Padding::hifigan ? options_.hop_length : 0;
    return {options_.n_fft, options_.hop_length, (options_.n_fft - unpadded) / 2};
  }

  MelOptions options_;
  Array<float, 1, Space> window_;
  Array<detail::MelBand, 1, Space> bands_;
  Array<float, 1, Space> weights_;
  Array<detail::FftEntry, 1, Space> fft_;
};

template <class Where>
MelPlan(Where, const MelOptions&) -> MelPlan<SpaceOf<Where>>;

namespace detail {

struct MelPlanAccess {
  template <class Space>
  static MelTables tables(const MelPlan<Space>& plan) {
    return {plan.framing(),
            plan.options_.n_mels,
            static_cast<int>(plan.weights_.view().size()),
            plan.options_.magnitude_epsilon,
            plan.options_.log_floor,
            plan.window_.view().data(),
            plan.bands_.view().data(),
            plan.weights_.view().data(),
            plan.fft_.view().data()};
  }
};

}  // namespace detail
}  // namespace fasttts
