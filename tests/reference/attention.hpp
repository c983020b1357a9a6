// Relative attention for one head, by its formulas, on whole T x T matrices.
#pragma once

#include <Eigen/Core>
#include <array>
#include <cmath>
#include <cstdint>
#include <fasttts/attention/types.hpp>

namespace reference {

using Eigen::MatrixXd;
using Words = std::array<std::uint32_t, 4>;

inline Words philox_7(Words x, std::uint64_t seed) {
  for (std::uint32_t round = 0; round < 7; ++round) {
    const std::uint64_t a = x[0] * 0xd2511f53ULL;
    const std::uint64_t b = x[2] * 0xcd9e8d57ULL;
    x = {static_cast<std::uint32_t>(b >> 32 ^ x[1] ^ (seed + round * 0x9e3779b9U)),
         static_cast<std::uint32_t>(b),
         static_cast<std::uint32_t>(a >> 32 ^ x[3] ^ ((seed >> 32) + round * 0xbb67ae85U)),
         static_cast<std::uint32_t>(a)};
  }
  return x;
}

/// Each cell's factor: 0, or 1 / (1 - rate).
inline MatrixXd dropout_factors(int tokens, double rate, std::uint64_t seed, std::uint32_t item,
                                std::uint32_t head) {
  return MatrixXd::NullaryExpr(tokens, tokens, [&](Eigen::Index query, Eigen::Index key) {
    const auto i = static_cast<std::uint32_t>(query);
    const auto j = static_cast<std::uint32_t>(key);
    const Words words = philox_7({j / 16 * 4 + j % 8 / 2, i / 16 * 8 + i % 8, head, item}, seed);
    const std::uint32_t word = words[i / 8 % 2 + j / 8 % 2 * 2];
    const double uniform = (j % 2 == 0 ? word : word << 16 | word >> 16) * 0x1p-32;
    return uniform >= rate ? 1 / (1 - rate) : 0.0;
  });
}

/// The inputs, or their gradients. Tables that are absent are zeros.
struct AttentionOperands {
  MatrixXd queries;
  MatrixXd keys;
  MatrixXd values;
  MatrixXd rel_keys;
  MatrixXd rel_values;
};

struct AttentionResult {
  MatrixXd output;
  AttentionOperands gradients;
};

/// Each result that VITS's code would store passes through `stored`. With the identity this is the
/// float64 reference; with a rounding, it has the error of plain PyTorch in that type.
inline AttentionResult attention(const AttentionOperands& in, const MatrixXd& gradient,
                                 const MatrixXd& factors, const fasttts::AttentionOptions& options,
                                 double (*stored)(double)) {
  const Eigen::Index tokens = in.queries.rows();
  const Eigen::Index slots = in.rel_keys.rows();
  const double root = std::sqrt(static_cast<double>(in.queries.cols()));
  const auto keep = [stored](const MatrixXd& matrix) -> MatrixXd {
    return matrix.unaryExpr(stored);
  };
  const auto times = [&](const MatrixXd& a, const MatrixXd& b) { return keep(a * b); };
  const auto each = [&](const MatrixXd& a, const MatrixXd& b) { return keep(a.cwiseProduct(b)); };
  // Between [T,slots] and [T,T]. `sign` says which way.
  const auto skew = [&](const MatrixXd& from, Eigen::Index columns, int sign) -> MatrixXd {
    return MatrixXd::NullaryExpr(tokens, columns, [&](Eigen::Index i, Eigen::Index column) {
      const Eigen::Index source = column + sign * (i - slots / 2);
      return source >= 0 && source < from.cols() ? from(i, source) : 0.0;
    });
  };
  const auto band = [&](const MatrixXd& cells) { return skew(cells, slots, 1); };
  const auto dots = [&](const MatrixXd& own, const MatrixXd& others, const MatrixXd& table) {
    return keep(times(own, others.transpose()) + skew(times(own, table.transpose()), tokens, -1));
  };
  const auto weigh = [&](const MatrixXd& cells, const MatrixXd& others, const MatrixXd& table) {
    return keep(times(cells, others) + times(band(cells), table));
  };

  const MatrixXd scaled = keep(in.queries / root);
  const MatrixXd rel_keys = keep(in.rel_keys);
  const MatrixXd rel_values = keep(in.rel_values);
  MatrixXd softmax = dots(scaled, in.keys, rel_keys);
  for (Eigen::Index i = 0; i < tokens; ++i) {
    for (Eigen::Index j = 0; j < tokens; ++j) {
      if (options.proximal_bias)
        softmax(i, j) = stored(softmax(i, j) - stored(std::log1p(std::abs(j - i))));
      if (std::abs(j - i) > options.band_limit.value_or(tokens) || (options.causal && j > i))
        softmax(i, j) = -HUGE_VAL;
    }
    const double peak = softmax.row(i).maxCoeff();
    for (double& cell : softmax.row(i)) cell = std::exp(cell - peak);
    softmax.row(i) /= softmax.row(i).sum();
  }
  softmax = keep(softmax);
  const MatrixXd weights = each(softmax, factors);

  const MatrixXd grad_softmax = each(dots(gradient, in.values, rel_values), factors);
  const Eigen::VectorXd means = softmax.cwiseProduct(grad_softmax).rowwise().sum();
  const MatrixXd grad_scores = each(softmax, grad_softmax.colwise() - means);
  return {
      weigh(weights, in.values, rel_values),
      {keep(weigh(grad_scores, in.keys, rel_keys) / root), times(grad_scores.transpose(), scaled),
       times(weights.transpose(), gradient), times(band(grad_scores).transpose(), scaled),
       times(band(weights).transpose(), gradient)}};
}

}  // namespace reference
