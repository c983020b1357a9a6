// A dilated depthwise convolution. A tile has a few channels, and a halo that covers the taps.
#include "fasttts/layers/depthwise.hpp"

#include "layers/tiles/tiles.hpp"
#include "layers/views.hpp"

namespace fasttts {
namespace {

namespace loops = detail::loops;
namespace tiles = detail::tiles;
using detail::per_channel;
using loops::Operand;
using loops::Space;

constexpr const char* forward_name = "depthwise_conv1d";
constexpr const char* backward_name = "depthwise_conv1d_backward";

/// A channel's values are its weights and then its bias, and the backward pass leaves their
/// gradients in their places. The first line is the mask.
struct Depthwise {
  static constexpr int mask_line = 0;
  [[maybe_unused]] static constexpr int strip_rows = 1;
  [[maybe_unused]] static constexpr int strip_frames = 5;

  Operand x, weight, mask;
  int taps;
  int dilation;

  constexpr int offset_of(int tap) const { return (tap - taps / 2) * dilation; }

  template <class Strip, class Real>
  static FASTTTS_FORMULA Real masked(const Strip& strip, const Real& real) {
    const Real factor = strip.read(mask_line);
    return select(factor == 0, 0, real * factor);
  }

  /// Each of the row's weights times `line`, at the tap's offset in the direction `sign`.
  template <class Tile, class Strip, class Row>
  FASTTTS_FORMULA auto filtered(const Tile& tile, const Strip& strip, Row row, Row line,
                                int sign) const {
    typename Tile::Real sum = 0;
    for (int tap = 0; tap < taps; ++tap)
      sum = sum + tile.value(tap, row) * strip.read(line, sign * offset_of(tap));
    return sum;
  }
};

struct DepthwiseForward : Depthwise {
  Operand bias, out;

  template <class Tile>
  FASTTTS_FORMULA void operator()(const Tile& tile) const {
    tile.load_line(mask_line, mask, 1);
    tile.load_values(0, weight, taps);
    tile.load_values(taps, bias);
    tile.wait();
    tile.for_each_row([&](auto row) {
      tile.for_each_strip_and_halo(
          row, x, [&](const auto& strip) { strip.write(1 + row, masked(strip, strip.load(x))); });
    });
    tile.for_each_row([&](auto row) {
      tile.for_each_strip(row, out, [&](const auto& strip) {
        strip.store(out, filtered(tile, strip, row, 1 + row, 1) + tile.value(taps, row));
      });
    });
  }
};

struct DepthwiseBackward : Depthwise {
  Operand gradient, grad_x, partials;

