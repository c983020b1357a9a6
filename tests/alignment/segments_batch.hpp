#pragma once

#include <vector>

#include "support/call.hpp"
#include "support/matrices.hpp"

namespace test {

struct Window {
  std::int64_t offset;
  std::int64_t length;
  fasttts::Status status = fasttts::Status::ok;
};

/// Slices `size` frames from [windows, channels, frames], and sends a gradient back.
template <class Real>
void check_segments(const std::vector<Window>& windows, int channels, int frames, int size,
                    Layout layout, Layout other, const Watcher& watch = unwatched) {
  const auto batch = static_cast<int>(windows.size());
  Tensor<Real, 3> values({batch, channels, frames}, layout);
  Tensor<Real, 3> gradient({batch, channels, size}, other);
  Tensor<Real, 3> segments(gradient.shape(), other);
  Tensor<Real, 3> values_gradient(values.shape(), layout);
  Tensor<std::int64_t, 1> offsets({batch}, other);
  Tensor<std::int64_t, 1> lengths({batch}, other);
  Tensor<fasttts::Status, 1> status({batch}, other);
  Random random(0);
  const auto taken = [&](const Window& window) {
    return window.status == fasttts::Status::ok ? std::min<std::int64_t>(size, window.length) : 0;
  };
  for (int item = 0; item < batch; ++item) {
    offsets(item) = windows[item].offset;
    lengths(item) = windows[item].length;
    fill_corner(values, item, channels, std::min<std::int64_t>(lengths(item), frames),
                [&] { return random.real(-1, 1); });
    fill_corner(gradient, item, channels, taken(windows[item]), [&] { return random.real(-1, 1); });
  }

  Call call(values, gradient, segments, values_gradient, offsets, lengths, status);
  call.run(watch, 0, [&](auto /*workspace*/) {
    fasttts::slice_segments(where(), call[values], call[offsets], call[lengths], call[segments],
                            call[status]);
    fasttts::slice_segments_backward(where(), call[gradient], call[offsets], call[lengths],
                                     call[values_gradient]);
  });

  for (int item = 0; item < batch; ++item) {
    CAPTURE(item);
    CHECK(status(item) == windows[item].status);
    const std::int64_t count = taken(windows[item]);
    const std::int64_t end = count > 0 ? offsets(item) + count : 0;
    expect_corner(segments, item, matrix_of(values, item, channels, end).rightCols(count));
    MatrixXd scattered = MatrixXd::Zero(channels, end);
    scattered.rightCols(count) = matrix_of(gradient, item, channels, count);
    expect_corner(values_gradient, item, scattered);
  }
}

}  // namespace test
