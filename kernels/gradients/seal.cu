#include "gradients/seal.hpp"

#include "simt/launch.cuh"

namespace fasttts::detail {

FASTTTS_DEVICE float bit_of(std::uint32_t signature) {
  return static_cast<float>((signature | 1U) >> simt::lane_index() & 1U);
}

struct WriteSeal {
  static constexpr int max_threads = seal_size;
  static constexpr int min_blocks = 1;

  float* seal;
  std::uint32_t signature;

  FASTTTS_DEVICE void operator()() const {
    simt::store(seal + simt::lane_index(), bit_of(signature));
  }
};

/// One block is enough, since it writes only once the run is lost.
struct CheckSeal {
  static constexpr int max_threads = 256;
  static constexpr int min_blocks = 1;

  const float* seal;
  std::uint32_t signature;
  float ranks;
  RealOutput<1, Device> values;
  SealRecord* record;

  FASTTTS_DEVICE void operator()() const {
    const bool differs = simt::load(seal + simt::lane_index()) != ranks * bit_of(signature);
    const bool is_broken = simt::sync_block_any(differs || simt::load(&record->is_broken) != 0);
    if (simt::thread_index() == 0) {
      simt::store(&record->is_broken, is_broken ? 1 : 0);
      simt::store(&record->calls, simt::load(&record->calls) + 1);
    }
    if (!is_broken) return;
    values.visit([](auto typed) {
      using T = std::remove_pointer_t<decltype(typed.data())>;
      for (std::int64_t i = simt::thread_index(); i < typed.size(); i += max_threads)
        simt::store(typed.data() + i, simt::from_float<T>(NAN));
    });
  }
};

void write_seal(Cuda where, float* seal, std::uint32_t signature) {
  simt::launch("Communicator", where, {1, seal_size}, WriteSeal{seal, signature});
}

void check_seal(Cuda where, const float* seal, std::uint32_t signature, int ranks,
                const RealOutput<1, Device>& values, SealRecord* record) {
  simt::launch("Communicator", where, {1, CheckSeal::max_threads},
               CheckSeal{seal, signature, static_cast<float>(ranks), values, record});
}

}  // namespace fasttts::detail
