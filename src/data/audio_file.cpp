#include "data/audio_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <numeric>
#include <system_error>
#include <utility>

#include "data/truncation.hpp"

namespace fasttts::detail {
namespace {

constexpr double max_seconds = 24 * 3600;
constexpr int mpeg_format = 0x230000;  // It has no name before libsndfile 1.1.

std::string describe_errno(int error) { return std::generic_category().message(error); }

}  // namespace

AudioFile::AudioFile(const AudioSource& source) : path_(source.path) {
  open_bytes();
  const SF_INFO header = open_decoder();
  info_ = {header.samplerate, header.channels, header.frames};
  const int encoding = header.format & SF_FORMAT_SUBMASK;
  is_lossless_ = encoding <= SF_FORMAT_ALAW;
  has_integers_ = is_lossless_ && encoding != SF_FORMAT_FLOAT && encoding != SF_FORMAT_DOUBLE;

  if (info_.sample_rate < min_sample_rate || info_.sample_rate > max_sample_rate) {
    refuse("has a rate of ", info_.sample_rate, " Hz, but it must be from ", min_sample_rate,
           " to ", max_sample_rate);
  }
  if (is_truncated(decoder_.get(), header, bytes_)) refuse("is shorter than its header says");
  if ((header.format & SF_FORMAT_TYPEMASK) == SF_FORMAT_OGG) check_last_ogg_page();
  if (header.frames == SF_COUNT_MAX)
    refuse("does not state its length: it is cut short, or was written to a pipe");
  // No audio compresses better than silence in FLAC, which has under 5,000 samples in a byte.
  if (header.frames / 8192 > bytes_.size)
    refuse("claims ", header.frames, " samples in ", bytes_.size, " bytes");
  if (static_cast<double>(header.frames) > max_seconds * info_.sample_rate)
    refuse("is over 24 hours long");
  if ((header.format & SF_FORMAT_TYPEMASK) == mpeg_format && !states_mp3_length())
    info_.samples = count_by_decoding();
  if (info_.samples <= 0) refuse("has no samples");
  choose_part(source);
}

void AudioFile::open_bytes() {
  if (path_.find('\0') != std::string::npos)
    fail<AudioError>("read_audio", "a path has a NUL character");
  // Without O_NONBLOCK, opening a named pipe would wait for ever.
  bytes_.descriptor = open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  struct stat status {};
  if (bytes_.descriptor < 0 || fstat(bytes_.descriptor, &status) != 0) {
    if (errno == ENOENT) refuse("does not exist");
    refuse("cannot be opened: ", describe_errno(errno));
  }
  if (!S_ISREG(status.st_mode)) refuse("is not a file");
  if (status.st_size == 0) refuse("is empty");
  bytes_.size = status.st_size;
}

SF_INFO AudioFile::open_decoder() {
  static SF_VIRTUAL_IO functions{
      [](void* bytes) { return static_cast<AudioBytes*>(bytes)->size; },
      [](sf_count_t offset, int whence, void* opaque) {
        AudioBytes& bytes = *static_cast<AudioBytes*>(opaque);
        const sf_count_t base = whence == SEEK_SET   ? 0
                                : whence == SEEK_CUR ? bytes.position
                                                     : bytes.size;
        if (offset < -base || offset > SF_COUNT_MAX - base) return sf_count_t{-1};
        return bytes.position = base + offset;
      },
      [](void* to, sf_count_t count, void* bytes) {
        return static_cast<AudioBytes*>(bytes)->read(to, count);
      },
      nullptr, [](void* bytes) { return static_cast<AudioBytes*>(bytes)->position; }};

  // libsndfile keeps the cause of a failed open in a global, which other threads overwrite. So open
  // the file again until the same cause comes twice.
  int cause = SF_ERR_NO_ERROR;
  for (int attempt = 0; attempt < 8; ++attempt) {
    SF_INFO header{};
    bytes_.position = 0;
    decoder_.reset(sf_open_virtual(&functions, SFM_READ, &header, &bytes_));
    if (decoder_) return header;
    const int now = sf_error(nullptr);
    if (now != SF_ERR_NO_ERROR && std::exchange(cause, now) == now) break;
  }
  refuse("cannot be decoded: ",
         bytes_.error != 0 ? describe_errno(bytes_.error) : sf_error_number(cause));
}

/// Ogg states its length only in its last page, so a truncated file looks like a shorter one.
void AudioFile::check_last_ogg_page() const {
  constexpr std::size_t header_bytes = 27;
  const std::string tail = bytes_.at(std::max<sf_count_t>(0, bytes_.size - (1 << 16)), 1 << 16);
  const auto byte = [&](std::size_t at) -> std::size_t {
    return at < tail.size() ? static_cast<unsigned char>(tail[at]) : 0;
  };
  const std::size_t page = tail.rfind(std::string("OggS\0", 5));
  if (page == std::string::npos) refuse("does not end with an Ogg page");
  const std::size_t segments = byte(page + header_bytes - 1);
  std::size_t end = page + header_bytes + segments;
  for (std::size_t i = 0; i < segments; ++i) end += byte(page + header_bytes + i);
  const bool ends_stream = (byte(page + 5) & 4) != 0;
  if (end > tail.size() || !ends_stream)
    refuse("is cut short: its last page does not end the stream");
  if (tail.compare(page + 14, 4, bytes_.at(14, 4)) != 0)
    refuse("has several streams, and only the first could be read");
}

/// Whether an MP3 file has a Xing or Info header. Without one, libsndfile only estimates the
/// length.
bool AudioFile::states_mp3_length() const {
  const std::string tag = bytes_.at(0, 10);
  sf_count_t start = 0;
  if (tag.size() == 10 && tag.compare(0, 3, "ID3") == 0) {
    for (int i = 6; i < 10; ++i) start = start << 7 | (tag[i] & 0x7f);
  }
  const std::string frame = bytes_.at(start, 64);
  return frame.find("Xing") != std::string::npos || frame.find("Info") != std::string::npos;
}

std::int64_t AudioFile::count_by_decoding() {
  std::vector<float> block(std::size_t{4096} * info_.channels);
  std::int64_t total = 0;
  while (const sf_count_t count = sf_readf_float(decoder_.get(), block.data(), 4096))
    total += count;
  // libsndfile stops at its estimate, which at a variable bit rate may be far too early.
  const std::string next = bytes_.at(bytes_.position, 2);
  if (bytes_.size - bytes_.position > bytes_.size / 200 && next.size() == 2 && next[0] == '\xff' &&
      (next[1] & 0xe0) == 0xe0)
    refuse("has a variable bit rate and no header for its length, so it cannot be read whole");
  decoder_.reset();
  open_decoder();
  return total;
}

void AudioFile::choose_part(const AudioSource& source) {
  if (source.offset == 0 && !source.duration) return;
  const double seconds = static_cast<double>(info_.samples) / info_.sample_rate;
  const double end = source.duration ? source.offset + *source.duration : seconds;
  if (!(source.offset >= 0 && source.offset < std::min(end, seconds) && end <= seconds + 0.5)) {
    refuse("is ", seconds, " s long, and has no part from ", source.offset, " to ", end, " s");
  }
  first_ = std::llround(source.offset * info_.sample_rate);
  info_.samples =
      std::min<std::int64_t>(info_.samples, std::llround(end * info_.sample_rate)) - first_;
  if (info_.samples <= 0) refuse("has no samples from ", source.offset, " to ", end, " s");
}

void AudioFile::seek(std::int64_t sample) {
  // A lossy decoder gives wrong samples for a while after a seek, and after a seek into the last
  // page of Vorbis they are all wrong. So seek to an earlier sample, and decode from there.
  const std::int64_t wanted = first_ + sample;
  const std::int64_t start = wanted - (is_lossless_ ? 0 : 1 << 18);
  if (start > position_) {
    if (sf_seek(decoder_.get(), start, SEEK_SET) != start)
      refuse("is damaged or cut short: cannot reach sample ", start);
    position_ = start;
  }
  for (std::array<float, 4096> unused; position_ < wanted;)
    read(unused.data(), std::min<std::int64_t>(unused.size(), wanted - position_));
}

void AudioFile::read(float* to, std::int64_t count) {
  const int channels = info_.channels;
  if (channels > 1) interleaved_.resize(count * channels);
  const sf_count_t got =
      sf_readf_float(decoder_.get(), channels > 1 ? interleaved_.data() : to, count);
  position_ += got;
  if (bytes_.error != 0) refuse("cannot be read: ", describe_errno(bytes_.error));
  if (got < count) refuse("is shorter than its header says: it ends at sample ", position_);
  if (sf_error(decoder_.get()) != SF_ERR_NO_ERROR)
    refuse("is damaged: ", sf_strerror(decoder_.get()));

  for (std::int64_t i = 0; channels > 1 && i < count; ++i) {
    const float* frame = &interleaved_[i * channels];
    to[i] = std::accumulate(frame, frame + channels, 0.0F) / static_cast<float>(channels);
  }
  if (has_integers_) return;
  int bad = 0;
  for (std::int64_t i = 0; i < count; ++i) bad |= std::isfinite(to[i]) ? 0 : 1;
  if (bad != 0) refuse("has samples that are NaN or infinite");
}

}  // namespace fasttts::detail
