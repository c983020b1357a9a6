// How a block's threads share out the [frames,rows] cells of a tile. A thread takes one frame, and
// every few rows of it.
#pragma once

#include "simt/simt.cuh"

namespace fasttts::detail {

/// Neighboring threads take neighboring rows, or neighboring frames. The host finds the
/// reciprocals, so that a thread need not divide.
struct CellShares {
  static constexpr int bits = 16;  ///< Enough for exact quotients of up to 256 threads

  int frames;
  int row_step;    ///< The threads that take one frame
  int per_frames;  ///< 2^bits / frames, rounded up
  int per_row_step;

  CellShares(int frame_count, int threads)
      : frames(frame_count),
        row_step(threads / frames),
        per_frames(ceil_div(1 << bits, frames)),
        per_row_step(ceil_div(1 << bits, row_step)) {}

  struct Share {
    int frame;  ///< Past the tile, for a thread that is left over
    int first_row;
  };

  FASTTTS_DEVICE Share own(bool along_rows) const {
    // These few instructions cost less than keeping their results in registers through the FFT.
    const int thread = simt::opaque(simt::thread_index());
    const int quotient = thread * (along_rows ? per_row_step : per_frames) >> bits;
    if (along_rows) return {quotient, thread - quotient * row_step};
    return {quotient < row_step ? thread - quotient * frames : frames, quotient};
  }
};

}  // namespace fasttts::detail
