// The operations around the search, in float64 and straight from their definitions. They share no
// code with the library.
#pragma once

#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <vector>

namespace reference {

using Eigen::ArrayXXd;
using Eigen::MatrixXd;

/// [F,T]
inline MatrixXd one_hot_path(const std::vector<int>& durations) {
  MatrixXd path =
      MatrixXd::Zero(std::accumulate(durations.begin(), durations.end(), 0), durations.size());
  for (int token = 0, frame = 0; token < path.cols(); frame += durations[token++]) {
    path.col(token).segment(frame, durations[token]).setOnes();
  }
  return path;
}

inline MatrixXd log_beta_binomial(int frames, int tokens, int trials, double scale) {
  const auto log_beta = [](double a, double b) {
    return std::lgamma(a) + std::lgamma(b) - std::lgamma(a + b);
  };
  return MatrixXd::NullaryExpr(frames, tokens, [&](Eigen::Index frame, Eigen::Index token) {
    const double a = scale * static_cast<double>(frame + 1);
    const double b = scale * static_cast<double>(frames - frame);
    const auto k = static_cast<double>(token);
    return -std::log(trials + 1) - log_beta(trials - k + 1, k + 1) +
           log_beta(k + a, trials - k + b) - log_beta(a, b);
  });
}

/// All three are [C, positions].
struct Gaussians {
  MatrixXd frames;
  MatrixXd mean;
  MatrixXd log_std;

  Eigen::ArrayXd deviations(Eigen::Index f, Eigen::Index t) const {
    return (frames.col(f) - mean.col(t)).array() / log_std.col(t).array().exp();
  }

  MatrixXd scores() const {
    return MatrixXd::NullaryExpr(
        frames.cols(), mean.cols(), [this](Eigen::Index f, Eigen::Index t) {
          return -(deviations(f, t).square() / 2 + log_std.col(t).array() + std::log(2 * M_PI) / 2)
                      .sum();
        });
  }

  Gaussians gradients(const MatrixXd& grad_scores) const {
    Gaussians of{0 * frames, 0 * mean, 0 * log_std};
    for (int f = 0; f < frames.cols(); ++f) {
      for (int t = 0; t < mean.cols(); ++t) {
        const Eigen::ArrayXd z = deviations(f, t);
        const Eigen::VectorXd pull = grad_scores(f, t) * z / log_std.col(t).array().exp();
        of.frames.col(f) -= pull;
        of.mean.col(t) += pull;
        of.log_std.col(t).array() += grad_scores(f, t) * (z.square() - 1);
      }
    }
    return of;
  }
};

inline double log_add(double a, double b) {
  return std::isinf(std::min(a, b)) ? std::max(a, b)
                                    : std::max(a, b) + std::log1p(std::exp(-std::abs(a - b)));
}

/// Log-probabilities of reaching each state, which CTC's 2T + 1 states and the plain T share.
inline MatrixXd forward_pass(const MatrixXd& emissions, bool blanks) {
  MatrixXd alpha = MatrixXd::Constant(emissions.rows(), emissions.cols(), -INFINITY);
  alpha.row(0).head(blanks ? 2 : 1) = emissions.row(0).head(blanks ? 2 : 1);
  for (int f = 1; f < alpha.rows(); ++f) {
    for (int s = 0; s < alpha.cols(); ++s) {
      double sum = alpha(f - 1, s);
      if (s >= 1) sum = log_add(sum, alpha(f - 1, s - 1));
      if (blanks && s >= 3 && s % 2 == 1) sum = log_add(sum, alpha(f - 1, s - 2));
      alpha(f, s) = sum + emissions(f, s);
    }
  }
  return alpha;
}

struct Loss {
  double value;
  MatrixXd gradient;
};

inline Loss forward_sum(const MatrixXd& scores, std::optional<double> blank) {
  const Eigen::Index tokens = scores.cols();
  MatrixXd emissions = scores;
  const auto token_states =
      blank ? Eigen::seqN(1, tokens, Eigen::Index{2}) : Eigen::seqN(0, tokens, Eigen::Index{1});
  if (blank) {
    emissions.setConstant(scores.rows(), 2 * tokens + 1, *blank);
    emissions(Eigen::all, token_states) = scores;
    for (int f = 0; f < scores.rows(); ++f) {
      emissions.row(f).array() -=
          std::accumulate(scores.row(f).begin(), scores.row(f).end(), *blank, log_add);
    }
  }
  const ArrayXXd alpha = forward_pass(emissions, blank.has_value());
  const ArrayXXd beta = forward_pass(emissions.reverse(), blank.has_value()).reverse();
  const double total = blank ? log_add(beta(0, 0), beta(0, 1)) : beta(0, 0);
  const auto exp = [](double x) { return std::isnan(x) ? 0 : std::exp(x); };
  const MatrixXd posterior = (alpha + beta - emissions.array() - total).unaryExpr(exp);
  if (!blank) return {-total, -posterior};
  const MatrixXd gradient = (emissions.unaryExpr(exp) - posterior) / tokens;
  return {-total / static_cast<double>(tokens), gradient(Eigen::all, token_states)};
}

}  // namespace reference
