// Chooses the tiles for Transformer-XL's attention, and launches its kernels.
#include "attention/float_tile.cuh"
#include "attention/launch.cuh"
#include "attention/pack.cuh"
#include "attention/path.hpp"
#include "attention/tensor_tile.cuh"
#include "attention/xl/backward_products.cuh"
#include "attention/xl/backward_scores.cuh"
#include "attention/xl/backward_sums.cuh"
#include "attention/xl/forward.cuh"
#include "fasttts/core/detail/carver.hpp"

namespace fasttts::detail {
namespace attention {
namespace {

/// One call's workspace and launches, for one kind of tile.
template <class Tile>
class XlCall {
  using T = typename Tile::Element;

 public:
  /// The forward kernel needs the most shared memory. Both passes must take the same tiles, so that
  /// they find the same scores.
  static bool fits(const char* operation, const XlProblem<Device>& problem) {
    const XlJob<Tile> job{{problem, {}, Tile::width}, {}, {}, 0};
    const bool takes_type = std::is_same_v<T, simt::Tf32>
                                ? problem.allow_tf32
                                : std::is_same_v<T, float> || is_all<T>(problem);
    return problem.channels <= Tile::width && takes_type &&
           XlForward<Tile>(job, {}).shared_bytes() <=
               device_limits(operation).shared_bytes_per_block &&
           simt::compiled_architecture<XlForward<Tile>>(operation) >= oldest_architecture<T>;
  }

  XlCall(const char* operation, const XlProblem<Device>& problem, Carver& carver, bool backward)
      : operation_(operation), problem_(problem), depth_(round_up(problem.channels, Tile::width)) {
    const std::int64_t batch = problem.batch;
    const std::int64_t heads = problem.heads;
    const std::int64_t rows = problem.padded_tokens();
    const std::int64_t packed = round_up(problem.tokens, packing_granule<Tile>);
    for (int i = 0; i < (backward ? 5 : 4); ++i)
      tokens_[i] = take_array<T, 4, Device>(carver, {batch, heads, packed, depth_});
    table_ = take_array<T, 4, Device>(carver, {1, heads, 2 * rows, depth_});
    if (!backward) return;
    buffers_ = {take_array<T, 3, Device>(carver, {batch * heads, rows, rows}),
                take_array<T, 3, Device>(carver, {batch * heads, rows, rows}),
                take_array<float, 4, Device>(carver, {batch, heads, 2 * rows, depth_}),
                take_array<float, 4, Device>(carver, {batch * rows / warp_rows, heads, 2, depth_})};
  }

  void forward(Cuda where, const AttentionOutputs<Device>& out) const {
    const XlJob<Tile> job = pack(where, {});
    constexpr int short_step = Tile::width <= 96 ? 16 : xl_step<Tile>;
    launch_either(operation_, where, job.blocks(), XlForward<Tile>(job, out),
                  XlForward<Tile, short_step>(job, out));
  }

  void backward(Cuda where, const float* saved, const RealInput<4, Device>& gradient,
                const XlAttentionGradients<Device>& out) const {
    if (problem_.batch > 0 && problem_.tokens > 0) {
      const XlJob<Tile> job = pack(where, gradient);
      launch_blocks(operation_, where, job.blocks(), XlBackwardScores<Tile>(job, saved, buffers_));
      const XlBackwardProducts<Tile> products(job, buffers_, out);
      launch_blocks(operation_, where, products.blocks(), products);
    }
    XlBackwardSums sums;
    sums.add(buffers_.biases.sliced(2, 0, 1), with_one_row(out.content_bias));
    sums.add(buffers_.biases.sliced(2, 1, 2), with_one_row(out.position_bias));
    sums.add(buffers_.table.sliced(2, problem_.margin(), table_.extent(2)), out.positions);
    if (sums.blocks() > 0) simt::launch(operation_, where, {sums.blocks(), sums.max_threads}, sums);
  }

 private:
  /// Shows [H,d] as [H,1,d].
  static RealOutput<3, Device> with_one_row(const RealOutput<2, Device>& bias) {
    return bias.visit([](auto view) -> RealOutput<3, Device> {
      return DeviceView<std::remove_pointer_t<decltype(view.data())>, 3>(
          view.data(), {view.extent(0), 1, view.extent(1)}, {view.stride(0), 0, view.stride(1)});
    });
  }

