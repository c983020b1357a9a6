// A random call of `recurrence` and its backward pass, and their comparison with the reference.
#pragma once

#include "fasttts/attention/detail/recurrence.hpp"
#include "reference/recurrence.hpp"
#include "support/call.hpp"

namespace test {

struct RecurrenceCase {
  std::int64_t steps;
  std::int64_t batch;
  std::int64_t units;
  bool is_gru = false;
  reference::Mask kind = reference::Mask::none;
  std::int64_t tokens = 0;  ///< With none, there is no attention.
  std::int64_t channels = 0;
  std::int64_t memory_channels = 0;
  Layout layout = Layout::dense;

  std::int64_t width() const { return units + memory_channels; }
};

/// Every tensor has three axes. A matrix is the only item of a batch.
template <class T>
class RecurrenceBatch : RecurrenceCase {
 public:
  explicit RecurrenceBatch(const RecurrenceCase& sizes) : RecurrenceCase(sizes) {
    for (int b = 0; b < batch; ++b) {
      lengths_(b) = b == 0 || tokens == 0 ? tokens : random_.integer(1, static_cast<int>(tokens));
      for (auto token = lengths_(b); token < tokens; ++token)
        keys_(b, token, 0) = memory_(b, token, 0) = T(NAN);
    }
  }

  void run(const Watcher& watch = unwatched) {
    namespace detail = fasttts::detail;
    Call call(inputs_, weight_, mask_, to_query_, keys_, memory_, v_, filters_, projection_,
              lengths_, states_, gates_, cells_, alignments_, queries_, histories_, saved_,
              of_states_, of_cells_, of_alignments_, grad_gates_, grad_queries_, grad_contexts_,
              grad_keys_, grad_v_, grad_filters_, grad_projection_);
    detail::Recurrence<Space> layer{call[weight_][0], {}, is_gru, kind == reference::Mask::zoneout};
    if (kind != reference::Mask::none) layer.mask = call[mask_];
    if (tokens > 0) {
      layer.to_query = call[to_query_][0];
      layer.attention = {{}, call[keys_],    call[memory_],       call[lengths_], call[v_][0][0],
                         {}, call[filters_], call[projection_][0]};
      layer.options = {is_gru ? fasttts::Normalize::sigmoid : fasttts::Normalize::softmax};
    }
    detail::RecurrenceTrace<Space> trace{call[states_],     call[gates_],   call[cells_],
                                         call[alignments_], call[queries_], call[histories_],
                                         call[saved_]};
    detail::RecurrenceUpstream<Space> upstream{call[of_states_], call[of_cells_],
                                               call[of_alignments_]};
    if (is_gru) trace.cells = {};
    if (is_gru) upstream.cells = {};
    const detail::RecurrenceGradients<Space> out{
        call[grad_gates_],   call[grad_queries_], call[grad_contexts_],     call[grad_keys_],
        call[grad_v_][0][0], call[grad_filters_], call[grad_projection_][0]};
    const std::int64_t bytes = std::max(recurrence_workspace_bytes(where(), layer, trace),
                                        recurrence_backward_workspace_bytes(where(), layer, trace));
    call.run(watch, bytes, [&](auto workspace) {
      detail::recurrence(where(), layer, call[inputs_], trace, workspace);
      detail::recurrence_backward(where(), layer, trace, upstream, out, workspace);
    });
  }

  void expect() {
    for (int b = 0; b < batch; ++b) {
      const Eigen::MatrixXd error = rows_of(states_, cells_, alignments_, b) - item(b).run();
      CHECK(error.cwiseAbs().template maxCoeff<Eigen::PropagateNaN>() <= tolerance);
    }
    expect_gradient(inputs_, grad_gates_);
    if (tokens == 0) return;
    expect_gradient(keys_, grad_keys_);
    expect_gradient(v_, grad_v_);
    expect_gradient(filters_, grad_filters_);
    expect_gradient(projection_, grad_projection_);
  }

 private:
  static constexpr double tolerance = std::is_same_v<T, float>              ? 1e-5
                                      : std::is_same_v<T, fasttts::Float16> ? 4e-3
                                                                            : 3e-2;

  /// Compares a gradient's product with a random direction to the reference's central difference.
  template <class Gradient>
  void expect_gradient(Tensor<T, 3>& variable, Gradient& gradient) {
    Tensor<double, 3> direction(variable.shape());
    double found = 0;
    double squares = 0;
    each_index(variable.shape(), [&](int i, int j, int k) {
      const double element = static_cast<float>(gradient(i, j, k));
      found += element * (direction(i, j, k) = random_.real(-1, 1));
      squares += element * element;
    });
    const auto loss = [&](double distance) {
      moved_ = {&variable, &direction, distance};
      double sum = 0;
      for (int b = 0; b < batch; ++b)
        sum += item(b).run().cwiseProduct(rows_of(of_states_, of_cells_, of_alignments_, b)).sum();
      moved_ = {};
      return sum;
    };
    CHECK(std::abs(found - (loss(1e-5) - loss(-1e-5)) / 2e-5) <=
          2 * tolerance * std::sqrt(squares) + 1e-6);
  }

