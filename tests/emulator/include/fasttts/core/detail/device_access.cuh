// Stands in for include/fasttts/core/detail/device_access.cuh.
#pragma once

#include <cstdint>

#include "emulator/thread.hpp"
#include "fasttts/core/detail/for_each.hpp"

namespace fasttts::detail {

inline std::int64_t thread_in_grid() {
  const emulator::Position& position = emulator::position();
  return std::int64_t{position.block} * position.threads + position.thread;
}

template <class T>
T read_element(Device /*space*/, const T* address) {
  T value;
  emulator::read(address, &value, sizeof(T), emulator::Site::here());
  return value;
}

template <class T>
void write_element(Device /*space*/, T* address, T value) {
  emulator::write(address, &value, sizeof(T), emulator::Site::here());
}

}  // namespace fasttts::detail
