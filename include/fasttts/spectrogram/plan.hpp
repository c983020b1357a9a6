#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <vector>

#include "fasttts/core/array.hpp"
#include "fasttts/spectrogram/detail/tables.hpp"
#include "fasttts/spectrogram/options.hpp"

namespace fasttts {
namespace detail {
struct MelPlanAccess;
}  // namespace detail

/// The tables of one `MelOptions`, on the host or on the GPU that is current when it is made. Make
/// it once: that allocates and waits. Any number of threads and streams may then share it.
template <class Space>
class MelPlan {
 public:
  /// Throws `Error`, naming the option, if the options are impossible.
  template <class Where, class = std::enable_if_t<std::is_same_v<SpaceOf<Where>, Space>>>
  MelPlan(Where where, const MelOptions& options);

  MelPlan(MelPlan&&) noexcept = default;
  MelPlan& operator=(MelPlan&&) noexcept = default;

  const MelOptions& options() const { return options_; }

  /// The number of frequency bins, n_fft / 2 + 1.
  int bins() const { return tables_.framing.bins(); }

  /// The frames that a clip of this many samples gives.
  std::int64_t frames(std::int64_t samples) const;

  /// How many bands cover no bin, and so are constant. If there are any, n_mels is too large for
  /// this n_fft.
  int empty_bands() const { return empty_bands_; }

 private:
  friend struct detail::MelPlanAccess;

  explicit MelPlan(const detail::MelTables& borrowed) : tables_(borrowed) {}

  template <class Where, class T>
  const T* upload(Where where, const std::vector<T>& values);

  MelOptions options_;
  int empty_bands_ = 0;
  std::vector<Array<std::byte, 1, Space>> memory_;
  detail::MelTables tables_{};
};

template <class Where>
MelPlan(Where, const MelOptions&) -> MelPlan<SpaceOf<Where>>;

}  // namespace fasttts

#include "fasttts/spectrogram/detail/plan.hpp"
