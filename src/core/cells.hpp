// The formulas of the LSTM and GRU cells, for the `Real` of either back end of the shared loops.
#pragma once

#include <array>

#include "core/loops/loops.hpp"

namespace fasttts::detail {

/// Both cells have four gates, which are given before their activations. An LSTM's are PyTorch's
/// i, f, g and o. A GRU's are r, z, the input's part of n and the hidden state's part of n.
template <class Real>
using Gates = std::array<Real, 4>;

struct Cell {
  bool is_gru;

  /// Whether the mask is dropout's factor. Otherwise it is the share of the old hidden state that
  /// zoneout keeps, so an absent mask, which counts as zero, changes nothing.
  bool drops;

  /// Returns the new hidden state and the new cell state, which for a GRU is the old one.
  template <class Real>
  FASTTTS_FORMULA std::array<Real, 2> forward(const Gates<Real>& gates, const Real& hidden,
                                              const Real& cell, const Real& mask) const {
    const auto [fresh, new_cell] = is_gru ? gru(gates, hidden, cell) : lstm(gates, cell);
    return {drops ? fresh * mask : hidden * mask + fresh * (1 - mask), new_cell};
  }

  /// Returns the gradients of the four gates, of the old hidden state and of the old cell state.
  template <class Real>
  FASTTTS_FORMULA std::array<Real, 6> backward(const Gates<Real>& gates, const Real& hidden,
                                               const Real& cell, const Real& mask,
                                               const Real& grad_hidden,
                                               const Real& grad_cell) const {
    const Real grad_fresh = grad_hidden * (drops ? mask : 1 - mask);
    auto found = is_gru ? gru_backward(gates, hidden, grad_fresh)
                        : lstm_backward(gates, cell, grad_fresh, grad_cell);
    if (!drops) found[4] = found[4] + grad_hidden * mask;
    return found;
  }

 private:
  template <class Real>
  FASTTTS_FORMULA static std::array<Real, 2> lstm(const Gates<Real>& gates, const Real& cell) {
    const Real new_cell = sigmoid(gates[1]) * cell + sigmoid(gates[0]) * tanh(gates[2]);
    return {sigmoid(gates[3]) * tanh(new_cell), new_cell};
  }

  template <class Real>
  FASTTTS_FORMULA static std::array<Real, 6> lstm_backward(const Gates<Real>& gates,
                                                           const Real& cell, const Real& grad_fresh,
                                                           const Real& grad_cell) {
    const Real input = sigmoid(gates[0]);
    const Real forget = sigmoid(gates[1]);
    const Real candidate = tanh(gates[2]);
    const Real output = sigmoid(gates[3]);
    const Real squashed = tanh(forget * cell + input * candidate);
    const Real total = grad_cell + grad_fresh * output * (1 - squashed * squashed);
    return {total * candidate * input * (1 - input),
            total * cell * forget * (1 - forget),
            total * input * (1 - candidate * candidate),
            grad_fresh * squashed * output * (1 - output),
            0.0F,
            total * forget};
  }

  template <class Real>
  FASTTTS_FORMULA static std::array<Real, 2> gru(const Gates<Real>& gates, const Real& hidden,
                                                 const Real& cell) {
    const Real candidate = tanh(gates[2] + sigmoid(gates[0]) * gates[3]);
    return {candidate + sigmoid(gates[1]) * (hidden - candidate), cell};
  }

  template <class Real>
  FASTTTS_FORMULA static std::array<Real, 6> gru_backward(const Gates<Real>& gates,
                                                          const Real& hidden,
                                                          const Real& grad_fresh) {
    const Real reset = sigmoid(gates[0]);
    const Real update = sigmoid(gates[1]);
    const Real candidate = tanh(gates[2] + reset * gates[3]);
    const Real grad_sum = grad_fresh * (1 - update) * (1 - candidate * candidate);
    return {grad_sum * gates[3] * reset * (1 - reset),
            grad_fresh * (hidden - candidate) * update * (1 - update),
            grad_sum,
            grad_sum * reset,
            grad_fresh * update,
            0.0F};
  }
};

}  // namespace fasttts::detail