  XlJob<Tile> pack(Cuda where, const RealInput<4, Device>& gradient) const {
    PackOperands<T> all(problem_, packing_granule<Tile>);
    all.add_tokens(problem_.queries, tokens_[0], problem_.content_bias);
    all.add_tokens(problem_.queries, tokens_[1], problem_.position_bias);
    all.add_tokens(problem_.keys, tokens_[2], {}, problem_.key_mask);
    all.add_tokens(problem_.values, tokens_[3], {}, problem_.key_mask);
    if (gradient.data() != nullptr) all.add_tokens(gradient, tokens_[4]);
    all.add_table(problem_.positions, table_, problem_.margin());
    simt::launch(operation_, where, {all.blocks(), all.max_threads, all.shared_bytes}, all);

    const DeviceView<const T, 4> table(table_.data(), table_.shape(),
                                       {0, table_.stride(1), table_.stride(2), 1});
    const Operands<T> operands{tokens_[0], tokens_[2], tokens_[3], tokens_[4], table, {}};
    return {{problem_, operands, depth_}, tokens_[1], problem_.key_mask, problem_.padded_tokens()};
  }

  const char* operation_;
  const XlProblem<Device>& problem_;
  int depth_;
  DeviceView<T, 4> tokens_[5];  ///< The queries with each bias, the keys, values and gradient
  DeviceView<T, 4> table_;
  XlBuffers<T> buffers_;
};

/// Calls `use` with the call for the first of the tiles that fits. The last fits any problem.
template <class Tile, class... Rest, class Use>
void with_first(const char* operation, const XlProblem<Device>& problem, Carver& carver,
                bool backward, Use use) {
  if constexpr (sizeof...(Rest) > 0) {
    if (!XlCall<Tile>::fits(operation, problem))
      return with_first<Rest...>(operation, problem, carver, backward, use);
  }
  use(XlCall<Tile>(operation, problem, carver, backward));
}

/// Returns the size of the workspace.
template <class Use>
std::int64_t with_call(const XlProblem<Device>& problem, Carver carver, bool backward, Use use) {
  with_first<TensorTile<Float16, 64>, TensorTile<Float16, 96>, TensorTile<Float16, 128>,
             TensorTile<BFloat16, 64>, TensorTile<BFloat16, 96>, TensorTile<BFloat16, 128>,
             TensorTile<simt::Tf32, 64>, TensorTile<simt::Tf32, 96>, TensorTile<simt::Tf32, 128>,
             FloatTile<64>, FloatTile<96>, GlobalTile>(
      backward ? "xl_attention_backward" : "xl_attention", problem, carver, backward, use);
  return carver.bytes();
}

}  // namespace
}  // namespace attention

std::int64_t xl_bytes(Cuda /*where*/, const XlProblem<Device>& problem) {
  return attention::with_call(problem, {}, false, [](const auto& /*call*/) {});
}

std::int64_t xl_backward_bytes(Cuda /*where*/, const XlProblem<Device>& problem) {
  return attention::with_call(problem, {}, true, [](const auto& /*call*/) {});
}

void xl_forward(Cuda where, const XlProblem<Device>& problem, const AttentionOutputs<Device>& out,
                std::byte* workspace) {
  const NvtxRange range("fasttts::xl_attention");
  // With no tokens there is only the status to write.
  if (problem.tokens == 0) return attend(where, problem, out, workspace);
  attention::with_call(problem, Carver(workspace), false,
                       [&](const auto& call) { call.forward(where, out); });
}

void xl_backward(Cuda where, const XlProblem<Device>& problem, const float* saved,
                 const RealInput<4, Device>& gradient, const XlAttentionGradients<Device>& out,
                 std::byte* workspace) {
  const NvtxRange range("fasttts::xl_attention_backward");
  attention::with_call(problem, Carver(workspace), true,
                       [&](const auto& call) { call.backward(where, saved, gradient, out); });
}

}  // namespace fasttts::detail
