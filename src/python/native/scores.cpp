#include <fasttts/alignment.hpp>

#include "native/call.hpp"

namespace fasttts::python {
namespace {

/// Both are made at once, since PyTorch's setting may change just before a capture.
struct BlasHandles {
  AnySpace<Blas> full;
  AnySpace<Blas> tf32;

  template <class Where>
  const auto& on(Where where, bool allow_tf32) const {
    return (allow_tf32 ? tf32 : full).on(where);
  }
};

/// The members of `Gaussians` and of `ScoreTerms`, in order.
using GaussianTensors = std::tuple<Tensor, Tensor, OptionalTensor, OptionalTensor, OptionalTensor>;
using TermTensors = std::tuple<OptionalTensor, OptionalTensor, OptionalTensor>;

template <class Where>
Gaussians<SpaceOf<Where>> gaussians(const Call<Where>& call, const GaussianTensors& tensors) {
  const auto& [frames, mean, log_std, frame_lengths, token_lengths] = tensors;
  return {reals<3>(call, "frames", frames), reals<3>(call, "mean", mean),
          reals<3>(call, "log_std", log_std), call.lengths("frame_lengths", frame_lengths),
          call.lengths("token_lengths", token_lengths)};
}

template <class Where>
ScoreTerms<SpaceOf<Where>> terms(const Call<Where>& call, const TermTensors& tensors) {
  const auto& [prior, scale, seed] = tensors;
  return {reals<3>(call, "prior", prior), reals<1>(call, "noise_scale", scale),
          integers<1>(call, "noise_seed", seed)};
}

BlasHandles make_blas(const Context& context) {
  return dispatch(context, [](const auto& call) {
    return BlasHandles{{Blas(call.where)}, {Blas(call.where, {/*allow_tf32=*/true})}};
  });
}

void score(const Context& context, const BlasHandles& blas, bool allow_tf32,
           const GaussianTensors& tensors, const TermTensors& added, const Tensor& scores,
           const Tensor& status) {
  dispatch(context, [&](const auto& call) {
    const auto inputs = gaussians(call, tensors);
    const auto extra = terms(call, added);
    call.run(gaussian_scores_workspace_bytes(call.where, inputs), [&](auto workspace) {
      gaussian_scores(call.where, blas.on(call.where, allow_tf32), inputs, extra,
                      view<float, 3>(call, "scores", scores),
                      view<Status, 1>(call, "status", status), workspace);
    });
  });
}

void score_and_align(const Context& context, const BlasHandles& blas, bool allow_tf32,
                     const GaussianTensors& tensors, const TermTensors& added, bool move_on_ties,
                     const Tensor& durations, const Tensor& frame_tokens, const Tensor& status) {
  dispatch(context, [&](const auto& call) {
    const auto inputs = gaussians(call, tensors);
    const auto extra = terms(call, added);
    call.run(gaussian_align_workspace_bytes(call.where, inputs), [&](auto workspace) {
      gaussian_align(call.where, blas.on(call.where, allow_tf32), inputs, extra,
                     {view<std::int32_t, 2>(call, "durations", durations),
                      view<std::int32_t, 2>(call, "frame_tokens", frame_tokens),
                      view<Status, 1>(call, "status", status)},
                     workspace, {move_on_ties ? Ties::move : Ties::stay});
    });
  });
}

void score_backward(const Context& context, const BlasHandles& blas, bool allow_tf32,
                    const GaussianTensors& tensors, const Tensor& gradient,
                    const OptionalTensor& grad_frames, const OptionalTensor& grad_mean,
                    const OptionalTensor& grad_log_std) {
  dispatch(context, [&](const auto& call) {
    const auto inputs = gaussians(call, tensors);
    const auto grad_scores = reals<3>(call, "gradient", gradient);
    const GaussianGradients<SpaceOf<decltype(call.where)>> out{
        real_output<3>(call, "grad_frames", grad_frames),
        real_output<3>(call, "grad_mean", grad_mean),
        real_output<3>(call, "grad_log_std", grad_log_std)};
    call.run(gaussian_scores_backward_workspace_bytes(call.where, inputs), [&](auto workspace) {
      gaussian_scores_backward(call.where, blas.on(call.where, allow_tf32), inputs, grad_scores,
                               out, workspace);
    });
  });
}

void write_prior(const Context& context, const Tensor& frame_lengths, const Tensor& token_lengths,
                 float scale, bool all_trials, bool log, const Tensor& prior,
                 const Tensor& status) {
  dispatch(context, [&](const auto& call) {
    const auto frames = call.lengths("frame_lengths", frame_lengths);
    const auto tokens = call.lengths("token_lengths", token_lengths);
    const auto to = real_output<3>(call, "prior", prior);
    call.run(0, [&](auto /*workspace*/) {
      beta_binomial_prior(call.where, frames, tokens, to, view<Status, 1>(call, "status", status),
                          {scale, all_trials ? Trials::tokens : Trials::tokens_less_one, log});
    });
  });
}

void forward_sum(const Context& context, const Tensor& scores, const OptionalTensor& frame_lengths,
                 const OptionalTensor& token_lengths, std::optional<float> blank_score,
                 const Tensor& loss, const OptionalTensor& gradient, const Tensor& status) {
  dispatch(context, [&](const auto& call) {
    const auto cells = reals<3>(call, "scores", scores);
    const auto grad_cells = real_output<3>(call, "gradient", gradient);
    call.run(forward_sum_workspace_bytes(call.where, cells.shape()), [&](auto workspace) {
      forward_sum_loss(
          call.where, cells, call.lengths("frame_lengths", frame_lengths),
          call.lengths("token_lengths", token_lengths),
          {view<float, 1>(call, "loss", loss), grad_cells, view<Status, 1>(call, "status", status)},
          workspace, {blank_score});
    });
  });
}

}  // namespace

void bind_scores(nb::module_& module) {
  const nb::class_<BlasHandles> blas(module, "Blas");
  module.def("blas", make_blas);
  module.def("gaussian_scores", score);
  module.def("gaussian_align", score_and_align);
  module.def("gaussian_scores_backward", score_backward);
  module.def("beta_binomial_prior", write_prior);
  module.def("forward_sum", forward_sum);
}

}  // namespace fasttts::python
