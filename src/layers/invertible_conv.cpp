// The invertible convolution. The tiles that hold the first channels also account for the whole
// log-determinant, so only their blocks invert the weight.
#include "fasttts/layers/invertible_conv.hpp"

#include <cmath>

#include "layers/flow.hpp"
#include "layers/frame_tiles.hpp"

namespace fasttts {
namespace {

namespace loops = detail::loops;
using loops::masked;
using loops::Space;
using Pass = loops::TilePass<loops::Where>;

/// A tile holds the same `rows()` channels of each half, for two tensors.
struct Convolution {
  static constexpr bool has_matrix = true;
  static constexpr int mask = 0;
  static constexpr int log_det = 1;  ///< Its sum, or its gradient.
  static constexpr int x = 2;        ///< And later its gradient.

  int order;
  int half_channels;
  int half_order = order / 2;
  int rows = 8 / half_order * half_order;

  constexpr int y() const { return x + 2 * rows; }  ///< Or its gradient.
  constexpr int grad_weight() const { return y() + 2 * rows; }

  constexpr int rows_in(int tile_group) const {
    const int rest = half_channels - tile_group * rows;
    return rest < rows ? rest : rows;
  }

  /// The slot of a group's member, counted from that of its first.
  constexpr int offset(int member) const {
    return member < half_order ? member : member - half_order + rows;
  }

  /// The constants are the weight, its inverse and the logarithm of its determinant's magnitude.
  constexpr int inverse() const { return order * order; }
  constexpr int log_magnitude() const { return 2 * order * order; }
  constexpr float groups() const {
    const int count = half_channels / half_order;
    return static_cast<float>(count);
  }

  /// Calls `use` with a copy of this layout. Glow-TTS's order is then a constant, so that the loops
  /// over a group unroll.
  template <class Use>
  FASTTTS_FORMULA void with_layout(const Use& use) const {
    if (order == 4) return use(Convolution{4, half_channels});
    use(*this);
  }

  /// Gauss-Jordan elimination with partial pivoting.
  template <class Constants>
  FASTTTS_FORMULA void prepare(const Constants& constants) const {
    const int work = log_magnitude() + 1;
    for (int k = 0; k < order * order; ++k) {
      constants.set(work + k, constants[k]);
      constants.set(inverse() + k, k % (order + 1) == 0 ? 1 : 0);
    }
    float sum = 0;
    for (int column = 0; column < order; ++column) {
      const auto leading = [&](int row) { return constants[work + row * order + column]; };
      int best = column;
      for (int row = column + 1; row < order; ++row) {
        if (std::fabs(leading(row)) > std::fabs(leading(best))) best = row;
      }
      const float pivot = leading(best);
      // After a pivot of zero the matrix holds NaN, which must not replace the result.
      if (sum != -INFINITY) sum += std::log(std::fabs(pivot));
      const auto eliminate = [&](int top) {
        const float scaled = constants[top + best * order] / pivot;
        for (int row = 0; row < order; ++row)
          constants.set(top + row * order, constants[top + row * order] - leading(row) * scaled);
        constants.set(top + best * order, constants[top + column * order]);
        constants.set(top + column * order, scaled);
      };
      for (int k = 0; k < order; ++k) {
        eliminate(inverse() + k);
        if (k > column) eliminate(work + k);
      }
    }
    constants.set(log_magnitude(), sum);
  }

  /// Multiplies each group by the matrix whose element (i, j) is `i * row_step + j * column_step`.
  template <class Frame>
  FASTTTS_FORMULA void multiply(const Frame& frame, int from, int to, int row_step,
                                int column_step) const {
    using Real = typename Frame::Number;
    const Real weight = frame[mask];
    for (int first = 0; first < rows_in(frame.group); first += half_order) {
      for (int i = 0; i < order; ++i) {
        Real sum = 0;
        for (int j = 0; j < half_order; ++j) {
          const int k = i * row_step + j * column_step;
          sum = sum +
                (frame.constants[k] * frame[from + first + j] +
                 frame.constants[k + half_order * column_step] * frame[from + first + j + rows]);
        }
        frame.set(to + first + offset(i), masked(sum, weight));
      }
    }
  }

  template <class Frame>
  FASTTTS_FORMULA void add_grad_weight(const Frame& frame, bool has_grad_log_det) const {
    using Real = typename Frame::Number;
    const Real weight = frame[mask];
    for (int i = 0; i < order; ++i) {
      for (int j = 0; j < order; ++j) {
        Real sum = 0;
        if (frame.group == 0 && has_grad_log_det)
          sum = groups() * frame.constants[inverse() + j * order + i] * frame[log_det];
        for (int first = 0; first < rows; first += half_order) {
          if (first < rows_in(frame.group))
            sum = sum + frame[y() + first + offset(i)] * frame[x + first + offset(j)];
        }
        const int slot = grad_weight() + i * order + j;
        frame.set(slot, frame[slot] + masked(sum, weight));
      }
    }
  }
};

struct ConvolutionForward : Convolution {
  template <class Frame>
  FASTTTS_FORMULA void operator()(const Frame& frame) const {
    using Real = typename Frame::Number;
    with_layout([&](const Convolution& own) { own.multiply(frame, x, own.y(), own.order, 1); });
    if (frame.group > 0) return;
    const Real term = groups() * frame.constants[log_magnitude()];
    frame.set(log_det, frame[log_det] + masked(term, frame[mask]));
  }
};

struct ConvolutionBackward : Convolution {
  bool finds_grad_weight;
  bool has_grad_log_det;

