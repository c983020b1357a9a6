// A ragged batch for a decoder step, with NaN for padding, and its comparison with the reference.
#pragma once

#include <algorithm>

#include "reference/location.hpp"
#include "support/call.hpp"
#include "support/matrices.hpp"

namespace test {

struct LocationCase {
  int tokens;
  std::vector<std::int64_t> lengths;
  int channels = 128;
  int memory_channels = 40;
  Shape<3> filter_shape{32, 2, 31};  ///< Zeros for plain additive attention
  fasttts::Normalize normalize = fasttts::Normalize::softmax;
  Layout layout = Layout::dense;
};

/// A tensor and its gradient. Each has three axes, so that one comparison serves them all.
template <class T, class Gradient = T>
struct Variable {
  Tensor<T, 3> value;
  Tensor<Gradient, 3> gradient;

  Variable(const Shape<3>& shape, Layout layout) : value(shape, layout), gradient(shape, layout) {}
};

/// As under autocast, the parameters and the history are float32, and so are the sums over steps.
template <class T>
struct LocationBatch : LocationCase {
  int batch = static_cast<int>(lengths.size());
  std::int64_t features = filter_shape[0], histories = filter_shape[1], width = filter_shape[2];
  Variable<T> query{{batch, 1, channels}, layout}, context{{batch, 1, memory_channels}, layout};
  Variable<T, float> keys{{batch, tokens, channels}, layout};
  Variable<T, float> memory{{batch, tokens, memory_channels}, layout};
  Variable<float> history{{batch, histories, tokens}, layout}, weights{{batch, 1, tokens}, layout};
  Variable<float> v{{1, 1, channels}, layout}, filters{filter_shape, layout};
  Variable<float> projection{{1, channels, features}, layout};
  Tensor<std::int64_t, 1> given_lengths = Tensor<std::int64_t, 1>::of(lengths);
  Tensor<float, 1> saved{{batch}};
  Tensor<fasttts::Status, 1> status{{batch}};

  LocationBatch(Random& random, const LocationCase& sizes) : LocationCase(sizes) {
    const auto within = [&random](double most) {
      return [&random, most] { return random.real(-1, 1) * static_cast<float>(most); };
    };
    for (int item = 0; item < batch; ++item) {
      fill_corner(keys.value, item, length(item), channels, within(1));
      fill_corner(memory.value, item, length(item), memory_channels, within(1));
      fill_corner(history.value, item, histories, length(item), within(1));
    }
    fill_corner(v.value, 0, 1, channels, within(4 / std::sqrt(channels)));
    fill_corner(projection.value, 0, channels, features, within(1 / std::sqrt(features + 1)));
    for (int filter = 0; filter < features; ++filter)
      fill_corner(filters.value, filter, histories, width, within(2 / std::sqrt(width)));
    draw_step(random);
  }

  /// What differs between steps, but for the history. An empty item's stays NaN.
  void draw_step(Random& random) {
    const auto draw = [&] { return random.real(-1, 1); };
    for (int item = 0; item < batch; ++item) {
      if (length(item) == 0) continue;
      fill_corner(query.value, item, 1, channels, draw);
      fill_corner(context.gradient, item, 1, memory_channels, draw);
      fill_corner(weights.gradient, item, 1, length(item), draw);
    }
  }

  int length(int item) const {
    return lengths[item] < 0 || lengths[item] > tokens ? 0 : static_cast<int>(lengths[item]);
  }

  Call mirrored() {
    Call call(given_lengths, saved, status);
    const auto add = [&](auto&... variables) {
      (..., (call.add(variables.value), call.add(variables.gradient)));
    };
    add(query, context, keys, memory, history, weights, v, filters, projection);
    return call;
  }

  /// Drops the middle axis of [B,1,columns].
  template <class View>
  static auto rows(const View& view) {
    return view.transposed(0, 1)[0];
  }

  fasttts::LocationInputs<Space> inputs(const Call& call) {
    fasttts::LocationInputs<Space> all{rows(call[query.value]), call[keys.value],
                                       call[memory.value], call[given_lengths],
                                       call[v.value][0][0]};
    if (features == 0) return all;
    all.history = call[history.value];
    all.filters = call[filters.value];
    all.projection = call[projection.value][0];
    return all;
  }

  fasttts::LocationOutputs<Space> outputs(const Call& call) {
    return {rows(call[context.value]), rows(call[weights.value]), call[saved], call[status]};
  }

