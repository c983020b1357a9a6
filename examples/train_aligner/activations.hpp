// One step's arrays, cut from memory that is allocated once.
#pragma once

#include <fasttts/attention.hpp>

#include "train_aligner/operations.hpp"

namespace trainer {

inline constexpr Index heads = 2;

template <class Space>
class Activations {
  std::byte* memory_;
  Index bytes_ = 0;

 public:
  View<float, 3, Space> mel;  ///< [B,mels,F]
  View<std::int32_t, 1, Space> frame_lengths;
  View<float, 3, Space> rows;  ///< [B,T,row_size]
  View<float, 3, Space> grad_rows;
  View<float, 3, Space> gaussians;  ///< [B,T,channels]
  View<float, 1, Space> saved;
  View<float, 3, Space> prior;  ///< [B,F,T]
  View<std::int32_t, 2, Space> durations;
  View<std::int32_t, 2, Space> frame_tokens;
  View<fasttts::Status, 1, Space> status;
  View<float, 3, Space> expanded;  ///< [B,channels,F]
  View<float, 2, Space> losses;    ///< [B,F]

  /// With no memory it only measures.
  Activations(std::byte* memory, Index batch, Index frames, Index tokens) : memory_(memory) {
    take(mel, {batch, mels, frames});
    take(frame_lengths, {batch});
    take(rows, {batch, tokens, row_size});
    take(grad_rows, rows.shape());
    take(gaussians, {batch, tokens, channels});
    take(saved, {fasttts::attention_saved_size({batch, heads, tokens, channels / heads})});
    take(prior, {batch, frames, tokens});
    take(durations, {batch, tokens});
    take(frame_tokens, {batch, frames});
    take(status, {batch});
    take(expanded, {batch, channels, frames});
    take(losses, {batch, frames});
  }

  Index bytes() const { return bytes_; }

 private:
  template <class T, int Rank>
  void take(View<T, Rank, Space>& view, const std::array<Index, std::size_t{Rank}>& shape) {
    view = {memory_ == nullptr ? nullptr : reinterpret_cast<T*>(memory_ + bytes_), shape};
    bytes_ += (view.size() * static_cast<Index>(sizeof(T)) + 255) / 256 * 256;
  }
};

/// The `index`th run of `channels` in [B,T,columns], as [B,channels,T].
template <class Space>
View<float, 3, Space> part_of(View<float, 3, Space> rows, Index index) {
  return rows.sliced(2, index * channels, (index + 1) * channels).transposed(1, 2);
}

/// The same, as [B,heads,T,d].
template <class Space>
View<float, 4, Space> heads_of(View<float, 3, Space> rows, Index index) {
  return fasttts::split_heads(part_of(rows, index), heads);
}

}  // namespace trainer
