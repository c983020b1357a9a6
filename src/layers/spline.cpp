// The rational-quadratic spline. The backward pass finds the bin again, so only inputs are kept.
#include "fasttts/layers/spline.hpp"

#include <limits>

#include "layers/coupling.hpp"

namespace fasttts {
namespace {

namespace loops = detail::loops;
using loops::CouplingSlots;
using loops::masked;
using loops::Space;

/// A bin's place on one axis, as shares of the softmax: that of the bins before it, and its own.
template <class Real>
struct Shares {
  Real before;
  Real own;
};

/// The spline at the point `along` of the way through a bin, whose mean slope is `slope`.
template <class Real>
struct Point {
  Real index;
  Shares<Real> x_shares, y_shares;
  Real left_logit, right_logit;
  Real left = 0, bottom = 0, width = 0, height = 0;
  Real slope = 0, left_slope = 0, right_slope = 0, along = 0;

  FASTTTS_FORMULA Real rest() const { return 1 - along; }
  FASTTTS_FORMULA Real product() const { return along * rest(); }

  /// The value is bottom + height * numerator / denominator.
  FASTTTS_FORMULA Real numerator() const { return along * (slope * along + left_slope * rest()); }
  FASTTTS_FORMULA Real denominator() const {
    return numerator() + rest() * (slope * rest() + right_slope * along);
  }

  /// The derivative is quadratic * (slope / denominator)^2.
  FASTTTS_FORMULA Real quadratic() const {
    return (right_slope * along + 2 * slope * rest()) * along + left_slope * rest() * rest();
  }
  FASTTTS_FORMULA Real derivative() const {
    const Real ratio = slope / denominator();
    return quadratic() * ratio * ratio;
  }

  /// Where the value is `risen` of the way up. This is a quadratic in along / (1 - along), whose
  /// root needs no difference of near numbers, and whose discriminant cannot be negative.
  FASTTTS_FORMULA Real solve(const Real& risen) const {
    const Real middle = (1 - risen) * left_slope - risen * right_slope;
    const Real below = 2 * slope * risen;
    const Real above = 2 * slope * (1 - risen);
    const Real root = abs(middle) + sqrt(middle * middle + below * above);
    return select(middle < 0, root, below) / (root + select(middle < 0, above, below));
  }
};

struct Spline {
  static constexpr bool has_matrix = false;

  SplineOptions options;
  bool has_unchanged;

  constexpr CouplingSlots slots() const { return {1, 1, 3 * options.bins - 1}; }
  constexpr int widths() const { return slots().parameters(); }
  constexpr int heights() const { return widths() + options.bins; }
  constexpr int slopes() const { return heights() + options.bins; }

  /// The length of the interval that the softmax shares out.
  constexpr float span(float least) const {
    return 2 * options.bound * (1 - least * static_cast<float>(options.bins));
  }

  /// Replaces logits by their softmax.
  template <class Frame>
  FASTTTS_FORMULA void softmax(const Frame& frame, int first) const {
    using Real = typename Frame::Number;
    const int end = first + options.bins;
    Real largest = -INFINITY;
    for (int k = first; k < end; ++k) largest = max(largest, options.scale * frame[k]);
    Real sum = 0;
    for (int k = first; k < end; ++k) {
      const Real power = exp(options.scale * frame[k] - largest);
      frame.set(k, power);
      sum = sum + power;
    }
    const Real factor = 1 / sum;
    for (int k = first; k < end; ++k) frame.set(k, frame[k] * factor);
  }

  template <class Real>
  FASTTTS_FORMULA Real knot(const Real& index, const Real& before, float least) const {
    return span(least) * before + (2 * options.bound * least * index - options.bound);
  }

