#include "emulator/memory.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <map>
#include <stdexcept>
#include <string_view>

#include "emulator/fault.hpp"
#include "fasttts/core/detail/arithmetic.hpp"

namespace emulator {
namespace {

constexpr std::size_t range_bytes = std::size_t{1} << 40;
constexpr std::size_t largest_allocation = std::size_t{1} << 33;
constexpr std::size_t gap_bytes = std::size_t{1} << 20;
constexpr std::size_t first_offset = 4 * gap_bytes;

std::byte* range = nullptr;  // A gap, the shared window at its end, and then the allocations
std::size_t next_offset = first_offset;
struct sigaction earlier_handler;

std::map<const void*, Allocation>& allocations() {
  static auto* const all = new std::map<const void*, Allocation>;  // Outlives static Arrays.
  return *all;
}

std::map<const void*, Bytes>& pinned() {
  static auto* const all = new std::map<const void*, Bytes>;
  return *all;
}

bool within(const void* address, std::size_t bytes) {
  const std::size_t offset =
      reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(range);
  return range != nullptr && offset < bytes;
}

/// Explains the crash, and lets the access fault again under the earlier handler.
void explain_segfault(int signal, siginfo_t* info, void* /*context*/) {
  constexpr std::string_view text =
      "emulator: device memory was touched by the host, or by a kernel without simt::load\n";
  if (is_device_address(info->si_addr)) {
    [[maybe_unused]] const auto written = ::write(STDERR_FILENO, text.data(), text.size());
  }
  sigaction(signal, &earlier_handler, nullptr);
}

void reserve_range() {
  if (range != nullptr) return;
  void* memory =
      mmap(nullptr, range_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) throw std::runtime_error("emulator: cannot reserve device addresses");
  range = static_cast<std::byte*>(memory);

  struct sigaction handler {};
  handler.sa_sigaction = explain_segfault;
  handler.sa_flags = SA_SIGINFO | SA_ONSTACK;
  sigaction(SIGSEGV, &handler, &earlier_handler);
}

}  // namespace

void poison(std::byte* bytes, std::size_t count) {
  constexpr std::byte pattern[] = {std::byte{0xff}, std::byte{0x7f}};
  std::size_t done = std::min(count, sizeof pattern);
  if (done > 0) std::memcpy(bytes, pattern, done);
  for (; done < count; done *= 2) std::memcpy(bytes + done, bytes, std::min(done, count - done));
}

Bytes::Bytes(std::size_t size)
    : data_(static_cast<std::byte*>(::operator new(size, alignment))), size_(size) {
  poison(data(), size);
}

Allocation::Allocation(std::byte* start, std::size_t size, int owner)
    : address(start), device(owner), bytes(size), history(size) {}

bool is_device_address(const void* address) { return within(address, range_bytes); }
bool is_shared_address(const void* address) { return within(address, 3 * gap_bytes); }

std::byte* shared_window() {
  reserve_range();
  return range + gap_bytes;
}

void* allocate(std::size_t bytes, int device) {
  reserve_range();
  if (bytes > largest_allocation) return nullptr;
  const auto span_of = [](std::size_t size) {
    return static_cast<std::size_t>(fasttts::detail::round_up(size, 256)) + gap_bytes;
  };
  for (;;) {
    if (next_offset + span_of(bytes) > range_bytes) next_offset = first_offset;
    const auto live = allocations().lower_bound(range + next_offset);
    if (live == allocations().end() || live->first >= range + next_offset + span_of(bytes)) break;
    next_offset = live->second.address - range + span_of(live->second.bytes.size());
  }
  std::byte* address = range + next_offset;
  next_offset += span_of(bytes);
  allocations().try_emplace(address, address, bytes, device);
  return address;
}

bool release(const void* address) { return allocations().erase(address) == 1; }

void* allocate_pinned(std::size_t bytes) {
  Bytes made(bytes);
  std::byte* const address = made.data();
  pinned().emplace(address, std::move(made));
  return address;
}

bool release_pinned(const void* address) { return pinned().erase(address) == 1; }

bool is_pinned(const void* address) {
  const auto next = pinned().upper_bound(address);
  if (next == pinned().begin()) return false;
  const Bytes& bytes = std::prev(next)->second;
  return address < bytes.data() + bytes.size();
}

Allocation* find_allocation(const void* address, std::size_t bytes) {
  auto next = allocations().upper_bound(address);
  if (next == allocations().begin()) return nullptr;
  Allocation& allocation = (--next)->second;
  return allocation.contains(address, bytes) ? &allocation : nullptr;
}

std::byte* backing(const void* address, std::size_t bytes) {
  if (!is_device_address(address)) return static_cast<std::byte*>(const_cast<void*>(address));
  Allocation* allocation = find_allocation(address, bytes);
  if (allocation == nullptr)
    fault("a copy of ", bytes, " bytes is out of bounds, or of freed memory");
  return allocation->bytes.data() + allocation->offset_of(address);
}

}  // namespace emulator
