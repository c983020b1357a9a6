#include "emulator/traffic.hpp"

#include <algorithm>

#include "emulator/memory.hpp"

namespace emulator {
namespace {

/// Moves the distinct, non-zero values of `address / unit` to the front, and returns their end.
template <class Iterator>
Iterator distinct_units(Iterator begin, Iterator end, std::uintptr_t unit) {
  end = std::remove(begin, end, 0);
  std::for_each(begin, end, [unit](std::uintptr_t& address) { address /= unit; });
  std::sort(begin, end);
  return std::unique(begin, end);
}

}  // namespace

std::int64_t LaunchReport::conflicts_in(const std::string& place) const {
  std::int64_t total = 0;
  for (const auto& [site, count] : bank_conflicts) {
    if (site.find(place) != std::string::npos) total += count;
  }
  return total;
}

void Traffic::record(Site site, const void* address, int bytes, int lane, bool takes_part) {
  const bool shared = is_shared_address(address);
  auto found = std::find_if(instructions_.begin(), instructions_.end(), [&](const auto& known) {
    return known.site == site && known.shared == shared && known.bytes == bytes;
  });
  if (found == instructions_.end()) found = instructions_.insert(found, {site, shared, bytes});
  const std::size_t execution = found->executions[lane]++;
  if (execution == found->requests.size()) found->requests.emplace_back();
  if (takes_part) found->requests[execution][lane] = reinterpret_cast<std::uintptr_t>(address);
}

void Traffic::flush() {
  for (const Instruction& instruction : instructions_) {
    for (const Request& request : instruction.requests) {
      if (!instruction.shared) {
        report_.sectors += sectors(request);
      } else if (const int extra = conflicts(request, instruction.bytes); extra > 0) {
        report_.bank_conflicts[instruction.site.text()] += extra;
      }
    }
  }
  instructions_.clear();
}

/// Accesses are aligned and at most 16 bytes, so none straddles a sector.
int Traffic::sectors(Request request) {
  return static_cast<int>(distinct_units(request.begin(), request.end(), 32) - request.begin());
}

/// Shared memory serves 128 bytes a pass: a whole warp of 4-byte accesses, half a warp of 8-byte
/// ones, or a quarter of 16-byte ones. Lanes that want the same address share it.
int Traffic::conflicts(const Request& request, int bytes) {
  const int unit = std::max(bytes, 4);
  const int lanes = 128 / unit;
  Request units = request;
  int extra = 0;
  for (auto* first = units.begin(); first != units.end(); first += lanes) {
    std::array<int, 32> passes{};
    std::for_each(first, distinct_units(first, first + lanes, unit),
                  [&](std::uintptr_t index) { ++passes[index % lanes]; });
    extra += std::max(0, *std::max_element(passes.begin(), passes.end()) - 1);
  }
  return extra;
}

}  // namespace emulator