  template <class Tile>
  FASTTTS_FORMULA void operator()(const Tile& tile) const {
    using Real = typename Tile::Real;
    tile.load_line(mask_line, mask, 1);
    tile.load_values(0, weight, taps);
    tile.for_each_row([&](auto row) {
      tile.for_each_strip_and_halo(
          row, gradient, [&](const auto& strip) { strip.write(1 + row, strip.load(gradient)); });
    });
    tile.for_each_row([&](auto row) {
      tile.for_each_strip(row, grad_x, [&](const auto& strip) {
        strip.store(grad_x, masked(strip, filtered(tile, strip, row, 1 + row, -1)));
      });
      if (partials.data == nullptr) return;
      // Each of these loops has the same lead, so a GPU's lane reads only the x that it wrote.
      const auto x_line = 1 + tile.channels() + row;
      Real grad_bias = 0;
      tile.for_each_strip(row, x, [&](const auto& strip) {
        strip.write(x_line, masked(strip, strip.load(x)));
        strip.add(grad_bias, strip.read(1 + row));
      });
      tile.set_total(taps, row, grad_bias);
      for (int tap = 0; tap < taps; ++tap) {
        Real sum = 0;
        tile.for_each_strip(row, x, [&](const auto& strip) {
          strip.add(sum, strip.read(x_line) * strip.read(1 + row, -offset_of(tap)));
        });
        tile.set_total(tap, row, sum);
      }
    });
    tile.store_values(partials);
  }
};

/// [C,K] as [K,C,1].
template <class... Types>
AnyView<3, Space, Types...> by_tap(const AnyView<2, Space, Types...>& any) {
  return any.visit([](auto view) -> AnyView<3, Space, Types...> {
    using T = std::remove_pointer_t<decltype(view.data())>;
    return View<T, 3, Space>(view.data(), {view.extent(1), view.extent(0), 1},
                             {view.stride(1), view.stride(0), 1});
  });
}

/// Checks the inputs. It returns what both passes share, and their tiles.
std::pair<Depthwise, tiles::Tiles> plan_of(const loops::Call& call,
                                           const DepthwiseInputs<Space>& inputs,
                                           std::int64_t dilation, int lines_per_channel,
                                           detail::Carver& carver) {
  const detail::Check check(call.operation);
  const Shape<3>& shape = inputs.x.shape();
  const std::int64_t taps = inputs.weight.extent(1);
  check.input("x", inputs.x);
  check.input("weight", inputs.weight, {shape[1], taps});
  if (inputs.mask.data() != nullptr) check.input("mask", inputs.mask, {shape[0], 1, shape[2]});
  check.range("the number of taps", taps, 1, depthwise_max_taps);
  check.that(taps % 2 == 1, "weight has ", taps, " taps, but must have an odd number");
  check.range("dilation", dilation, 1, depthwise_max_span / std::max<std::int64_t>(taps - 1, 1));

  const auto weight = by_tap(inputs.weight);
  const Depthwise shared{loops::operand_of(check, inputs.x, shape),
                         loops::operand_of(check, weight, weight.shape()),
                         loops::operand_of(check, inputs.mask, shape), static_cast<int>(taps),
                         static_cast<int>(dilation)};
  tiles::Needs needs;
  needs.channels = 16;
  needs.may_split_channels = true;
  needs.max_width = 512;
  needs.halo = -shared.offset_of(0);
  needs.lines_per_channel = lines_per_channel;
  needs.other_lines = 1;
  needs.values = shared.taps + 1;
  return {shared, {call.operation, call.where, shape, needs, carver}};
}

}  // namespace

template <>
std::int64_t depthwise_conv1d_workspace_bytes(loops::Where where,
                                              const DepthwiseInputs<Space>& inputs,
                                              std::int64_t dilation) {
  detail::Carver measure;
  plan_of({forward_name, where}, inputs, dilation, 1, measure);
  return measure.bytes();
}

template <>
void depthwise_conv1d(loops::Where where, const DepthwiseInputs<Space>& inputs,
                      const RealOutput<3, Space>& out, Workspace<Space> workspace,
                      std::int64_t dilation) {
  const loops::Call call{forward_name, where};
  const detail::Check check(forward_name);
  const Shape<3>& shape = inputs.x.shape();
  check.workspace(workspace, depthwise_conv1d_workspace_bytes(where, inputs, dilation));
  if (inputs.bias.data() != nullptr) check.input("bias", inputs.bias, {shape[1]});
  check.output("out", out, shape);
  detail::Carver carver(workspace.data());
  const auto [shared, tiled] = plan_of(call, inputs, dilation, 1, carver);
  tiled.run(call,
            DepthwiseForward{shared, loops::operand_of(check, per_channel(inputs.bias), shape),
                             loops::operand_of(check, out, shape)});
}

template <>
std::int64_t depthwise_conv1d_backward_workspace_bytes(loops::Where where,
                                                       const DepthwiseInputs<Space>& inputs,
                                                       std::int64_t dilation) {
  detail::Carver measure;
  const tiles::Tiles tiled = plan_of({backward_name, where}, inputs, dilation, 2, measure).second;
  const tiles::Sums sums(detail::Check(backward_name), tiled.tiling(), measure);
  return measure.bytes();
}

template <>
void depthwise_conv1d_backward(loops::Where where, const DepthwiseInputs<Space>& inputs,
                               const RealInput<3, Space>& gradient,
                               const DepthwiseGradients<Space>& gradients,
                               Workspace<Space> workspace, std::int64_t dilation) {
  const loops::Call call{backward_name, where};
  const detail::Check check(backward_name);
  const Shape<3>& shape = inputs.x.shape();
  check.workspace(workspace, depthwise_conv1d_backward_workspace_bytes(where, inputs, dilation));
  check.input("gradient", gradient, shape);
  check.optional_output("the gradient of x", gradients.x, shape);
  check.optional_output("the gradient of weight", gradients.weight, inputs.weight.shape());
  check.optional_output("the gradient of bias", gradients.bias, {shape[1]});
  detail::Carver carver(workspace.data());
  const auto [shared, tiled] = plan_of(call, inputs, dilation, 2, carver);
  tiles::Sums sums(check, tiled.tiling(), carver);
  sums.want(check, 0, by_tap(gradients.weight));
  sums.want(check, shared.taps, per_channel(gradients.bias));
  tiled.run(call, DepthwiseBackward{shared, loops::operand_of(check, gradient, shape),
                                    loops::operand_of(check, gradients.x, shape), sums.partials()});
  sums.add_up(call);
}

}  // namespace fasttts
