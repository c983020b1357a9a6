// A small corpus on disk, and a loader's batches as the host sees them.
#pragma once

#include "support/audio.hpp"
#include "support/backend.hpp"
#include "support/data.hpp"

namespace test {

using Loader = fasttts::Loader<Space>;
using Numbers = std::vector<std::int64_t>;

/// Sample n of clip c is c + n / 4096.
struct Recordings {
  static constexpr int count = 23;

  TemporaryFolder folder;
  std::vector<fasttts::Clip> clips;
  std::vector<Numbers> tokens;
  fasttts::LoaderOptions options{8000, 0.25};

  Recordings() {
    for (int clip = 0; clip < count; ++clip) {
      const fasttts::AudioSource source{folder / (std::to_string(clip) + ".wav")};
      clips.push_back({"", source, "", clip % 2 == 0 ? "Bo" : "Ann"});
      tokens.emplace_back(1 + clip % 5, clip + 1);
      write(clip, false);
    }
  }

  static int length_of(std::int64_t clip) { return static_cast<int>(400 + clip * 37 % 100); }
  static float sample_of(std::int64_t clip, std::int64_t n) {
    return static_cast<float>(clip) + static_cast<float>(n) / 4096;
  }

  /// A corrupt clip has a good header and NaN samples, so only decoding finds the fault.
  void write(std::int64_t clip, bool corrupt) const {
    std::vector<float> samples(length_of(clip));
    for (int n = 0; n < length_of(clip); ++n) samples[n] = corrupt ? NAN : sample_of(clip, n);
    write_audio(clips[clip].audio.path, samples, 8000);
  }
};

/// A copy of a batch on the host. The constructor queues the copy, which may be read once the
/// stream has finished.
struct Copied {
  Numbers clips;
  std::int64_t repeats;
  Numbers host_lengths;
  fasttts::Array<float, 2, fasttts::Host> audio;
  fasttts::Array<std::int64_t, 2, fasttts::Host> tokens;
  fasttts::Array<std::int64_t, 2, fasttts::Host>
      columns;  ///< Lengths, offsets, speakers and token lengths

  explicit Copied(const fasttts::Batch<Space>& batch)
      : clips(batch.clips),
        repeats(batch.repeats),
        host_lengths(batch.host_lengths),
        audio(batch.audio.shape()),
        tokens(batch.tokens.shape()),
        columns({4, batch.audio.extent(0)}) {
    fasttts::copy(where(), batch.audio, audio.view());
    fasttts::copy(where(), batch.tokens, tokens.view());
    int column = 0;
    for (const auto& view : {batch.lengths, batch.offsets, batch.speaker_ids, batch.token_lengths})
      fasttts::copy(where(), view, columns.view()[column++]);
  }

  void check(const Recordings& recordings) const {
    const std::int64_t crop = recordings.options.crop_samples;
    int wrong = 0;
    for (std::int64_t row = 0; row < audio.view().extent(0); ++row) {
      const std::int64_t clip = clips[row];
      const std::int64_t whole = Recordings::length_of(clip);
      const std::int64_t length = crop > 0 ? std::min(crop, whole) : whole;
      const std::int64_t offset = columns.view()(1, row);
      const std::int64_t words = tokens.view().size() > 0 ? 1 + clip % 5 : 0;
      CHECK(to_vector(columns.view().transposed(0, 1)[row]) ==
            Numbers{length, offset, 1 - clip % 2, words});
      CHECK((offset >= 0 && offset + length <= whole && host_lengths[row] == length));
      for (std::int64_t n = 0; n < audio.view().extent(1); ++n)
        wrong += audio.view()(row, n) == (n < length ? Recordings::sample_of(clip, offset + n) : 0)
                     ? 0
                     : 1;
      for (std::int64_t n = 0; n < tokens.view().extent(1); ++n)
        wrong += tokens.view()(row, n) == (n < words ? clip + 1 : 0) ? 0 : 1;
    }
    CHECK(wrong == 0);
  }
};

/// Reads and checks the rest of an epoch. The host runs ahead, and waits only at the end.
inline std::vector<Copied> epoch_of(Loader& loader, const Recordings& recordings) {
  std::vector<Copied> batches;
  while (const auto batch = loader.next(where())) batches.emplace_back(*batch);
  fasttts::synchronize(where());
  for (const Copied& batch : batches) batch.check(recordings);
  return batches;
}

inline std::vector<Numbers> clips_of(const std::vector<Copied>& batches) {
  std::vector<Numbers> all(batches.size());
  std::transform(batches.begin(), batches.end(), all.begin(),
                 [](const Copied& batch) { return batch.clips; });
  return all;
}

}  // namespace test
