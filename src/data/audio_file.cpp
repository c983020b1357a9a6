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

#include "data/signatures.hpp"
#include "data/truncation.hpp"
#include "fasttts/data/detail/progress.hpp"

namespace fasttts::detail {
namespace {

constexpr double max_seconds = 24 * 3600;
constexpr int mpeg_format = 0x230000;  // It has no name before libsndfile 1.1.

std::string describe_errno(int error) { return std::generic_category().message(error); }

}  // namespace

AudioFile::AudioFile(const AudioSource& source) : path_(source.path) {
  open_bytes();
  mend_size_of_zero(bytes_);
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
  const int container = header.format & SF_FORMAT_TYPEMASK;
  if (container == SF_FORMAT_OGG) {
    check_last_ogg_page();
    continuity_.emplace(bytes_, Continuity::Kind::ogg);
  }
  if (container == SF_FORMAT_FLAC && header.frames == SF_COUNT_MAX)
    info_.samples = count_by_decoding(false);
  if (info_.samples == SF_COUNT_MAX) refuse("does not state its length, and so is cut short");
  // No audio compresses better than silence in FLAC, which has under 5,000 samples in a byte.
  if (info_.samples / 8192 > bytes_.size)
    refuse("claims ", info_.samples, " samples in ", bytes_.size, " bytes");
  if (static_cast<double>(info_.samples) > max_seconds * info_.sample_rate)
    refuse("is over 24 hours long");
  if (container == mpeg_format) {
    const bool is_counted = !states_mp3_length();
    if (is_counted) info_.samples = count_by_decoding(true);
    // A whole file whose samples were counted is all that is left of it, and has no times to keep.
    if (!is_counted || source.offset > 0 || source.duration)
      continuity_.emplace(bytes_, Continuity::Kind::mp3);
  }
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
  if (const Signature* found = signature_of(path_); found != nullptr && !found->is_decoded)
    refuse(advice_to_convert(*found, path_));
  refuse("cannot be decoded: ",
         bytes_.error != 0 ? describe_errno(bytes_.error) : sf_error_number(cause));
}

/// Ogg states its length only in its last page, so a truncated file looks like a shorter one. Some
/// programs never flag the end of a stream, so a cut is known only if it splits a page or a packet.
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
  const bool ends_packet = segments == 0 || byte(page + header_bytes + segments - 1) < 255;
  if (end > tail.size() || !(ends_stream || (ends_packet && end == tail.size())))
    refuse("is cut short: its last page is not whole");
  if (tail.compare(page + 14, 4, bytes_.at(14, 4)) != 0)
    refuse("has several streams, and only the first could be read");
}

/// Whether an MP3 file has a Xing or Info header. Without one, libsndfile only estimates the
/// length.
bool AudioFile::states_mp3_length() const {
  const std::string frame = bytes_.at(id3_size(bytes_, 0), 64);
  return frame.find("Xing") != std::string::npos || frame.find("Info") != std::string::npos;
}

std::int64_t AudioFile::count_by_decoding(bool is_mp3) {
  std::vector<float> block(std::size_t{4096} * info_.channels);
  std::int64_t total = 0;
  while (const sf_count_t count = sf_readf_float(decoder_.get(), block.data(), 4096)) {
    total += count;
    ProgressWatcher::report({"samples", total, 0});
    if (!is_mp3) check_decoder();
  }
  if (!is_mp3) check_decoder();
  // libsndfile stops at some damage, and at its estimate, which at a variable bit rate may be far
  // too early.
  const sf_count_t rest =
      is_mp3 ? Continuity(bytes_, Continuity::Kind::mp3).resume_from(bytes_.position) : bytes_.size;
  if (bytes_.size - rest > bytes_.size / 200) {
    if (rest > bytes_.position) refuse("is damaged at byte ", bytes_.position);
    refuse("has a variable bit rate and no header for its length, so it cannot be read whole");
  }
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
    if (sf_seek(decoder_.get(), start, SEEK_SET) == start) {
      position_ = start;
      if (continuity_) continuity_->note_seek();
    } else {  // Some codecs cannot seek. If the cause is damage, decoding will meet it.
      decoder_.reset();
      open_decoder();
      position_ = 0;
    }
  }
  for (std::array<float, 4096> unused; position_ < wanted;)
    read(unused.data(), std::min<std::int64_t>(unused.size(), wanted - position_));
}

void AudioFile::check_decoder() {
  if (bytes_.error != 0) refuse("cannot be read: ", describe_errno(bytes_.error));
  if (sf_error(decoder_.get()) != SF_ERR_NO_ERROR)
    refuse("is damaged: ", sf_strerror(decoder_.get()));
  if (const auto offset = continuity_ ? continuity_->find_damage() : std::nullopt)
    refuse("is damaged at byte ", *offset);
}

void AudioFile::read(float* to, std::int64_t count) {
  const int channels = info_.channels;
  if (channels > 1) interleaved_.resize(count * channels);
  const sf_count_t got =
      sf_readf_float(decoder_.get(), channels > 1 ? interleaved_.data() : to, count);
  position_ += got;
  ProgressWatcher::report({"samples", position_, first_ + info_.samples});
  if (got < count && bytes_.error == 0)
    refuse("is shorter than its header says: it ends at sample ", position_);
  check_decoder();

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
