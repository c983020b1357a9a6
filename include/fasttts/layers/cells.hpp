// What follows the matrix products in one step of an LSTM or a GRU of H units: the activations, the
// new states, and dropout or zoneout. Each pass is one launch, and needs no workspace.
//
// The caller draws the mask [B,H], so any generator will do. With `fresh` for the hidden state that
// the plain cell gives:
//
//     no mask:  hidden = fresh
//     dropout:  hidden = fresh * mask, where the mask is 0 or 1 / (1 - p)
//     zoneout:  hidden = old hidden * mask + fresh * (1 - mask), where the mask is 0 or 1
//
// The mask does not touch an LSTM's cell state. An old state or a gradient that is absent counts as
// zero, and every output is optional. Each function throws `Error` for a wrong shape.
#pragma once

#include "fasttts/core.hpp"

namespace fasttts {

enum class CellMask { dropout, zoneout };

struct CellOptions {
  CellMask mask = CellMask::dropout;
};

template <class Space>
struct LstmInputs {
  /// [B,4H]: both products and both biases, added up, in PyTorch's order of i, f, g and o.
  RealInput<2, Space> gates;
  RealInput<2, Space> hidden = {};  ///< [B,H]. Only zoneout needs it.
  RealInput<2, Space> cell = {};    ///< [B,H]
  RealInput<2, Space> mask = {};
};

/// Each is [B,H].
template <class Space>
struct LstmOutputs {
  RealOutput<2, Space> hidden = {};
  RealOutput<2, Space> cell = {};
};

/// The gradients of the outputs.
template <class Space>
struct LstmUpstream {
  RealInput<2, Space> of_hidden = {};
  RealInput<2, Space> of_cell = {};
};

/// The gradient of `hidden` leaves out the part that passes through the gates, as a product.
template <class Space>
struct LstmGradients {
  RealOutput<2, Space> gates = {};
  RealOutput<2, Space> hidden = {};
  RealOutput<2, Space> cell = {};
};

/// cell = sigmoid(f) * old cell + sigmoid(i) * tanh(g), and fresh = sigmoid(o) * tanh(cell).
template <class Where>
void lstm_cell(Where where, const LstmInputs<SpaceOf<Where>>& inputs,
               const LstmOutputs<SpaceOf<Where>>& out, const CellOptions& options = {});

template <class Where>
void lstm_cell_backward(Where where, const LstmInputs<SpaceOf<Where>>& inputs,
                        const LstmUpstream<SpaceOf<Where>>& upstream,
                        const LstmGradients<SpaceOf<Where>>& gradients,
                        const CellOptions& options = {});

/// Both kinds of gates are [B,3H]: a product and its bias, in PyTorch's order of r, z and n.
template <class Space>
struct GruInputs {
  RealInput<2, Space> input_gates;
  RealInput<2, Space> hidden_gates;
  RealInput<2, Space> hidden = {};  ///< [B,H]
  RealInput<2, Space> mask = {};
};

/// The gradient of `hidden` leaves out the part that passes through `hidden_gates`, as a product.
template <class Space>
struct GruGradients {
  RealOutput<2, Space> input_gates = {};
  RealOutput<2, Space> hidden_gates = {};
  RealOutput<2, Space> hidden = {};
};

/// With r and z the sigmoids of the sums of their two gates, n = tanh(the input's n + r * the
/// hidden state's n), and fresh = (1 - z) * n + z * old hidden. `out` is the new hidden state.
template <class Where>
void gru_cell(Where where, const GruInputs<SpaceOf<Where>>& inputs,
              const RealOutput<2, SpaceOf<Where>>& out, const CellOptions& options = {});

template <class Where>
void gru_cell_backward(Where where, const GruInputs<SpaceOf<Where>>& inputs,
                       const RealInput<2, SpaceOf<Where>>& gradient,
                       const GruGradients<SpaceOf<Where>>& gradients,
                       const CellOptions& options = {});

}  // namespace fasttts
