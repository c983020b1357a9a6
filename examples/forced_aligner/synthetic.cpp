#include "forced_aligner/synthetic.hpp"

#include <cmath>
#include <random>
#include <sndfile.hh>
#include <stdexcept>

#include "common/files.hpp"

namespace aligner {
namespace {

constexpr int clip_count = 32;
constexpr int alphabet = 12;

int draw(std::mt19937& random, int low, int high) {
  return low + static_cast<int>(random() % (high - low + 1));
}

/// No letter is doubled, since nothing could tell where the first one ends.
std::string make_text(std::mt19937& random) {
  std::string text;
  for (int word = draw(random, 4, 8); word > 0; --word) {
    int letter = draw(random, 0, alphabet - 1);
    for (int count = draw(random, 2, 6); count > 0; --count) {
      letter = (letter + draw(random, 1, alphabet - 1)) % alphabet;
      text += static_cast<char>('a' + letter);
    }
    text += word > 1 ? ' ' : '.';
  }
  return text;
}

std::vector<float> render(const std::string& text, const std::vector<int>& durations,
                          std::mt19937& random) {
  std::vector<float> samples;
  // Frame f is centred on sample f * hop_length, so it begins half a hop earlier.
  int end = -hop_length / 2;
  for (std::size_t token = 0; token < text.size(); ++token) {
    const int letter = text[token] - 'a';
    const double low = 250 + 90 * letter;
    const double high = 1600 + 450 * (letter * 5 % alphabet);
    for (end += durations[token] * hop_length; static_cast<int>(samples.size()) < end;) {
      const double angle = 2 * M_PI * static_cast<double>(samples.size()) / sample_rate;
      const double noise = draw(random, -1000, 1000) * 1e-5;
      const double chord = 0.2 * std::sin(low * angle) + 0.1 * std::sin(high * angle);
      samples.push_back(static_cast<float>(noise + (letter < 0 ? 0 : chord)));
    }
  }
  return samples;
}

}  // namespace

TrueDurations write_synthetic_corpus(const std::filesystem::path& folder) {
  prepare_folder(folder / "wavs");
  std::mt19937 random(0);
  TrueDurations truth;
  std::string list;
  for (int index = 1; index <= clip_count; ++index) {
    const std::string id = "chords-" + std::to_string(index);
    const std::string text = make_text(random);
    std::vector<int>& durations = truth[id];
    for (const char token : text) durations.push_back(draw(random, 5, token < 'a' ? 20 : 14));

    const std::vector<float> samples = render(text, durations, random);
    const auto count = static_cast<sf_count_t>(samples.size());
    const std::string path = folder / "wavs" / (id + ".wav");
    SndfileHandle file(path, SFM_WRITE, SF_FORMAT_WAV | SF_FORMAT_PCM_16, 1, sample_rate);
    if (file.writef(samples.data(), count) != count)
      throw std::runtime_error("cannot write " + path);
    list.append(id).append("|").append(text).append("\n");
  }
  write_file(folder / "metadata.csv", list);
  return truth;
}

double boundary_error(const std::vector<Clip>& clips, const TrueDurations& truth) {
  double distance = 0;
  double boundaries = 0;
  for (const Clip& clip : clips) {
    int shift = 0;
    for (std::size_t token = 0; token + 1 < clip.durations.size(); ++token, ++boundaries) {
      shift += clip.durations[token] - truth.at(clip.id)[token];
      distance += std::abs(shift);
    }
  }
  return distance / boundaries;
}

}  // namespace aligner
