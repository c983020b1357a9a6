#include <fasttts/alignment.hpp>

#include "native/call.hpp"

namespace fasttts::python {
namespace {

void search(const Context& context, const Tensor& scores, const OptionalTensor& frame_lengths,
            const OptionalTensor& token_lengths, bool move_on_ties, const Tensor& durations,
            const Tensor& frame_tokens, const Tensor& status) {
  dispatch(context, [&](const auto& call) {
    with_real("scores", scores, [&](auto element) {
      const auto cells = view<decltype(element), 3>(call, "scores", scores);
      call.run(align_workspace_bytes(call.where, cells.shape()), [&](auto workspace) {
        align(call.where, cells, call.lengths("frame_lengths", frame_lengths),
              call.lengths("token_lengths", token_lengths),
              {view<std::int32_t, 2>(call, "durations", durations),
               view<std::int32_t, 2>(call, "frame_tokens", frame_tokens),
               view<Status, 1>(call, "status", status)},
              workspace, {move_on_ties ? Ties::move : Ties::stay});
      });
    });
  });
}

void write_path(const Context& context, const Tensor& frame_tokens, const Tensor& path) {
  dispatch(context, [&](const auto& call) {
    with_real("path", path, [&](auto element) {
      call.run(0, [&](auto /*workspace*/) {
        dense_path(call.where, view<std::int32_t, 2>(call, "frame_tokens", frame_tokens),
                   view<decltype(element), 3>(call, "path", path));
      });
    });
  });
}

}  // namespace

void bind_alignment(nb::module_& module) {
  module.def("align", search);
  module.def("dense_path", write_path);
}

}  // namespace fasttts::python
