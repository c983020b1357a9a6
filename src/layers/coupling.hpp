// Lays out the tensors of a coupling layer, affine or spline, in tiles of frames.
#pragma once

#include "layers/flow.hpp"
#include "layers/frame_tiles.hpp"

namespace fasttts::detail::loops {

/// Each output takes the slots of the input that it replaces, or whose gradient it is.
struct CouplingSlots {
  static constexpr int mask = 0;
  static constexpr int log_det = 1;  ///< Its sum, or its gradient.
  static constexpr int x = 2;

  int rows;   ///< The channels of x in one group.
  int parts;  ///< The parameters are this many tensors, joined along the channels.
  int each;   ///< In one part, the neighboring parameters of one channel of x.

  constexpr int unchanged() const { return x + rows; }
  constexpr int parameters(int part = 0) const { return x + 2 * rows + part * rows * each; }
  constexpr int grad_y() const { return parameters(parts); }
};

template <class Place>
class Coupling {
 public:
  using Memory = SpaceOf<Place>;

  Coupling(const char* operation, const CouplingInputs<Memory>& inputs, CouplingSlots slots,
           bool flips)
      : operation_(operation), check_(operation), inputs_(inputs), slots_(slots), flips_(flips) {
    check_.input("x", inputs.x);
    check_.range("the number of channels", channels(), 0, max_size);
    check_.input("parameters", inputs.parameters, with_channels(slots.parts * slots.each));
    if (has_unchanged()) check_.input("unchanged", inputs.unchanged, inputs.x.shape());
    if (inputs.mask.data() != nullptr)
      check_.input("mask", inputs.mask, {inputs.x.extent(0), 1, inputs.x.extent(2)});
  }

  void check(const FlowOutputs<Memory>& out) const {
    check_flow(check_, out, with_channels(has_unchanged() ? 2 : 1));
  }

  void check(const FlowUpstream<Memory>& upstream,
             const CouplingGradients<Memory>& gradients) const {
    check_flow(check_, upstream, with_channels(has_unchanged() ? 2 : 1));
    check_.optional_output("the gradient of x", gradients.x, inputs_.x.shape());
    check_.optional_output("the gradient of parameters", gradients.parameters,
                           inputs_.parameters.shape());
    check_.optional_output("the gradient of unchanged", gradients.unchanged,
                           with_channels(has_unchanged() ? 1 : 0));
  }

  TilePass<Place> forward(const FlowOutputs<Memory>& out, bool keeps_volume) const {
    check(out);
    TilePass<Place> pass = start(slots_.grad_y(), true);
    if (has_unchanged()) pass.read(band(pass, inputs_.unchanged, slots_.unchanged()));
    for_each_half(pass, out.y, slots_.x, [&](const Band& half) { pass.write(half); });
    pass.sum_each_item(slots_.log_det, per_item(out.log_det), keeps_volume ? 0 : max_size);
    return pass;
  }

  TilePass<Place> backward(const FlowUpstream<Memory>& upstream,
                           const CouplingGradients<Memory>& gradients, bool keeps_volume) const {
    check(upstream, gradients);
    TilePass<Place> pass = start(slots_.grad_y() + slots_.rows, !keeps_volume);
    if (!keeps_volume) pass.read({pass.operand(per_item(upstream.grad_log_det)), slots_.log_det});
    for_each_half(pass, upstream.grad_y, slots_.grad_y(), [&](Band half) {
      if (half.slot == slots_.unchanged() && gradients.unchanged.data() == nullptr)
        half.operand = {};
      pass.read(half);
    });
    pass.write(band(pass, gradients.x, slots_.x));
    pass.write(band(pass, gradients.unchanged, slots_.unchanged()));
    for_each_part(pass, gradients.parameters, [&](const Band& part) { pass.write(part); });
    return pass;
  }

  bool has_unchanged() const { return inputs_.unchanged.shape() != Shape<3>{}; }
  std::int64_t channels() const { return inputs_.x.extent(1); }
  const CouplingInputs<Memory>& inputs() const { return inputs_; }

 private:
  Shape<3> with_channels(int factor) const {
    return {inputs_.x.extent(0), factor * channels(), inputs_.x.extent(2)};
  }

  TilePass<Place> start(int slots, bool reads_inputs) const {
    const Shape<3> groups{inputs_.x.extent(0), ceil_div(channels(), slots_.rows),
                          inputs_.x.extent(2)};
    TilePass<Place> pass(operation_, groups, slots, inputs_.mask);
    if (!reads_inputs) return pass;
    pass.read(band(pass, inputs_.x, slots_.x));
    for_each_part(pass, inputs_.parameters, [&](const Band& part) { pass.read(part); });
    return pass;
  }

  template <class AnyTensor>
  Band band(const TilePass<Place>& pass, const AnyTensor& view, int slot,
            bool is_reversed = false) const {
    return pass.band(view, slot, slots_.rows, channels(), is_reversed);
  }

  /// The transformed and the unchanged channels of y, or of its gradient.
  template <class AnyTensor, class Use>
  void for_each_half(const TilePass<Place>& pass, const AnyTensor& y, int slot, Use use) const {
    if (!has_unchanged()) return use(band(pass, y, slot, flips_));
    const auto halves = halves_of(y);
    use(band(pass, halves[flips_ ? 0 : 1], slot, flips_));
    use(band(pass, halves[flips_ ? 1 : 0], slots_.unchanged(), flips_));
  }

  template <class AnyTensor, class Use>
  void for_each_part(const TilePass<Place>& pass, const AnyTensor& view, Use use) const {
    const std::int64_t size = slots_.each * channels();
    const auto parts = split_at(view, size);
    for (int k = 0; k < slots_.parts; ++k)
      use(pass.band(parts[k], slots_.parameters(k), slots_.rows * slots_.each, size));
  }

  const char* operation_;
  Check check_;
  CouplingInputs<Memory> inputs_;
  CouplingSlots slots_;
  bool flips_;
};

}  // namespace fasttts::detail::loops
