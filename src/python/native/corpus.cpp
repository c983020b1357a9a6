#include "native/corpus.hpp"

namespace fasttts::python {
namespace {

/// A clip's id, path, text, speaker, offset and duration, in that order.
using ClipFields =
    std::tuple<nb::bytes, nb::bytes, nb::bytes, nb::bytes, double, std::optional<double>>;

Corpus read(const nb::bytes& path, const nb::bytes& format, const nb::bytes& root, bool skips) {
  const std::string file = string_of(path);
  const CorpusOptions options{string_of(format), string_of(root), on_error_of(skips)};
  return unlocked([&] { return read_corpus(file, options); });
}

void append(Corpus& corpus, const ClipFields& fields) {
  const auto& [id, path, text, speaker, offset, duration] = fields;
  const AudioSource source{string_of(path), offset, duration};
  corpus.clips.push_back({string_of(id), source, string_of(text), string_of(speaker)});
}

ClipFields clip_at(const Corpus& corpus, std::size_t index) {
  const Clip& clip = corpus.clips.at(index);
  return {bytes_of(clip.id),      bytes_of(clip.audio.path), bytes_of(clip.text),
          bytes_of(clip.speaker), clip.audio.offset,         clip.audio.duration};
}

/// Returns a buffer of the float32 samples, and their rate.
nb::tuple decode(const nb::bytes& path, double offset, std::optional<double> duration,
                 int sample_rate, std::optional<float> peak) {
  const AudioSource source{string_of(path), offset, duration};
  const std::vector<float> samples = unlocked([&] {
    if (sample_rate == 0) sample_rate = audio_info(source).sample_rate;
    return read_audio(source, {sample_rate, peak});
  });
  return nb::make_tuple(nb::bytearray(samples.data(), samples.size() * sizeof(float)), sample_rate);
}

}  // namespace

void bind_corpus(nb::module_& module) {
  nb::class_<Corpus>(module, "Corpus")
      .def(nb::init<>())
      .def("__len__", [](const Corpus& corpus) { return corpus.clips.size(); })
      .def("append", append)
      .def("clip", clip_at)
      .def("format", [](const Corpus& corpus) { return corpus.format.c_str(); })
      .def("skipped", [](const Corpus& corpus) {
        nb::list all;
        for (const std::string& row : corpus.skipped) all.append(bytes_of(row));
        return all;
      });
  module.def("read_corpus", read);
  module.def("read_audio", decode);
}

}  // namespace fasttts::python
