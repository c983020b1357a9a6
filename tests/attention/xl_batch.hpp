// A batch for Transformer-XL's attention, with NaN for padding and for hidden keys, and its
// comparison with the reference.
#pragma once

#include <algorithm>

#include "attention/rounding.hpp"
#include "reference/attention.hpp"
#include "reference/xl_attention.hpp"
#include "support/call.hpp"
#include "support/matrices.hpp"

namespace test {

struct XlCase {
  int heads;
  int tokens;
  int channels;
  std::vector<std::int64_t> lengths;
  double dropout = 0;
  std::function<bool(int item, int key)> shows{};  ///< Without it there is no mask.
  Layout layout = Layout::dense;
  Layout output_layout = layout;
  bool has_biases = true;
  float amplitude = 1.5F;  ///< The largest query or key
  bool allow_tf32 = false;
};

/// The biases are float32 parameters, as they are under autocast.
template <class T>
struct XlBatch : XlCase {
  using Tokens = Tensor<T, 4>;
  using Bias = Tensor<float, 2>;

  int batch = static_cast<int>(lengths.size());
  int rows = std::max(2 * tokens - 1, 0);
  Shape<4> shape{batch, heads, tokens, channels};
  Tokens queries{shape, layout}, keys{shape, layout}, values{shape, layout};
  Tokens output{shape, output_layout}, gradient{shape, output_layout};
  Tokens grad_queries{shape, layout}, grad_keys{shape, layout}, grad_values{shape, layout};
  Tensor<T, 3> positions{{heads, rows, channels}, layout};
  Tensor<T, 3> grad_positions{positions.shape(), output_layout};
  Bias content_bias{{heads, channels}, layout}, grad_content_bias{{heads, channels}};
  Bias position_bias{{heads, channels}}, grad_position_bias{{heads, channels}, layout};
  Tensor<T, 2> key_mask{{batch, tokens}, layout};
  Tensor<std::int64_t, 1> given_lengths = Tensor<std::int64_t, 1>::of(lengths);
  Tensor<std::int64_t, 1> seed = Tensor<std::int64_t, 1>::of({0x123456789abcdef});
  Tensor<float, 1> saved{{fasttts::attention_saved_size(shape)}};
  Tensor<fasttts::Status, 1> status{{batch}};

  XlBatch(Random& random, const XlCase& sizes) : XlCase(sizes) {
    const auto draw = [&](auto row, float most) {
      for (int i = 0; i < channels; ++i)
        row(i) = std::decay_t<decltype(row(i))>(random.real(-most, most));
    };
    for (int head = 0; head < heads; ++head) {
      for (int row = 0; row < rows; ++row) draw(positions.view()[head][row], 1);
      for (Bias* bias : {&content_bias, &position_bias})
        draw(bias->view()[head], has_biases ? 1 : 0);
      for (int item = 0; item < batch; ++item) {
        for (int token = 0; token < length(item); ++token) {
          draw(queries.view()[item][head][token], amplitude);
          draw(gradient.view()[item][head][token], 1);
          key_mask(item, token) = T(is_shown(item, token) ? -2.0F : 0.0F);
          if (!is_shown(item, token)) continue;
          draw(keys.view()[item][head][token], amplitude);
          draw(values.view()[item][head][token], 1);
        }
      }
    }
  }

  int length(int item) const {
    return lengths[item] < 0 || lengths[item] > tokens ? 0 : static_cast<int>(lengths[item]);
  }
  bool is_shown(int item, int key) const { return !shows || shows(item, key); }

  fasttts::XlAttentionInputs<Space> inputs(const Call& call) {
    return {call[queries],
            call[keys],
            call[values],
            call[positions],
            only_if(has_biases, call[content_bias]),
            only_if(has_biases, call[position_bias]),
            call[given_lengths],
            only_if(shows != nullptr, call[key_mask]),
            call[seed]};
  }

  void forward(const Watcher& watch = unwatched) {
    Call call(queries, keys, values, positions, content_bias, position_bias, given_lengths,
              key_mask, seed, output, saved, status);
    call.run(
        watch, fasttts::xl_attention_workspace_bytes(where(), inputs(call)), [&](auto workspace) {
          fasttts::xl_attention(where(), inputs(call), {call[output], call[saved], call[status]},
                                workspace, {dropout, allow_tf32});
        });
  }

