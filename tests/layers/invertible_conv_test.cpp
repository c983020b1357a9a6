#include "flow_case.hpp"

namespace test {
namespace {

/// [1,N*N,1] as [N,N].
template <class... Types>
auto matrix_of(const fasttts::AnyView<3, Space, Types...>& any) {
  return any.visit([](auto view) -> fasttts::AnyView<2, Space, Types...> {
    using T = std::remove_pointer_t<decltype(view.data())>;
    const std::int64_t order = std::lround(std::sqrt(view.extent(1)));
    return fasttts::View<T, 2, Space>(view.data(), {order, order},
                                      {order * view.stride(1), view.stride(1)});
  });
}

void run(FlowCase& flow, const Watcher& watch = unwatched) {
  Call call;
  const FlowViews views = flow.views(call);
  const fasttts::InvertibleConvInputs<Space> inputs{views.inputs[0], matrix_of(views.inputs[1]),
                                                    views.mask};
  const fasttts::InvertibleConvGradients<Space> gradients{views.gradients[0],
                                                          matrix_of(views.gradients[1])};
  const std::int64_t bytes = std::max(
      invertible_conv_workspace_bytes(where(), inputs, views.out),
      invertible_conv_backward_workspace_bytes(where(), inputs, views.upstream, gradients));
  call.run(watch, bytes, [&](auto workspace) {
    invertible_conv(where(), inputs, views.out, workspace);
    invertible_conv_backward(where(), inputs, views.upstream, gradients, workspace);
  });
}

/// The volume that the rows span, by Gram-Schmidt.
double log_volume(Column matrix, std::size_t order) {
  const auto dot = [&](std::size_t i, std::size_t j) {
    double sum = 0;
    for (std::size_t k = 0; k < order; ++k) sum += matrix[i * order + k] * matrix[j * order + k];
    return sum;
  };
  double sum = 0;
  for (std::size_t i = 0; i < order; ++i) {
    for (std::size_t j = 0; j < i; ++j) {
      const double share = dot(i, j) / dot(j, j);
      for (std::size_t k = 0; k < order; ++k)
        matrix[i * order + k] -= share * matrix[j * order + k];
    }
    sum += std::log(dot(i, i)) / 2;
  }
  return sum;
}

Column reference(const std::vector<Column>& given, std::size_t order) {
  const std::size_t groups = given[0].size() / order;
  const std::size_t half = order / 2;
  Column y(given[0].size());
  for (std::size_t group = 0; group < groups; ++group) {
    const auto channel = [&](std::size_t k) {
      return (k / half * groups + group) * half + k % half;
    };
    for (std::size_t k = 0; k < order * order; ++k)
      y[channel(k / order)] += given[1][k] * given[0][channel(k % order)];
  }
  y.push_back(static_cast<double>(groups) * log_volume(given[1], order));
  return y;
}

TEST_CASE("invertible_conv: values and gradients, for each size of group") {
  Random random(0);
  for (int trial = 0; trial < cases(16); ++trial) {
    CAPTURE(trial);
    const std::int64_t order = 2 + trial % 4 * 2;
    Shape<3> x{random.integer(1, 2), order * random.integer(1, 6), random.integer(1, 30)};
    if (trial == 0 || trial == 4) x = {2, trial == 0 ? 2 : 18, trial == 0 ? 2100 : 270};
    if (trial == 3) x = {1, 8, 131};
    if (trial == 5 || trial == 6) x[trial == 5 ? 0 : 2] = 0;
    FlowCase flow({x, {1, order * order, 1}}, x, random);
    // A shifted diagonal keeps the matrix far from singular. The zeros need a pivot.
    flow.inputs[1].fill([&](int, int k, int) {
      if (k % (order + 1) == 0 && trial % 3 > 0) return 0.0F;
      const float shifted = k % order == (k / order + 1) % order ? 1.5F : 0;
      return shifted + random.real(-1, 1) / static_cast<float>(order);
    });
    run(flow);
    flow.check([&](const auto& given) { return reference(given, order); }, 5e-6, 5e-6);
  }
}

TEST_CASE("invertible_conv: a wrong shape is named") {
  const auto error_with = [](std::int64_t channels, std::int64_t order) {
    FlowCase flow({{2, channels, 5}, {1, order * order, 1}}, {2, 12, 5}, Type::float32);
    return message_of([&] { run(flow); });
  };
  CHECK(error_with(12, 3) == doctest::Contains("the size of weight is 3, but must be even"));
  CHECK(error_with(12, 8) == doctest::Contains("divide the 12 channels of x"));
  CHECK(error_with(12, 12) == doctest::Contains("must be from 2 to 8"));
  CHECK(error_with(8, 4) == doctest::Contains("y has shape [2, 12, 5]"));
}

#ifdef FASTTTS_TEST_EMULATOR
TEST_CASE("invertible_conv: one launch each way, and one more for the gradient of the weight" *
          doctest::test_suite("counts")) {
  for (const int length : {257, 1001}) {
    const Shape<3> x{2, 32, length};
    FlowCase flow({x, {1, 16, 1}}, x, Type::float32);
    const double bytes = 2 * 32 * 4.0 * length;
    check_counts([&](const Watcher& watch) { run(flow, watch); }, "Convolution", {1, 2 * bytes},
                 {2, 3 * bytes});
  }
}
#endif

}  // namespace
}  // namespace test
