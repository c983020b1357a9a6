#include "data/truncation.hpp"

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <optional>
#include <string>
#include <string_view>

namespace fasttts::detail {
namespace {

/// A range of the file's bytes, as its header states it.
struct Range {
  sf_count_t offset;
  std::int64_t size;
};

enum class Endian { little, big };

std::int64_t integer_at(const AudioBytes& bytes, sf_count_t offset, int width, Endian endian) {
  std::string field = bytes.at(offset, width);
  if (endian == Endian::little) std::reverse(field.begin(), field.end());
  std::uint64_t value = 0;
  for (const unsigned char byte : field) value = value << 8 | byte;
  return static_cast<std::int64_t>(value);
}

/// The contents of the first chunk with this id, unless there is no such chunk or it is empty.
std::optional<Range> find_chunk(SNDFILE* decoder, const AudioBytes& bytes, const char* id) {
  SF_CHUNK_INFO chunk{};
  chunk.id_size = std::snprintf(chunk.id, sizeof chunk.id, "%s", id);
  const SF_CHUNK_ITERATOR* found = sf_get_chunk_iterator(decoder, &chunk);
  if (found == nullptr || sf_get_chunk_size(found, &chunk) != SF_ERR_NO_ERROR) return {};
  const std::int64_t size = chunk.datalen;
  if (size == 0) return {};  // libsndfile would divide by zero in reading it.

  // The interface gives no offset, so ask for the chunk's first byte and see where that is read.
  char first_byte = 0;
  chunk.data = &first_byte;
  chunk.datalen = 1;
  if (sf_get_chunk_data(found, &chunk) != SF_ERR_NO_ERROR) return {};
  return Range{bytes.last_read_offset, size};
}

/// The range that the file must hold. The chunk interface does not cover W64, AU and 8SVX, which
/// state a size at a fixed offset. Of these, only AU can have a `start` other than 0.
std::optional<Range> stated_range(SNDFILE* decoder, int format, const AudioBytes& bytes,
                                  sf_count_t start) {
  switch (format & SF_FORMAT_TYPEMASK) {
    case SF_FORMAT_WAV:
    case SF_FORMAT_WAVEX: return find_chunk(decoder, bytes, "data");
    case SF_FORMAT_AIFF: return find_chunk(decoder, bytes, "SSND");
    case SF_FORMAT_RF64: {
      // The ds64 chunk starts with the size of all that follows the file's first 8 bytes.
      const std::optional<Range> ds64 = find_chunk(decoder, bytes, "ds64");
      if (!ds64) return {};
      return Range{8, integer_at(bytes, ds64->offset, 8, Endian::little)};
    }
    case SF_FORMAT_CAF: {
      // The interface gives only 32 of the size's 64 bits, which lie just before the contents.
      const std::optional<Range> data = find_chunk(decoder, bytes, "data");
      if (!data) return {};
      return Range{data->offset, integer_at(bytes, data->offset - 8, 8, Endian::big)};
    }
    case SF_FORMAT_W64: return Range{0, integer_at(bytes, 16, 8, Endian::little)};
    case SF_FORMAT_AU: {
      const bool is_little = (format & SF_FORMAT_ENDMASK) == SF_ENDIAN_LITTLE;
      const Endian endian = is_little ? Endian::little : Endian::big;
      return Range{integer_at(bytes, start + 4, 4, endian),
                   integer_at(bytes, start + 8, 4, endian)};
    }
    case SF_FORMAT_SVX: return Range{8, integer_at(bytes, 4, 4, Endian::big)};
    default: return {};
  }
}

/// A program that writes to a pipe cannot know the size, and states a huge, round one: about 2^30,
/// 2^31 or 2^32, sox's 0x7f000000, a multiple of 10^8, or the most that 64 bits can hold.
bool is_placeholder(std::int64_t size) {
  const auto is_near = [&](std::int64_t unit, std::int64_t below) {
    return (size + below) % unit <= below + 128;  // It may count the header, or not.
  };
  if (size >= std::int64_t{1} << 61) return true;
  return size >= 999'000'000 && size <= 0xffffffff &&
         (is_near(1 << 30, 1 << 16) || is_near(0x7f000000, 128) || is_near(100'000'000, 128));
}

bool is_chunk_at(const AudioBytes& bytes, sf_count_t offset) {
  const std::string id = bytes.at(offset, 4);
  return std::all_of(id.begin(), id.end(), [](char c) { return c >= ' ' && c <= '~'; }) &&
         offset + 8 + integer_at(bytes, offset + 4, 4, Endian::little) <= bytes.size;
}

/// A SPHERE header is text, and states a number of frames.
std::int64_t sphere_frames(const AudioBytes& bytes) {
  const std::string header = bytes.at(0, 1024);
  constexpr std::string_view key = "sample_count -i";
  const std::size_t start = header.find(key);
  return start == std::string::npos ? 0 : std::strtoll(&header[start + key.size()], nullptr, 10);
}

}  // namespace

bool is_truncated(SNDFILE* decoder, const SF_INFO& info, const AudioBytes& bytes) {
  const int container = info.format & SF_FORMAT_TYPEMASK;
  if (container == SF_FORMAT_NIST) return sphere_frames(bytes) > info.frames;
  // This is the part of the file that libsndfile reads: all of it, unless an ID3 tag comes first.
  SF_EMBED_FILE_INFO part{0, bytes.size};
  sf_command(decoder, SFC_GET_EMBED_FILE_INFO, &part, sizeof part);
  const std::optional<Range> stated = stated_range(decoder, info.format, bytes, part.offset);
  // A size may count a padding byte that was never written. In CAF, libsndfile itself allows six.
  const int tolerance = container == SF_FORMAT_CAF ? 6 : 1;
  return stated && !is_placeholder(stated->size) &&
         stated->size > part.length - stated->offset + tolerance;
}

void mend_size_of_zero(AudioBytes& bytes) {
  constexpr int max_chunks = 1000;
  const std::string container = bytes.at(0, 4);
  if (container != "RIFF" && container != "RF64") return;
  sf_count_t chunk = 12;
  for (int count = 0; count < max_chunks && chunk + 8 < bytes.size; ++count) {
    const std::int64_t size = integer_at(bytes, chunk + 4, 4, Endian::little);
    if (bytes.at(chunk, 4) == "data") {
      // RF64 has the size in its first chunk.
      const auto [offset, width] = container == "RF64" ? Range{28, 8} : Range{chunk + 4, 4};
      if (integer_at(bytes, offset, static_cast<int>(width), Endian::little) != 0) return;
      if (is_chunk_at(bytes, chunk + 8)) return;  // It truly has no samples.
      bytes.mended_offset = offset;
      bytes.mended_size = width;
      return;
    }
    chunk += 8 + size + size % 2;
  }
}

}  // namespace fasttts::detail
