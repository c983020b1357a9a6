// What the Gloo and NCCL communicators share.
#pragma once

#include "fasttts/gradients/clip.hpp"
#include "fasttts/gradients/detail/schedule.hpp"

namespace fasttts::detail {

inline constexpr const char* ranks_disagree =
    "the ranks made different calls: one has another model or options, or they are out of step";
inline constexpr const char* peer_is_lost = "a peer has died, or stalled past the time-out: ";

enum class Collective { sum, broadcast };

/// All that ranks must agree on about one call.
template <class Space>
std::uint32_t signature_of(Collective kind, const RealOutput<1, Space>& values, std::uint32_t tag) {
  const int type = values.template holds<float>() ? 0 : values.template holds<Float16>() ? 1 : 2;
  return tag_of({static_cast<int>(kind), type, values.extent(0), tag});
}

}  // namespace fasttts::detail
