// A ragged batch for attention, with NaN for padding, and its comparison with the reference.
#pragma once

#include <algorithm>

#include "attention/rounding.hpp"
#include "reference/attention.hpp"
#include "support/call.hpp"
#include "support/matrices.hpp"

namespace test {

struct AttentionCase {
  int heads;
  int tokens;
  int channels;
  std::vector<std::int64_t> lengths;
  int window = 4;
  int key_tables = 1;  ///< 0, 1 or `heads`
  int value_tables = 1;
  fasttts::AttentionOptions options{};
  Layout layout = Layout::dense;  ///< `transposed` is the trainers'.
  Layout output_layout = layout;
  float amplitude = 1.7F;  ///< The largest query or key
};

/// The tables are float32 parameters, as they are under autocast.
template <class T>
struct AttentionBatch : AttentionCase {
  using Tokens = Tensor<T, 4>;
  using Table = Tensor<float, 3>;

  int batch = static_cast<int>(lengths.size());
  int slots = 2 * window + 1;
  Shape<4> shape{batch, heads, tokens, channels};
  Tokens queries{shape, layout}, keys{shape, layout}, values{shape, layout};
  Tokens output{shape, output_layout}, gradient{shape, output_layout};
  Tokens grad_queries{shape, layout}, grad_keys{shape, layout}, grad_values{shape, layout};
  Table rel_keys{{key_tables, slots, channels}, layout}, grad_rel_keys{rel_keys.shape(), layout};
  Table rel_values{{value_tables, slots, channels}}, grad_rel_values{rel_values.shape()};
  Tensor<std::int64_t, 1> given_lengths = Tensor<std::int64_t, 1>::of(lengths);
  Tensor<std::int64_t, 1> seed = Tensor<std::int64_t, 1>::of({0x123456789abcdef});
  Tensor<float, 1> saved{{fasttts::attention_saved_size(shape)}};
  Tensor<fasttts::Status, 1> status{{batch}};

  AttentionBatch(Random& random, const AttentionCase& sizes) : AttentionCase(sizes) {
    const auto draw = [&](auto matrix, int rows, float most) {
      for (int i = 0; i < rows * channels; ++i) {
        auto& cell = matrix(i / channels, i % channels);
        cell = std::decay_t<decltype(cell)>(random.real(-most, most));
      }
    };
    for (int i = 0; i < batch * heads; ++i) {
      for (Tokens* tensor : {&queries, &keys, &values, &gradient}) {
        const float most = tensor == &queries || tensor == &keys ? amplitude : 1;
        draw(tensor->view()[i / heads][i % heads], length(i / heads), most);
      }
    }
    for (Table* table : {&rel_keys, &rel_values}) {
      for (int head = 0; head < table->extent(0); ++head) draw(table->view()[head], slots, 1);
    }
  }

  int length(int item) const {
    return lengths[item] < 0 || lengths[item] > tokens ? 0 : static_cast<int>(lengths[item]);
  }

  fasttts::AttentionInputs<Space> inputs(const Call& call) {
    return {call[queries],
            call[keys],
            call[values],
            call[given_lengths],
            table(call, rel_keys),
            table(call, rel_values),
            call[seed]};
  }

  void forward(const Watcher& watch = unwatched) {
    Call call(queries, keys, values, given_lengths, rel_keys, rel_values, seed, output, saved,
              status);
    call.run(watch, fasttts::relative_attention_workspace_bytes(where(), inputs(call)),
             [&](auto workspace) {
               fasttts::relative_attention(where(), inputs(call),
                                           {call[output], call[saved], call[status]}, workspace,
                                           options);
             });
  }

  void backward(const Watcher& watch = unwatched) {
    Call call(queries, keys, values, given_lengths, rel_keys, rel_values, seed, saved, gradient,
              grad_queries, grad_keys, grad_values, grad_rel_keys, grad_rel_values);
    const fasttts::AttentionGradients<Space> out{call[grad_queries], call[grad_keys],
                                                 call[grad_values], table(call, grad_rel_keys),
                                                 table(call, grad_rel_values)};
    call.run(watch, fasttts::relative_attention_backward_workspace_bytes(where(), inputs(call)),
             [&](auto workspace) {
               fasttts::relative_attention_backward(where(), inputs(call), call[saved],
                                                    call[gradient], out, workspace, options);
             });
  }

