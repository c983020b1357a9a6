// A kernel's loads, stores and asynchronous copies, each one checked.
#include <cstring>

#include "emulator/emulator.hpp"
#include "emulator/fault.hpp"
#include "emulator/grid.hpp"

namespace emulator {
namespace {

Allocation& owner_of(Grid& grid, const void* address, int bytes, Site site) {
  if (grid.shared.contains(address, bytes)) return grid.shared;
  if (grid.last_used != nullptr && grid.last_used->contains(address, bytes)) return *grid.last_used;

  if (!is_device_address(address)) fault(site.text(), ": access through a host pointer");
  if (is_shared_address(address)) {
    fault(site.text(), ": access out of bounds, in ", grid.shared.bytes.size(), " shared bytes");
  }
  Allocation* allocation = find_allocation(address, bytes);
  if (allocation == nullptr) fault(site.text(), ": access out of bounds, or to freed memory");
  if (allocation->device != grid.device) fault(site.text(), ": access to another device's memory");
  grid.last_used = allocation;
  return *allocation;
}

/// The bytes behind an access that has passed every check.
std::byte* checked(const void* address, int bytes, bool is_write, Site site) {
  Grid& grid = running_grid();
  if ((reinterpret_cast<std::uintptr_t>(address) & (bytes - 1)) != 0) {
    fault(site.text(), ": misaligned ", bytes, "-byte access");
  }
  Allocation& owner = owner_of(grid, address, bytes, site);
  const std::size_t offset = owner.offset_of(address);
  const Access access = grid.clock.stamp(grid.position.thread);
  if (const Access* other = owner.history.record(grid.clock, access, is_write, offset, bytes)) {
    const std::string who = grid.clock.in_other_block(*other) ? "another block"
                            : other->thread == Access::several
                                ? "other threads"
                                : "thread " + std::to_string(other->thread);
    fault(site.text(), ": this ", is_write ? "write" : "read", " is in a race with ", who);
  }
  return owner.bytes.data() + offset;
}

void count(const void* address, int bytes, Site site, bool takes_part = true) {
  Grid& grid = running_grid();
  if (grid.traffic)
    grid.traffic->record(site, address, bytes, grid.position.thread % 32, takes_part);
}

}  // namespace

std::byte* shared_memory() { return running_grid().shared.address; }

void read(const void* address, void* value, int bytes, Site site) {
  std::memcpy(value, checked(address, bytes, false, site), bytes);
  count(address, bytes, site);
}

void write(void* address, const void* value, int bytes, Site site) {
  std::memcpy(checked(address, bytes, true, site), value, bytes);
  count(address, bytes, site);
}

void sit_out(const void* address, int bytes, Site site) { count(address, bytes, site, false); }

void start_copy(void* shared, const void* global, int bytes, Site site) {
  if (!is_shared_address(shared) || is_shared_address(global)) {
    fault(site.text(), ": an asynchronous copy must go from global to shared memory");
  }
  PendingCopy copy{shared, {}, bytes, site};
  if (global != nullptr) read(global, copy.value.data(), bytes, site);
  if (model().architecture < 80) return write(shared, copy.value.data(), bytes, site);

  // On a GPU it may land at any time, so it counts as a write both now and at the wait.
  poison(checked(shared, bytes, true, site), bytes);
  count(shared, bytes, site);
  running_grid().copies[position().thread].push_back(copy);
}

void land_copies() {
  auto& copies = running_grid().copies[position().thread];
  for (const PendingCopy& copy : copies) {
    std::memcpy(checked(copy.to, copy.bytes, true, copy.site), copy.value.data(), copy.bytes);
  }
  copies.clear();
}

}  // namespace emulator
