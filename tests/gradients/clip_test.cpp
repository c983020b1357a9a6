#include "gradients/tensors.hpp"

namespace test {
namespace {

TEST_CASE("clip: any tensors, unscaled and clipped by norm and by value") {
  Random random(0);
  for (int index = 0; index < cases(16); ++index) {
    CAPTURE(index);
    Tensors tensors(random, index % 8 == 0 ? 520 : random.integer(0, 6),
                    index % 8 == 0 ? 40 : 70000);
    const std::vector<double> before = tensors.values();
    const float scale = index % 2 == 0 ? 1 : 8;
    const std::optional<float> max_norm =
        index % 3 == 0 ? std::nullopt : std::optional(random.real(0, 60));
    const std::optional<float> max_value = index % 5 < 3 ? std::nullopt : std::optional(0.0625F);
    const std::vector<float> found = tensors.clip(scale, max_norm, max_value);

    double norm = 0;
    for (const double value : before) norm += value * value;
    norm = std::sqrt(norm) / scale;
    const double factor = max_norm ? std::min(1.0, *max_norm / (norm + 1e-6)) : 1;
    CHECK(std::abs(found[0] - norm) <= 2e-6 * norm);
    CHECK(found[1] == 0);
    CHECK(std::abs(found[2] - factor) <= 2e-6);
    const double most = max_value.value_or(HUGE_VALF);
    const std::vector<double> after = tensors.values();
    const std::vector<double> roundings = tensors.roundings();
    int wrong = 0;
    for (std::size_t i = 0; i < after.size(); ++i) {
      const double expected = std::clamp(before[i] / scale * factor, -most, most);
      wrong += std::abs(after[i] - expected) <= roundings[i] * std::abs(expected) + 0x1p-25 ? 0 : 1;
    }
    CHECK(wrong == 0);
  }
}

TEST_CASE("clip: one value that is not finite sets the flag, and NaN is not clamped away") {
  Random random(0);
  for (const float bad : {NAN, -INFINITY}) {
    Tensors tensors(random, 0, 0);
    tensors.floats.push_back(Tensor<float, 1>::of({1, bad, -3}));
    CHECK(tensors.clip(1, {}, 2)[1] == 1);
    const std::vector<double> after = tensors.values();
    CHECK((after[0] == 1 && after[2] == -2 &&
           (std::isnan(bad) ? std::isnan(after[1]) : after[1] == -2)));
  }
}

TEST_CASE("clip: the norm does not depend on where a tensor lies") {
  Random random(0);
  Tensors tensors(random, 0, 0);
  std::vector<float> norms;
  for (const Layout layout : {Layout::dense, Layout::sliced}) {
    tensors.floats.assign(1, Tensor<float, 1>({5001}, layout));
    for (int i = 0; i < 5001; ++i) tensors.floats[0](i) = std::sin(static_cast<float>(i));
    norms.push_back(tensors.clip(1, {}, {})[0]);
  }
  CHECK(norms[0] == norms[1]);
}

TEST_CASE("clip: bad arguments are named") {
  fasttts::Array<float, 2, Space> memory({2, 2});
  const auto row = memory.view()[0];
  CHECK_ERROR(fasttts::clip_gradients(where(), {memory.view().transposed(0, 1)[0]}, {}, {}),
              "a gradient has stride 2");
  CHECK_ERROR(fasttts::clip_gradients(where(), {row}, {}, {}, {{}, -1}), "max_norm is -1");
  CHECK_ERROR(fasttts::clip_gradients(where(), {row}, {}, {}, {{}, {}, NAN}), "max_value is nan");
  CHECK_ERROR(fasttts::clip_gradients(where(), {row}, {row}, {}), "norm has shape [2]");
  CHECK_ERROR(fasttts::clip_gradients(where(), {row}, {}, {}), "workspace has 0 bytes");
}

TEST_CASE("reducer: alone it changes nothing, and its calls must come in order") {
  fasttts::SingleProcess<Space> world;
  fasttts::GradientReducer<Space> reducer(where(), world, {3, 2});
  CHECK_ERROR(reducer.ready(where(), 0), "ready was called before begin");
  CHECK_ERROR(reducer.begin(where(), -1), "weight is -1");
  std::vector<float> values{1, 2, 3};
  const fasttts::HostView<float, 1> host(values.data(), {3});
  reducer.begin(where(), 7);
  fasttts::copy(where(), host, reducer.gradient(0));
  reducer.ready(where(), 0);
  CHECK_ERROR(reducer.ready(where(), 0), "gradient 0 is ready a second time");
  CHECK_ERROR(reducer.ready(where(), 2), "the gradient's index is 2");
  CHECK_ERROR(reducer.zero(where()), "between begin and finish");
  reducer.finish(where());
  fasttts::copy(where(), reducer.gradient(0), host);
  fasttts::synchronize(where());
  CHECK(values == std::vector<float>{1, 2, 3});
}

}  // namespace
}  // namespace test
