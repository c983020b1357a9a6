// A few short clips for the example trainer, made without files.
#pragma once

#include "support/call.hpp"
#include "train_aligner/trainer.hpp"

namespace test {

using Trainer = trainer::Trainer<Where>;

/// Clips [first, end) of four, in the memory under test. The clip `cut_short` has fewer frames
/// than tokens.
class TrainerBatch {
 public:
  TrainerBatch(Where where, int first, int end, int cut_short = -1)
      : shape{end - first, 256 * (12 + 5 * end), 4 + end},
        audio_({shape.clips, shape.samples}),
        integers_({shape.clips * (2 + shape.tokens)}) {
    std::vector<float> audio(audio_.view().size());
    std::vector<std::int64_t> integers(integers_.view().size());
    for (int clip = first; clip < end; ++clip) {
      const int row = clip - first;
      Random random(clip);
      lengths_.push_back(integers[row] = 256 * (clip == cut_short ? 4 : 17 + 5 * clip));
      const std::int64_t tokens = integers[shape.clips + row] = 5 + clip;
      for (int i = 0; i < lengths_.back(); ++i)
        audio[row * shape.samples + i] = random.real(-1, 1) * std::pow(0.3F, i / 900 % 4);
      for (int i = 0; i < tokens; ++i)
        integers[2 * shape.clips + row * shape.tokens + i] = random.integer(97, 102);
    }
    fasttts::copy(where, fasttts::HostView<float, 2>(audio.data(), audio_.view().shape()),
                  audio_.view());
    fasttts::copy(where,
                  fasttts::HostView<std::int64_t, 1>(integers.data(), integers_.view().shape()),
                  integers_.view());
    fasttts::synchronize(where);
  }

  fasttts::Batch<Space> view() {
    fasttts::Batch<Space> batch{};
    batch.audio = audio_.view();
    batch.lengths = integers_.view().sliced(0, 0, shape.clips);
    batch.token_lengths = integers_.view().sliced(0, shape.clips, 2 * shape.clips);
    batch.tokens = {integers_.view().address(2 * shape.clips), {shape.clips, shape.tokens}};
    batch.host_lengths = lengths_;
    return batch;
  }

  fasttts::BatchShape shape;

 private:
  fasttts::Array<float, 2, Space> audio_;
  fasttts::Array<std::int64_t, 1, Space> integers_;
  std::vector<std::int64_t> lengths_;
};

/// Gives every parameter a value, so that every gradient has one.
inline std::vector<float> scramble(Trainer& model) {
  Random random(7);
  std::vector<float> state = model.state();
  for (std::int64_t i = 0; i < Trainer::parameter_count; ++i) state[i] += random.real(-0.4F, 0.4F);
  model.restore(state);
  return state;
}

}  // namespace test
