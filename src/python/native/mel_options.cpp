// A spectrogram's options, and the sizes, limits and tables that follow from them.
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <fasttts/spectrogram.hpp>

#include "native/call.hpp"

namespace fasttts::python {
namespace {

/// Returns the float32 values of a table, for the plain-PyTorch path. The options may exceed the
/// kernels' limits.
template <std::vector<float> (*Make)(const MelOptions&)>
nb::bytes table_of(const MelOptions& options) {
  const std::vector<float> values = Make(options);
  return nb::bytes(values.data(), values.size() * sizeof(float));
}

/// Finds by bisection the length of the shortest clip that has at least `frames` frames.
std::int64_t shortest_clip(const detail::Framing& framing, std::int64_t frames) {
  std::int64_t too_short = 0;
  std::int64_t long_enough = framing.n_fft + (frames + 1) * framing.hop_length;
  while (long_enough - too_short > 1) {
    const std::int64_t middle = (too_short + long_enough) / 2;
    (framing.frames(middle) >= frames ? long_enough : too_short) = middle;
  }
  return long_enough;
}

/// Returns `min_samples` and `offset`. A clip of at least `min_samples` samples has
/// `(samples + offset) / hop_length` frames, and a shorter one has none.
///
/// Python needs the count as a formula, to apply it to symbolic sizes and to tensors of lengths.
/// Both numbers are read off `Framing::frames`, so that the rule is written only there.
std::tuple<std::int64_t, std::int64_t> frame_formula(const MelOptions& options) {
  detail::Check("MelPlan").that(options.hop_length > 0, "hop_length is ", options.hop_length,
                                ", but must be positive");
  const detail::Framing framing = detail::framing_of(options);
  const std::int64_t min_samples = shortest_clip(framing, 1);
  const std::int64_t next_count = framing.frames(min_samples) + 1;
  return {min_samples, next_count * framing.hop_length - shortest_clip(framing, next_count)};
}

/// Returns what `mel_level_rows` would, without the cost of making a plan.
int level_rows(const MelOptions& options, bool with_linear, bool with_mfcc) {
  detail::MelTables tables{};
  tables.framing = detail::framing_of(options);
  tables.compression = detail::Compression::of(options);
  tables.compress_linear = options.compress_linear;
  tables.n_mels = options.n_mels;
  return detail::level_rows(tables, with_linear, with_mfcc && options.n_mfcc > 0);
}

}  // namespace

void bind_mel_options(nb::module_& module) {
  module.attr("max_fft") = detail::max_fft;
  module.attr("max_mels") = detail::max_mels;
  module.def("window_gain", detail::window_gain);
  module.attr("int16_scale") = detail::sample_scale<std::int16_t>;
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
      .def("bins", detail::bins_of)
      .def("pad", [](const MelOptions& options) { return detail::framing_of(options).pad; })
      .def("frame_formula", frame_formula)
      .def("level_rows", level_rows)
      .def("triangular_bank", detail::triangular_bank)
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

}  // namespace fasttts::python
