#include "support/call.hpp"
#include "support/matrices.hpp"

namespace test {
namespace {

using fasttts::SpectralLoss;

void check_loss(SpectralLoss kind, const std::vector<int>& frames, Layout layout,
                bool identical = false) {
  constexpr int rows = 35;
  constexpr int most = 301;
  const auto batch = static_cast<int>(frames.size());
  Random random(0);
  Tensor<float, 3> prediction({batch, rows, most}, layout);
  Tensor<fasttts::BFloat16, 3> target(prediction.shape());
  Tensor<float, 3> gradient(prediction.shape(), layout);
  Tensor<float, 1> terms({4});
  auto lengths = Tensor<int, 1>::of(frames);
  auto weights = Tensor<float, 1>::of({2, -3});
  std::vector<Eigen::ArrayXXd> x;
  std::vector<Eigen::ArrayXXd> y;
  Eigen::Array4d sums = Eigen::Array4d::Zero();
  for (int item = 0; item < batch; ++item) {
    const int valid = frames[item] <= most ? frames[item] : 0;
    const auto draw = [&] { return identical ? 1 : static_cast<float>(random.integer(1, 9)); };
    fill_corner(prediction, item, rows, valid, draw);
    fill_corner(target, item, rows, valid, draw);
    x.emplace_back(matrix_of(prediction, item, rows, valid));
    y.emplace_back(matrix_of(target, item, rows, valid));
    const double absolute = kind == SpectralLoss::l1 ? (x[item] - y[item]).abs().sum()
                                                     : (x[item] / y[item]).log().abs().sum();
    sums += Eigen::Array4d(absolute, (x[item] - y[item]).square().sum(), y[item].square().sum(),
                           rows * valid);
  }

  Call call(prediction, target, lengths, terms, weights, gradient);
  call.run(unwatched, fasttts::spectral_loss_workspace_bytes(where(), prediction.shape()),
           [&](auto workspace) {
             const fasttts::SpectrogramPair<Space> pair{call[prediction], call[target],
                                                        call[lengths], kind};
             fasttts::spectral_loss(where(), pair, call[terms], workspace);
             fasttts::spectral_loss_backward(where(), pair, call[terms], call[weights],
                                             call[gradient]);
           });

  const double cells = std::max(sums[3], 1.0);
  const double convergence = sums[1] == 0 ? 0 : std::sqrt(sums[1] / sums[2]);
  CHECK(terms(0) == doctest::Approx(kind == SpectralLoss::l1 ? sums[0] / cells : convergence));
  CHECK(terms(1) == doctest::Approx(kind == SpectralLoss::l1 ? 0 : sums[0] / cells));
  for (int item = 0; item < batch; ++item) {
    const Eigen::ArrayXXd difference = x[item] - y[item];
    Eigen::ArrayXXd expected = 2 * difference.sign() / cells;
    if (kind == SpectralLoss::stft)
      expected = 2 * difference * convergence / std::max(sums[1], 1.0) -
                 3 * difference.sign() / x[item] / cells;
    expect_corner(gradient, item, expected, 1e-5 / cells);
  }
}

TEST_CASE("spectral_loss: values and gradients, over the valid frames only") {
  for (const SpectralLoss kind : {SpectralLoss::l1, SpectralLoss::stft}) {
    for (const Layout layout : layouts) check_loss(kind, {301, 130, 0, 302}, layout);
    check_loss(kind, {7}, Layout::dense, /*identical=*/true);
    check_loss(kind, {0}, Layout::dense);
    check_loss(kind, {}, Layout::dense);
  }
}

}  // namespace
}  // namespace test
