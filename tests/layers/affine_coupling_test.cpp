#include "flow_case.hpp"

namespace test {
namespace {

using Options = fasttts::AffineCouplingOptions;

void run(FlowCase& flow, const Options& options, const Watcher& watch = unwatched) {
  Call call;
  const FlowViews views = flow.views(call);
  const auto inputs = views.coupling();
  call.run(watch, affine_coupling_workspace_bytes(where(), inputs, options, views.out),
           [&](auto workspace) {
             affine_coupling(where(), inputs, options, views.out, workspace);
             affine_coupling_backward(where(), inputs, options, views.upstream,
                                      views.coupling_gradients());
           });
}

Column reference(const std::vector<Column>& given, const Options& options) {
  Column y = given[0];
  double log_det = 0;
  for (std::size_t c = 0; c < y.size(); ++c) {
    double s = options.mean_only ? 0 : given[1][y.size() + c];
    if (options.sigmoid_scale) s = std::log(1e-6 + 1 / (1 + std::exp(-s - 2)));
    y[c] = options.inverse ? (y[c] - given[1][c]) / std::exp(s) : given[1][c] + std::exp(s) * y[c];
    log_det += options.inverse ? -s : s;
  }
  return coupled(given, y, log_det, options.flip);
}

TEST_CASE("affine_coupling: values and gradients, with each scale and in both directions") {
  Random random(0);
  for (int trial = 0; trial < cases(24); ++trial) {
    CAPTURE(trial);
    const Options options{trial % 3 == 0, trial % 3 == 1, trial % 2 == 1, trial / 6 % 2 == 1};
    Shape<3> x{random.integer(1, 2), random.integer(1, 19), random.integer(1, 40)};
    if (trial == 3 || trial == 8) x = {2, 1, 2100};
    if (trial == 5 || trial == 7) x[trial == 5 ? 0 : 2] = 0;
    const bool unchanged = random.integer(0, 2) > 0;
    FlowCase flow(coupling_shapes(x, options.mean_only ? 1 : 2, unchanged),
                  {x[0], x[1] * (unchanged ? 2 : 1), x[2]}, random);
    const auto channels = static_cast<int>(x[1]);
    if (unchanged) flow.unmasked = {options.flip ? channels : 0, (options.flip ? 2 : 1) * channels};
    run(flow, options);
    flow.check([&](const auto& given) { return reference(given, options); }, 3e-6, 3e-6);
  }
}

TEST_CASE("affine_coupling: a wrong shape or option is named") {
  const auto error_with = [](const Options& options, const Shape<3>& unchanged = {2, 3, 5}) {
    FlowCase flow({{2, 3, 5}, {2, 6, 5}, unchanged}, {2, 6, 5}, Type::float32);
    return message_of([&] { run(flow, options); });
  };
  using doctest::Contains;
  CHECK(error_with({true}) == Contains("parameters has shape [2, 6, 5]"));
  CHECK(error_with({true, true}) == Contains("sigmoid_scale needs a scale"));
  CHECK(error_with({}, {2, 2, 5}) == Contains("unchanged has shape [2, 2, 5]"));
}

#ifdef FASTTTS_TEST_EMULATOR
TEST_CASE("affine_coupling: one launch each way, and one more to sum the log-determinant" *
          doctest::test_suite("counts")) {
  for (const int length : {257, 1001}) {
    for (const bool mean_only : {false, true}) {
      const int channels = length == 257 ? 40 : 24;
      FlowCase flow(coupling_shapes({1, channels, length}, mean_only ? 1 : 2, true),
                    {1, 2 * channels, length}, Type::float16);
      const Options options{mean_only, false, false, mean_only};
      const double bytes = 2.0 * channels * length;
      check_counts([&](const Watcher& watch) { run(flow, options, watch); }, "Affine",
                   {mean_only ? 1U : 2U, bytes * (mean_only ? 5 : 6)},
                   {1, bytes * (mean_only ? 5 : 9)});
    }
  }
}
#endif

}  // namespace
}  // namespace test
