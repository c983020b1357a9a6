// The arguments that the steps of a normalizing flow share.
#pragma once

#include "fasttts/core.hpp"

namespace fasttts {

template <class Space>
struct FlowOutputs {
  RealOutput<3, Space> y;

  /// [B]. The log-determinant of the step that was taken, forward or inverse. The mask multiplies
  /// each frame's term.
  RealOutput<1, Space> log_det;
};

/// The gradients of `FlowOutputs`. One that is absent counts as zeros.
template <class Space>
struct FlowUpstream {
  RealInput<3, Space> grad_y = {};
  RealInput<1, Space> grad_log_det = {};
};

/// A coupling layer transforms half of its channels, with parameters found from the other half.
template <class Space>
struct CouplingInputs {
  RealInput<3, Space> x;  ///< [B,C,T]
  RealInput<3, Space> parameters;
  RealInput<3, Space> mask = {};  ///< Optional, and [B,1,T]

  /// Optional, and [B,C,T]. With it y is [B,2C,T], and has these channels first.
  RealInput<3, Space> unchanged = {};
};

/// Each is optional, and has its input's shape.
template <class Space>
struct CouplingGradients {
  RealOutput<3, Space> x = {};
  RealOutput<3, Space> parameters = {};
  RealOutput<3, Space> unchanged = {};
};

}  // namespace fasttts
