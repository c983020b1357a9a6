#include "loops/formulas.hpp"

#include "core/loops/loops.hpp"

namespace test {
namespace {

namespace loops = fasttts::detail::loops;

struct Compare : loops::Elementwise {
  [[maybe_unused]] static constexpr bool has_forward_sums = true;

  template <class Real>
  FASTTTS_FORMULA auto forward(Real a, Real b) const {
    return std::array{a * b, abs(a - b)};
  }
};

struct Normalize : loops::RowWise {
  float epsilon;

  template <class Row>
  FASTTTS_FORMULA void forward(const Row& row) const {
    const auto mean = row.sum([](auto x, auto /*weight*/) { return x; }) / row.length();
    const auto squares = row.sum([&](auto x, auto /*weight*/) { return (x - mean) * (x - mean); });
    const auto deviation = sqrt(squares / row.length() + epsilon);
    row.write([&](auto x, auto weight) { return std::array{weight * (x - mean) / deviation}; });
    row.store(1, mean);
    row.store(2, deviation);
  }
};

struct Evaluate : loops::Elementwise {
  Function function;

  template <class Real>
  FASTTTS_FORMULA Real value(Real a, Real b) const {
    switch (function) {
      case Function::exp: return exp(a);
      case Function::log: return log(a);
      case Function::log1p: return log1p(a);
      case Function::softplus: return softplus(a);
      case Function::erf: return erf(a);
      case Function::rsqrt: return rsqrt(a);
      case Function::min: return min(a, b);
      case Function::max: return max(a, b);
      default:
        return select(a < b, 1, 0) + select(a <= b, 2, 0) + select(a > b, 4, 0) +
               select(a >= b, 8, 0) + select(a == b, 16, 0) + select(a != b, 32, 0) +
               select((a > 0 && !(b > 0)) || -a > 1, 64, 0);
    }
  }

  template <class Real>
  FASTTTS_FORMULA auto forward(Real a, Real b) const {
    return std::array{value(a, b)};
  }
};

struct DropElements : loops::ElementwiseWithDropout<2> {
  template <class Real>
  FASTTTS_FORMULA auto forward(Real a, Real b, Real keep_a, Real keep_b) const {
    return std::array{a * keep_a, b * keep_b};
  }
};

struct DropInRows : loops::RowWise {
  std::array<loops::Dropout, 2> dropouts;

  template <class Row>
  FASTTTS_FORMULA void forward(const Row& row) const {
    row.write([](auto a, auto /*b*/, auto keep) { return std::array{a * keep}; }, dropouts[0]);
    row.store(1, row.sum([](auto /*a*/, auto b, auto keep) { return b * keep; }, dropouts[1]));
  }
};

}  // namespace

template <>
void evaluate(loops::Where where, Function function, const Pass<loops::Where>& operands) {
  loops::forward({"evaluate", where}, Evaluate{{}, function}, operands);
}

template <>
void drop(loops::Where where, const std::array<loops::Dropout, 2>& dropouts, bool is_row_wise,
          const Pass<loops::Where>& operands) {
  if (is_row_wise) {
    loops::forward({"drop", where}, DropInRows{{}, dropouts}, operands);
  } else {
    loops::forward({"drop", where}, DropElements{{dropouts}}, operands);
  }
}

template <>
std::int64_t compare_workspace_bytes(loops::Where /*where*/, const PairList<loops::Where>& list) {
  return loops::workspace_bytes<Compare>("compare", list);
}

template <>
void compare(loops::Where where, const PairList<loops::Where>& list,
             fasttts::Workspace<loops::Space> workspace) {
  loops::forward({"compare", where, workspace}, Compare{}, list);
}

template <>
void normalize(loops::Where where, const loops::Operands<2, 3, loops::Space>& operands) {
  loops::forward({"normalize", where}, Normalize{{}, 1}, operands);
}

}  // namespace test
