#include "gradients/checksum.hpp"

#include "simt/launch.cuh"

namespace fasttts::detail {

FASTTTS_DEVICE float bit_of(std::uint32_t signature) {
  return static_cast<float>((signature | 1U) >> simt::lane_index() & 1U);
}

struct WriteChecksum {
  static constexpr int max_threads = checksum_size;
  static constexpr int min_blocks = 1;

  float* checksum;
  std::uint32_t signature;

  FASTTTS_DEVICE void operator()() const {
    simt::store(checksum + simt::lane_index(), bit_of(signature));
  }
};

/// One block is enough, since it overwrites the values only after a failure.
struct VerifyChecksum {
  static constexpr int max_threads = 256;
  static constexpr int min_blocks = 1;

  const float* checksum;
  std::uint32_t signature;
  float ranks;
  RealOutput<1, Device> values;
  ChecksumRecord* record;

  FASTTTS_DEVICE void operator()() const {
    const bool differs = simt::load(checksum + simt::lane_index()) != ranks * bit_of(signature);
    const bool has_failed = simt::sync_block_any(differs || simt::load(&record->has_failed) != 0);
    if (simt::thread_index() == 0) {
      simt::store(&record->has_failed, has_failed ? 1 : 0);
      simt::store(&record->calls, simt::load(&record->calls) + 1);
    }
    if (!has_failed) return;
    values.visit([](auto typed) {
      using T = std::remove_pointer_t<decltype(typed.data())>;
      for (std::int64_t i = simt::thread_index(); i < typed.size(); i += max_threads)
        simt::store(typed.data() + i, simt::from_float<T>(NAN));
    });
  }
};

void write_checksum(Cuda where, float* checksum, std::uint32_t signature) {
  simt::launch("Communicator", where, {1, checksum_size}, WriteChecksum{checksum, signature});
}

void verify_checksum(Cuda where, const float* checksum, std::uint32_t signature, int ranks,
                     const RealOutput<1, Device>& values, ChecksumRecord* record) {
  simt::launch("Communicator", where, {1, VerifyChecksum::max_threads},
               VerifyChecksum{checksum, signature, static_cast<float>(ranks), values, record});
}

}  // namespace fasttts::detail
