#include "emulator/races.hpp"

namespace emulator {
namespace {

/// One record that a later write must follow if it is to follow both reads.
Access merge_reads(const Clock& clock, Access earlier, Access later) {
  if (clock.happens_before(earlier, later)) return later;
  if (clock.in_other_block(earlier)) return earlier;
  return {later.time, earlier.warp == later.warp ? later.warp : Access::several, Access::several};
}

}  // namespace

void History::reset() {
  for (auto& page : pages_) page = std::make_unique<Page>();
}

const Access* History::record(const Clock& clock, Access access, bool is_write, std::size_t offset,
                              int bytes) {
  auto& page = pages_[offset / page_bytes];
  if (page == nullptr) {
    if (!is_write) return nullptr;
    page = std::make_unique<Page>();
  }
  Cell* cell = page->data() + offset % page_bytes / 2;
  for (const Cell* end = cell + bytes / 2; cell != end; ++cell) {
    if (!clock.happens_before(cell->write, access)) return &cell->write;
    if (is_write) {
      if (!clock.happens_before(cell->read, access)) return &cell->read;
      cell->write = access;
    } else {
      cell->read = merge_reads(clock, cell->read, access);
    }
  }
  return nullptr;
}

}  // namespace emulator
