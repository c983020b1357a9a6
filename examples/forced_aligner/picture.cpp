#include "forced_aligner/picture.hpp"

#define STB_IMAGE_WRITE_IMPLEMENTATION
#include <stb/stb_easy_font.h>
#include <stb/stb_image_write.h>

#include <algorithm>
#include <array>
#include <cstdint>

#include "common/text.hpp"

namespace aligner {
namespace {

using Color = std::array<std::uint8_t, 3>;

constexpr int shown_frames = 300;
constexpr int frame_width = 6;
constexpr int band_height = 3;
constexpr int line_height = 22;
constexpr int margin = 12;
constexpr Color paper{255, 255, 255};
constexpr Color ink{20, 20, 20};
constexpr Color word_boundary{90, 230, 255};
constexpr Color letter_boundary{150, 150, 165};

struct Canvas {
  int width;
  int height;
  std::vector<Color> pixels = std::vector<Color>(std::size_t{1} * width * height, paper);

  void fill(int left, int top, int right, int bottom, Color color) {
    for (int y = std::max(top, 0); y < std::min(bottom, height); ++y) {
      for (int x = std::max(left, 0); x < std::min(right, width); ++x)
        pixels[y * width + x] = color;
    }
  }

  /// Draws at twice the font's size, with `anchor` of the text's width to the left of `x`.
  void write(int x, int y, std::u32string_view text, float anchor) {
    std::string ascii;
    for (const char32_t c : text) ascii += c >= ' ' && c <= '~' ? static_cast<char>(c) : '?';
    x -= static_cast<int>(2 * anchor * static_cast<float>(stb_easy_font_width(ascii.data())));
    // The font gives rectangles: four corners, each of x, y, z and colour.
    std::vector<std::array<float, 16>> boxes(16 * ascii.size());
    boxes.resize(stb_easy_font_print(0, 0, ascii.data(), nullptr, boxes.data(),
                                     static_cast<int>(boxes.size() * sizeof(boxes[0]))));
    for (const auto& box : boxes) {
      const auto at = [&](int index) { return 2 * static_cast<int>(box[index]); };
      fill(x + at(0), y + at(1), x + at(8), y + at(9), ink);
    }
  }
};

/// From black through purple and orange to cream, as the log-mel goes from -10 to 1.
Color heat(float log_mel) {
  constexpr Color stops[] = {
      {0, 0, 8}, {80, 18, 120}, {185, 55, 120}, {250, 135, 95}, {252, 250, 190}};
  const float position = std::clamp((log_mel + 10) / 11 * 4, 0.0F, 3.999F);
  const auto stop = static_cast<int>(position);
  const float share = position - static_cast<float>(stop);
  Color color{};
  for (int i = 0; i < 3; ++i) {
    const float low = stops[stop][i];
    const float high = stops[stop + 1][i];
    color[i] = static_cast<std::uint8_t>(low + share * (high - low));
  }
  return color;
}

void draw(Canvas& canvas, int top, const Clip& clip) {
  const auto bands = static_cast<int>(clip.mel.rows());
  const int frames = std::min(clip.frames(), shown_frames);
  const int bottom = top + line_height + bands * band_height;
  const auto x_of = [](int frame) { return margin + frame * frame_width; };
  canvas.write(margin, top, from_utf8(clip.id), 0);
  for (int frame = 0; frame < frames; ++frame) {
    for (int band = 0; band < bands; ++band) {
      const int y = bottom - band * band_height;
      canvas.fill(x_of(frame), y - band_height, x_of(frame + 1), y, heat(clip.mel(band, frame)));
    }
  }

  // A letter goes one line down if it would touch the one before it.
  int line_ends[3] = {};
  const std::vector<Token>& tokens = clip.text.tokens;
  for (int token = 0, start = 0; start < frames; start += clip.durations[token++]) {
    const bool is_edge = token > 0 && tokens[token].word != tokens[token - 1].word;
    canvas.fill(x_of(start), top + line_height, x_of(start) + 1, bottom + 4,
                is_edge ? word_boundary : letter_boundary);
    if (tokens[token].text == " ") continue;
    const int x = (x_of(start) + x_of(std::min(start + clip.durations[token], frames))) / 2;
    const std::u32string label = from_utf8(tokens[token].text);
    const int reach = 6 * static_cast<int>(label.size());
    const int line = x - reach >= line_ends[0] ? 0 : x - reach >= line_ends[1] ? 1 : 2;
    line_ends[line] = x + reach - 1;
    canvas.write(x, bottom + 4 + line * 16, label, 0.5F);
  }
}

}  // namespace

std::string picture_png(const std::vector<Clip>& clips) {
  int rows = 0;
  int frames = 0;
  for (; rows < static_cast<int>(clips.size()) && clips[rows].mel.size() > 0; ++rows) {
    frames = std::clamp(clips[rows].frames(), frames, shown_frames);
  }
  const int row_height = static_cast<int>(clips.front().mel.rows()) * band_height + 4 * line_height;
  Canvas canvas{2 * margin + std::max(frames, 100) * frame_width, margin + rows * row_height};
  for (int row = 0; row < rows; ++row) draw(canvas, margin + row * row_height, clips[row]);

  std::string png;
  const auto append = [](void* file, void* bytes, int size) {
    static_cast<std::string*>(file)->append(static_cast<const char*>(bytes), size);
  };
  stbi_write_png_to_func(append, &png, canvas.width, canvas.height, 3, canvas.pixels.data(), 0);
  return png;
}

}  // namespace aligner
