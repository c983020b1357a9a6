// From a corpus to a .npy file for each clip and feature.
#pragma once

#include <fasttts/spectrogram.hpp>
#include <filesystem>
#include <set>
#include <stdexcept>
#include <string>
#include <vector>

#include "common/clip_files.hpp"
#include "common/corpus.hpp"
#include "common/recordings.hpp"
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
      : where_(where),
        job_(job),
        plan_(where, job.options),
        report_(report),
        files_(report),
        batch_(batch_seconds * job.options.sample_rate) {}

  /// Returns how many clips it wrote.
  std::size_t run(const std::vector<fasttts::Clip>& entries) {
    for (std::size_t done = 1; done <= entries.size(); ++done) {
      add(entries[done - 1]);
      report_.progress("Extracting", done, entries.size());
    }
    if (batch_.size() > 0) flush();
    return written_;
  }

  double seconds = 0;

 private:
  using Space = fasttts::SpaceOf<Where>;

  static constexpr std::int64_t batch_seconds = 120;

  void add(const fasttts::Clip& entry) {
    std::vector<float> samples;
    try {
      samples = fasttts::read_audio(entry.audio, {job_.options.sample_rate});
    } catch (const std::runtime_error& error) {
      return report_.skip(entry.id, error.what());
    }
    report_.charge("decode");
    if (plan_.frames(static_cast<std::int64_t>(samples.size())) == 0)
      return report_.skip(entry.id, "it is too short for one frame");
    if (!batch_.has_room_for(samples)) flush();
    batch_.add(std::move(samples));
    ids_.push_back(entry.id);
  }

  void flush() {
    const fasttts::Shape<2> shape{batch_.size(), batch_.longest()};
    auto audio = batch_.audio(where_);
    auto lengths = batch_.lengths(where_);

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

    for (int item = 0; item < shape[0]; ++item) {
      auto result = results.begin();
      bool is_written = true;
      for (const std::string& feature : job_.features) {
        const auto rows =
            (result++)->host()[item].sliced(2 - turn, 0, plan_.frames(batch_.length(item)));
        is_written =
            is_written && files_.write(job_.out / feature, ids_[item], ".npy", npy_file(rows));
      }
      if (!is_written) continue;
      ++written_;
      seconds += static_cast<double>(batch_.length(item)) / job_.options.sample_rate;
    }
    report_.charge("write");
    batch_.clear();
    ids_.clear();
  }

  Where where_;
  const Extraction& job_;
  fasttts::MelPlan<Space> plan_;
  Report& report_;
  ClipFiles files_;
  Recordings batch_;
  std::vector<std::string> ids_;  ///< Of the batch's clips
  std::size_t written_ = 0;
};

}  // namespace example
