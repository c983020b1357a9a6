// Each trainer's features, as changes to the default options.
#pragma once

#include <string>
#include <string_view>

#include "fasttts/core/detail/check.hpp"
#include "fasttts/spectrogram/options.hpp"

namespace fasttts {
namespace detail {

struct Recipe {
  std::string_view name;
  std::string_view base;  ///< The recipe that it starts from, if any
  void (*change)(MelOptions&);
};

// clang-format off
inline constexpr Recipe recipes[] = {
    {"tacotron2", "", [](MelOptions&) {}},
    {"glow_tts", "", [](MelOptions&) {}},
    {"hifigan", "", [](MelOptions& o) { o.padding = Padding::hifigan; o.magnitude_epsilon = 1e-9F; }},
    {"vits", "hifigan", [](MelOptions& o) { o.f_max = {}; o.magnitude_epsilon = 1e-6F; }},
    {"bigvgan_24k", "hifigan", [](MelOptions& o) { o.sample_rate = 24000; o.n_mels = 100; o.f_max = {}; }},
    {"bigvgan_44k", "bigvgan_24k", [](MelOptions& o) {
       o.sample_rate = 44100; o.n_fft = 2048; o.hop_length = 512; o.n_mels = 128; }},
    {"matcha", "hifigan", [](MelOptions& o) { o.scale = 1 / 2.116101F; o.shift = 5.536622F / 2.116101F; }},
    {"f5", "", [](MelOptions& o) {
       o.sample_rate = 24000; o.n_mels = 100; o.f_max = {};
       o.mel_scale = MelScale::htk; o.unit_area = false; }},
    {"vocos", "f5", [](MelOptions& o) { o.log_floor = 1e-7F; }},
    {"espnet_vits", "", [](MelOptions& o) { o.f_max = {}; o.power_floor = o.log_floor = 1e-10F; }},
    {"espnet", "espnet_vits", [](MelOptions& o) { o.f_min = 80; o.f_max = 7600; o.log = Logarithm::ten; }},
    {"wavernn", "", [](MelOptions& o) {
       o.n_fft = 2048; o.win_length = 1100; o.hop_length = 275; o.f_min = 40; o.f_max = {};
       o.log = Logarithm::decibels; o.scale = 0.01F; o.shift = 1; o.clip_min = 0; o.clip_max = 1; }},
    {"tacotron", "wavernn", [](MelOptions& o) {
       o.preemphasis = 0.97F; o.win_length = 1102; o.f_min = 0;
       o.shift = 0.8F; o.clip_min = 1e-8F; o.compress_linear = true; }},
    {"deep_vc", "tacotron", [](MelOptions& o) {
       o.sample_rate = 16000; o.n_fft = 512; o.win_length = 400; o.hop_length = 80; o.n_mfcc = 40;
       o.dynamic_range = 80; o.scale = 1 / 90.0F; o.shift = 55 / 90.0F; o.clip_min = 0; }},
    {"styletts2", "f5", [](MelOptions& o) {
       o.n_fft = 2048; o.win_length = 1200; o.hop_length = 300; o.power = 2;
       o.n_mels = 80; o.bank_sample_rate = 16000; o.log_offset = 1e-5F; o.scale = 0.25F; o.shift = 1; }},
    {"coqui", "", [](MelOptions& o) {
       o.f_max = {}; o.log = Logarithm::decibels; o.log_floor = 1e-8F;
       o.scale = 0.08F; o.shift = 2.4F; o.clip_min = -4; o.clip_max = 4; }},
    {"whisper", "", [](MelOptions& o) {
       o.sample_rate = 16000; o.n_fft = 400; o.hop_length = 160; o.drop_last_frame = true;
       o.power = 2; o.f_max = {}; o.log = Logarithm::ten; o.log_floor = 1e-10F;
       o.dynamic_range = 8; o.scale = 0.25F; o.shift = 1; }},
    {"librosa", "", [](MelOptions& o) {
       o.n_fft = 2048; o.hop_length = 512; o.pad_mode = PadMode::zeros; o.power = 2;
       o.n_mels = 128; o.f_max = {}; o.log = Logarithm::none; }},
    {"torchaudio", "f5", [](MelOptions& o) {
       o.sample_rate = 16000; o.n_fft = 400; o.hop_length = 200; o.power = 2;
       o.n_mels = 128; o.log = Logarithm::none; }},
};
// clang-format on

}  // namespace detail

inline MelOptions MelOptions::recipe(std::string_view name) {
  std::string names;
  for (const detail::Recipe& known : detail::recipes) {
    if (known.name == name) {
      MelOptions options = known.base.empty() ? MelOptions() : recipe(known.base);
      known.change(options);
      return options;
    }
    names.append(names.empty() ? "" : ", ").append(known.name);
  }
  detail::fail("MelOptions::recipe", "name is \"", name, "\", but must be one of ", names);
}

}  // namespace fasttts