  /// The elements with `index` on `axis`, with those of `moved_` moved.
  template <class U>
  Eigen::MatrixXd matrix(Tensor<U, 3>& tensor, int axis = 0, int index = 0) {
    const auto part = [&](auto& whole) { return whole.view().transposed(0, axis)[index]; };
    Eigen::MatrixXd values(part(tensor).extent(0), part(tensor).extent(1));
    each_index({1, values.rows(), values.cols()}, [&](int, int i, int j) {
      values(i, j) = static_cast<float>(part(tensor)(i, j));
      if (moved_.variable == &tensor)
        values(i, j) += moved_.distance * part(*moved_.direction)(i, j);
    });
    return values;
  }

  reference::Recurrence item(int b) {
    reference::Recurrence own{is_gru, kind, is_gru};
    own.inputs = matrix(inputs_, 1, b);
    own.weight = matrix(weight_);
    own.mask = matrix(mask_, 1, b);
    if (tokens == 0) return own;
    own.to_query = matrix(to_query_);
    own.attention.keys = matrix(keys_, 0, b).topRows(lengths_(b));
    own.attention.memory = matrix(memory_, 0, b).topRows(lengths_(b));
    own.attention.v = matrix(v_);
    own.attention.projection = matrix(projection_);
    own.attention.filters.resize(3, 10);
    own.attention.filters << matrix(filters_, 1, 0), matrix(filters_, 1, 1);
    return own;
  }

  /// In the form of the reference's result.
  Eigen::MatrixXd rows_of(Tensor<T, 3>& states, Tensor<float, 3>& cells,
                          Tensor<float, 3>& alignments, int b) {
    Eigen::MatrixXd rows = Eigen::MatrixXd::Zero(steps, width() + units + lengths_(b));
    rows.leftCols(width()) = matrix(states, 1, b);
    if (!is_gru) rows.middleCols(width(), units) = matrix(cells, 1, b);
    if (tokens > 0) rows.rightCols(lengths_(b)) = matrix(alignments, 1, b).leftCols(lengths_(b));
    return rows;
  }

  template <class Use>
  static void each_index(const Shape<3>& shape, Use use) {
    for (int i = 0; i < shape[0]; ++i) {
      for (int j = 0; j < shape[1]; ++j) {
        for (int k = 0; k < shape[2]; ++k) use(i, j, k);
      }
    }
  }

  template <class U = T>
  Tensor<U, 3> drawn(const Shape<3>& shape, float high = 1, bool is_signed = true) {
    Tensor<U, 3> tensor(shape, layout);
    each_index(shape, [&](int i, int j, int k) {
      tensor(i, j, k) = U(random_.real(is_signed ? -high : 0, high));
    });
    return tensor;
  }

  Shape<3> of_steps(std::int64_t columns) const { return {steps, batch, columns}; }

  struct Move {
    const void* variable;
    Tensor<double, 3>* direction;
    double distance;
  } moved_{};

  Random random_{0};
  float scale_ = 2 / std::sqrt(static_cast<float>(width()));
  Tensor<T, 3> inputs_ = drawn(of_steps(4 * units));
  Tensor<T, 3> weight_ = drawn({1, 4 * units, width()}, scale_);
  Tensor<T, 3> mask_ = drawn(of_steps(units), 1, false);
  Tensor<T, 3> to_query_ = drawn({1, channels, units}, scale_);
  Tensor<T, 3> keys_ = drawn({batch, tokens, channels});
  Tensor<T, 3> memory_ = drawn({batch, tokens, memory_channels});
  Tensor<T, 3> v_ = drawn({1, 1, channels});
  Tensor<T, 3> filters_ = drawn({3, 2, 5});
  Tensor<T, 3> projection_ = drawn({1, channels, 3});
  Tensor<std::int64_t, 1> lengths_{{batch}};
  Tensor<T, 3> states_{of_steps(width()), layout}, gates_{of_steps(4 * units), layout};
  Tensor<float, 3> cells_{of_steps(units), layout}, alignments_{of_steps(tokens), layout};
  Tensor<float, 3> queries_{of_steps(channels), layout};
  Tensor<float, 4> histories_{{steps, batch, 2, tokens}};
  Tensor<float, 2> saved_{{steps, batch}};
  Tensor<T, 3> of_states_ = drawn(of_steps(width()));
  Tensor<float, 3> of_cells_ = drawn<float>(of_steps(units));
  Tensor<float, 3> of_alignments_ = drawn<float>(of_steps(tokens));
  Tensor<T, 3> grad_gates_{gates_.shape(), layout}, grad_queries_{queries_.shape(), layout};
  Tensor<float, 3> grad_contexts_{of_steps(memory_channels)}, grad_keys_{keys_.shape()};
  Tensor<float, 3> grad_v_{v_.shape()}, grad_filters_{filters_.shape()};
  Tensor<float, 3> grad_projection_{projection_.shape()};
};

}  // namespace test
