#pragma once

#include <fasttts/core.hpp>
#include <string>

namespace example {

/// A float32 matrix, whose rows are contiguous, as a file of NumPy's format, version 1.0.
inline std::string npy_file(fasttts::HostView<const float, 2> matrix) {
  static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);
  constexpr int header_bytes = 118;  // With the ten before it, the data start on a multiple of 64.
  std::string header = "{'descr': '<f4', 'fortran_order': False, 'shape': (" +
                       std::to_string(matrix.extent(0)) + ", " + std::to_string(matrix.extent(1)) +
                       "), }";
  header.resize(header_bytes - 1, ' ');
  std::string file =
      std::string("\x93NUMPY\x01") + '\0' + static_cast<char>(header_bytes) + '\0' + header + '\n';
  for (std::int64_t row = 0; row < matrix.extent(0); ++row) {
    file.append(reinterpret_cast<const char*>(matrix.address(row, 0)),
                matrix.extent(1) * sizeof(float));
  }
  return file;
}

}  // namespace example
