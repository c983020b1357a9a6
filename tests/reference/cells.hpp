// One unit of PyTorch's LSTM and GRU cells in float64, straight from the formulas.
#pragma once

#include <array>
#include <cmath>

namespace reference {

enum class Mask { none, dropout, zoneout };

inline double logistic(double x) { return 1 / (1 + std::exp(-x)); }

/// The new hidden state and the new cell state.
inline std::array<double, 2> lstm(double i, double f, double g, double o, double cell) {
  const double new_cell = logistic(f) * cell + logistic(i) * std::tanh(g);
  return {logistic(o) * std::tanh(new_cell), new_cell};
}

inline double gru(double r, double z, double input_n, double hidden_n, double hidden) {
  return (1 - logistic(z)) * std::tanh(input_n + logistic(r) * hidden_n) + logistic(z) * hidden;
}

inline double masked(Mask kind, double mask, double old, double fresh) {
  if (kind == Mask::none) return fresh;
  return kind == Mask::dropout ? mask * fresh : mask * old + (1 - mask) * fresh;
}

}  // namespace reference
