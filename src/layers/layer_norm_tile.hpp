// LayerNorm's two passes over a tile, which has all the channels of some frames.
#pragma once

#include "fasttts/layers/layer_norm.hpp"
#include "layers/tiles/tiles.hpp"

namespace fasttts::detail::layer_norm {

using loops::Operand;

/// After these lines come one of h for each channel, and in the backward pass one of its gradient.
namespace line {
enum {
  mask,
  mean,
  scale,
  mean_gradient,
  mean_product,
  part,
  channel = part + tiles::average_parts
};
}

/// The backward pass leaves each parameter's gradient in its place.
namespace value {
enum { input_bias, weight, bias, count };
}

/// What both passes do.
struct Normalizer {
  /// A GPU's strip covers a whole tile's width, wherever its rows are aligned.
  static constexpr int strip_rows = 4;
  static constexpr int strip_frames = 3;

  Operand x, input_bias, residual, weight, bias, mask;
  loops::Dropout input_dropout, dropout;
  float epsilon;
  bool input_relu;
  Activation activation;

  /// Fills the lines of h and of its statistics. A masked frame is zero, and so hides any NaN.
  template <class Tile, class Dropout>
  FASTTTS_FORMULA void prepare(const Tile& tile, const Dropout& drop_input) const {
    using Real = typename Tile::Real;
    tile.load_line(line::mask, mask, 1);
    tile.load_values(value::input_bias, input_bias);
    tile.load_values(value::weight, weight, 1, 1);
    tile.load_values(value::bias, bias);
    tile.wait();
    tile.for_each_row([&](auto channel) {
      const Real shift = tile.value(value::input_bias, channel);
      const auto fill = [&](const auto& strip, const Real& keep) {
        const Real added = strip.load(residual);
        Real h = strip.load(x) + shift;
        if (input_relu) h = max(h, Real(0));
        h = h * keep + added;
        strip.write(line::channel + channel, select(strip.read(line::mask) == 0, 0, h));
      };
      tile.for_each_strip(channel, x, fill, drop_input);
    });
    tile.average(
        line::mean, line::part,
        [](const auto& strip, auto channel) { return strip.read(line::channel + channel); },
        [](const auto& mean) { return mean; });
    tile.average(
        line::scale, line::part,
        [](const auto& strip, auto channel) {
          const Real centered = strip.read(line::channel + channel) - strip.read(line::mean);
          return centered * centered;
        },
        [&](const auto& variance) { return rsqrt(variance + epsilon); });
  }

  template <class Strip, class Row>
  static FASTTTS_FORMULA auto normalized(const Strip& strip, Row channel) {
    return (strip.read(line::channel + channel) - strip.read(line::mean)) * strip.read(line::scale);
  }

  template <class Real>
  static FASTTTS_FORMULA Real normal_cdf(const Real& y) {
    return 0.5F + 0.5F * erf(y * 0.70710678F);
  }

  template <class Strip, class Real>
  static FASTTTS_FORMULA Real masked(const Strip& strip, const Real& real) {
    const Real factor = strip.read(line::mask);
    return select(factor == 0, 0, real * factor);
  }
};

struct LayerNormForward : Normalizer {
  Operand skip, out;

  template <class Tile>
  FASTTTS_FORMULA void operator()(const Tile& tile) const {
    using Real = typename Tile::Real;
    prepare(tile, tile.dropout(input_dropout));
    const auto& drop = tile.dropout(dropout);
    tile.for_each_row([&](auto channel) {
      const Real gain = tile.value(value::weight, channel);
      const Real shift = tile.value(value::bias, channel);
      const auto finish = [&](const auto& strip, const Real& keep) {
        const Real added = strip.load(skip);
        Real y = normalized(strip, channel) * gain + shift;
        if (activation == Activation::relu) y = max(y, Real(0));
        if (activation == Activation::gelu) y = y * normal_cdf(y);
        strip.store(out, masked(strip, y * keep + added));
      };
      tile.for_each_strip(channel, out, finish, drop);
    });
  }
};

struct LayerNormBackward : Normalizer {
  Operand gradient, grad_x, grad_residual, grad_skip, partials;

  template <class Tile>
  FASTTTS_FORMULA void operator()(const Tile& tile) const {
    using Real = typename Tile::Real;
    const auto& drop_input = tile.dropout(input_dropout);
    prepare(tile, drop_input);
    const int grad_lines = line::channel + tile.channels();

    // From the gradient of the result to that of the normalized value.
    const auto& drop = tile.dropout(dropout);
    tile.for_each_row([&](auto channel) {
      const Real gain = tile.value(value::weight, channel);
      const Real shift = tile.value(value::bias, channel);
      Real grad_gain = 0;
      Real grad_shift = 0;
      const auto step = [&](const auto& strip, const Real& keep) {
        const Real upstream = masked(strip, strip.load(gradient));
        strip.store(grad_skip, upstream);
        const Real unit = normalized(strip, channel);
        const Real y = unit * gain + shift;
        Real grad_y = upstream * keep;
        if (activation == Activation::relu) grad_y = select(y <= 0, 0, grad_y);
        if (activation == Activation::gelu)
          grad_y = grad_y * (normal_cdf(y) + y * 0.39894228F * exp(-0.5F * y * y));
        strip.add(grad_gain, grad_y * unit);
        strip.add(grad_shift, grad_y);
        strip.write(grad_lines + channel, grad_y * gain);
      };
      tile.for_each_strip(channel, gradient, step, drop);
      tile.set_total(value::weight, channel, grad_gain);
      tile.set_total(value::bias, channel, grad_shift);
    });

    const auto as_it_is = [](const auto& mean) { return mean; };
    tile.average(
        line::mean_gradient, line::part,
        [&](const auto& strip, auto channel) { return strip.read(grad_lines + channel); },
        as_it_is);
    tile.average(
        line::mean_product, line::part,
        [&](const auto& strip, auto channel) {
          return strip.read(grad_lines + channel) * normalized(strip, channel);
        },
        as_it_is);

    tile.for_each_row([&](auto channel) {
      Real grad_shift = 0;
      const auto step = [&](const auto& strip, const Real& keep) {
        const Real explained = strip.read(line::mean_gradient) +
                               normalized(strip, channel) * strip.read(line::mean_product);
        const Real grad_h =
            (strip.read(grad_lines + channel) - explained) * strip.read(line::scale);
        strip.store(grad_residual, grad_h);
        Real found = grad_h * keep;
        // With no residual, h is positive exactly where the ReLU and the dropout let x through.
        if (input_relu) found = select(strip.read(line::channel + channel) <= 0, 0, found);
        strip.store(grad_x, found);
        strip.add(grad_shift, found);
      };
      tile.for_each_strip(channel, grad_x, step, drop_input);
      tile.set_total(value::input_bias, channel, grad_shift);
    });
    tile.store_values(partials);
  }
};

}  // namespace fasttts::detail::layer_norm
