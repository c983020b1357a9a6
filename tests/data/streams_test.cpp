// Whole files that do not state their sizes, and damaged files that seem whole.
#include <boost/crc.hpp>

#include "support/audio.hpp"
#include "support/backend.hpp"
#include "support/data.hpp"

namespace test {
namespace {

using fasttts::read_audio;
using Floats = std::vector<float>;

std::string little_endian(std::uint64_t value, int bytes) {
  std::string field;
  for (int i = 0; i < bytes; ++i) field += static_cast<char>(value >> 8 * i);
  return field;
}

struct Files {
  TemporaryFolder folder;

  std::string encoded(const Floats& samples, int format) const {
    return bytes_of(write_audio(folder / "a", samples, 16000, format));
  }
  std::string saved(const std::string& bytes) const { return write_bytes(folder / "a", bytes); }
};

/// No two parts of it are alike, so a shift shows.
Floats sweep(int samples) {
  Floats all(samples);
  for (int i = 0; i < samples; ++i)
    all[i] = static_cast<float>(0.5 * std::sin(i * (0.05 + 2e-7 * i)));
  return all;
}

TEST_CASE_FIXTURE(Files, "streams: a WAV file with a placeholder for its size is read to its end") {
  std::string wav = encoded(tone(999), SF_FORMAT_WAV | SF_FORMAT_PCM_16);
  const Floats samples = read_audio({saved(wav)});
  for (const std::uint64_t size : {0U, 0x3fffffffU, 0x7fff0000U, 0x7ffff000U, 0x7fffffffU,
                                   2'000'000'000U, 4'000'000'000U, 0xffffffdbU, 0xffffffffU}) {
    CAPTURE(size);
    for (const std::uint64_t whole : {size, size + 36}) {
      wav.replace(4, 4, little_endian(whole, 4)).replace(40, 4, little_endian(size, 4));
      CHECK(read_audio({saved(wav)}) == samples);
    }
  }
  CHECK_ERROR(read_audio({saved(wav.replace(40, 4, little_endian(1'234'567'890, 4)))}),
              "is shorter");
  const std::string empty = wav.substr(0, 40) + little_endian(0, 4);
  CHECK_ERROR(read_audio({saved(empty + "note" + little_endian(4, 4) + "text")}), "has no samples");

  std::string rf64 = encoded(tone(999), SF_FORMAT_RF64 | SF_FORMAT_PCM_16);
  CHECK(read_audio({saved(rf64.replace(20, 24, 24, '\0'))}) == samples);
}

TEST_CASE_FIXTURE(Files, "streams: Ogg with no end flag, and FLAC with no length") {
  std::string ogg = encoded(tone(48000), SF_FORMAT_OGG | SF_FORMAT_VORBIS);
  const Floats lossy = read_audio({saved(ogg)});
  const std::size_t page = ogg.rfind("OggS");
  ogg[page + 5] = static_cast<char>(ogg[page + 5] & ~4);
  ogg.replace(page + 22, 4, 4, '\0');
  const auto crc = boost::crc<32, 0x04c11db7, 0, 0, false, false>(&ogg[page], ogg.size() - page);
  CHECK(read_audio({saved(ogg.replace(page + 22, 4, little_endian(crc, 4)))}) == lossy);

  std::string flac = encoded(sweep(48000), SF_FORMAT_FLAC | SF_FORMAT_PCM_16);
  const Floats exact = read_audio({saved(flac)});
  CHECK(read_audio({saved(flac.replace(22, 4, 4, '\0'))}) == exact);
  CHECK(read_audio({saved(flac), 2, 0.5}) == Floats(&exact[32000], &exact[40000]));
}

TEST_CASE_FIXTURE(Files, "streams: a late segment of a codec that cannot seek") {
  for (const int codec : {SF_FORMAT_GSM610, SF_FORMAT_G721_32}) {
    const std::string path = saved(encoded(sweep(300000), SF_FORMAT_WAV | codec));
    const Floats whole = read_audio({path});
    CHECK(read_audio({path, 18, 0.5}) == Floats(&whole[288000], &whole[296000]));
  }
}

TEST_CASE_FIXTURE(Files, "streams: a segment of a damaged file is right, or an error") {
  for (const int format :
       {SF_FORMAT_FLAC | SF_FORMAT_PCM_16, SF_FORMAT_OGG | SF_FORMAT_VORBIS,
        SF_FORMAT_OGG | SF_FORMAT_OPUS, SF_FORMAT_MPEG | SF_FORMAT_MPEG_LAYER_III}) {
    const std::string sound = encoded(sweep(400000), format);
    const Floats whole = read_audio({saved(sound)});
    CHECK(read_audio({saved(sound), 22, 1}).size() == 16000);
    int refused = 0;
    for (const bool is_removed : {false, true}) {
      const std::string path =
          saved(std::string(sound).replace(sound.size() / 5, 1500, is_removed ? 0 : 1500, '\0'));
      for (const int second : {0, 4, 5, 6, 10, 22}) {
        CAPTURE(format);
        CAPTURE(second);
        const std::string error = error_of([&] {
          const Floats part = read_audio({path, static_cast<double>(second), 1});
          CHECK(std::equal(part.begin(), part.end(), &whole[std::size_t{16000} * second],
                           [](float a, float b) { return std::abs(a - b) < 1e-3; }));
        });
        refused += error == "no error" ? 0 : 1;
      }
    }
    CHECK(refused > 0);
  }
}

TEST_CASE_FIXTURE(Files, "streams: M4A and WebM come with the command that converts them") {
  const std::string base = folder / "it";
  const std::string command = "ffmpeg -i '" + base + "'\\''s.m4a' '" + base + "'\\''s.wav'";
  CHECK_ERROR(read_audio({write_bytes(base + "'s.m4a", "....ftypM4A ")}), command.c_str());
  CHECK_ERROR(read_audio({write_bytes(base + ".wav", "\x1a\x45\xdf\xa3........")}), "it.flac'");
}

}  // namespace
}  // namespace test
