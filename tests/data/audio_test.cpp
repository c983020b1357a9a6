#include "support/audio.hpp"

#include <sys/stat.h>

#include "support/backend.hpp"
#include "support/data.hpp"

namespace test {
namespace {

namespace fs = std::filesystem;
using fasttts::read_audio;
using Floats = std::vector<float>;

double distance(const Floats& a, const Floats& b, std::size_t margin = 0) {
  if (a.size() != b.size()) return HUGE_VAL;
  double most = 0;
  for (std::size_t i = margin; i + margin < a.size(); ++i)
    most = std::max<double>(most, std::abs(a[i] - b[i]));
  return most;
}

struct Encoding {
  int format;
  double error;
};

constexpr Encoding encodings[] = {
    {SF_FORMAT_WAV | SF_FORMAT_PCM_16, 1e-4},  {SF_FORMAT_WAV | SF_FORMAT_PCM_U8, 2e-2},
    {SF_FORMAT_WAV | SF_FORMAT_FLOAT, 0},      {SF_FORMAT_WAVEX | SF_FORMAT_PCM_24, 1e-6},
    {SF_FORMAT_RF64 | SF_FORMAT_DOUBLE, 0},    {SF_FORMAT_W64 | SF_FORMAT_PCM_32, 1e-6},
    {SF_FORMAT_AIFF | SF_FORMAT_PCM_16, 1e-4}, {SF_FORMAT_AU | SF_FORMAT_ULAW, 2e-2},
    {SF_FORMAT_CAF | SF_FORMAT_PCM_16, 1e-4},  {SF_FORMAT_NIST | SF_FORMAT_PCM_16, 1e-4},
    {SF_FORMAT_FLAC | SF_FORMAT_PCM_24, 1e-6}, {SF_FORMAT_OGG | SF_FORMAT_VORBIS, 0.1},
    {SF_FORMAT_OGG | SF_FORMAT_OPUS, 0.1},     {SF_FORMAT_MPEG | SF_FORMAT_MPEG_LAYER_III, 0.1}};

TEST_CASE("audio: each format is known by content, and refused when cut short") {
  const TemporaryFolder folder;
  const Floats samples = tone(48000);
  for (const Encoding encoding : encodings) {
    CAPTURE(encoding.format);
    const fs::path path = write_audio(folder / "any.wav", samples, 16000, encoding.format);
    CHECK(fasttts::audio_info({path}).samples == 48000);
    CHECK(distance(read_audio({path}), samples, 500) <= encoding.error);
    fs::resize_file(path, fs::file_size(path) * 9 / 10);
    CHECK_ERROR(read_audio({path}), "any.wav ");
  }
}

TEST_CASE("audio: a truncated file is refused by its header, before any decoding") {
  const TemporaryFolder folder;
  const auto write = [&](const std::string& bytes) { return write_bytes(folder / "a", bytes); };
  constexpr int pcm = SF_FORMAT_PCM_16;
  constexpr int formats[] = {SF_FORMAT_WAV | pcm,
                             SF_FORMAT_WAV | pcm | SF_ENDIAN_BIG,
                             SF_FORMAT_WAV | SF_FORMAT_IMA_ADPCM,
                             SF_FORMAT_WAV | SF_FORMAT_GSM610,
                             SF_FORMAT_WAVEX | SF_FORMAT_PCM_24,
                             SF_FORMAT_RF64 | pcm,
                             SF_FORMAT_W64 | pcm,
                             SF_FORMAT_AIFF | pcm,
                             SF_FORMAT_AIFF | SF_FORMAT_FLOAT,
                             SF_FORMAT_AU | pcm,
                             SF_FORMAT_AU | pcm | SF_ENDIAN_LITTLE,
                             SF_FORMAT_CAF | pcm,
                             SF_FORMAT_SVX | pcm,
                             SF_FORMAT_NIST | pcm};
  for (const int format : formats) {
    CAPTURE(format);
    const std::string whole = bytes_of(write_audio(folder / "a", tone(3001), 8000, format));
    CHECK(fasttts::audio_info({write(whole)}).samples >= 3001);
    CHECK(fasttts::audio_info({write(whole + std::string(30, '\0'))}).samples >= 3001);
    const std::size_t smallest_cut = format == (SF_FORMAT_CAF | pcm) ? 7 : 3;
    for (const std::size_t cut : {smallest_cut, whole.size() / 10}) {
      CAPTURE(cut);
      CHECK_ERROR(fasttts::audio_info({write(whole.substr(0, whole.size() - cut))}),
                  "is shorter than its header says");
    }
  }
}

TEST_CASE("audio: a WAV file is truncated only if samples are missing, whatever its metadata") {
  const TemporaryFolder folder;
  const auto write = [&](const std::string& bytes) { return write_bytes(folder / "a", bytes); };
  for (const bool is_big_endian : {false, true}) {
    const auto size_field = [&](std::size_t size) {
      std::string field{static_cast<char>(size), static_cast<char>(size >> 8), 0, 0};
      if (is_big_endian) std::reverse(field.begin(), field.end());
      return field;
    };
    const int format = SF_FORMAT_WAV | SF_FORMAT_PCM_16 | (is_big_endian ? SF_ENDIAN_BIG : 0);
    std::string wav = bytes_of(write_audio(folder / "a", tone(999), 8000, format));
    const Floats samples = read_audio({folder / "a"});
    const std::string chunk = "note" + size_field(12) + "twelve bytes";
    for (int i = 0; i < 200; ++i) wav.insert(36, chunk);
    wav += chunk;
    wav.replace(4, 4, size_field(wav.size() - 8));

    CHECK(read_audio({write(wav)}) == samples);
    CHECK(read_audio({write(wav.substr(0, wav.size() - 5))}) == samples);
    CHECK_ERROR(fasttts::audio_info({write(wav.substr(0, wav.size() - chunk.size() - 2))}),
                "is shorter than its header says");
  }
}

TEST_CASE("audio: channels are mixed down, and resampled to the stated length") {
  const TemporaryFolder folder;
  for (const int rate : {8000, 22050, 44100, 48000}) {
    Floats stereo;
    for (const float sample : tone(rate, 0.5, 440.0 / rate))
      stereo.insert(stereo.end(), {sample, 0});
    const fs::path path =
        write_audio(folder / "a", stereo, rate, SF_FORMAT_WAV | SF_FORMAT_FLOAT, 2);
    CHECK(distance(read_audio({path}, {22050}), tone(22050, 0.25, 440.0 / 22050), 300) < 1e-4);
  }
  Random random(0);
  for (int index = 0; index < cases(20); ++index) {
    const fs::path path = write_audio(folder / "a", tone(random.integer(3, 300)), 44100);
    CHECK(static_cast<std::int64_t>(read_audio({path}, {22050}).size()) ==
          fasttts::audio_info({path}).samples_at(22050));
  }
}

TEST_CASE("audio: a window has the very samples of the whole") {
  const TemporaryFolder folder;
  Random random(0);
  Floats samples = tone(30000);
  samples[29000] = -0.9;
  for (const Encoding encoding : encodings) {
    CAPTURE(encoding.format);
    const fasttts::AudioSource source{write_audio(folder / "a", samples, 16000, encoding.format),
                                      random.integer(0, 1) * 0.25};
    for (const fasttts::AudioOptions options : {fasttts::AudioOptions{}, {22050}, {0, 0.95}}) {
      const Floats whole = read_audio(source, options);
      const int first = random.integer(0, 15000);
      Floats window(9000);
      CHECK(read_audio(source, options, first, {window.data(), {9000}}) ==
            static_cast<std::int64_t>(whole.size()));
      CHECK(distance(window, {&whole[first], &whole[first] + 9000}) == 0);
      if (options.peak) CHECK(distance(whole, Floats(whole.size())) == 0.95F);
    }
  }
}

TEST_CASE("audio: a part of a file") {
  const TemporaryFolder folder;
  const Floats samples = tone(8000);
  const fs::path path = write_audio(folder / "a", samples, 8000);
  CHECK(read_audio({path, 0.25, 0.5}) == Floats(&samples[2000], &samples[6000]));
  CHECK(read_audio({path, 0.25, 0.76}).size() == 6000);
  CHECK_ERROR(read_audio({path, 0.25, 2}), "is 1 s long, and has no part from 0.25 to 2.25 s");
  CHECK_ERROR(read_audio({path, NAN}), "has no part");
  CHECK(read_audio({write_audio(path, Floats(9), 8000)}, {0, 1}) == Floats(9));
}

TEST_CASE("audio: a part of a long lossy file has the samples of the whole") {
  const TemporaryFolder folder;
  for (const int format :
       {SF_FORMAT_OGG | SF_FORMAT_VORBIS, SF_FORMAT_MPEG | SF_FORMAT_MPEG_LAYER_III}) {
    const fs::path path = write_audio(folder / "a", tone(320000, 0.5, 0.0213), 16000, format);
    const Floats whole = read_audio({path});
    for (const int first : {1000, 150000, 300000, 318000})
      CHECK(distance(read_audio({path, first / 16000.0, 0.1}),
                     {&whole[first], &whole[first + 1600]}) < 1e-5);
  }
}

TEST_CASE("audio: Ogg that is cut within a page or joined, and stereo SPHERE that is cut") {
  const TemporaryFolder folder;
  const auto ogg = [&] {
    return bytes_of(
        write_audio(folder / "a", tone(320000), 16000, SF_FORMAT_OGG | SF_FORMAT_VORBIS));
  };
  const std::string whole = ogg();
  CHECK_ERROR(read_audio({write_bytes(folder / "a", whole.substr(0, whole.rfind("OggS") + 30))}),
              "is cut short");
  CHECK_ERROR(read_audio({write_bytes(folder / "a", whole + ogg())}), "has several streams");
  const std::string sphere =
      bytes_of(write_audio(folder / "a", tone(9000), 8000, SF_FORMAT_NIST | SF_FORMAT_PCM_16, 2));
  CHECK_ERROR(read_audio({write_bytes(folder / "a", sphere.substr(0, 15000))}),
              "shorter than its header says");
}

TEST_CASE("audio: each fault is named") {
  const TemporaryFolder folder;
  const fs::path path = folder / "a.wav";
  CHECK_ERROR(read_audio({path}), "a.wav does not exist");
  CHECK_ERROR(read_audio({folder / "."}), "is not a file");
  REQUIRE(mkfifo((folder / "pipe").c_str(), 0600) == 0);
  CHECK_ERROR(read_audio({folder / "pipe"}), "pipe is not a file");
  CHECK_ERROR(read_audio({write_bytes(path, "")}), "a.wav is empty");
  CHECK_ERROR(read_audio({write_bytes(path, "This is not audio.")}),
              "a.wav cannot be decoded: Format not recognised");
  CHECK_ERROR(read_audio({write_audio(path, {}, 8000)}), "a.wav has no samples");
  CHECK_ERROR(read_audio({write_audio(path, {0, INFINITY}, 8000)}),
              "a.wav has samples that are NaN or infinite");
  CHECK_ERROR(read_audio({write_audio(path, {0}, 1)}), "a.wav has a rate of 1 Hz");
  CHECK_ERROR(read_audio({write_audio(path, {0}, 48000)}, {8000}), "too short for one sample");
  CHECK_ERROR(read_audio({path}, {10}), "sample_rate is 10");
  CHECK_ERROR(read_audio({path}, {0, -1}), "peak is -1");
}

TEST_CASE("audio: a header that claims too much is refused before any decoding") {
  const TemporaryFolder folder;
  std::string wav =
      bytes_of(write_audio(folder / "a", tone(99), 8000, SF_FORMAT_WAV | SF_FORMAT_PCM_16));
  CHECK_ERROR(
      fasttts::audio_info({write_bytes(folder / "a", wav.replace(40, 4, "\xf0\xff\xff\xef"))}),
      "shorter than its header says");
  // This is how ffmpeg writes to a pipe.
  CHECK(read_audio({write_bytes(folder / "a", wav.replace(40, 4, "\xff\xff\xff\xff"))}).size() ==
        99);

  std::string flac =
      bytes_of(write_audio(folder / "a", tone(99), 8000, SF_FORMAT_FLAC | SF_FORMAT_PCM_16));
  CHECK_ERROR(fasttts::audio_info({write_bytes(folder / "a", flac.replace(21, 2, "\xff\xff"))}),
              "claims 68702699619 samples");
}

TEST_CASE("audio: an MP3 file with no header for its length is read whole, or refused") {
  const TemporaryFolder folder;
  const std::string mp3 = bytes_of(
      write_audio(folder / "a", tone(48000), 16000, SF_FORMAT_MPEG | SF_FORMAT_MPEG_LAYER_III));
  const std::size_t second_frame = mp3.find(mp3.substr(0, 2), 200);
  const fs::path path = write_bytes(folder / "a", mp3.substr(second_frame));
  const std::string error = error_of([&] { CHECK(read_audio({path}).size() >= 48000); });
  CHECK((error == "no error" || error.find("no header for its length") != std::string::npos));
}

TEST_CASE("audio: damaged headers give samples or an error") {
  const TemporaryFolder folder;
  Random random(0);
  int decoded = 0;
  for (int index = 0; index < cases(200); ++index) {
    std::string bytes =
        bytes_of(write_audio(folder / "a", tone(500), 16000, encodings[index % 11].format));
    for (int i = random.integer(1, 3); i > 0; --i)
      bytes[random.integer(0, 63)] = static_cast<char>(random.integer(0, 255));
    const std::string error = error_of([&] {
      const Floats samples = read_audio({write_bytes(folder / "a", bytes)});
      CHECK(std::all_of(samples.begin(), samples.end(), [](float x) { return std::isfinite(x); }));
      ++decoded;
    });
    CHECK((error == "no error" || error.find((folder / "a").string()) != std::string::npos));
  }
  CHECK(decoded > 0);
}

TEST_CASE("audio: FLAC and MP3 from other encoders" * doctest::test_suite("data")) {
  for (const std::string id : {"LJ001-0002", "LJ001-0008"}) {
    const Floats wav = read_audio({data_folder() / "ljspeech/wavs" / (id + ".wav")});
    CHECK(read_audio({data_folder() / "other-codecs" / (id + ".flac")}) == wav);
    CHECK(distance(read_audio({data_folder() / "other-codecs" / (id + ".mp3")}), wav) < 0.25);
  }
}

}  // namespace
}  // namespace test
