// Brings the samples of a run of frames into shared memory, reflected and as floats.
#pragma once

#include <cstdint>
#include <type_traits>

#include "fasttts/spectrogram/mel.hpp"
#include "simt/simt.cuh"

namespace fasttts::detail {

/// Audio whose sample type is a run-time value. Only staging cares, so one kernel serves them all.
class AnyAudio {
 public:
  template <class Sample>
  explicit AnyAudio(DeviceView<const Sample, 2> audio)
      : data_(audio.data()),
        shape_(audio.shape()),
        strides_(audio.strides()),
        type_(std::is_same_v<Sample, float>      ? Type::float32
              : std::is_same_v<Sample, Float16>  ? Type::float16
              : std::is_same_v<Sample, BFloat16> ? Type::bfloat16
                                                 : Type::int16) {}

  constexpr std::int64_t capacity() const { return shape_[1]; }

  /// Starts to copy positions [start, start + count) of a reflected clip. The whole block calls it,
  /// and has the samples after `wait_for_copies` and a barrier.
  FASTTTS_DEVICE void stage(std::int64_t item, Clip clip, int start, int count, float* to) const {
    switch (type_) {
      case Type::float32: return stage_row(row<float>(item), clip, start, count, to);
      case Type::float16: return stage_row(row<Float16>(item), clip, start, count, to);
      case Type::bfloat16: return stage_row(row<BFloat16>(item), clip, start, count, to);
      case Type::int16: return stage_row(row<std::int16_t>(item), clip, start, count, to);
    }
  }

 private:
  enum class Type { float32, float16, bfloat16, int16 };

  template <class Sample>
  FASTTTS_DEVICE DeviceView<const Sample, 1> row(std::int64_t item) const {
    return DeviceView<const Sample, 2>(static_cast<const Sample*>(data_), shape_, strides_)[item];
  }

  template <class Sample>
  static FASTTTS_DEVICE void stage_row(DeviceView<const Sample, 1> samples, Clip clip, int start,
                                       int count, float* to) {
    // The part inside the clip is a straight copy.
    const int begin = simt::min(simt::max(-start, 0), count);
    const int end = simt::max(simt::min(clip.samples - start, count), begin);
    const Sample* from = samples.address(start + begin);
    if (samples.stride(0) == 1) {  // The constant saves a 64-bit product for each sample.
      copy_run(from, 1, end - begin, to + begin);
    } else {
      copy_run(from, samples.stride(0), end - begin, to + begin);
    }

    for (int n = simt::thread_index(); n < count - (end - begin); n += simt::block_size()) {
      const int i = n < begin ? n : n + (end - begin);
      simt::store(to + i, widen(simt::load(samples.address(clip.reflect(start + i)))));
    }
  }

  template <class Sample>
  static FASTTTS_DEVICE void copy_run(const Sample* from, std::int64_t stride, int count,
                                      float* to) {
    // Starting a little early puts each warp's request on whole sectors, wherever the row begins.
    const auto skew =
        static_cast<int>(reinterpret_cast<std::uintptr_t>(from) % 32 / sizeof(Sample));
    const int threads = simt::block_size();
    const auto wanted = [count](int i) {
      return static_cast<unsigned>(i) < static_cast<unsigned>(count);
    };
    constexpr int in_flight = 8;
    for (int first = simt::thread_index() - skew; first < count; first += in_flight * threads) {
      [[maybe_unused]] Sample held[in_flight] = {};
      FASTTTS_UNROLL
      for (int n = 0, i = first; n < in_flight; ++n, i += threads) {
        if constexpr (std::is_same_v<Sample, float>) {
          if (wanted(i)) simt::copy_async(to + i, from + i * stride);
        } else {
          if (wanted(i)) held[n] = simt::load(from + i * stride);
        }
      }
      if constexpr (!std::is_same_v<Sample, float>) {
        FASTTTS_UNROLL
        for (int n = 0, i = first; n < in_flight; ++n, i += threads) {
          if (wanted(i)) simt::store(to + i, widen(held[n]));
        }
      }
    }
  }

  template <class Sample>
  static FASTTTS_DEVICE float widen(Sample sample) {
    return simt::to_float(sample) * sample_scale<Sample>;
  }

  const void* data_;
  Shape<2> shape_;
  Shape<2> strides_;
  Type type_;
};

}  // namespace fasttts::detail
