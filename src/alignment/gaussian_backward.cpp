// The gradient of the Gaussian scores on the CPU. The gradient of one side's columns is the other
// side's columns times that of the scores, and the chain rule then takes it to the inputs.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "alignment/gaussian_backward.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include <algorithm>

#include "alignment/gaussian_columns-inl.hpp"
#include "alignment/gaussian_scratch.hpp"
#include "core/product-inl.hpp"
#include "core/thread_pool.hpp"

HWY_BEFORE_NAMESPACE();
namespace fasttts::detail::HWY_NAMESPACE {

class GaussianBackward {
 public:
  GaussianBackward(const GaussianProblem<Host>& problem, std::int64_t item, Band size,
                   const GradientScratch& scratch)
      : problem_(problem),
        item_(item),
        size_(size),
        scratch_(scratch),
        sums_(scratch.sums, {problem.depth(), panel_width}),
        inputs_(scratch.inputs, {2, problem.channels(), panel_width}) {}

  /// `gradient` is [T,F].
  void frames(const RealInput<2, Host>& gradient, const RealOutput<3, Host>& out) const {
    token_columns(problem_, item_, 0, size_.tokens, others(size_.tokens));
    for (int first = 0; first < size_.frames; first += panel_width) {
      multiply_panel(gradient, first);
      load_columns(problem_.frames[item_], first, size_.frames, inputs_[0]);
      for (int c = 0; c < problem_.channels(); ++c) {
        for (int i = 0; i < panel_width; i += lanes) {
          const Vector x = load_floats(inputs_.address(0, c, i));
          store_floats(hn::MulAdd(hn::Add(x, x), sum(problem_.square_row(c), i), sum(c, i)),
                       inputs_.address(0, c, i));
        }
      }
      write(inputs_[0], first, size_.frames, out);
    }
  }

  /// `gradient` is [F,T].
  void tokens(const RealInput<2, Host>& gradient, const GaussianGradients<Host>& out) const {
    frame_columns(problem_, item_, 0, size_.frames, others(size_.frames));
    for (int first = 0; first < size_.tokens; first += panel_width) {
      multiply_panel(gradient, first);
      load_columns(problem_.mean[item_], first, size_.tokens, inputs_[0]);
      if (problem_.unit_variance()) {
        fill(inputs_[1], 0);
      } else {
        load_columns(problem_.log_std[item_], first, size_.tokens, inputs_[1]);
      }
      for (int c = 0; c < problem_.channels(); ++c) {
        for (int i = 0; i < panel_width; i += lanes) {
          const Vector mean = load_floats(inputs_.address(0, c, i));
          const Vector precision = precision_of(load_floats(inputs_.address(1, c, i)));
          // Sums over frames of the gradient times 1, x - mean and (x - mean)^2.
          const Vector weight = sum(problem_.bias_row(), i);
          const Vector distance = hn::NegMulAdd(mean, weight, sum(c, i));
          const Vector squared_distance =
              hn::NegMulAdd(mean, hn::Add(sum(c, i), distance), sum(problem_.square_row(c), i));
          store_floats(hn::Mul(precision, distance), inputs_.address(0, c, i));
          store_floats(hn::MulSub(precision, squared_distance, weight), inputs_.address(1, c, i));
        }
      }
      write(inputs_[0], first, size_.tokens, out.mean);
      write(inputs_[1], first, size_.tokens, out.log_std);
    }
  }

 private:
  Matrix others(int count) const { return scratch_.others.sliced(1, 0, round_up(count, lanes)); }

  HWY_INLINE Vector sum(int row, int i) const { return load_floats(sums_.address(row, i)); }

  void multiply_panel(const RealInput<2, Host>& gradient, int first) const {
    const std::int64_t count = gradient.extent(0);
    load_columns(gradient, first, static_cast<int>(gradient.extent(1)),
                 {scratch_.panel, {count, panel_width}});
    for (int row = 0; row < problem_.depth(); row += block_rows) {
      multiply_block(scratch_.others.sliced(0, row, row + block_rows), scratch_.panel, count,
                     sums_.sliced(0, row, row + block_rows));
    }
  }

  void write(Matrix panel, int first, int end, const RealOutput<3, Host>& out) const {
    if (out.data() == nullptr) return;
    convert(panel.sliced(1, 0, std::min(panel_width, end - first)),
            out[item_].sliced(1, first, end));
  }

  const GaussianProblem<Host>& problem_;
  std::int64_t item_;
  Band size_;
  const GradientScratch& scratch_;
  Matrix sums_;
  HostView<float, 3> inputs_;
};

void backward_item(const GaussianProblem<Host>& problem, std::int64_t item, Band size,
                   const RealInput<2, Host>& gradient, const GaussianGradients<Host>& out,
                   const GradientScratch& scratch) {
  fill(scratch.others.sliced(0, problem.depth(), scratch.others.extent(0)), 0);
  const GaussianBackward backward(problem, item, size, scratch);
  if (out.frames.data() != nullptr) backward.frames(gradient.transposed(0, 1), out.frames);
  if (out.mean.data() != nullptr || out.log_std.data() != nullptr) backward.tokens(gradient, out);
}

}  // namespace fasttts::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fasttts::detail {

HWY_EXPORT(backward_item);

void gaussians_backward(Cpu where, const Blas<Host>& /*blas*/, const GaussianProblem<Host>& problem,
                        RealInput<3, Host> gradient, const GaussianGradients<Host>& out,
                        std::byte* workspace) {
  for_each_item<GradientScratch>(where, problem.ragged.batch(), workspace, problem,
                                 [&](std::int64_t item, const auto& scratch) {
                                   const ItemSize size = size_of(problem.ragged, item);
                                   HWY_DYNAMIC_DISPATCH(backward_item)
                                   (problem, item, size.band(),
                                    corner(gradient[item], size.frames, size.tokens), out, scratch);
                                   const auto pad_item = [&](const RealOutput<3, Host>& view,
                                                             int length) {
                                     if (view.data() != nullptr)
                                       pad(view[item], problem.channels(), length);
                                   };
                                   pad_item(out.frames, size.frames);
                                   pad_item(out.mean, size.tokens);
                                   pad_item(out.log_std, size.tokens);
                                 });
}

}  // namespace fasttts::detail
#endif
