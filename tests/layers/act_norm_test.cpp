#include "flow_case.hpp"

namespace test {
namespace {

void run(FlowCase& flow, bool inverse, const Watcher& watch = unwatched) {
  Call call;
  const FlowViews views = flow.views(call);
  const fasttts::ActNormInputs<Space> inputs{views.inputs[0], channels_of(views.inputs[1]),
                                             channels_of(views.inputs[2]), views.mask, inverse};
  const fasttts::ActNormGradients<Space> gradients{
      views.gradients[0], channels_of(views.gradients[1]), channels_of(views.gradients[2])};
  const std::int64_t bytes =
      std::max(act_norm_workspace_bytes(where(), inputs, views.out),
               act_norm_backward_workspace_bytes(where(), inputs, views.upstream, gradients));
  call.run(watch, bytes, [&](auto workspace) {
    act_norm(where(), inputs, views.out, workspace);
    act_norm_backward(where(), inputs, views.upstream, gradients, workspace);
  });
}

std::vector<Shape<3>> shapes_for(const Shape<3>& x) { return {x, {1, x[1], 1}, {1, x[1], 1}}; }

TEST_CASE("act_norm: values and gradients, in both directions") {
  Random random(0);
  for (int trial = 0; trial < cases(20); ++trial) {
    CAPTURE(trial);
    const bool inverse = trial % 2 == 1;
    Shape<3> x{random.integer(1, 3), random.integer(1, 9), random.integer(1, 70)};
    if (trial == 3) x = {2, 2, 1100};
    if (trial == 5 || trial == 6) x[trial == 5 ? 0 : 2] = 0;
    FlowCase flow(shapes_for(x), x, random);
    run(flow, inverse);
    const auto reference = [&](const std::vector<Column>& given) {
      Column y = given[0];
      double log_det = 0;
      for (std::size_t c = 0; c < y.size(); ++c) {
        const double scale = std::exp(given[1][c]);
        y[c] = inverse ? (y[c] - given[2][c]) / scale : given[2][c] + scale * y[c];
        log_det += inverse ? -given[1][c] : given[1][c];
      }
      y.push_back(log_det);
      return y;
    };
    flow.check(reference, 3e-6, 3e-6);
  }
}

TEST_CASE("act_norm: a wrong shape is named") {
  const auto error_with = [](std::int64_t scales, std::int64_t biases, std::int64_t length) {
    FlowCase flow({{2, 3, 5}, {1, scales, 1}, {1, biases, 1}}, {2, 3, length}, Type::float32);
    return message_of([&] { run(flow, false); });
  };
  CHECK(error_with(1, 3, 5) == doctest::Contains("log_scale has shape [1]"));
  CHECK(error_with(3, 1, 5) == doctest::Contains("bias has shape [1]"));
  CHECK(error_with(3, 3, 1) == doctest::Contains("mask has shape [2, 1, 1]"));
}

#ifdef FASTTTS_TEST_EMULATOR
TEST_CASE("act_norm: one launch each way, and one more for the sums" *
          doctest::test_suite("counts")) {
  for (const int length : {257, 1001}) {
    const Shape<3> x{2, 32, length};
    FlowCase flow(shapes_for(x), x, Type::float32);
    const double bytes = 2 * 32 * 4.0 * length;
    check_counts([&](const Watcher& watch) { run(flow, false, watch); }, "ActNorm", {2, 2 * bytes},
                 {2, 3 * bytes});
  }
}
#endif

}  // namespace
}  // namespace test
