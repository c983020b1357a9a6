#include "loops/formulas.hpp"

#include "core/loops/loops.hpp"

namespace test {
namespace {

namespace loops = fasttts::detail::loops;

struct Compare : loops::Elementwise {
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

}  // namespace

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
