// The few operations that are this model's own. Each is written for one index, and `for_each` runs
// it as a loop or as a kernel. `Memory` makes the accesses, so that the test emulator can see them.
#pragma once

#include <cmath>
#include <cstdint>
#include <fasttts/core.hpp>

#ifdef __CUDACC__
#define TRAINER_DEVICE __device__
#else
#define TRAINER_DEVICE
#endif

namespace trainer {

using fasttts::View;
using Index = std::int64_t;

inline constexpr Index mels = 80;

/// A token's Gaussian is its means, and then its log-deviations.
inline constexpr Index channels = 2 * mels;

/// A symbol's row of the table is its own Gaussian, and then its query, key and value.
inline constexpr Index row_size = 4 * channels;

/// Silence would otherwise drive a deviation to zero.
inline constexpr float lowest_log_std = -3;

template <class Space>
struct SetSeed {
  View<Index, 1, Space> seed;
  Index value;

  constexpr Index size() const { return 1; }

  template <class Memory>
  TRAINER_DEVICE void operator()(Index /*index*/, Memory memory) const {
    memory.set(seed.data(), value);
  }
};

template <class Space>
struct LookUp {
  View<const float, 2, Space> table;   ///< [symbols,row_size]
  View<const Index, 2, Space> tokens;  ///< [B,T], dense like every view here
  View<float, 3, Space> rows;          ///< [B,T,row_size]

  constexpr Index size() const { return rows.size(); }

  template <class Memory>
  TRAINER_DEVICE void operator()(Index index, Memory memory) const {
    const Index symbol = memory.get(tokens.data() + index / row_size);
    memory.set(rows.data() + index, memory.get(table.address(symbol, index % row_size)));
  }
};

/// Adds each token's own Gaussian to what it has gathered by attention.
template <class Space>
struct AddOwn {
  View<const float, 3, Space> rows;
  View<float, 3, Space> gaussians;  ///< [B,T,channels]

  constexpr Index size() const { return gaussians.size(); }

  template <class Memory>
  TRAINER_DEVICE void operator()(Index index, Memory memory) const {
    const Index channel = index % channels;
    const float sum = memory.get(gaussians.data() + index) +
                      memory.get(rows.data() + index / channels * row_size + channel);
    memory.set(gaussians.data() + index,
               channel >= mels && sum < lowest_log_std ? lowest_log_std : sum);
  }
};

/// The frames of the clips that were aligned. The others have no loss, so are not in its mean.
template <class Space>
struct CountFrames {
  View<const std::int32_t, 1, Space> frame_lengths;
  View<const fasttts::Status, 1, Space> status;
  View<float, 1, Space> total;

  constexpr Index size() const { return 1; }

  template <class Memory>
  TRAINER_DEVICE void operator()(Index /*index*/, Memory memory) const {
    Index sum = 0;
    for (Index item = 0; item < status.size(); ++item) {
      if (memory.get(status.data() + item) == fasttts::Status::ok)
        sum += memory.get(frame_lengths.data() + item);
    }
    memory.set(total.data(), static_cast<float>(sum));
  }
};

/// Finds a frame's negative log-likelihood per mel, and replaces its Gaussian by the gradient of
/// the mean of that over the aligned frames. A frame with no token has zeros.
template <class Space>
struct Likelihood {
  View<const float, 3, Space> mel;                  ///< [B,mels,F]
  View<const std::int32_t, 2, Space> frame_tokens;  ///< [B,F]
  View<float, 3, Space> expanded;                   ///< [B,channels,F]
  View<float, 2, Space> losses;                     ///< [B,F]
  View<const float, 1, Space> aligned_frames;

  constexpr Index size() const { return losses.size(); }

  template <class Memory>
  TRAINER_DEVICE void operator()(Index index, Memory memory) const {
    constexpr float half_log_two_pi = 0.91893853F;
    const Index item = index / losses.extent(1);
    const Index frame = index % losses.extent(1);
    const Index bands = memory.get(frame_tokens.data() + index) >= 0 ? mels : 0;
    const float scale = bands == 0 ? 0 : 1 / memory.get(aligned_frames.data());
    float sum = 0;
    for (Index band = 0; band < bands; ++band) {
      float* mean = expanded.address(item, band, frame);
      float* log_std = expanded.address(item, mels + band, frame);
      const float level = memory.get(log_std);
      const float precision = std::exp(-level);
      const float z = (memory.get(mel.address(item, band, frame)) - memory.get(mean)) * precision;
      sum += level + z * z / 2 + half_log_two_pi;
      memory.set(mean, -z * precision * scale / mels);
      const bool is_held = level <= lowest_log_std && z * z < 1;
      memory.set(log_std, is_held ? 0 : (1 - z * z) * scale / mels);
    }
    memory.set(losses.data() + index, sum / mels);
  }
};

/// Adds the rows' gradients to their symbols', in order. An index has one column of some symbols.
template <class Space>
struct SumBySymbol {
  static constexpr Index groups = std::is_same_v<Space, fasttts::Host> ? 1 : 16;

  View<const float, 3, Space> of_rows;
  View<const Index, 2, Space> tokens;
  View<float, 2, Space> of_table;

  constexpr Index size() const { return groups * row_size; }

  template <class Memory>
  TRAINER_DEVICE void operator()(Index index, Memory memory) const {
    const Index column = index % row_size;
    for (Index token = 0; token < tokens.size(); ++token) {
      const Index symbol = memory.get(tokens.data() + token);
      if (symbol % groups != index / row_size) continue;
      float* sum = of_table.address(symbol, column);
      memory.set(sum, memory.get(sum) + memory.get(of_rows.data() + token * row_size + column));
    }
  }
};

/// A step whose gradient is not finite changes nothing.
template <class Space>
struct Adam {
  static constexpr float first_decay = 0.9F;
  static constexpr float second_decay = 0.99F;

  View<const float, 1, Space> gradient;
  View<const float, 1, Space> non_finite;
  View<float, 2, Space> state;  ///< [3,size]: the parameters, and the two moments
  float rate;                   ///< With the corrections for the moments' bias

  constexpr Index size() const { return gradient.size(); }

  template <class Memory>
  TRAINER_DEVICE void operator()(Index index, Memory memory) const {
    if (memory.get(non_finite.data()) != 0) return;
    const auto blend = [&](int row, float decay, float value) {
      const float moment = decay * memory.get(state.address(row, index)) + (1 - decay) * value;
      memory.set(state.address(row, index), moment);
      return moment;
    };
    const float slope = memory.get(gradient.data() + index);
    const float first = blend(1, first_decay, slope);
    const float second = blend(2, second_decay, slope * slope);
    float* parameter = state.address(0, index);
    memory.set(parameter, memory.get(parameter) - rate * first / (std::sqrt(second) + 1e-9F));
  }
};

struct HostMemory {
  template <class T>
  T get(const T* address) const {
    return *address;
  }

  template <class T>
  void set(T* address, T value) const {
    *address = value;
  }
};

template <class Operation>
void for_each(fasttts::Cpu /*where*/, const Operation& operation) {
  for (Index index = 0; index < operation.size(); ++index) operation(index, HostMemory{});
}

/// These are in kernels.cu.
template <class Operation>
void for_each(fasttts::Cuda where, const Operation& operation);
void choose_gpu(int index);

}  // namespace trainer
