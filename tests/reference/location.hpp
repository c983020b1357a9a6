// One item of one decoder step in float64, straight from the formula.
#pragma once

#include <Eigen/Core>

namespace reference {

/// Inputs, or their gradients.
struct Location {
  Eigen::MatrixXd query;       ///< [1,A]
  Eigen::MatrixXd keys;        ///< [T,A]
  Eigen::MatrixXd memory;      ///< [T,M]
  Eigen::MatrixXd v;           ///< [1,A]
  Eigen::MatrixXd history;     ///< [H,T]
  Eigen::MatrixXd filters;     ///< [C,H*K]
  Eigen::MatrixXd projection;  ///< [A,C]
};

class LocationStep {
 public:
  Eigen::MatrixXd weights;  ///< [1,T]
  Eigen::MatrixXd context;  ///< [1,M]

  LocationStep(const Location& inputs, bool sigmoid)
      : in_(inputs),
        sigmoid_(sigmoid),
        patches_(Eigen::MatrixXd::Zero(in_.keys.rows(), in_.filters.cols())) {
    each_tap([&](auto token, auto tap, auto h, auto other) {
      patches_(token, tap) = in_.history(h, other);
    });
    features_ = patches_ * in_.filters.transpose();
    const Eigen::MatrixXd arguments = in_.keys + features_ * in_.projection.transpose();
    tanhs_ = (arguments.rowwise() + in_.query.row(0)).array().tanh();
    energies_ = in_.v * tanhs_.transpose();
    const Eigen::ArrayXXd shares =
        sigmoid ? Eigen::ArrayXXd(1 / (1 + (-energies_).exp())) : Eigen::ArrayXXd(energies_.exp());
    weights = shares / shares.sum();
    context = weights * in_.memory;
  }

  Location backward(const Eigen::MatrixXd& grad_context,
                    const Eigen::MatrixXd& grad_weights) const {
    const Eigen::ArrayXXd grads = grad_weights + grad_context * in_.memory.transpose();
    Eigen::MatrixXd grad_energies = weights.array() * (grads - (weights.array() * grads).sum());
    if (sigmoid_) grad_energies.array() /= 1 + energies_.exp();
    const Eigen::MatrixXd grad_arguments =
        (grad_energies.transpose() * in_.v).array() * (1 - tanhs_.array().square());
    const Eigen::MatrixXd grad_features = grad_arguments * in_.projection;
    const Eigen::MatrixXd grad_patches = grad_features * in_.filters;
    Eigen::MatrixXd grad_history = Eigen::MatrixXd::Zero(in_.history.rows(), in_.history.cols());
    each_tap([&](auto token, auto tap, auto h, auto other) {
      grad_history(h, other) += grad_patches(token, tap);
    });
    return {grad_arguments.colwise().sum(),
            grad_arguments,
            weights.transpose() * grad_context,
            grad_energies * tanhs_,
            grad_history,
            grad_features.transpose() * patches_,
            grad_arguments.transpose() * features_};
  }

 private:
  template <class Use>
  void each_tap(Use use) const {
    for (Eigen::Index token = 0; token < patches_.rows(); ++token) {
      for (Eigen::Index tap = 0; tap < patches_.cols(); ++tap) {
        const Eigen::Index width = patches_.cols() / in_.history.rows();
        const Eigen::Index other = token + tap % width - width / 2;
        if (other >= 0 && other < patches_.rows()) use(token, tap, tap / width, other);
      }
    }
  }

  Location in_;
  bool sigmoid_;
  Eigen::MatrixXd patches_, features_, tanhs_;
  Eigen::ArrayXXd energies_;
};

}  // namespace reference
