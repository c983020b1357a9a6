// The checks and views that the steps of a flow share.
#pragma once

#include "fasttts/core/detail/check.hpp"
#include "fasttts/layers/flow.hpp"
#include "layers/views.hpp"

namespace fasttts::detail {

/// [B] as [B,1,1].
template <class Space, class... Types>
AnyView<3, Space, Types...> per_item(const AnyView<1, Space, Types...>& view) {
  return per_channel(view).transposed(0, 1);
}

template <class Space>
void check_flow(const Check& check, const FlowOutputs<Space>& out, const Shape<3>& shape) {
  check.output("y", out.y, shape);
  check.output("log_det", out.log_det, {shape[0]});
}

template <class Space>
void check_flow(const Check& check, const FlowUpstream<Space>& upstream, const Shape<3>& shape) {
  if (upstream.grad_y.data() != nullptr) check.input("grad_y", upstream.grad_y, shape);
  if (upstream.grad_log_det.data() != nullptr)
    check.input("grad_log_det", upstream.grad_log_det, {shape[0]});
}

}  // namespace fasttts::detail
