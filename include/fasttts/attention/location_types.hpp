#pragma once

#include "fasttts/core/any_view.hpp"
#include "fasttts/core/lengths.hpp"
#include "fasttts/core/status.hpp"

namespace fasttts {

/// The views may have any strides, and are quickest with the last axis contiguous.
template <class Space>
struct LocationInputs {
  RealInput<2, Space> query;   ///< [B,A], projected, and with any biases added
  RealInput<3, Space> keys;    ///< [B,T,A], projected
  RealInput<3, Space> memory;  ///< [B,T,M]. Without it there is no context.
  Lengths<Space> lengths;
  RealInput<1, Space> v;  ///< [A]

  /// Give all three, or none for plain additive attention.
  RealInput<3, Space> history{};     ///< [B,H,T], such as the previous and the cumulative weights
  RealInput<3, Space> filters{};     ///< [C,H,K], for an odd K
  RealInput<2, Space> projection{};  ///< [A,C]
};

enum class Normalize {
  softmax,
  sigmoid,  ///< sigmoid(e) / the sum of sigmoid(e), found in a way that never gives 0 / 0
};

struct LocationOptions {
  Normalize normalize = Normalize::softmax;
};

template <class Space>
struct LocationOutputs {
  RealOutput<2, Space> context;   ///< [B,M]. It is optional.
  View<float, 2, Space> weights;  ///< [B,T]

  /// [B], for the backward call. Its meaning is private. It is optional.
  View<float, 1, Space> saved{};
  View<Status, 1, Space> status{};  ///< [B]: `ok`, `bad_length` or `empty`. It is optional.
};

/// What the forward call wrote, and the gradients of its results. One that is absent is zero.
template <class Space>
struct LocationUpstream {
  View<const float, 2, Space> weights;
  View<const float, 1, Space> saved;
  RealInput<2, Space> of_context{};
  RealInput<2, Space> of_weights{};
};

/// Each gradient has the shape of its input, and is optional.
template <class Space>
struct LocationGradients {
  RealOutput<2, Space> query{};
  RealOutput<3, Space> history{};

  /// The inputs that every step of a sequence shares.
  RealOutput<3, Space> keys{};
  RealOutput<3, Space> memory{};
  RealOutput<1, Space> v{};
  RealOutput<3, Space> filters{};
  RealOutput<2, Space> projection{};

  /// Adds to those five in place, and leaves their padding alone. Set it for all of a sequence's
  /// backward calls but the first, and keep the five in float32.
  bool accumulate = false;
};

}  // namespace fasttts
