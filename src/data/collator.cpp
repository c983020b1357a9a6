#include "data/collator.hpp"

#include <cstring>

#include "data/audio_file.hpp"

namespace fasttts::detail {

void Collator::fill(std::int64_t step, Delivery& delivery) const {
  const PlannedBatch wanted = catalogue_.plan.batch(epoch_, step, catalogue_.options.rank);
  PlannedBatch& made = delivery.planned = {{}, wanted.shape, 0};
  delivery.skipped.clear();
  for (std::int64_t row = 0; row < wanted.shape.clips; ++row) {
    if (task_.is_cancelled()) return;
    const auto next = static_cast<std::int64_t>(made.clips.size());
    if (!try_decode(wanted.clips[row], row_of(made.shape, next), delivery)) continue;
    made.clips.push_back(wanted.clips[row]);
    made.repeats += row >= wanted.shape.clips - wanted.repeats ? 1 : 0;
  }

  if (made.clips.empty()) find_stand_in(step, delivery);
  const auto good = static_cast<std::int64_t>(made.clips.size());
  if (catalogue_.options.shapes == 0 && good < made.shape.clips) tighten(made);
  for (std::int64_t row = good; row < made.shape.clips; ++row, ++made.repeats) {
    made.clips.push_back(made.clips[row - good]);
    std::copy_n(row_of(made.shape, row - good), catalogue_.length_of(made.clips[row]),
                row_of(made.shape, row));
  }
  finish(delivery);
}

/// It depends only on the seed, the epoch and the clip. A stored state depends on these very
/// values.
std::int64_t Collator::offset_of(std::int64_t clip) const {
  const WordQuad words =
      philox(item_key(epoch_.seed, 0),
             {static_cast<std::uint32_t>(clip), ~0U, static_cast<std::uint32_t>(epoch_.number), 0});
  const std::int64_t choices = catalogue_.samples[clip] - catalogue_.length_of(clip) + 1;
  return (std::int64_t{words.x >> 1} << 32 | words.y) % choices;
}

float* Collator::row_of(const BatchShape& shape, std::int64_t row) const {
  return reinterpret_cast<float*>(memory_ + SlotLayout{shape}.audio_start()) + row * shape.samples;
}

void Collator::decode(std::int64_t clip, float* to) const {
  const AudioSource& source = catalogue_.sources[clip];
  const std::int64_t samples = catalogue_.samples[clip];
  const auto read = [&](std::int64_t first, std::int64_t count, float* into) {
    const AudioOptions options{catalogue_.options.sample_rate, catalogue_.options.peak};
    if (read_audio(source, options, first, {into, {count}}) != samples)
      fail<AudioError>("read_audio", source.path,
                       " has changed its length since the loader was made");
  };
  if (const float* whole =
          cache_.get(clip, samples, [&](float* into) { read(0, samples, into); })) {
    std::copy_n(whole + offset_of(clip), catalogue_.length_of(clip), to);
  } else {
    read(offset_of(clip), catalogue_.length_of(clip), to);
  }
}

bool Collator::try_decode(std::int64_t clip, float* to, Delivery& delivery) const {
  try {
    decode(clip, to);
    return true;
  } catch (const AudioError& error) {
    if (catalogue_.options.on_error == OnError::stop) fail("Loader", error.reason());
    delivery.skipped.push_back({clip, error.reason()});
    return false;
  }
}

/// Of a batch that has only this clip.
BatchShape Collator::shape_for(std::int64_t clip) const {
  const BatchShape own{1, catalogue_.length_of(clip), catalogue_.tokens_of(clip)};
  if (catalogue_.options.shapes == 0) return own;
  const std::vector<BatchShape> shapes = catalogue_.plan.shapes();
  return *std::find_if(shapes.rbegin(), shapes.rend(), [&](const BatchShape& shape) {
    return shape.samples >= own.samples && shape.tokens >= own.tokens;
  });
}

void Collator::find_stand_in(std::int64_t step, Delivery& delivery) const {
  constexpr std::size_t patience = 1000;
  PlannedBatch& made = delivery.planned;
  const std::size_t failed = delivery.skipped.size();
  const std::size_t clips = catalogue_.samples.size();
  // Each step starts somewhere else, so that no one clip is used far more than the others.
  const std::size_t start = Permutation(
      static_cast<std::int64_t>(clips), item_key(epoch_.seed, 0),
      {static_cast<std::uint32_t>(epoch_.number), ~0U})(step % static_cast<std::int64_t>(clips));
  for (std::size_t i = 0;
       i < clips && delivery.skipped.size() < failed + patience && !task_.is_cancelled(); ++i) {
    const auto clip = static_cast<std::int64_t>((start + i) % clips);
    if (catalogue_.samples[clip] == 0) continue;
    made.shape = shape_for(clip);
    if (!try_decode(clip, row_of(made.shape, 0), delivery)) continue;
    made.clips = {clip};
    made.repeats = 1;
    return;
  }
  fail("Loader", "no clip of a batch is good, and none can stand in. For one, ",
       delivery.skipped[0].reason);
}

/// Shrinks the shape to the clips that are left. Every row moves down in memory, or stays.
void Collator::tighten(PlannedBatch& planned) const {
  BatchShape shape{static_cast<std::int64_t>(planned.clips.size())};
  for (const std::int64_t clip : planned.clips) {
    shape.samples = std::max(shape.samples, catalogue_.length_of(clip));
    shape.tokens = std::max(shape.tokens, catalogue_.tokens_of(clip));
  }
  for (std::int64_t row = 0; row < shape.clips; ++row) {
    std::memmove(row_of(shape, row), row_of(planned.shape, row),
                 catalogue_.length_of(planned.clips[row]) * sizeof(float));
  }
  planned.shape = shape;
}

/// Writes all but the samples.
void Collator::finish(Delivery& delivery) const {
  const SlotLayout layout{delivery.planned.shape};
  const auto column = [&](SlotLayout::Column name) {
    return reinterpret_cast<std::int64_t*>(memory_ + layout.start_of(name));
  };
  std::memset(memory_, 0, layout.audio_start());
  delivery.lengths.clear();
  for (std::int64_t row = 0; row < layout.shape.clips; ++row) {
    const std::int64_t clip = delivery.planned.clips[row];
    const std::int64_t length = delivery.lengths.emplace_back(catalogue_.length_of(clip));
    std::fill_n(row_of(layout.shape, row) + length, layout.shape.samples - length, 0.0F);
    column(SlotLayout::lengths)[row] = length;
    column(SlotLayout::offsets)[row] = offset_of(clip);
    column(SlotLayout::speaker_ids)[row] = catalogue_.speaker_ids[clip];
    column(SlotLayout::token_lengths)[row] = catalogue_.tokens_of(clip);
    if (!catalogue_.tokens.empty())
      std::copy_n(catalogue_.tokens[clip].begin(), catalogue_.tokens_of(clip),
                  column(SlotLayout::tokens) + row * layout.shape.tokens);
  }
}

}  // namespace fasttts::detail