  /// The output and the five gradients. Each is one matrix, with its heads and items stacked.
  using Results = std::array<MatrixXd, 6>;

  Results found() {
    return {stacked(output),      stacked(grad_queries),  stacked(grad_keys),
            stacked(grad_values), stacked(grad_rel_keys), stacked(grad_rel_values)};
  }

  Results expected(Rounding stored) {
    MatrixXd given[] = {stacked(queries),  stacked(keys),     stacked(values),
                        stacked(gradient), stacked(rel_keys), stacked(rel_values)};
    for (int i = 0; i < 4; ++i) given[i] = given[i].unaryExpr(stored);
    Results all;
    for (int i = 0; i < 6; ++i) all[i].setZero(given[i].rows(), channels);
    for (int index = 0; index < batch * heads; ++index) {
      const int count = length(index / heads);
      const auto rows = [&](auto& matrix) { return matrix.middleRows(index * tokens, count); };
      const auto own = [&](auto& table) {
        return table.middleRows(index * slots % table.rows(), slots);
      };
      const auto or_zeros = [&](const MatrixXd& table) -> MatrixXd {
        return table.size() > 0 ? MatrixXd(own(table)) : MatrixXd::Zero(slots, channels);
      };
      const auto [result, of] = reference::attention(
          {rows(given[0]), rows(given[1]), rows(given[2]), or_zeros(given[4]), or_zeros(given[5])},
          rows(given[3]),
          reference::dropout_factors(count, options.dropout, seed(0), index / heads, index % heads),
          options, stored);
      rows(all[0]) = result;
      rows(all[1]) = of.queries;
      rows(all[2]) = of.keys;
      rows(all[3]) = of.values;
      if (key_tables > 0) own(all[4]) += of.rel_keys;
      if (value_tables > 0) own(all[5]) += of.rel_values;
    }
    return all;
  }

  /// In 16 bits and TF32 the error may be twice plain PyTorch's, and three times for gradients. Any
  /// type may also have float32's, which for the gradient of a score goes by its inputs and not its
  /// size.
  void expect(double float_error = 1e-5) {
    constexpr const char* names[] = {"output", "queries",  "keys",
                                     "values", "rel_keys", "rel_values"};
    const Results ours = found();
    const Results exact = expected(unrounded);
    const Rounding stored = rounding_of<T>(options.allow_tf32);
    const Results plain = stored == unrounded ? exact : expected(stored);
    for (int i = 0; i < 6; ++i) {
      const std::string name = names[i];
      CAPTURE(name);
      const double allowed =
          (i == 0 ? 2 : 3) * largest(plain[i] - exact[i]) + float_error * (1 + largest(exact[i]));
      CHECK(largest(ours[i] - exact[i]) <= allowed);
      for (int index = 0; i < 4 && index < batch * heads; ++index) {
        const int count = length(index / heads);
        CHECK_MESSAGE(largest(ours[i].middleRows(index * tokens + count, tokens - count)) == 0,
                      "padding must be zero");
      }
    }
  }

  void check(double float_error = 1e-5) {
    forward();
    backward();
    expect(float_error);
  }

 private:
  static double largest(const MatrixXd& matrix) {
    return matrix.size() == 0 ? 0 : matrix.cwiseAbs().maxCoeff<Eigen::PropagateNaN>();
  }

  static fasttts::View<float, 3, Space> table(const Call& call, Table& tensor) {
    return tensor.extent(0) > 0 ? call[tensor] : fasttts::View<float, 3, Space>();
  }

  MatrixXd stacked(Tokens& tensor) const {
    const auto cells = tensor.view();
    return MatrixXd::NullaryExpr(
        batch * heads * tokens, channels, [&](Eigen::Index row, Eigen::Index channel) {
          return double{static_cast<float>(
              cells(row / tokens / heads, row / tokens % heads, row % tokens, channel))};
        });
  }

  MatrixXd stacked(Table& tensor) const {
    const auto cells = tensor.view();
    return MatrixXd::NullaryExpr(tensor.extent(0) * slots, channels,
                                 [&](Eigen::Index row, Eigen::Index channel) {
                                   return double{cells(row / slots, row % slots, channel)};
                                 });
  }
};

}  // namespace test
