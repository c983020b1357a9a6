#include "data/continuity.hpp"

#include <boost/crc.hpp>
#include <boost/endian/conversion.hpp>
#include <numeric>

namespace fasttts::detail {
namespace {

const unsigned char* unsigned_bytes(const std::string& text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

}  // namespace

sf_count_t id3_size(const AudioBytes& bytes, sf_count_t offset) {
  const std::string tag = bytes.at(offset, 10);
  if (tag.size() < 10 || tag.compare(0, 3, "ID3") != 0) return 0;
  sf_count_t size = 0;
  for (int i = 6; i < 10; ++i) size = size << 7 | (tag[i] & 0x7f);
  const bool has_footer = (tag[5] & 0x10) != 0;
  return size + (has_footer ? 20 : 10);
}

auto Continuity::page_at(sf_count_t offset) const -> std::optional<Unit> {
  constexpr std::size_t header = 27;
  const std::string start = bytes_.at(offset, header + 255);
  if (start.size() < header || start.compare(0, 4, "OggS") != 0) return {};
  const unsigned char* fields = unsigned_bytes(start);
  const std::size_t table_end = std::min(header + fields[header - 1], start.size());
  const auto size =
      static_cast<sf_count_t>(std::accumulate(fields + header, fields + table_end, table_end));
  const std::string page = bytes_.at(offset, size).replace(22, 4, 4, '\0');
  if (boost::crc<32, 0x04c11db7, 0, 0, false, false>(page.data(), page.size()) !=
      boost::endian::load_little_u32(fields + 22))
    return {};
  return Unit{size, boost::endian::load_little_u32(fields + 18)};
}

auto Continuity::frame_at(sf_count_t offset) const -> std::optional<Unit> {
  const std::string start = bytes_.at(offset, 4);
  if (start.size() < 4) return {};
  const std::uint32_t header = boost::endian::load_big_u32(unsigned_bytes(start));
  const auto field = [&](int shift, int bits) { return header >> shift & ((1U << bits) - 1); };
  const std::uint32_t version = field(19, 2);  // 3 is MPEG-1, 2 is MPEG-2 and 0 is MPEG-2.5.
  const bool is_layer_three = field(21, 11) == 0x7ff && version != 1 && field(17, 2) == 1;
  if (!is_layer_three || field(12, 4) % 15 == 0 || field(10, 2) == 3) return {};

  constexpr int kilobits[2][15] = {
      {0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160},
      {0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320}};
  constexpr int rates[] = {44100, 48000, 32000};
  const int is_first = version == 3 ? 1 : 0;
  const int rate = rates[field(10, 2)] / (version == 3 ? 1 : version == 2 ? 2 : 4);
  const int samples = 576 << is_first;
  return Unit{samples / 8 * 1000 * kilobits[is_first][field(12, 4)] / rate + field(9, 1)};
}

auto Continuity::unit_at(sf_count_t offset) const -> std::optional<Unit> {
  if (kind_ == Kind::ogg) return page_at(offset);
  // Files that have been joined have tags between their frames.
  if (const std::optional<Unit> frame = frame_at(offset)) return frame;
  if (const sf_count_t size = id3_size(bytes_, offset); size > 0) return Unit{size};
  return bytes_.at(offset, 3) == "TAG" ? std::optional(Unit{128}) : std::nullopt;
}

sf_count_t Continuity::resume_from(sf_count_t offset) const {
  constexpr sf_count_t block_size = 1 << 16;
  const char first = kind_ == Kind::ogg ? 'O' : '\xff';
  const int run = kind_ == Kind::ogg ? 1 : 4;  // A frame has no checksum, so one proves little.
  for (; offset < bytes_.size; offset += block_size) {
    const std::string block = bytes_.at(offset, block_size);
    for (std::size_t i = block.find(first); i != block.npos; i = block.find(first, i + 1)) {
      const sf_count_t start = offset + static_cast<sf_count_t>(i);
      int count = 0;
      sf_count_t at = start;
      while (const std::optional<Unit> unit = unit_at(at)) {
        if (++count == run) return start;
        at += unit->size;
      }
    }
  }
  return bytes_.size;
}

void Continuity::note_seek() {
  constexpr sf_count_t margin = 1 << 18;  // This is several times what a seek decodes.
  if (kind_ != Kind::ogg) return;
  next_ = resume_from(std::max<sf_count_t>(0, bytes_.position - margin));
  next_number_.reset();
}

std::optional<sf_count_t> Continuity::find_damage() {
  if (!next_) next_ = resume_from(id3_size(bytes_, 0));
  for (sf_count_t& next = *next_; next < bytes_.position;) {
    const std::optional<Unit> unit = unit_at(next);
    if (!unit) {
      // Anything may follow the last frame or page. If that itself is lost, the samples end early.
      if (resume_from(next) < bytes_.size) return next;
      next = bytes_.size;
      break;
    }
    if (kind_ == Kind::ogg && unit->number != next_number_.value_or(unit->number)) return next;
    next_number_ = unit->number + 1;
    next += unit->size;
  }
  return {};
}

}  // namespace fasttts::detail