  void forward(const Watcher& watch = unwatched) {
    Call call = mirrored();
    const auto in = inputs(call);
    call.run(watch, location_attention_workspace_bytes(where(), in), [&](auto workspace) {
      location_attention(where(), in, outputs(call), workspace, {normalize});
    });
  }

  void backward(bool accumulate = false, const Watcher& watch = unwatched) {
    Call call = mirrored();
    const auto in = inputs(call);
    const fasttts::LocationUpstream<Space> upstream{rows(call[weights.value]), call[saved],
                                                    rows(call[context.gradient]),
                                                    rows(call[weights.gradient])};
    fasttts::LocationGradients<Space> out{rows(call[query.gradient]),   call[history.gradient],
                                          call[keys.gradient],          call[memory.gradient],
                                          call[v.gradient][0][0],       call[filters.gradient],
                                          call[projection.gradient][0], accumulate};
    if (features == 0) out.projection = {};
    call.run(watch, location_attention_backward_workspace_bytes(where(), in), [&](auto workspace) {
      location_attention_backward(where(), in, upstream, out, workspace);
    });
  }

  MatrixXd filter_matrix(Tensor<float, 3>& tensor) {
    return MatrixXd::NullaryExpr(features, histories * width, [&](Eigen::Index c, Eigen::Index i) {
      return double{tensor(c, i / width, i % width)};
    });
  }

  reference::Location exact_inputs(int item) {
    return {matrix_of(query.value, item, 1, channels),
            matrix_of(keys.value, item, length(item), channels),
            matrix_of(memory.value, item, length(item), memory_channels),
            matrix_of(v.value, 0, 1, channels),
            matrix_of(history.value, item, histories, length(item)),
            filter_matrix(filters.value),
            matrix_of(projection.value, 0, channels, features)};
  }

  template <class Element>
  static void expect_close(Tensor<Element, 3>& tensor, int item, const MatrixXd& expected,
                           double tolerance) {
    expect_corner(tensor, item, expected, tolerance * (scale_of(expected) + 0.01));
  }

  static double scale_of(const MatrixXd& matrix) {
    return matrix.size() > 0 ? matrix.cwiseAbs().maxCoeff() : 0;
  }

  /// The gradients that steps share, given each item's. An empty item's are empty.
  void expect_shared(const std::vector<reference::Location>& items, double tolerance) {
    MatrixXd grad_v = MatrixXd::Zero(1, channels);
    MatrixXd grad_projection = MatrixXd::Zero(channels, features);
    MatrixXd grad_filters = MatrixXd::Zero(features, histories * width);
    for (int item = 0; item < batch; ++item) {
      expect_close(keys.gradient, item, items[item].keys, tolerance);
      expect_close(memory.gradient, item, items[item].memory, tolerance);
      if (length(item) == 0) continue;
      grad_v += items[item].v;
      grad_projection += items[item].projection;
      grad_filters += items[item].filters;
    }
    expect_close(v.gradient, 0, grad_v, tolerance);
    expect_close(projection.gradient, 0, grad_projection, tolerance);
    CHECK((filter_matrix(filters.gradient) - grad_filters).norm() <=
          tolerance * (grad_filters.norm() + 0.01));
  }

  /// After one forward and one backward call.
  void expect(double tolerance = 1e-4) {
    std::vector<reference::Location> of(batch);
    for (int item = 0; item < batch; ++item) {
      CAPTURE(item);
      CHECK(status(item) == (length(item) > 0     ? fasttts::Status::ok
                             : lengths[item] == 0 ? fasttts::Status::empty
                                                  : fasttts::Status::bad_length));
      MatrixXd exact_weights;
      MatrixXd exact_context;
      if (length(item) > 0) {
        const reference::LocationStep step(exact_inputs(item),
                                           normalize == fasttts::Normalize::sigmoid);
        exact_weights = step.weights;
        exact_context = step.context;
        of[item] = step.backward(matrix_of(context.gradient, item, 1, memory_channels),
                                 matrix_of(weights.gradient, item, 1, length(item)));
      }
      expect_close(weights.value, item, exact_weights, tolerance / 10);
      expect_close(context.value, item, exact_context, tolerance / 10);
      expect_close(query.gradient, item, of[item].query, tolerance);
      expect_close(history.gradient, item, of[item].history, tolerance);
    }
    expect_shared(of, tolerance);
  }
};

}  // namespace test
