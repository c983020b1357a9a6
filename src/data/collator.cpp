#include "data/collator.hpp"

#include <cstring>

#include "data/audio_file.hpp"

namespace fasttts::detail {

void Collator::fill(std::int64_t step, Delivery& delivery) const {
  const PlannedBatch wanted = catalog_.plan.batch(epoch_, step, catalog_.options.rank);
  PlannedBatch& made = delivery.planned = {{}, wanted.shape, 0};
  delivery.skipped.clear();
  for (std::int64_t row = 0; row < wanted.shape.clips; ++row) {
    if (task_.is_cancelled()) return;
    const auto next = static_cast<std::int64_t>(made.clips.size());
    if (!try_decode(wanted.clips[row], row_of(made.shape, next), delivery)) continue;
    made.clips.push_back(wanted.clips[row]);
    made.repeats += row >= wanted.shape.clips - wanted.repeats ? 1 : 0;
  }

  if (made.clips.empty()) find_substitute(step, delivery);
  const auto good = static_cast<std::int64_t>(made.clips.size());
  if (catalog_.options.shapes == 0 && good < made.shape.clips) shrink_shape(made);
  for (std::int64_t row = good; row < made.shape.clips; ++row, ++made.repeats) {
    made.clips.push_back(made.clips[row - good]);
    std::copy_n(row_of(made.shape, row - good), catalog_.length_of(made.clips[row]),
                row_of(made.shape, row));
  }
  finish(delivery);
}

/// A crop's offset depends only on the seed, the epoch and the clip. Stored loader states rely on
/// these exact values.
std::int64_t Collator::offset_of(std::int64_t clip) const {
  const WordQuad words =
      philox(item_key(epoch_.seed, 0),
             {static_cast<std::uint32_t>(clip), ~0U, static_cast<std::uint32_t>(epoch_.number), 0});
  const std::int64_t choices = catalog_.samples[clip] - catalog_.length_of(clip) + 1;
  return (std::int64_t{words.x >> 1} << 32 | words.y) % choices;
}

float* Collator::row_of(const BatchShape& shape, std::int64_t row) const {
  return reinterpret_cast<float*>(memory_ + SlotLayout{shape}.audio_start()) + row * shape.samples;
}

void Collator::decode(std::int64_t clip, float* to) const {
  const AudioSource& source = catalog_.sources[clip];
  const std::int64_t samples = catalog_.samples[clip];
  const auto read = [&](std::int64_t first, std::int64_t count, float* into) {
    const AudioOptions options{catalog_.options.sample_rate, catalog_.options.peak};
    const Catalog::Trimmed trimming = catalog_.trimming_of(clip);
    if (read_audio(source, options, trimming.first + first, {into, {count}}) != trimming.whole)
      fail<AudioError>("read_audio", source.path,
                       " has changed its length since the loader was made");
  };
  if (const float* whole =
          cache_.get(clip, samples, [&](float* into) { read(0, samples, into); })) {
    std::copy_n(whole + offset_of(clip), catalog_.length_of(clip), to);
  } else {
    read(offset_of(clip), catalog_.length_of(clip), to);
  }
}

bool Collator::try_decode(std::int64_t clip, float* to, Delivery& delivery) const {
  try {
    decode(clip, to);
    return true;
  } catch (const AudioError& error) {
    if (catalog_.options.on_error == OnError::stop) fail("Loader", error.reason());
    delivery.skipped.push_back({clip, error.reason()});
    return false;
  }
}

/// The shape of a batch that has only this clip.
BatchShape Collator::shape_for(std::int64_t clip) const {
  const BatchShape own{1, catalog_.length_of(clip), catalog_.tokens_of(clip)};
  if (catalog_.options.shapes == 0) return own;
  const std::vector<BatchShape> shapes = catalog_.plan.shapes();
  return *std::find_if(shapes.rbegin(), shapes.rend(), [&](const BatchShape& shape) {
    return shape.samples >= own.samples && shape.tokens >= own.tokens;
  });
}

void Collator::find_substitute(std::int64_t step, Delivery& delivery) const {
  constexpr std::size_t max_failures = 1000;
  PlannedBatch& made = delivery.planned;
  const std::size_t failed = delivery.skipped.size();
  const std::size_t clips = catalog_.samples.size();
  // Each step starts somewhere else, so that no one clip is used far more than the others.
  const std::size_t start = Permutation(
      static_cast<std::int64_t>(clips), item_key(epoch_.seed, 0),
      {static_cast<std::uint32_t>(epoch_.number), ~0U})(step % static_cast<std::int64_t>(clips));
  for (std::size_t i = 0;
       i < clips && delivery.skipped.size() < failed + max_failures && !task_.is_cancelled(); ++i) {
    const auto clip = static_cast<std::int64_t>((start + i) % clips);
    if (catalog_.samples[clip] == 0) continue;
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
void Collator::shrink_shape(PlannedBatch& planned) const {
  BatchShape shape{static_cast<std::int64_t>(planned.clips.size())};
  for (const std::int64_t clip : planned.clips) {
    shape.samples = std::max(shape.samples, catalog_.length_of(clip));
    shape.tokens = std::max(shape.tokens, catalog_.tokens_of(clip));
  }
  for (std::int64_t row = 0; row < shape.clips; ++row) {
    std::memmove(row_of(shape, row), row_of(planned.shape, row),
                 catalog_.length_of(planned.clips[row]) * sizeof(float));
  }
  planned.shape = shape;
}

/// Writes the lengths, offsets, speakers and tokens, and zeroes the padding.
void Collator::finish(Delivery& delivery) const {
  const SlotLayout layout{delivery.planned.shape};
  const auto column = [&](SlotLayout::Column name) {
    return reinterpret_cast<std::int64_t*>(memory_ + layout.start_of(name));
  };
  std::memset(memory_, 0, layout.audio_start());
  delivery.lengths.clear();
  for (std::int64_t row = 0; row < layout.shape.clips; ++row) {
    const std::int64_t clip = delivery.planned.clips[row];
    const std::int64_t length = delivery.lengths.emplace_back(catalog_.length_of(clip));
    std::fill_n(row_of(layout.shape, row) + length, layout.shape.samples - length, 0.0F);
    column(SlotLayout::lengths)[row] = length;
    column(SlotLayout::offsets)[row] = catalog_.trimming_of(clip).first + offset_of(clip);
    column(SlotLayout::speaker_ids)[row] = catalog_.speaker_ids[clip];
    column(SlotLayout::token_lengths)[row] = catalog_.tokens_of(clip);
    if (!catalog_.tokens.empty())
      std::copy_n(catalog_.tokens[clip].begin(), catalog_.tokens_of(clip),
                  column(SlotLayout::tokens) + row * layout.shape.tokens);
  }
}

}  // namespace fasttts::detail
