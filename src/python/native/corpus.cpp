#include "native/corpus.hpp"

#include <nanobind/stl/string.h>

namespace fasttts::python {
namespace {

/// A clip's id, path, text, speaker, offset, duration and language, in that order.
using ClipFields = std::tuple<nb::bytes, nb::bytes, nb::bytes, nb::bytes, double,
                              std::optional<double>, nb::bytes>;

Corpus read(const nb::bytes& path, const nb::bytes& format, const nb::bytes& root, bool skips,
            const std::vector<std::string>& columns, const nb::callable& show) {
  const std::string file = string_of(path);
  const CorpusOptions options{string_of(format), string_of(root), on_error_of(skips), columns};
  return watched(show, [&] { return read_corpus(file, options); });
}

void append(Corpus& corpus, const ClipFields& fields) {
  const auto& [id, path, text, speaker, offset, duration, language] = fields;
  const AudioSource source{string_of(path), offset, duration};
  corpus.clips.push_back(
      {string_of(id), source, string_of(text), string_of(speaker), string_of(language)});
}

ClipFields clip_at(const Corpus& corpus, std::size_t index) {
  const Clip& clip = corpus.clips.at(index);
  return {bytes_of(clip.id),      bytes_of(clip.audio.path), bytes_of(clip.text),
          bytes_of(clip.speaker), clip.audio.offset,         clip.audio.duration,
          bytes_of(clip.language)};
}

/// Returns a buffer of the float32 samples, and their rate.
nb::tuple decode(const nb::bytes& path, double offset, std::optional<double> duration,
                 int sample_rate, std::optional<float> peak) {
  const AudioSource source{string_of(path), offset, duration};
  const std::vector<float> samples = watched(nb::none(), [&] {
    if (sample_rate == 0) sample_rate = audio_info(source).sample_rate;
    return read_audio(source, {sample_rate, peak});
  });
  return nb::make_tuple(nb::bytearray(samples.data(), samples.size() * sizeof(float)), sample_rate);
}

std::tuple<std::int64_t, std::int64_t> trim(const Context& context, const Tensor& samples,
                                            const TrimOptions& options) {
  const Call<Cpu> call{{}, std::get<0>(context), {}};
  const auto all = view<float, 1>(call, "samples", samples);
  const auto [first, end] = unlocked([&] { return trim_silence(all, options); });
  return {first, end};
}

nb::list listed(const std::vector<std::string>& texts) {
  nb::list all;
  for (const std::string& text : texts) all.append(bytes_of(text));
  return all;
}

}  // namespace

void bind_corpus(nb::module_& module) {
  nb::class_<Corpus>(module, "Corpus")
      .def(nb::init<>())
      .def("__len__", [](const Corpus& corpus) { return corpus.clips.size(); })
      .def("append", append)
      .def("clip", clip_at)
      .def("format", [](const Corpus& corpus) { return corpus.format.c_str(); })
      .def("skipped", [](const Corpus& corpus) { return listed(corpus.skipped); })
      .def("warnings", [](const Corpus& corpus) { return listed(corpus.warnings); });
  nb::class_<TrimOptions>(module, "TrimOptions")
      .def(nb::init<double, std::int64_t, std::int64_t>());
  module.def("trim_silence", trim);
  module.def("read_corpus", read);
  module.def("read_audio", decode);
}

}  // namespace fasttts::python
