// Viterbi training: fit the model to the durations, and then the durations to the model.
#pragma once

#include <algorithm>
#include <fasttts/alignment.hpp>
#include <stdexcept>
#include <vector>

#include "common/report.hpp"
#include "common/staged.hpp"
#include "forced_aligner/model.hpp"

namespace aligner {

struct Batch {
  std::vector<Clip*> clips;
  std::int64_t frames = 0;
  std::int64_t tokens = 0;

  std::int64_t size() const { return static_cast<std::int64_t>(clips.size()); }
};

/// Clips of like length go together, so that little of a batch is padding.
inline std::vector<Batch> make_batches(std::vector<Clip>& clips) {
  constexpr std::int64_t batch_cells = 1 << 24;
  std::vector<Clip*> order;
  order.reserve(clips.size());
  for (Clip& clip : clips) order.push_back(&clip);
  std::stable_sort(order.begin(), order.end(),
                   [](const Clip* a, const Clip* b) { return a->frames() < b->frames(); });
  std::vector<Batch> batches;
  for (Clip* clip : order) {
    const auto tokens = static_cast<std::int64_t>(clip->tokens.size());
    if (batches.empty() ||
        (batches.back().size() + 1) * clip->frames() * std::max(batches.back().tokens, tokens) >
            batch_cells) {
      batches.emplace_back();
    }
    batches.back().clips.push_back(clip);
    batches.back().frames = clip->frames();
    batches.back().tokens = std::max(batches.back().tokens, tokens);
  }
  return batches;
}

inline void split_evenly(Clip& clip) {
  const auto tokens = static_cast<std::int64_t>(clip.tokens.size());
  clip.durations.resize(tokens);
  for (std::int64_t t = 0; t < tokens; ++t) {
    clip.durations[t] =
        static_cast<int>((t + 1) * clip.frames() / tokens - t * clip.frames() / tokens);
  }
}

/// Replaces the batch's durations. Returns how many frames its boundaries moved in all.
/// Only features and Gaussians go to the GPU, and only durations come back.
template <class Where>
std::int64_t realign(Where where, const fasttts::Blas<fasttts::SpaceOf<Where>>& blas,
                     const Model& model, const Batch& batch, Report& report) {
  using Space = fasttts::SpaceOf<Where>;
  Staged<float, 3, Where> frames(where, {batch.size(), batch.frames, channels});
  Staged<float, 3, Where> mean(where, {batch.size(), batch.tokens, channels});
  Staged<float, 3, Where> log_std(where, {batch.size(), batch.tokens, channels});
  Staged<std::int32_t, 1, Where> frame_lengths(where, {batch.size()});
  Staged<std::int32_t, 1, Where> token_lengths(where, {batch.size()});
  for (int item = 0; item < batch.size(); ++item) {
    const Clip& clip = *batch.clips[item];
    frame_lengths.host()(item) = clip.frames();
    token_lengths.host()(item) = static_cast<int>(clip.tokens.size());
    std::copy_n(clip.features.data(), clip.features.size(), frames.host()[item].data());
    for (std::size_t t = 0; t < clip.tokens.size(); ++t) {
      const Gaussian& gaussian = model.of(clip.tokens[t]);
      std::copy_n(gaussian.mean.data(), channels, mean.host().address(item, t, 0));
      std::copy_n(gaussian.log_std.data(), channels, log_std.host().address(item, t, 0));
    }
  }
  const fasttts::Gaussians<Space> inputs{
      frames.upload().transposed(1, 2), mean.upload().transposed(1, 2),
      log_std.upload().transposed(1, 2), frame_lengths.upload(), token_lengths.upload()};
  report.charge("batch");

  Staged<std::int32_t, 2, Where> durations(where, {batch.size(), batch.tokens});
  Staged<fasttts::Status, 1, Where> status(where, {batch.size()});
  fasttts::Array<std::int32_t, 2, Space> frame_tokens({batch.size(), batch.frames});
  fasttts::Array<std::byte, 1, Space> workspace(
      {fasttts::gaussian_align_workspace_bytes(where, inputs)});
  fasttts::gaussian_align(where, blas, inputs, {},
                          {durations.view(), frame_tokens.view(), status.view()}, workspace.view());
  const auto found = durations.download();
  const auto outcomes = status.download();

  std::int64_t moved = 0;
  for (int item = 0; item < batch.size(); ++item) {
    Clip& clip = *batch.clips[item];
    if (outcomes(item) != fasttts::Status::ok) {
      throw std::logic_error(clip.id + ": " + describe(outcomes(item)));
    }
    int shift = 0;
    for (std::size_t t = 0; t < clip.tokens.size(); ++t) {
      shift += found(item, t) - std::exchange(clip.durations[t], found(item, t));
      moved += std::abs(shift);
    }
  }
  report.charge("align");
  return moved;
}

/// Starts from an even split, and stops early if no boundary moves.
template <class Where>
void train(Where where, std::vector<Clip>& clips, int rounds, Report& report) {
  std::size_t tokens = 0;
  for (Clip& clip : clips) {
    split_evenly(clip);
    tokens += clip.tokens.size();
  }
  const std::vector<Batch> batches = make_batches(clips);
  const fasttts::Blas blas(where);
  for (int round = 1; round <= rounds; ++round) {
    const Model model(clips);
    report.charge("estimate");
    std::int64_t moved = 0;
    for (std::size_t done = 0; done < batches.size(); ++done) {
      moved += realign(where, blas, model, batches[done], report);
      report.progress("Aligning", done + 1, batches.size());
    }
    char line[80];
    std::snprintf(line, sizeof line, "Round %2d of %d: boundaries moved %.2f frames on average",
                  round, rounds, static_cast<double>(moved) / static_cast<double>(tokens));
    report.line(line);
    if (moved == 0) break;
  }
}

}  // namespace aligner