  template <class Frame>
  FASTTTS_FORMULA void operator()(const Frame& frame) const {
    with_layout([&](const Convolution& own) {
      if (finds_grad_weight) own.add_grad_weight(frame, has_grad_log_det);
      own.multiply(frame, own.y(), x, 1, own.order);
    });
  }
};

/// [N,N] as [N,N,1].
template <class... Types>
AnyView<3, Space, Types...> with_last_axis(const AnyView<2, Space, Types...>& any) {
  return any.visit([](auto view) -> AnyView<3, Space, Types...> {
    using T = std::remove_pointer_t<decltype(view.data())>;
    return View<T, 3, Space>(view.data(), {view.extent(0), view.extent(1), 1},
                             {view.stride(0), view.stride(1), 1});
  });
}

Convolution convolution_of(const char* name, const InvertibleConvInputs<Space>& inputs) {
  const detail::Check check(name);
  const std::int64_t order = inputs.weight.extent(0);
  const std::int64_t channels = inputs.x.extent(1);
  check.input("x", inputs.x);
  check.input("weight", inputs.weight, {order, order});
  check.range("the size of weight", order, 2, max_invertible_conv_group);
  check.range("the number of channels", channels, 0, loops::max_size);
  check.that(order % 2 == 0 && channels % order == 0, "the size of weight is ", order,
             ", but must be even and divide the ", channels, " channels of x");
  return {static_cast<int>(order), static_cast<int>(channels / 2)};
}

template <class AnyTensor>
std::array<loops::Band, 2> bands_of(const Pass& pass, const Convolution& layout,
                                    const AnyTensor& view, int slot) {
  const auto halves = detail::halves_of(view);
  return {pass.band(halves[0], slot, layout.rows, layout.half_channels),
          pass.band(halves[1], slot + layout.rows, layout.rows, layout.half_channels)};
}

Pass start(const char* name, const InvertibleConvInputs<Space>& inputs, const Convolution& layout,
           int slots) {
  const Shape<3> groups{inputs.x.extent(0), detail::ceil_div(layout.half_channels, layout.rows),
                        inputs.x.extent(2)};
  Pass pass(name, groups, slots, inputs.mask);
  pass.read_matrix(with_last_axis(inputs.weight).transposed(1, 2).transposed(0, 1));
  for (const auto& band : bands_of(pass, layout, inputs.x, layout.x)) pass.read(band);
  return pass;
}

constexpr const char* forward_name = "invertible_conv";
constexpr const char* backward_name = "invertible_conv_backward";

Pass forward_pass(const InvertibleConvInputs<Space>& inputs, const FlowOutputs<Space>& out) {
  const Convolution layout = convolution_of(forward_name, inputs);
  detail::check_flow(detail::Check(forward_name), out, inputs.x.shape());
  Pass pass = start(forward_name, inputs, layout, layout.grad_weight());
  for (const auto& band : bands_of(pass, layout, out.y, layout.y())) pass.write(band);
  pass.sum_each_item(layout.log_det, detail::per_item(out.log_det), 1);
  return pass;
}

Pass backward_pass(const InvertibleConvInputs<Space>& inputs, const FlowUpstream<Space>& upstream,
                   const InvertibleConvGradients<Space>& gradients) {
  const detail::Check check(backward_name);
  const Convolution layout = convolution_of(backward_name, inputs);
  detail::check_flow(check, upstream, inputs.x.shape());
  check.optional_output("the gradient of x", gradients.x, inputs.x.shape());
  check.optional_output("the gradient of weight", gradients.weight, inputs.weight.shape());
  Pass pass =
      start(backward_name, inputs, layout, layout.grad_weight() + layout.order * layout.order);
  pass.read({pass.operand(detail::per_item(upstream.grad_log_det)), layout.log_det});
  for (const auto& band : bands_of(pass, layout, upstream.grad_y, layout.y())) pass.read(band);
  for (const auto& band : bands_of(pass, layout, gradients.x, layout.x)) pass.write(band);
  if (gradients.weight.data() != nullptr)
    pass.sum_all(layout.grad_weight(), with_last_axis(gradients.weight));
  return pass;
}

}  // namespace

template <>
void invertible_conv(loops::Where where, const InvertibleConvInputs<Space>& inputs,
                     const FlowOutputs<Space>& out, Workspace<Space> workspace) {
  const ConvolutionForward functor{convolution_of(forward_name, inputs)};
  forward_pass(inputs, out).run(where, functor, workspace);
}

template <>
void invertible_conv_backward(loops::Where where, const InvertibleConvInputs<Space>& inputs,
                              const FlowUpstream<Space>& upstream,
                              const InvertibleConvGradients<Space>& gradients,
                              Workspace<Space> workspace) {
  const ConvolutionBackward functor{convolution_of(backward_name, inputs),
                                    gradients.weight.data() != nullptr,
                                    upstream.grad_log_det.data() != nullptr};
  backward_pass(inputs, upstream, gradients).run(where, functor, workspace);
}

template <>
std::int64_t invertible_conv_workspace_bytes(loops::Where /*where*/,
                                             const InvertibleConvInputs<Space>& inputs,
                                             const FlowOutputs<Space>& out) {
  return forward_pass(inputs, out).workspace_bytes();
}

template <>
std::int64_t invertible_conv_backward_workspace_bytes(
    loops::Where /*where*/, const InvertibleConvInputs<Space>& inputs,
    const FlowUpstream<Space>& upstream, const InvertibleConvGradients<Space>& gradients) {
  return backward_pass(inputs, upstream, gradients).workspace_bytes();
}

}  // namespace fasttts