  template <class Frame, class Real>
  FASTTTS_FORMULA Point<Real> locate(const Frame& frame, const Real& given) const {
    softmax(frame, widths());
    softmax(frame, heights());
    const int last = options.bins - 1;
    const auto slope_logit = [&](int bin) { return bin < last ? frame[slopes() + bin] : Real(0); };
    Point<Real> at{0, {0, frame[widths()]}, {0, frame[heights()]}, 0, slope_logit(0)};
    Real x_before = 0;
    Real y_before = 0;
    for (int k = 1; k <= last; ++k) {
      x_before = x_before + frame[widths() + k - 1];
      y_before = y_before + frame[heights() + k - 1];
      const Real index = static_cast<float>(k);
      const auto is_past = given >= (options.inverse ? knot(index, y_before, options.min_height)
                                                     : knot(index, x_before, options.min_width));
      const auto take = [&](Real& kept, const Real& value) { kept = select(is_past, value, kept); };
      take(at.index, index);
      take(at.x_shares.before, x_before);
      take(at.y_shares.before, y_before);
      take(at.x_shares.own, frame[widths() + k]);
      take(at.y_shares.own, frame[heights() + k]);
      take(at.left_logit, slope_logit(k - 1));
      take(at.right_logit, slope_logit(k));
    }

    at.left = knot(at.index, at.x_shares.before, options.min_width);
    at.bottom = knot(at.index, at.y_shares.before, options.min_height);
    at.width = span(options.min_width) * at.x_shares.own + 2 * options.bound * options.min_width;
    at.height = span(options.min_height) * at.y_shares.own + 2 * options.bound * options.min_height;
    at.slope = at.height / at.width;
    at.left_slope = select(at.index == 0, 1, options.min_slope + softplus(at.left_logit));
    at.right_slope = select(at.index == static_cast<float>(last), 1,
                            options.min_slope + softplus(at.right_logit));
    // Rounding may put the input just outside its bin.
    const Real share =
        options.inverse ? (given - at.bottom) / at.height : (given - at.left) / at.width;
    at.along = min(max(share, 0), 1);
    if (options.inverse) at.along = at.solve(at.along);
    return at;
  }

