#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <fasttts/spectrogram.hpp>

#include "native/call.hpp"

namespace fasttts::python {
namespace {

using AnyPlan = AnySpace<MelPlan>;

/// mel, linear, stft, mfcc and levels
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

/// The plan for one call, with the window that the call brings, if any.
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

/// The float32 values of a table, for the plain-PyTorch path. The options need not be in range.
template <std::vector<float> (*Make)(const MelOptions&)>
nb::bytes table_of(const MelOptions& options) {
  const std::vector<float> values = Make(options);
  return nb::bytes(values.data(), values.size() * sizeof(float));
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

/// With `weights` it writes the gradient, and else the terms.
void loss(const Context& context, const Tensor& prediction, const Tensor& target,
          const OptionalTensor& frame_lengths, bool is_l1, const Tensor& terms,
          const OptionalTensor& weights, const OptionalTensor& gradient) {
  dispatch(context, [&](const auto& call) {
    const SpectrogramPair<SpaceOf<decltype(call.where)>> pair{
        reals<3>(call, "prediction", prediction), reals<3>(call, "target", target),
        call.lengths("frame_lengths", frame_lengths),
        is_l1 ? SpectralLoss::l1 : SpectralLoss::stft};
    const auto four = view<float, 1>(call, "terms", terms);
    call.run(weights ? 0 : spectral_loss_workspace_bytes(call.where, pair.prediction.shape()),
             [&](auto workspace) {
               if (!weights) return spectral_loss(call.where, pair, four, workspace);
               spectral_loss_backward(call.where, pair, four,
                                      view<float, 1>(call, "weights", weights),
                                      real_output<3>(call, "gradient", gradient));
             });
  });
}

void bind_options(nb::module_& module) {
  nb::enum_<Padding>(module, "Padding")
      .value("centre", Padding::centre)
      .value("hifigan", Padding::hifigan)
      .value("none", Padding::none);
  nb::enum_<PadMode>(module, "PadMode")
      .value("reflect", PadMode::reflect)
      .value("zeros", PadMode::zeros);
  nb::enum_<MelScale>(module, "MelScale")
      .value("slaney", MelScale::slaney)
      .value("htk", MelScale::htk);
  nb::enum_<Logarithm>(module, "Logarithm")
      .value("none", Logarithm::none)
      .value("natural", Logarithm::natural)
      .value("ten", Logarithm::ten)
      .value("decibels", Logarithm::decibels);
  nb::class_<MelOptions>(module, "MelOptions")
      .def(nb::init())
      .def_static("recipe", MelOptions::recipe)
      .def("empty_bands",
           [](const MelOptions& options) { return MelPlan(Cpu{}, options).empty_bands(); })
      .def("frame_window", table_of<detail::frame_window>)
      .def("dense_bank", table_of<detail::dense_bank>)
      .def("dct_matrix", table_of<detail::dct_matrix>)
      .def_rw("sample_rate", &MelOptions::sample_rate)
      .def_rw("preemphasis", &MelOptions::preemphasis)
      .def_rw("n_fft", &MelOptions::n_fft)
      .def_rw("win_length", &MelOptions::win_length)
      .def_rw("hop_length", &MelOptions::hop_length)
      .def_rw("window", &MelOptions::window)
      .def_rw("padding", &MelOptions::padding)
      .def_rw("pad_mode", &MelOptions::pad_mode)
      .def_rw("drop_last_frame", &MelOptions::drop_last_frame)
      .def_rw("power", &MelOptions::power)
      .def_rw("power_floor", &MelOptions::power_floor)
      .def_rw("magnitude_epsilon", &MelOptions::magnitude_epsilon)
      .def_rw("n_mels", &MelOptions::n_mels)
      .def_rw("f_min", &MelOptions::f_min)
      .def_rw("f_max", &MelOptions::f_max)
      .def_rw("mel_scale", &MelOptions::mel_scale)
      .def_rw("unit_area", &MelOptions::unit_area)
      .def_rw("bank_sample_rate", &MelOptions::bank_sample_rate)
      .def_rw("bank", &MelOptions::bank)
      .def_rw("log", &MelOptions::log)
      .def_rw("log_offset", &MelOptions::log_offset)
      .def_rw("log_floor", &MelOptions::log_floor)
      .def_rw("dynamic_range", &MelOptions::dynamic_range)
      .def_rw("scale", &MelOptions::scale)
      .def_rw("shift", &MelOptions::shift)
      .def_rw("clip_min", &MelOptions::clip_min)
      .def_rw("clip_max", &MelOptions::clip_max)
      .def_rw("compress_linear", &MelOptions::compress_linear)
      .def_rw("n_mfcc", &MelOptions::n_mfcc);
}

}  // namespace

void bind_spectrogram(nb::module_& module) {
  bind_options(module);
  const nb::class_<AnyPlan> plan(module, "MelPlan");
  module.attr("max_fft") = detail::max_fft;
  module.attr("max_mels") = detail::max_mels;
  module.def("window_gain", detail::window_gain);
  module.def("mel_plan", make_plan);
  module.def("features", forward);
  module.def("features_backward", backward);
  module.def("spectral_loss", loss);
}

}  // namespace fasttts::python
