#include "fasttts/layers/weight_norm.hpp"

#include "layers/lists.hpp"

#ifdef FASTTTS_LOOPS_ON_CUDA
#include "layers/weight_norm.cuh"
#else
#include "layers/weight_norm_cpu.hpp"
#endif

namespace fasttts {
namespace {

using detail::lists::EntryCheck;
using detail::lists::Where;
using Space = SpaceOf<Where>;

void check_g(const EntryCheck& check, const RealInput<1, Space>& g, const Shape<2>& shape) {
  check.input("g", g, {shape[0]});
  check.that(shape[1] > 0, "the rows of v are empty, and so have no direction");
}

}  // namespace

template <>
void weight_norm(Where where, const std::vector<WeightNormTensors<Space>>& tensors) {
  constexpr const char* name = "weight_norm";
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const auto& [v, g, weight] = tensors[i];
    const EntryCheck check(name, i);
    check.input("v", v, v.shape());
    if (g.data() != nullptr) check_g(check, g, v.shape());
    check.output("weight", weight, v.shape());
  }
  detail::lists::run_weight_norm(name, where, tensors);
}

template <>
void weight_norm_backward(Where where,
                          const std::vector<WeightNormBackwardTensors<Space>>& tensors) {
  constexpr const char* name = "weight_norm_backward";
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const auto& [v, g, grad_weight, grad_v, grad_g] = tensors[i];
    const EntryCheck check(name, i);
    const Shape<2>& shape = grad_weight.shape();
    check.input("grad_weight", grad_weight, shape);
    if (g.data() != nullptr) {
      check.input("v", v, shape);
      check_g(check, g, shape);
    } else {
      check.that(grad_g.data() == nullptr, "there is a grad_g, but no g");
    }
    check.optional_output("grad_v", grad_v, shape);
    check.optional_output("grad_g", grad_g, {shape[0]});
  }
  detail::lists::run_weight_norm(name, where, tensors);
}

}  // namespace fasttts
