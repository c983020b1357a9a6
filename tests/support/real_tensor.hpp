// A [B,C,T] tensor whose element type is drawn at run time, as the shared loops take them.
#pragma once

#include <functional>
#include <variant>

#include "support/call.hpp"

namespace test {

enum class Type { float32, float16, bfloat16 };

class RealTensor {
 public:
  /// It starts as NaN.
  RealTensor(const Shape<3>& shape, Type type, Layout layout = Layout::dense)
      : shape_(shape), type_(type), held_(make(shape, type, layout)) {}

  /// Its type and layout are drawn, and so are its values.
  RealTensor(const Shape<3>& shape, Random& random)
      : RealTensor(shape, static_cast<Type>(random.integer(0, 2)), random) {}

  const Shape<3>& shape() const { return shape_; }

  void fill(const std::function<float(int, int, int)>& value) {
    std::visit(
        [&](auto& tensor) {
          using T = std::remove_reference_t<decltype(tensor(0, 0, 0))>;
          for_each_index(shape_, [&](int b, int c, int t) { tensor(b, c, t) = T(value(b, c, t)); });
        },
        held_);
  }

  /// An axis of extent 1 is broadcast.
  double operator()(int b, int c, int t) const {
    return std::visit(
        [&](const auto& tensor) {
          return static_cast<float>(tensor.view()(b % shape_[0], c % shape_[1], t % shape_[2]));
        },
        held_);
  }

  fasttts::RealInput<3, Space> input(Call& call) {
    return view<fasttts::RealInput<3, Space>>(call);
  }
  fasttts::RealOutput<3, Space> output(Call& call) {
    return view<fasttts::RealOutput<3, Space>>(call);
  }

  /// Compares it with `expected`, a function over `full`, summed over each axis on which this has
  /// an extent of 1. A term may be off by `error` of its size plus one, and the result is rounded
  /// once.
  void check(const Shape<3>& full, const std::function<double(int, int, int)>& expected,
             double error = 1e-6) const {
    Tensor<double, 3> sums(shape_);
    Tensor<double, 3> bounds(shape_);
    for_each_index(shape_, [&](int b, int c, int t) { sums(b, c, t) = bounds(b, c, t) = 0; });
    for_each_index(full, [&](int b, int c, int t) {
      const double term = expected(b, c, t);
      sums(b % shape_[0], c % shape_[1], t % shape_[2]) += term;
      bounds(b % shape_[0], c % shape_[1], t % shape_[2]) += error * (std::abs(term) + 1);
    });
    const double rounding = type_ == Type::float32 ? 0 : type_ == Type::float16 ? 0x1p-11 : 0x1p-8;
    int wrong = 0;
    for_each_index(shape_, [&](int b, int c, int t) {
      const double bound = bounds(b, c, t) + rounding * std::abs(sums(b, c, t));
      if (!(std::abs((*this)(b, c, t) - sums(b, c, t)) <= bound) && wrong++ == 0)
        MESSAGE("[", b, ", ", c, ", ", t, "] is ", (*this)(b, c, t), ", not ", sums(b, c, t));
    });
    CHECK(wrong == 0);
  }

  template <class Use>
  static void for_each_index(const Shape<3>& shape, Use use) {
    for (int b = 0; b < shape[0]; ++b) {
      for (int c = 0; c < shape[1]; ++c) {
        for (int t = 0; t < shape[2]; ++t) use(b, c, t);
      }
    }
  }

 private:
  using Held =
      std::variant<Tensor<float, 3>, Tensor<fasttts::Float16, 3>, Tensor<fasttts::BFloat16, 3>>;

  /// Half of the layouts are dense, so that several operands often take the vector path together.
  RealTensor(const Shape<3>& shape, Type type, Random& random)
      : RealTensor(shape, type, random.integer(0, 1) == 0 ? Layout::dense : random.layout()) {
    fill([&](int, int, int) { return random.real(-2, 2); });
  }

  static Held make(const Shape<3>& shape, Type type, Layout layout) {
    if (type == Type::float32) return Tensor<float, 3>(shape, layout);
    if (type == Type::float16) return Tensor<fasttts::Float16, 3>(shape, layout);
    return Tensor<fasttts::BFloat16, 3>(shape, layout);
  }

  template <class AnyView>
  AnyView view(Call& call) {
    return std::visit(
        [&](auto& tensor) -> AnyView {
          call.add(tensor);
          return call[tensor];
        },
        held_);
  }

  Shape<3> shape_;
  Type type_;
  Held held_;
};

}  // namespace test
