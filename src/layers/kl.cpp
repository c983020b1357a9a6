// VITS's KL term. One launch sums the term and the mask for each row or tile, and a second divides
// their totals.
#include "fasttts/layers/kl.hpp"

#include "layers/mixed_layouts.hpp"

namespace fasttts {
namespace {

namespace loops = detail::loops;
using loops::Space;
using Floats = View<float, 3, Space>;

/// The second result adds up to the sum of the mask, once for each channel.
struct KlTerm {
  template <class Real>
  FASTTTS_FORMULA auto operator()(Real z_p, Real logs_q, Real m_p, Real logs_p) const {
    const Real d = z_p - m_p;
    return std::array{logs_p - logs_q - 0.5F + 0.5F * d * d * exp(-2 * logs_p), Real(1)};
  }
};

struct KlSlopes {
  template <class Real>
  FASTTTS_FORMULA auto operator()(Real z_p, Real m_p, Real logs_p, Real frames,
                                  Real upstream) const {
    const Real scale = upstream / frames;
    const Real d = z_p - m_p;
    const Real slope = d * exp(-2 * logs_p);
    return std::array{scale * slope, -scale, -scale * slope, scale * (1 - d * slope)};
  }
};

/// It is row-wise so that a row of any length has one sum.
struct Kl : loops::RowWise {
  [[maybe_unused]] static constexpr bool has_vector_kernel = true;
  [[maybe_unused]] static constexpr bool has_forward_sums = true;
  [[maybe_unused]] static constexpr int extra_registers = 8;

  template <class Row>
  FASTTTS_FORMULA void forward(Row& row) const {
    row.write(KlTerm{});
  }

  template <class Row>
  FASTTTS_FORMULA void backward(Row& row) const {
    row.write(KlSlopes{});
  }
};

struct KlQuotient : loops::RowWise {
  float channels;

  template <class Row>
  FASTTTS_FORMULA void forward(Row& row) const {
    const auto frames = row.sum([](auto /*kl*/, auto mask) { return mask; }) / channels;
    row.store(0, row.sum([](auto kl, auto /*mask*/) { return kl; }) / frames);
    row.store(1, frames);
  }
};

template <class T>
View<T, 3, Space> as_scalar(View<T, 1, Space> view) {
  return {view.data(), {1, 1, 1}};
}

const Shape<3>& checked_shape(const detail::Check& check, const KlInputs<Space>& inputs) {
  const Shape<3>& shape = inputs.z_p.shape();
  check.input("z_p", inputs.z_p);
  check.input("m_p", inputs.m_p, shape);
  check.input("logs_p", inputs.logs_p, shape);
  if (inputs.mask.data() != nullptr) check.input("mask", inputs.mask, {shape[0], 1, shape[2]});
  return shape;
}

/// The sums of the term, and those of the mask.
std::array<float*, 2> take_sums(detail::Carver& carver, const Shape<3>& shape) {
  // This also checks the limits.
  const std::int64_t tiles = loops::mixed::tile_count(detail::Check("kl_loss"), shape);
  const std::int64_t count = std::max(shape[0] * shape[1], tiles);
  return {carver.take<float>(count), carver.take<float>(count)};
}

/// In VITS the prior comes from a matrix product, which leaves its channels contiguous.
bool mixes_layouts(const KlInputs<Space>& inputs) {
  const bool lead = loops::has_adjacent_rows(inputs.z_p);
  return loops::has_adjacent_rows(inputs.m_p) != lead ||
         loops::has_adjacent_rows(inputs.logs_p) != lead;
}

/// Returns the number of sums that it wrote to each array.
std::int64_t find_sums(const loops::Call& call, const KlInputs<Space>& inputs, float* kl,
                       float* mask) {
  const Shape<3>& shape = inputs.z_p.shape();
  const auto into = [&](const Shape<3>& sums) {
    return loops::Operands<4, 2, Space>{shape,
                                        {inputs.z_p, inputs.logs_q, inputs.m_p, inputs.logs_p},
                                        {Floats(kl, sums), Floats(mask, sums)},
                                        inputs.mask};
  };
  if (mixes_layouts(inputs)) {
    const std::int64_t tiles = loops::mixed::tile_count(detail::Check(call.operation), shape);
    loops::mixed::run_tiles<true>(call, KlTerm{}, into({1, 1, tiles}));
    return tiles;
  }
  if (shape[2] == 0) return 0;
  loops::forward(call, Kl{}, into({shape[0], shape[1], 1}));
  return shape[0] * shape[1];
}

}  // namespace

template <>
std::int64_t kl_loss_workspace_bytes(loops::Where /*where*/, const Shape<3>& shape) {
  detail::Carver measure;
  take_sums(measure, shape);
  return measure.bytes();
}

template <>
void kl_loss(loops::Where where, const KlInputs<Space>& inputs, View<float, 1, Space> loss,
             View<float, 1, Space> frames, Workspace<Space> workspace) {
  constexpr const char* name = "kl_loss";
  const detail::Check check(name);
  const Shape<3>& shape = checked_shape(check, inputs);
  check.input("logs_q", inputs.logs_q, shape);
  check.output("loss", loss, {1});
  check.output("frames", frames, {1});
  check.workspace(workspace, kl_loss_workspace_bytes(where, shape));

  detail::Carver carver(workspace.data());
  const auto [kl, mask] = take_sums(carver, shape);
  const Shape<3> sums{1, 1, find_sums({name, where}, inputs, kl, mask)};
  loops::forward(
      {name, where}, KlQuotient{{}, static_cast<float>(shape[1])},
      loops::Operands<2, 2, Space>{
          sums, {Floats(kl, sums), Floats(mask, sums)}, {as_scalar(loss), as_scalar(frames)}});
}

template <>
void kl_loss_backward(loops::Where where, const KlInputs<Space>& inputs,
                      View<const float, 1, Space> frames, View<const float, 1, Space> grad_loss,
                      const KlGradients<Space>& gradients) {
  constexpr const char* name = "kl_loss_backward";
  const detail::Check check(name);
  const Shape<3>& shape = checked_shape(check, inputs);
  check.input("frames", frames, {1});
  check.input("grad_loss", grad_loss, {1});
  check.optional_output("the gradient of z_p", gradients.z_p, shape);
  check.optional_output("the gradient of logs_q", gradients.logs_q, shape);
  check.optional_output("the gradient of m_p", gradients.m_p, shape);
  check.optional_output("the gradient of logs_p", gradients.logs_p, shape);
  const loops::Operands<5, 4, Space> operands{
      shape,
      {inputs.z_p, inputs.m_p, inputs.logs_p, as_scalar(frames), as_scalar(grad_loss)},
      {gradients.z_p, gradients.logs_q, gradients.m_p, gradients.logs_p},
      inputs.mask};
  if (mixes_layouts(inputs))
    return loops::mixed::run_tiles<false>({name, where}, KlSlopes{}, operands);
  loops::backward({name, where}, Kl{}, operands);
}

}  // namespace fasttts
