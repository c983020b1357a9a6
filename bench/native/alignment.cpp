#include "reference/alignment.hpp"

#include <fasttts/alignment.hpp>

#include "native/compare.hpp"

namespace bench {
namespace {

using test::Layout;

/// In a ragged batch, items have from 60% to all of the frames and of the tokens.
template <class Score>
void align(benchmark::State& state, const test::Shape<3>& shape, Layout layout, bool ragged) {
  const auto [batch, frames, tokens] = shape;
  test::Random random(0);
  Buffer<Score, 3> scores(shape, layout);
  for (std::int64_t i = 0; i < scores.host.memory().size(); ++i) {
    scores.host.memory()(i) = Score(random.real(-8, 0));
  }
  Buffer<std::int32_t, 1> frame_lengths({batch});
  Buffer<std::int32_t, 1> token_lengths({batch});
  for (int item = 0; item < batch; ++item) {
    const int percent = ragged && item > 0 ? random.integer(60, 100) : 100;
    frame_lengths.host(item) = static_cast<int>(frames * percent / 100);
    token_lengths.host(item) = static_cast<int>(tokens * percent / 100);
  }
  scores.upload();
  frame_lengths.upload();
  token_lengths.upload();

  Buffer<std::int32_t, 2> durations({batch, tokens});
  Buffer<std::int32_t, 2> frame_tokens({batch, frames});
  Buffer<fasttts::Status, 1> status({batch});
  fasttts::Array<std::byte, 1, Space> workspace({fasttts::align_workspace_bytes(where, shape)});
  const auto search = [&] {
    fasttts::align(where, scores.view(), frame_lengths.view(), token_lengths.view(),
                   {durations.view(), frame_tokens.view(), status.view()}, workspace.view());
  };

  search();
  durations.download();
  for (int item = 0; item < batch; ++item) {
    const auto cells = scores.host.view()[item];
    std::vector<int> expected =
        reference::recurrence([&](int f, int t) { return static_cast<float>(cells(f, t)); },
                              frame_lengths.host(item), token_lengths.host(item), false);
    expected.resize(tokens);
    require(test::to_vector(durations.host.view()[item]) == expected);
  }
  time_against_sum(state, search, scores.memory);
}

constexpr auto align_float = align<float>;
constexpr auto align_half = align<fasttts::Float16>;

// clang-format off
BENCHMARK_CAPTURE(align_float, BFT_32x1024x256, {32, 1024, 256}, Layout::dense, false)->Apply(settings);
BENCHMARK_CAPTURE(align_float, BTF_32x1024x256, {32, 1024, 256}, Layout::transposed, false)->Apply(settings);
BENCHMARK_CAPTURE(align_float, BFT_ragged_32x1001x257, {32, 1001, 257}, Layout::dense, true)->Apply(settings);
BENCHMARK_CAPTURE(align_float, BTF_ragged_32x1001x257, {32, 1001, 257}, Layout::transposed, true)->Apply(settings);
BENCHMARK_CAPTURE(align_half, BFT_ragged_32x1001x257, {32, 1001, 257}, Layout::dense, true)->Apply(settings);
// clang-format on

}  // namespace
}  // namespace bench
