#include <fasttts/spectrogram.hpp>

#include "native/call.hpp"

namespace fasttts::python {
namespace {

using AnyPlan = AnySpace<MelPlan>;

/// The tensors for mel, linear, stft, mfcc and levels, in that order.
using FeatureTensors =
    std::tuple<OptionalTensor, OptionalTensor, OptionalTensor, OptionalTensor, OptionalTensor>;

template <class Features, class Where>
Features features_of(const Call<Where>& call, const FeatureTensors& tensors) {
  const auto& [mel, linear, stft, mfcc, levels] = tensors;
  Features features;
  features.mel = view<float, 3>(call, "mel", mel);
  features.linear = view<float, 3>(call, "linear", linear);
  features.stft = view<float, 4>(call, "stft", stft);
  features.mfcc = view<float, 3>(call, "mfcc", mfcc);
  features.levels = view<float, 3>(call, "levels", levels);
  return features;
}

template <class Where>
Audio<SpaceOf<Where>> audio_of(const Call<Where>& call, const Tensor& tensor) {
  if (tensor.dtype() == dtype_of<std::int16_t>())
    return view<std::int16_t, 2>(call, "audio", tensor);
  return reals<2>(call, "audio", tensor).visit([](auto typed) {
    return Audio<SpaceOf<Where>>(typed);
  });
}

AnyPlan make_plan(const Context& context, const MelOptions& options) {
  return dispatch(context, [&](const auto& call) { return AnyPlan{MelPlan(call.where, options)}; });
}

/// Returns the plan for one call. If the call passes a window, it replaces the plan's own.
template <class Where>
MelPlan<SpaceOf<Where>> plan_for(const Call<Where>& call, const AnyPlan& any,
                                 const OptionalTensor& window) {
  const auto& plan = any.on(call.where);
  const auto values = view<float, 1>(call, "window", window);
  detail::Check("Mel").that(
      !window || (values.is_contiguous() && values.size() == plan.options().n_fft),
      "window must be contiguous, with n_fft values");
  return detail::MelPlanAccess::with_window(plan, values.data());
}

/// A source with three axes is a stored linear spectrogram.
void forward(const Context& context, const AnyPlan& any, const Tensor& source,
             const OptionalTensor& lengths, const OptionalTensor& window,
             const FeatureTensors& features, const Tensor& frame_lengths, const Tensor& status) {
  dispatch(context, [&](const auto& call) {
    const auto plan = plan_for(call, any, window);
    const auto valid = call.lengths("lengths", lengths);
    auto out = features_of<MelOutput<SpaceOf<decltype(call.where)>>>(call, features);
    out.frame_lengths = view<std::int32_t, 1>(call, "frame_lengths", frame_lengths);
    out.status = view<Status, 1>(call, "status", status);
    if (source.ndim() == 3) {
      const auto linear = reals<3>(call, "linear", source);
      call.run(mel_from_linear_workspace_bytes(call.where, plan, linear.shape()),
               [&](auto workspace) {
                 mel_from_linear(call.where, plan, linear, valid, out, workspace);
               });
    } else {
      const auto audio = audio_of(call, source);
      call.run(mel_workspace_bytes(call.where, plan, audio.shape()), [&](auto workspace) {
        mel_spectrogram(call.where, plan, audio, valid, out, workspace);
      });
    }
  });
}

void backward(const Context& context, const AnyPlan& any, const Tensor& source,
              const OptionalTensor& lengths, const OptionalTensor& window,
              const FeatureTensors& features, const Tensor& result) {
  dispatch(context, [&](const auto& call) {
    const auto plan = plan_for(call, any, window);
    const auto valid = call.lengths("lengths", lengths);
    const auto gradients = features_of<MelGradients<SpaceOf<decltype(call.where)>>>(call, features);
    if (source.ndim() == 3) {
      const auto linear = reals<3>(call, "linear", source);
      call.run(mel_from_linear_workspace_bytes(call.where, plan, linear.shape()),
               [&](auto workspace) {
                 mel_from_linear_backward(call.where, plan, linear, valid, gradients,
                                          view<float, 3>(call, "result", result), workspace);
               });
    } else {
      const auto audio = audio_of(call, source);
      call.run(mel_workspace_bytes(call.where, plan, audio.shape()), [&](auto workspace) {
        mel_spectrogram_backward(call.where, plan, audio, valid, gradients,
                                 view<float, 2>(call, "result", result), workspace);
      });
    }
  });
}

/// Runs the backward pass if `weights` is given, and otherwise the forward pass, which writes
/// `terms`.
void loss(const Context& context, const Tensor& prediction, const Tensor& target,
          const OptionalTensor& frame_lengths, bool is_l1, const Tensor& terms,
          const OptionalTensor& weights, const OptionalTensor& gradient) {
  dispatch(context, [&](const auto& call) {
    const SpectrogramPair<SpaceOf<decltype(call.where)>> pair{
        reals<3>(call, "prediction", prediction), reals<3>(call, "target", target),
        call.lengths("frame_lengths", frame_lengths),
        is_l1 ? SpectralLoss::l1 : SpectralLoss::stft};
    const auto loss_terms = view<float, 1>(call, "terms", terms);
    call.run(weights ? 0 : spectral_loss_workspace_bytes(call.where, pair.prediction.shape()),
             [&](auto workspace) {
               if (!weights) return spectral_loss(call.where, pair, loss_terms, workspace);
               spectral_loss_backward(call.where, pair, loss_terms,
                                      view<float, 1>(call, "weights", weights),
                                      real_output<3>(call, "gradient", gradient));
             });
  });
}

}  // namespace

void bind_spectrogram(nb::module_& module) {
  const nb::class_<AnyPlan> plan(module, "MelPlan");
  module.def("mel_plan", make_plan);
  module.def("features", forward);
  module.def("features_backward", backward);
  module.def("spectral_loss", loss);
}

}  // namespace fasttts::python
