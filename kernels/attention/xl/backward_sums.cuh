// The last backward kernel. It adds up the partial gradients of the table and of the biases, in a
// fixed order, with a thread for each element.
#pragma once

#include "attention/xl/job.cuh"

namespace fasttts::detail::attention {

class XlBackwardSums {
 public:
  static constexpr int max_threads = 256;
  static constexpr int min_blocks = 1;

  /// `to` [H,rows,d] is the sum of `partials` over its first axis. It may be absent.
  void add(DeviceView<const float, 4> partials, const RealOutput<3, Device>& to) {
    if (to.data() == nullptr) return;
    parts_[count_++] = {partials, to, blocks_};
    blocks_ += ceil_div(to.extent(0) * to.extent(1) * to.extent(2), max_threads);
  }

  constexpr std::int64_t blocks() const { return blocks_; }

  FASTTTS_DEVICE void operator()() const {
    int index = count_ - 1;
    while (simt::block_index() < parts_[index].first_block) --index;
    const Part& part = parts_[index];
    const std::int64_t element =
        (simt::block_index() - part.first_block) * max_threads + simt::thread_index();
    const std::int64_t channel = element % part.to.extent(2);
    const std::int64_t row = element / part.to.extent(2) % part.to.extent(1);
    const std::int64_t head = element / part.to.extent(2) / part.to.extent(1);
    if (head >= part.to.extent(0)) return;

    float sum = 0;
    for (std::int64_t i = 0; i < part.partials.extent(0); ++i)
      sum += simt::load(part.partials.address(i, head, row, channel));
    part.to.visit([&](auto typed) {
      using Element = std::remove_pointer_t<decltype(typed.data())>;
      simt::store(typed.address(head, row, channel), simt::from_float<Element>(sum));
    });
  }

 private:
  struct Part {
    DeviceView<const float, 4> partials;
    RealOutput<3, Device> to;
    std::int64_t first_block;
  };

  Part parts_[3]{};
  int count_ = 0;
  std::int64_t blocks_ = 0;
};

}  // namespace fasttts::detail::attention
