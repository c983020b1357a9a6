// Attention forward and backward, against cuDNN's plain attention at the same shape.
#include <fasttts/attention.hpp>
#include <fasttts/attention/cudnn.hpp>

#include "native/compare.hpp"
#include "reference/attention.hpp"

namespace bench {
namespace {

using fasttts::Float16;
using test::Layout;

template <int Rank>
Eigen::MatrixXd first_matrix(Buffer<Float16, Rank>& buffer) {
  const auto view = buffer.host.view();
  return Eigen::MatrixXd::NullaryExpr(
      view.extent(Rank - 2), view.extent(Rank - 1), [&](Eigen::Index i, Eigen::Index j) {
        return double{
            static_cast<float>(view.data()[i * view.stride(Rank - 2) + j * view.stride(Rank - 1)])};
      });
}

/// The tensors of one side of the comparison.
struct Operands {
  Buffer<Float16, 4> queries, keys, values, gradient, output, grad_queries, grad_keys, grad_values;

  Operands(const test::Shape<4>& shape, Layout layout)
      : queries(shape, layout),
        keys(shape, layout),
        values(shape, layout),
        gradient(shape, layout),
        output(shape, layout),
        grad_queries(shape, layout),
        grad_keys(shape, layout),
        grad_values(shape, layout) {
    test::Random random(0);
    for (auto* buffer : {&queries, &keys, &values, &gradient}) randomize(random, *buffer);
  }

  template <int Rank>
  static void randomize(test::Random& random, Buffer<Float16, Rank>& buffer) {
    const auto memory = buffer.host.memory();
    std::generate_n(memory.data(), memory.size(), [&] { return Float16(random.real(-1, 1)); });
    buffer.upload();
  }

  /// Checks the first head.
  void check(const Eigen::MatrixXd& table, double dropout, std::int64_t seed) {
    const auto tokens = static_cast<int>(queries.host.extent(2));
    const auto [result, of] = reference::attention(
        {first_matrix(queries), first_matrix(keys), first_matrix(values), table, table},
        first_matrix(gradient), reference::dropout_factors(tokens, dropout, seed, 0, 0), {},
        [](double x) { return x; });
    for (auto* buffer : {&output, &grad_queries, &grad_keys, &grad_values}) buffer->download();
    require(first_matrix(output).isApprox(result, 4e-3) &&
            first_matrix(grad_queries).isApprox(of.queries, 4e-3) &&
            first_matrix(grad_keys).isApprox(of.keys, 4e-3) &&
            first_matrix(grad_values).isApprox(of.values, 4e-3));
  }
};

/// With `relative`, ours has VITS's tables and dropout. cuDNN then has dropout too, at a rate that
/// its quickest kernels can give, and always has the layout that suits it.
void attention(benchmark::State& state, const test::Shape<4>& shape, bool relative, Layout layout) {
  Operands ours(shape, layout);
  Operands theirs(shape, Layout::dense);
  Buffer<Float16, 3> table({1, 9, shape[3]});
  Buffer<float, 4> grad_tables({2, 1, 9, shape[3]});
  test::Random random(1);
  Operands::randomize(random, table);
  Buffer<std::int64_t, 1> seed({1});
  seed.host(0) = 1;
  seed.upload();

  const fasttts::AttentionOptions options{relative ? 0.1 : 0};
  fasttts::AttentionInputs<Space> inputs{
      ours.queries.view(), ours.keys.view(), ours.values.view(), {}, {}, {}, seed.view()};
  fasttts::AttentionGradients<Space> gradients{ours.grad_queries.view(), ours.grad_keys.view(),
                                               ours.grad_values.view()};
  if (relative) {
    inputs.rel_keys = inputs.rel_values = table.view();
    gradients.rel_keys = grad_tables.view()[0];
    gradients.rel_values = grad_tables.view()[1];
  }
  fasttts::Array<float, 1, Space> saved({fasttts::attention_saved_size(shape)});
  fasttts::Array<std::byte, 1, Space> workspace(
      {fasttts::relative_attention_backward_workspace_bytes(where, inputs)});
  const auto work = [&] {
    fasttts::relative_attention(where, inputs, {ours.output.view(), saved.view()}, workspace.view(),
                                options);
    fasttts::relative_attention_backward(where, inputs, saved.view(), ours.gradient.view(),
                                         gradients, workspace.view(), options);
  };
  work();
  ours.check(first_matrix(table) * (relative ? 1 : 0), options.dropout, seed.host(0));

  const fasttts::AttentionInputs<Space> plain{
      theirs.queries.view(), theirs.keys.view(), theirs.values.view(), {}, {}, {}, seed.view()};
  const fasttts::CudnnAttention engines[] = {
      fasttts::CudnnAttention(plain), fasttts::CudnnAttention(plain, {relative ? 0.125 : 0})};
  fasttts::Array<float, 3, Space> statistics({shape[0], shape[1], shape[2]});
  fasttts::Array<std::byte, 1, Space> room(
      {std::max(engines[0].workspace_bytes(), engines[1].workspace_bytes())});
  const auto peer = [&](const fasttts::CudnnAttention& engine) {
    engine.forward(where, plain, theirs.output.view(), statistics.view(), room.view());
    engine.backward(
        where, plain, theirs.output.view(), statistics.view(), theirs.gradient.view(),
        {theirs.grad_queries.view(), theirs.grad_keys.view(), theirs.grad_values.view()},
        room.view());
  };
  peer(engines[0]);
  theirs.check(first_matrix(table) * 0, 0, 0);

  time_against(
      state, work, [&] { peer(engines[1]); }, "x_cudnn");
  state.SetLabel("target 1.3");
}

BENCHMARK_CAPTURE(attention, plain_64x2x256x96, {64, 2, 256, 96}, false, Layout::dense)
    ->Apply(settings);
BENCHMARK_CAPTURE(attention, relative_64x2x256x96, {64, 2, 256, 96}, true, Layout::dense)
    ->Apply(settings);
BENCHMARK_CAPTURE(attention, relative_BCT_64x2x257x96, {64, 2, 257, 96}, true, Layout::transposed)
    ->Apply(settings);
BENCHMARK_CAPTURE(attention, plain_4x16x2048x64, {4, 16, 2048, 64}, false, Layout::dense)
    ->Apply(settings);

}  // namespace
}  // namespace bench
