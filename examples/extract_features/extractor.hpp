// From a corpus to a .npy file for each clip and feature.
#pragma once

#include <algorithm>
#include <fasttts/spectrogram.hpp>
#include <filesystem>
#include <set>
#include <stdexcept>
#include <string>
#include <vector>

#include "common/corpus.hpp"
#include "common/files.hpp"
#include "common/staged.hpp"
#include "extract_features/npy.hpp"

namespace example {

struct Extraction {
  fasttts::MelOptions options;
  std::set<std::string> features;  ///< "mel", "linear" or "mfcc"
  bool channels_first;
  std::filesystem::path out;
};

template <class Where>
class Extractor {
 public:
  Extractor(Where where, const Extraction& job, Report& report)
      : where_(where), job_(job), plan_(where, job.options), report_(report) {}

  /// Returns how many clips it wrote.
  std::size_t run(const std::vector<fasttts::Clip>& entries) {
    const std::size_t batch_samples = std::size_t{120} * job_.options.sample_rate;
    for (std::size_t done = 1; done <= entries.size(); ++done) {
      add(entries[done - 1]);
      report_.charge("decode");
      if (longest_ * batch_.size() >= batch_samples || done == entries.size()) flush();
      report_.progress("Extracting", done, entries.size());
    }
    return written_;
  }

  double seconds = 0;

 private:
  using Space = fasttts::SpaceOf<Where>;

  struct Recording {
    std::string id;
    std::vector<float> samples;
  };

  void add(const fasttts::Clip& entry) {
    const std::filesystem::path name(entry.id);
    if (name.is_absolute() || std::count(name.begin(), name.end(), "..") > 0) {
      return report_.skip(entry.id, "its files would be outside the output folder");
    }
    try {
      std::vector<float> samples = fasttts::read_audio(entry.audio, {job_.options.sample_rate});
      if (plan_.frames(static_cast<std::int64_t>(samples.size())) == 0)
        return report_.skip(entry.id, "it is too short for one frame");
      longest_ = std::max(longest_, samples.size());
      batch_.push_back({entry.id, std::move(samples)});
    } catch (const std::runtime_error& error) {
      report_.skip(entry.id, error.what());
    }
  }

  void flush() {
    const fasttts::Shape<2> shape{static_cast<std::int64_t>(batch_.size()),
                                  static_cast<std::int64_t>(longest_)};
    Staged<float, 2, Where> audio(where_, shape);
    Staged<std::int64_t, 1, Where> lengths(where_, {shape[0]});
    for (int item = 0; item < shape[0]; ++item) {
      const std::vector<float>& samples = batch_[item].samples;
      std::copy(samples.begin(), samples.end(), audio.host().address(item, 0));
      lengths.host()(item) = static_cast<std::int64_t>(samples.size());
    }

    // Each feature is computed in the layout of its files.
    const int turn = job_.channels_first ? 1 : 2;
    fasttts::MelOutput<Space> out;
    std::vector<Staged<float, 3, Where>> results;
    for (const std::string& feature : job_.features) {
      const std::int64_t rows = feature == "mel"    ? job_.options.n_mels
                                : feature == "mfcc" ? job_.options.n_mfcc
                                                    : plan_.bins();
      fasttts::Shape<3> stored{shape[0], rows, plan_.frames(shape[1])};
      std::swap(stored[1], stored[turn]);
      (feature == "mel"    ? out.mel
       : feature == "mfcc" ? out.mfcc
                           : out.linear) =
          results.emplace_back(where_, stored).view().transposed(1, turn);
    }
    fasttts::Array<std::byte, 1, Space> workspace(
        {fasttts::mel_workspace_bytes(where_, plan_, shape)});
    fasttts::mel_spectrogram(where_, plan_, audio.upload(), lengths.upload(), out,
                             workspace.view());
    for (auto& result : results) result.download();
    report_.charge("features");

    for (int item = 0; item < shape[0]; ++item, ++written_) {
      auto result = results.begin();
      for (const std::string& feature : job_.features) {
        const std::filesystem::path path = job_.out / feature / (batch_[item].id + ".npy");
        prepare_folder(path.parent_path());
        write_file(path, npy_file((result++)->host()[item].sliced(
                             2 - turn, 0, plan_.frames(lengths.host()(item)))));
      }
      seconds += static_cast<double>(lengths.host()(item)) / job_.options.sample_rate;
    }
    report_.charge("write");
    batch_.clear();
    longest_ = 0;
  }

  Where where_;
  const Extraction& job_;
  fasttts::MelPlan<Space> plan_;
  Report& report_;
  std::vector<Recording> batch_;
  std::size_t longest_ = 0;
  std::size_t written_ = 0;
};

}  // namespace example
