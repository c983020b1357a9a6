// One item of a recurrent cell's whole sequence in float64, alone or with attention.
#pragma once

#include "reference/cells.hpp"
#include "reference/location.hpp"

namespace reference {

struct Recurrence {
  bool is_gru;
  Mask kind;
  bool sigmoid;
  Eigen::MatrixXd inputs = {};    ///< [S,4H]
  Eigen::MatrixXd weight = {};    ///< [4H,H + M]
  Eigen::MatrixXd mask = {};      ///< [S,H]
  Eigen::MatrixXd to_query = {};  ///< [A,H]. It is empty if there is no attention.
  Location attention = {};        ///< Without its query and history

  /// A row for each step, with its state, its cell state and its alignment.
  Eigen::MatrixXd run() const {
    const Eigen::Index units = weight.rows() / 4;
    const Eigen::Index tokens = attention.keys.rows();
    Eigen::RowVectorXd state = Eigen::RowVectorXd::Zero(weight.cols());
    Eigen::RowVectorXd cells = Eigen::RowVectorXd::Zero(units);
    Location step = attention;
    step.history = Eigen::MatrixXd::Zero(2, tokens);
    Eigen::MatrixXd rows(inputs.rows(), state.size() + units + tokens);
    for (Eigen::Index s = 0; s < inputs.rows(); ++s) {
      const Eigen::RowVectorXd gates = inputs.row(s) + state * weight.transpose();
      for (Eigen::Index u = 0; u < units; ++u) {
        const auto gate = [&](int index) { return gates(index * units + u); };
        const auto [fresh, cell] =
            is_gru ? std::array{gru(gate(0), gate(1), gate(2), gate(3), state(u)), 0.0}
                   : lstm(gate(0), gate(1), gate(2), gate(3), cells(u));
        state(u) = masked(kind, mask(s, u), state(u), fresh);
        cells(u) = cell;
      }
      if (to_query.size() > 0) {
        step.query = state.head(units) * to_query.transpose();
        const LocationStep attended(step, sigmoid);
        state.tail(attended.context.size()) = attended.context;
        step.history.row(0) = attended.weights;
        step.history.row(1) += attended.weights;
      }
      rows.row(s).head(state.size()) = state;
      rows.row(s).segment(state.size(), units) = cells;
      rows.row(s).tail(tokens) = step.history.row(0);
    }
    return rows;
  }
};

}  // namespace reference
