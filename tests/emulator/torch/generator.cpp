#include "emulator/torch/generator.hpp"

#include <ATen/EmptyTensor.h>

#include <array>
#include <cstring>
#include <random>
#include <utility>

#include "emulator/host.hpp"
#include "emulator/streams.hpp"
#include "emulator/torch/device.hpp"

namespace emulator::pytorch {
namespace {

class DeviceGenerator final : public c10::GeneratorImpl {
 public:
  explicit DeviceGenerator(c10::DeviceIndex device)
      : GeneratorImpl({c10::kCUDA, device}, c10::DispatchKeySet(c10::DispatchKey::CUDA)) {}

  void set_current_seed(std::uint64_t seed) override { state_ = {seed, 0}; }
  std::uint64_t current_seed() const override { return state_.seed; }
  void set_offset(std::uint64_t offset) override { state_.offset = offset; }
  std::uint64_t get_offset() const override { return state_.offset; }

  std::uint64_t seed() override {
    set_current_seed(c10::detail::getNonDeterministicRandom(true));
    return state_.seed;
  }

  void set_state(const c10::TensorImpl& state) override {
    at::detail::check_rng_state(state);
    TORCH_CHECK(state.numel() == sizeof state_, "RNG state is wrong size");
    std::memcpy(&state_, state.data(), sizeof state_);
  }

  c10::intrusive_ptr<c10::TensorImpl> get_state() const override {
    const at::TensorBase state = at::detail::empty_cpu({sizeof state_}, c10::kByte);
    std::memcpy(state.mutable_data_ptr(), &state_, sizeof state_);
    return state.getIntrusivePtr();
  }

 private:
  GeneratorImpl* clone_impl() const override {
    auto* const copy = new DeviceGenerator(device().index());
    copy->state_ = state_;
    return copy;
  }

  struct {
    std::uint64_t seed;
    std::uint64_t offset;
  } state_{c10::default_rng_seed_val, 0};
};

std::uint64_t next_seed(at::Generator generator) {
  const std::lock_guard lock(generator.mutex());
  const std::uint64_t seed = generator.current_seed();
  const std::uint64_t offset = generator.get_offset();
  generator.set_offset(offset + 4);
  std::seed_seq words{seed, seed >> 32, offset, offset >> 32};
  return std::mt19937_64(words)();
}

std::vector<Draw> captured_draws;

}  // namespace

at::Generator new_generator(c10::DeviceIndex device) {
  return at::make_generator<DeviceGenerator>(device);
}

const at::Generator& default_generator(c10::DeviceIndex device) {
  static const auto* const all =
      new std::array<at::Generator, device_count>{new_generator(0), new_generator(1)};
  return all->at(device);
}

void Draw::renew(c10::Stream stream) const {
  submit(handle_of(stream), [to = seed, value = next_seed(generator)] { *to = value; });
}

std::shared_ptr<const std::uint64_t> draw(const at::Generator& generator, c10::Stream stream) {
  TORCH_CHECK(generator.device().is_cuda(),
              "Expected a 'cuda' device type for generator but found '", generator.device().type(),
              "'");
  if (!is_capturing(stream)) return std::make_shared<std::uint64_t>(next_seed(generator));
  const auto lock = runtime_lock();
  return captured_draws.emplace_back(Draw{generator, std::make_shared<std::uint64_t>()}).seed;
}

std::vector<Draw> take_captured_draws() {
  const auto lock = runtime_lock();
  return std::exchange(captured_draws, {});
}

}  // namespace emulator::pytorch
