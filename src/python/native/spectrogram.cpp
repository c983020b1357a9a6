#include <nanobind/stl/string_view.h>

#include <fasttts/spectrogram.hpp>

#include "native/call.hpp"

namespace fasttts::python {
namespace {

using AnyPlan = AnySpace<MelPlan>;

AnyPlan make_plan(const Context& context, const MelOptions& options) {
  return dispatch(context, [&](const auto& call) { return AnyPlan{MelPlan(call.where, options)}; });
}

void transform(const Context& context, const AnyPlan& any, const Tensor& audio,
               const OptionalTensor& lengths, const Tensor& mel, const Tensor& frame_lengths,
               const Tensor& status) {
  dispatch(context, [&](const auto& call) {
    const auto& plan = any.on(call.where);
    with_element<float, Float16, BFloat16, std::int16_t>("audio", audio, [&](auto element) {
      const auto samples = view<decltype(element), 2>(call, "audio", audio);
      call.run(mel_workspace_bytes(call.where, plan, samples.shape()), [&](auto workspace) {
        mel_spectrogram(call.where, plan, samples, call.lengths("lengths", lengths),
                        {view<float, 3>(call, "mel", mel),
                         view<std::int32_t, 1>(call, "frame_lengths", frame_lengths),
                         view<Status, 1>(call, "status", status)},
                        workspace);
      });
    });
  });
}

}  // namespace

void bind_spectrogram(nb::module_& module) {
  nb::enum_<Padding>(module, "Padding")
      .value("centre", Padding::centre)
      .value("hifigan", Padding::hifigan);
  nb::class_<MelOptions>(module, "MelOptions")
      .def(nb::init())
      .def_static("recipe", MelOptions::recipe)
      .def("check", [](const MelOptions& options) { detail::checked(options); })
      .def_rw("sample_rate", &MelOptions::sample_rate)
      .def_rw("n_fft", &MelOptions::n_fft)
      .def_rw("win_length", &MelOptions::win_length)
      .def_rw("hop_length", &MelOptions::hop_length)
      .def_rw("n_mels", &MelOptions::n_mels)
      .def_rw("f_min", &MelOptions::f_min)
      .def_rw("f_max", &MelOptions::f_max)
      .def_rw("padding", &MelOptions::padding)
      .def_rw("magnitude_epsilon", &MelOptions::magnitude_epsilon)
      .def_rw("log_floor", &MelOptions::log_floor);
  const nb::class_<AnyPlan> plan(module, "MelPlan");
  module.def("mel_plan", make_plan);
  module.def("mel", transform);
}

}  // namespace fasttts::python
