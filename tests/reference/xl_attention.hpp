// Transformer-XL's attention for one head, by its formulas, on whole matrices.
#pragma once

#include <Eigen/Core>
#include <array>
#include <cmath>
#include <vector>

namespace reference {

using Eigen::MatrixXd;

/// For n tokens: `positions` has 2n - 1 rows, and each bias has one.
struct XlOperands {
  MatrixXd queries;
  MatrixXd keys;
  MatrixXd values;
  MatrixXd positions;
  MatrixXd content_bias;
  MatrixXd position_bias;
};

/// Returns the output, and then the gradient of each operand. Each result that ESPnet's code would
/// store passes through `stored`. With the identity this is the float64 reference; with a rounding,
/// it has the error of plain PyTorch in that type.
inline std::array<MatrixXd, 7> xl_attention(XlOperands in, const std::vector<bool>& shown,
                                            const MatrixXd& gradient, const MatrixXd& factors,
                                            double (*stored)(double)) {
  const Eigen::Index tokens = in.queries.rows();
  const double root = std::sqrt(static_cast<double>(in.queries.cols()));
  const auto keep = [stored](const MatrixXd& matrix) -> MatrixXd {
    return matrix.unaryExpr(stored);
  };
  const auto times = [&](const MatrixXd& a, const MatrixXd& b) { return keep(a * b); };
  const auto each = [&](const MatrixXd& a, const MatrixXd& b) { return keep(a.cwiseProduct(b)); };
  for (Eigen::Index j = 0; j < tokens; ++j) {
    if (shown[j]) continue;
    in.keys.row(j).setZero();
    in.values.row(j).setZero();
  }

  const MatrixXd content = keep(in.queries.rowwise() + in.content_bias.row(0));
  const MatrixXd position = keep(in.queries.rowwise() + in.position_bias.row(0));
  const MatrixXd by_key = times(content, in.keys.transpose());
  const MatrixXd by_distance = times(position, in.positions.transpose());
  MatrixXd softmax = MatrixXd::Zero(tokens, tokens);
  for (Eigen::Index i = 0; i < tokens; ++i) {
    std::vector<double> scores(tokens, -HUGE_VAL);
    double peak = -HUGE_VAL;
    for (Eigen::Index j = 0; j < tokens; ++j) {
      if (shown[j])
        scores[j] = stored(stored(by_key(i, j) + by_distance(i, tokens - 1 + j - i)) / root);
      peak = std::max(peak, scores[j]);
    }
    if (peak == -HUGE_VAL) continue;
    for (Eigen::Index j = 0; j < tokens; ++j) softmax(i, j) = std::exp(scores[j] - peak);
    softmax.row(i) /= softmax.row(i).sum();
  }
  softmax = keep(softmax);
  const MatrixXd weights = each(softmax, factors);

  const MatrixXd grad_softmax = each(times(gradient, in.values.transpose()), factors);
  const Eigen::VectorXd means = softmax.cwiseProduct(grad_softmax).rowwise().sum();
  const MatrixXd grad_by_key = keep(each(softmax, grad_softmax.colwise() - means) / root);
  MatrixXd grad_by_distance = MatrixXd::Zero(tokens, 2 * tokens - 1);
  for (Eigen::Index i = 0; i < tokens; ++i)
    grad_by_distance.row(i).segment(tokens - 1 - i, tokens) = grad_by_key.row(i);
  const MatrixXd grad_content = times(grad_by_key, in.keys);
  const MatrixXd grad_position = times(grad_by_distance, in.positions);
  return {times(weights, in.values),
          keep(grad_content + grad_position),
          times(grad_by_key.transpose(), content),
          times(weights.transpose(), gradient),
          times(grad_by_distance.transpose(), position),
          grad_content.colwise().sum(),
          grad_position.colwise().sum()};
}

}  // namespace reference
