#include "support/backend.hpp"

namespace test {
namespace {

TEST_CASE_TEMPLATE("dense_path: is one-hot, and zero for tokens out of range", T, float,
                   fasttts::Float16, fasttts::BFloat16) {
  Random random(0);
  for (const Layout layout : layouts) {
    const Shape<3> shape{3, random.integer(1, 100), random.integer(1, 70)};
    Tensor<std::int32_t, 2> tokens({shape[0], shape[1]}, random.layout());
    for (int item = 0; item < shape[0]; ++item) {
      for (int frame = 0; frame < shape[1]; ++frame) {
        tokens(item, frame) = random.integer(-2, static_cast<int>(shape[2]) + 2);
      }
    }
    Tensor<T, 3> path(shape, layout);
    Mirror in(tokens);
    Mirror out(path);
    fasttts::dense_path(where(), in.view(), out.view());
    out.copy_back();

    int wrong = 0;
    for (int item = 0; item < shape[0]; ++item) {
      for (int frame = 0; frame < shape[1]; ++frame) {
        for (int token = 0; token < shape[2]; ++token) {
          const float expected = tokens(item, frame) == token ? 1 : 0;
          wrong += static_cast<float>(path(item, frame, token)) == expected ? 0 : 1;
        }
      }
    }
    CHECK(wrong == 0);
  }
}

TEST_CASE("dense_path: refuses shapes that disagree") {
  fasttts::Array<std::int32_t, 2, Space> tokens({2, 5});
  fasttts::Array<float, 3, Space> path({2, 3, 5});
  CHECK_ERROR(fasttts::dense_path(where(), tokens.view(), path.view()),
              "fasttts::dense_path: path has shape [2, 3, 5], but must have shape [2, 5, 5]");
}

}  // namespace
}  // namespace test
