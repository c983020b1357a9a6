#include "fasttts/layers/detail/dropout.hpp"

#include "core/loops/loops.hpp"

namespace fasttts::detail {
namespace {

struct Factors : loops::ElementwiseWithDropout<> {
  template <class Real>
  FASTTTS_FORMULA auto forward(Real /*absent*/, Real keep) const {
    return std::array{keep};
  }
};

}  // namespace

template <>
void dropout_factors(loops::Where where, const IntegerInput<1, loops::Space>& seed, double rate,
                     int number, const RealOutput<3, loops::Space>& out) {
  constexpr const char* name = "dropout_factors";
  const Check check(name);
  check.output("out", out, out.shape());
  loops::forward({name, where}, Factors{{{loops::Dropout(check, "dropout", rate, seed, number)}}},
                 loops::Operands<1, 1, loops::Space>{out.shape(), {}, {out}});
}

}  // namespace fasttts::detail
