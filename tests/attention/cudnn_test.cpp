// The cuDNN engine. Its checks need no GPU, and are in the suite "host".
#include <fasttts/attention/cudnn.hpp>

#include "attention/batch.hpp"

namespace test {
namespace {

using fasttts::CudnnAttention;
using fasttts::Float16;

TEST_CASE_TEMPLATE("cudnn: plain attention matches the reference", T, Float16, fasttts::BFloat16) {
  for (const bool causal : {false, true}) {
    Random random(0);
    AttentionBatch<T> batch(random, {1, 257, 64, {257, 257}, 0, 0, 0, {0, false, {}, causal}});
    batch.lengths[1] = 100;  // Its padding stays finite.
    auto lengths = Tensor<std::int32_t, 1>::of({257, 100});
    Tensor<float, 3> saved({2, 1, 257});
    Call call(batch.queries, batch.keys, batch.values, lengths, saved, batch.output, batch.gradient,
              batch.grad_queries, batch.grad_keys, batch.grad_values);
    const fasttts::AttentionInputs<Space> inputs{call[batch.queries], call[batch.keys],
                                                 call[batch.values], call[lengths]};
    const CudnnAttention engine(inputs, batch.options);
    call.run(unwatched, engine.workspace_bytes(), [&](auto workspace) {
      engine.forward(where(), inputs, call[batch.output], call[saved], workspace);
      engine.backward(where(), inputs, call[batch.output], call[saved], call[batch.gradient],
                      {call[batch.grad_queries], call[batch.grad_keys], call[batch.grad_values]},
                      workspace);
      CHECK_ERROR(engine.forward(where(), {inputs.queries, inputs.keys, inputs.values},
                                 call[batch.output], call[saved], workspace),
                  "the plan was made with lengths");
    });
    for (auto* tensor :
         {&batch.output, &batch.grad_queries, &batch.grad_keys, &batch.grad_values}) {
      std::fill_n(&(*tensor)(1, 0, 100, 0), 157 * 64, T(0));
    }
    batch.expect();
  }
}

TEST_CASE("cudnn: what it cannot do is named" * doctest::test_suite("host")) {
  // The constructor reads no element, so the memory need not be a GPU's.
  alignas(16) static Float16 halves[1];
  alignas(16) static float floats[1];
  alignas(16) static std::int64_t longs[1];
  const fasttts::DeviceView<Float16, 4> x(halves, {1, 2, 16, 16});
  const fasttts::DeviceView<float, 4> wide(floats, x.shape());
  const auto transposed = x.transposed(2, 3);
  CHECK_ERROR(CudnnAttention({wide, wide, wide}), "queries are float32");
  CHECK_ERROR(CudnnAttention({x, wide, x}), "keys must be float16");
  CHECK_ERROR(CudnnAttention({transposed, x, x}), "the last must be 1");
  CHECK_ERROR(CudnnAttention({x, x, transposed}),
              "values has strides [512, 256, 1, 16], but the plan has");
  CHECK_ERROR(CudnnAttention({x.sliced(3, 0, 12), x, x}), "a multiple of 8");
  CHECK_ERROR(CudnnAttention({x, x, x, {}, wide[0].sliced(1, 0, 9)}), "no tables");
  CHECK_ERROR(CudnnAttention({x, x, x}, {0, true}), "no proximal bias");
  CHECK_ERROR(CudnnAttention({x, x, x, fasttts::DeviceView<std::int64_t, 1>(longs, {1})}),
              "contiguous int32");
  if (fasttts::cuda_device_count() == 0) CHECK_ERROR(CudnnAttention({x, x, x}), "no usable GPU");
}

}  // namespace
}  // namespace test
