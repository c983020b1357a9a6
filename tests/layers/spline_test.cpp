#include "flow_case.hpp"

namespace test {
namespace {

using fasttts::SplineOptions;

Column knots_of(const double* logits, double least, const SplineOptions& options) {
  Column shares;
  double total = 0;
  for (int k = 0; k < options.bins; ++k)
    total += shares.emplace_back(std::exp(options.scale * logits[k]));
  Column knots{-options.bound};
  for (const double share : shares) {
    const double size = least + (1 - least * options.bins) * share / total;
    knots.push_back(knots.back() + 2.0 * options.bound * size);
  }
  return knots;
}

/// Equations 4 and 5 of Durkan et al. The inverse is found by bisection.
std::array<double, 2> spline_at(double given, const double* logits, const SplineOptions& options) {
  if (std::abs(given) > options.bound) return {given, 0};
  const std::ptrdiff_t bins = options.bins;
  const Column xs = knots_of(logits, options.min_width, options);
  const Column ys = knots_of(logits + bins, options.min_height, options);
  std::ptrdiff_t k = 0;
  while (k + 1 < bins && given >= (options.inverse ? ys : xs)[k + 1]) ++k;
  const auto slope_at = [&](std::ptrdiff_t knot) {
    if (knot == 0 || knot == bins) return 1.0;
    return options.min_slope + std::log1p(std::exp(logits[2 * bins + knot - 1]));
  };
  const double d0 = slope_at(k);
  const double d1 = slope_at(k + 1);
  const double s = (ys[k + 1] - ys[k]) / (xs[k + 1] - xs[k]);
  const auto below = [&](double u) { return s + (d0 + d1 - 2 * s) * u * (1 - u); };
  const auto value = [&](double u) {
    return ys[k] + (ys[k + 1] - ys[k]) * (s * u * u + d0 * u * (1 - u)) / below(u);
  };
  double u = options.inverse ? 0.5 : (given - xs[k]) / (xs[k + 1] - xs[k]);
  for (int bit = 2; options.inverse && bit < 52; ++bit)
    u += (value(u) < given ? 1 : -1) / static_cast<double>(std::int64_t{1} << bit);
  const double above = s * s * (d1 * u * u + 2 * s * u * (1 - u) + d0 * (1 - u) * (1 - u));
  const double log_slope = std::log(above / (below(u) * below(u)));
  if (options.inverse) return {xs[k] + u * (xs[k + 1] - xs[k]), -log_slope};
  return {value(u), log_slope};
}

void run(FlowCase& flow, const SplineOptions& options, const Watcher& watch = unwatched) {
  Call call;
  const FlowViews views = flow.views(call);
  const auto inputs = views.coupling();
  call.run(watch, rational_quadratic_spline_workspace_bytes(where(), inputs, options, views.out),
           [&](auto workspace) {
             rational_quadratic_spline(where(), inputs, options, views.out, workspace);
             rational_quadratic_spline_backward(where(), inputs, options, views.upstream,
                                                views.coupling_gradients());
           });
}

TEST_CASE("rational_quadratic_spline: values and gradients, in both directions") {
  Random random(0);
  for (int trial = 0; trial < cases(24); ++trial) {
    CAPTURE(trial);
    SplineOptions options{10, 1.7F, 0.3F, 0.01F, 0.02F, 0.1F, trial % 2 == 1, trial / 2 % 2 == 1};
    Shape<3> x{random.integer(1, 2), random.integer(1, 2), random.integer(1, 40)};
    if (trial % 3 == 1) options.bins = random.integer(1, 5);
    if (trial == 2 || trial == 3) options.bins = fasttts::max_spline_bins, x = {1, 1, 131};
    if (trial == 4 || trial == 7) options.bins = 2, x = {2, trial - 2, 300};
    // These cross the edge of a CPU's tile too.
    if (trial == 8 || trial == 9) options.bins = 2, x = {1, 1, 1030};
    if (trial == 5 || trial == 6) x[trial == 5 ? 0 : 2] = 0;
    const int each = 3 * options.bins - 1;
    const bool unchanged = random.integer(0, 2) > 0;
    FlowCase flow(coupling_shapes(x, each, unchanged), {x[0], x[1] * (unchanged ? 2 : 1), x[2]},
                  random);
    run(flow, options);
    const auto reference = [&](const std::vector<Column>& given) {
      Column y;
      double log_det = 0;
      for (std::size_t c = 0; c < given[0].size(); ++c) {
        const auto found = spline_at(given[0][c], &given[1][c * each], options);
        y.push_back(found[0]);
        log_det += found[1];
      }
      return coupled(given, y, log_det, options.flip);
    };
    // An error in a knot is divided by a bin's width, and for a gradient by its square.
    flow.check(reference, 2e-5, 2e-5 * options.bins * options.bins);
  }
}

TEST_CASE("rational_quadratic_spline: a wrong shape or option is named") {
  const auto error_with = [](const SplineOptions& options, std::int64_t y_channels = 2) {
    FlowCase flow(coupling_shapes({2, 1, 5}, 29, true), {2, y_channels, 5}, Type::float32);
    return message_of([&] { run(flow, options); });
  };
  using doctest::Contains;
  CHECK(error_with({9}) == Contains("parameters has shape [2, 29, 5]"));
  CHECK(error_with({33}) == Contains("the number of bins is 33"));
  CHECK(error_with({10, 0}) == Contains("bound is 0"));
  CHECK(error_with({10, 5, NAN}) == Contains("scale is nan"));
  CHECK(error_with({10, 5, 1, 0.2F}) == Contains("min_width is 0.2"));
  CHECK(error_with({10, 5, 1, 0, -1}) == Contains("min_height is -1"));
  CHECK(error_with({10, 5, 1, 0, 0, -1}) == Contains("min_slope is -1"));
  CHECK(error_with({}, 1) == Contains("y has shape [2, 1, 5]"));
}

#ifdef FASTTTS_TEST_EMULATOR
TEST_CASE("rational_quadratic_spline: one launch each way" * doctest::test_suite("counts")) {
  for (const int length : {257, 1001}) {
    FlowCase flow(coupling_shapes({2, 1, length}, 29, true), {2, 2, length}, Type::float16);
    SplineOptions options;
    options.inverse = options.flip = length == 1001;
    const double frames = 2 * length;
    check_counts([&](const Watcher& watch) { run(flow, options, watch); }, "Spline",
                 {1, frames * (33 * 2 + 4)}, {1, frames * (63 * 2 + 4)});
  }
}
#endif

}  // namespace
}  // namespace test
