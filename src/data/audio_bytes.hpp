// The bytes of an open audio file.
#pragma once

#include <sndfile.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <string>

namespace fasttts::detail {

/// libsndfile reads a file through this, as virtual I/O. It never sees the file's name, so it
/// recognizes a format by content alone.
struct AudioBytes {
  int descriptor = -1;
  sf_count_t size = 0;
  sf_count_t position = 0;
  sf_count_t last_read_offset = 0;  ///< Where the latest `read` began
  int error = 0;                    ///< The errno of a `read` that failed

  /// `read` gives a huge number in place of this little-endian field of the header.
  sf_count_t mended_offset = 0;
  sf_count_t mended_size = 0;

  AudioBytes() = default;
  AudioBytes(const AudioBytes&) = delete;
  AudioBytes& operator=(const AudioBytes&) = delete;
  ~AudioBytes() {
    if (descriptor >= 0) close(descriptor);
  }

  sf_count_t read(void* to, sf_count_t count) {
    last_read_offset = position;
    sf_count_t done = 0;
    while (done < count && position < size) {
      const ssize_t got = pread(descriptor, static_cast<char*>(to) + done, count - done, position);
      if (got < 0 && errno == EINTR) continue;
      if (got < 0) error = errno;
      if (got <= 0) break;
      done += got;
      position += got;
    }
    for (sf_count_t at = std::max(mended_offset, last_read_offset);
         at < std::min(mended_offset + mended_size, position); ++at)
      static_cast<char*>(to)[at - last_read_offset] = at == mended_offset + 7 ? '\x3f' : '\xff';
    return done;
  }

  /// Returns up to `count` bytes, and does not move `position`.
  std::string at(sf_count_t offset, sf_count_t count) const {
    std::string text(count, '\0');
    text.resize(std::max<ssize_t>(0, pread(descriptor, text.data(), count, offset)));
    return text;
  }
};

}  // namespace fasttts::detail