  /// Bit i of `wanted` asks for gradient i.
  void backward(const Watcher& watch = unwatched, unsigned wanted = 0x3f) {
    Call call(queries, keys, values, positions, content_bias, position_bias, given_lengths,
              key_mask, seed, saved, gradient, grad_queries, grad_keys, grad_values, grad_positions,
              grad_content_bias, grad_position_bias);
    wanted &= has_biases ? 0x3f : 0xf;
    const auto asked = [&](int bit, auto& tensor) {
      return only_if((wanted >> bit & 1) != 0, call[tensor]);
    };
    const fasttts::XlAttentionGradients<Space> out{
        asked(0, grad_queries),   asked(1, grad_keys),         asked(2, grad_values),
        asked(3, grad_positions), asked(4, grad_content_bias), asked(5, grad_position_bias)};
    call.run(watch, fasttts::xl_attention_backward_workspace_bytes(where(), inputs(call)),
             [&](auto workspace) {
               fasttts::xl_attention_backward(where(), inputs(call), call[saved], call[gradient],
                                              out, workspace, {dropout, allow_tf32});
             });
  }

  /// The output and the six gradients. Each is one matrix, with its heads and items stacked.
  using Results = std::array<MatrixXd, 7>;

  Results found() {
    return {stacked(output),
            stacked(grad_queries),
            stacked(grad_keys),
            stacked(grad_values),
            stacked(grad_positions),
            stacked(grad_content_bias),
            stacked(grad_position_bias)};
  }

  Results expected(Rounding stored) {
    MatrixXd given[] = {stacked(gradient),     stacked(queries),   stacked(keys),
                        stacked(values),       stacked(positions), stacked(content_bias),
                        stacked(position_bias)};
    for (int i = 0; i < 5; ++i) given[i] = given[i].unaryExpr(stored);
    Results all;
    for (int i = 0; i < 7; ++i) all[i].setZero(given[i].rows(), channels);
    for (int index = 0; index < batch * heads; ++index) {
      const int item = index / heads;
      const int head = index % heads;
      const int count = length(item);
      if (count == 0) continue;
      const auto part = [&](auto& matrices, int i) {
        if (i < 4) return matrices[i].middleRows(index * tokens, count);
        if (i == 4) return matrices[i].middleRows(head * rows + tokens - count, 2 * count - 1);
        return matrices[i].middleRows(head, 1);
      };
      std::vector<bool> shown(count);
      for (int key = 0; key < count; ++key) shown[key] = is_shown(item, key);
      const Results own = reference::xl_attention(
          {part(given, 1), part(given, 2), part(given, 3), part(given, 4), part(given, 5),
           part(given, 6)},
          shown, part(given, 0), reference::dropout_factors(count, dropout, seed(0), item, head),
          stored);
      for (int i = 0; i < 7; ++i) part(all, i) += own[i];
    }
    all[4] = all[4].unaryExpr(stored);
    return all;
  }

  /// In 16 bits and TF32 the error may be twice plain PyTorch's, and three times for gradients. Any
  /// type may also have float32's.
  void expect() {
    constexpr const char* names[] = {"output",    "queries",      "keys",         "values",
                                     "positions", "content_bias", "position_bias"};
    const Results ours = found();
    const Results exact = expected(unrounded);
    const Rounding stored = rounding_of<T>(allow_tf32);
    const Results plain = stored == unrounded ? exact : expected(stored);
    for (int i = 0; i < (has_biases ? 7 : 5); ++i) {
      const std::string name = names[i];
      CAPTURE(name);
      const double allowed =
          (i == 0 ? 2 : 3) * largest(plain[i] - exact[i]) + 1e-5 * (1 + largest(exact[i]));
      CHECK(largest(ours[i] - exact[i]) <= allowed);
      double in_padding = 0;
      for (int row = 0; i < 4 && row < ours[i].rows(); ++row) {
        const int item = row / tokens / heads;
        if (row % tokens >= length(item) || (i >= 2 && !is_shown(item, row % tokens)))
          in_padding += largest(ours[i].row(row));
      }
      CHECK(in_padding == 0);
    }
  }

  void check() {
    forward();
    backward();
    expect();
  }

 private:
  template <class View>
  static View only_if(bool is_wanted, const View& view) {
    return is_wanted ? view : View();
  }

  static double largest(const MatrixXd& matrix) {
    return matrix.size() == 0 ? 0 : matrix.cwiseAbs().maxCoeff<Eigen::PropagateNaN>();
  }

  template <class Element, int Rank>
  MatrixXd stacked(Tensor<Element, Rank>& tensor) const {
    const auto cells = tensor.view();
    return MatrixXd::NullaryExpr(cells.size() / channels, channels,
                                 [&](Eigen::Index row, Eigen::Index channel) {
                                   std::int64_t offset = channel * cells.stride(Rank - 1);
                                   for (int axis = Rank - 2; axis >= 0; row /= cells.extent(axis--))
                                     offset += row % cells.extent(axis) * cells.stride(axis);
                                   return double{static_cast<float>(cells.data()[offset])};
                                 });
  }
};

}  // namespace test