  template <class Frame>
  FASTTTS_FORMULA void mask_unchanged(const Frame& frame) const {
    const int slot = slots().unchanged();
    if (has_unchanged) frame.set(slot, masked(frame[slot], frame[CouplingSlots::mask]));
  }
};

struct SplineForward : Spline {
  template <class Frame>
  FASTTTS_FORMULA void operator()(const Frame& frame) const {
    using Real = typename Frame::Number;
    const Real given = frame[CouplingSlots::x];
    const Real mask = frame[CouplingSlots::mask];
    const auto is_inside = abs(given) <= options.bound;
    const Point<Real> at = locate(frame, given);
    const Real value = options.inverse ? at.left + at.along * at.width
                                       : at.bottom + at.height * at.numerator() / at.denominator();
    const Real log_slope = (options.inverse ? -1.0F : 1.0F) * log(at.derivative());
    frame.set(CouplingSlots::x, masked(select(is_inside, value, given), mask));
    frame.set(CouplingSlots::log_det,
              frame[CouplingSlots::log_det] + masked(select(is_inside, log_slope, 0), mask));
    mask_unchanged(frame);
  }
};

struct SplineBackward : Spline {
  template <class Frame>
  FASTTTS_FORMULA void operator()(const Frame& frame) const {
    using Real = typename Frame::Number;
    const Real given = frame[CouplingSlots::x];
    const Real mask = frame[CouplingSlots::mask];
    const Real upstream = frame[slots().grad_y()];
    const auto is_inside = abs(given) <= options.bound;
    const Point<Real> at = locate(frame, given);
    const auto finish = [&](const Real& value) {
      return masked(select(is_inside, value, 0), mask);
    };

    // The inverse's gradients are the forward's at the same point, for the gradient `grad_y` that
    // leaves x with none: that is the implicit function theorem.
    const Real along = at.along;
    const Real rest = at.rest();
    const Real product = at.product();
    const Real denominator = at.denominator();
    const Real grad_log = (options.inverse ? -1.0F : 1.0F) * frame[CouplingSlots::log_det];
    const Real grad_quadratic = grad_log / at.quadratic();
    const Real bend = at.left_slope + at.right_slope - 2 * at.slope;
    const Real rise = at.right_slope * along + at.slope * (rest - along) - at.left_slope * rest;
    const Real through_log =
        2 * (grad_quadratic * rise - grad_log * bend * (rest - along) / denominator) / at.width;
    const Real grad_y = options.inverse ? -(upstream + through_log) / at.derivative() : upstream;
    const Real grad_x = options.inverse ? -upstream : upstream * at.derivative() + through_log;
    frame.set(CouplingSlots::x,
              masked(select(is_inside, options.inverse ? -grad_y : grad_x, upstream), mask));

    const Real risen = at.numerator() / denominator;
    const Real grad_numerator = grad_y * at.height / denominator;
    const Real grad_denominator = -grad_numerator * risen - 2 * grad_log / denominator;
    const Real grad_slope = grad_numerator * along * along + grad_denominator * (1 - 2 * product) +
                            2 * (grad_quadratic * product + grad_log / at.slope);
    const Real grad_left_logit =
        finish(sigmoid(at.left_logit) *
               ((grad_numerator + grad_denominator) * product + grad_quadratic * rest * rest));
    const Real grad_right_logit = finish(
        sigmoid(at.right_logit) * (grad_denominator * product + grad_quadratic * along * along));
    for (int k = 0; k < options.bins - 1; ++k) {
      const auto bin = static_cast<float>(k);
      frame.set(slopes() + k, select(at.index == bin, grad_right_logit,
                                     select(at.index == bin + 1, grad_left_logit, 0)));
    }

    // A bin's start is the sum of the shares before it.
    const auto softmax_backward = [&](int first, float least, const Shares<Real>& shares,
                                      const Real& grad_start, const Real& grad_size) {
      const Real mean = grad_start * shares.before + grad_size * shares.own;
      for (int k = 0; k < options.bins; ++k) {
        const auto bin = static_cast<float>(k);
        const Real own = select(at.index > bin, grad_start, select(at.index == bin, grad_size, 0));
        frame.set(first + k, finish(options.scale * span(least) * frame[first + k] * (own - mean)));
      }
    };
    softmax_backward(widths(), options.min_width, at.x_shares, -grad_x,
                     -grad_x * along - grad_slope * at.slope / at.width);
    softmax_backward(heights(), options.min_height, at.y_shares, grad_y,
                     grad_y * risen + grad_slope / at.width);
    mask_unchanged(frame);
  }
};

void check_options(const detail::Check& check, const SplineOptions& options) {
  constexpr float most = std::numeric_limits<float>::max();
  check.range("the number of bins", options.bins, 1, max_spline_bins);
  check.that(options.bound > 0 && options.bound <= most / 2, "bound is ", options.bound,
             ", but must be positive and finite");
  check.range("scale", options.scale, -most, most);
  check.range("min_width", options.min_width, 0, 1 / static_cast<float>(options.bins));
  check.range("min_height", options.min_height, 0, 1 / static_cast<float>(options.bins));
  check.range("min_slope", options.min_slope, 0, 1);
}

loops::Coupling<loops::Where> coupling_of(const char* name, const CouplingInputs<Space>& inputs,
                                          const SplineOptions& options) {
  check_options(detail::Check(name), options);
  return {name, inputs, Spline{options, false}.slots(), options.flip};
}

constexpr const char* forward_name = "rational_quadratic_spline";

}  // namespace

template <>
void rational_quadratic_spline(loops::Where where, const CouplingInputs<Space>& inputs,
                               const SplineOptions& options, const FlowOutputs<Space>& out,
                               Workspace<Space> workspace) {
  const auto coupling = coupling_of(forward_name, inputs, options);
  coupling.forward(out, false)
      .run(where, SplineForward{{options, coupling.has_unchanged()}}, workspace);
}

template <>
std::int64_t rational_quadratic_spline_workspace_bytes(loops::Where /*where*/,
                                                       const CouplingInputs<Space>& inputs,
                                                       const SplineOptions& options,
                                                       const FlowOutputs<Space>& out) {
  return coupling_of(forward_name, inputs, options).forward(out, false).workspace_bytes();
}

template <>
void rational_quadratic_spline_backward(loops::Where where, const CouplingInputs<Space>& inputs,
                                        const SplineOptions& options,
                                        const FlowUpstream<Space>& upstream,
                                        const CouplingGradients<Space>& gradients) {
  const auto coupling = coupling_of("rational_quadratic_spline_backward", inputs, options);
  coupling.backward(upstream, gradients, false)
      .run(where, SplineBackward{{options, coupling.has_unchanged()}});
}

}  // namespace fasttts
