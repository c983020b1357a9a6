#include <fasttts/alignment.hpp>

#include "native/call.hpp"

namespace fasttts::python {
namespace {

/// Returns the size of the workspace for views of the shapes [B,C,F] and [B,C,T].
template <class Where, class ByFrame, class ByToken>
std::int64_t bytes_for(Where where, const ByFrame& by_frame, const ByToken& by_token) {
  return durations_workspace_bytes(where,
                                   {by_frame.extent(0), by_frame.extent(2), by_token.extent(2)});
}

/// Runs `expand`, or if `counts` is given, the backward pass of `average_by_duration`.
void expand_values(const Context& context, const Tensor& values, const Tensor& durations,
                   const OptionalTensor& token_lengths, const OptionalTensor& counts,
                   const Tensor& expanded, const OptionalTensor& status) {
  dispatch(context, [&](const auto& call) {
    const auto from = reals<3>(call, "values", values);
    const auto to = real_output<3>(call, "expanded", expanded);
    const auto by = integers<2>(call, "durations", durations);
    const auto lengths = call.lengths("token_lengths", token_lengths);
    call.run(bytes_for(call.where, to, from), [&](auto workspace) {
      if (counts) {
        average_by_duration_backward(call.where, from, view<float, 3>(call, "counts", counts), by,
                                     lengths, to, workspace);
      } else {
        expand(call.where, from, by, lengths, to, view<Status, 1>(call, "status", status),
               workspace);
      }
    });
  });
}

/// Sums each token's frames if `skip_zeros` is None, and otherwise averages them.
void pool(const Context& context, const Tensor& values, const Tensor& durations,
          const OptionalTensor& frame_lengths, const OptionalTensor& token_lengths,
          std::optional<bool> skip_zeros, const Tensor& pooled, const OptionalTensor& counts,
          const OptionalTensor& status) {
  dispatch(context, [&](const auto& call) {
    const auto from = reals<3>(call, "values", values);
    const auto to = real_output<3>(call, "pooled", pooled);
    const auto by = integers<2>(call, "durations", durations);
    const auto frames = call.lengths("frame_lengths", frame_lengths);
    const auto tokens = call.lengths("token_lengths", token_lengths);
    const auto outcomes = view<Status, 1>(call, "status", status);
    call.run(bytes_for(call.where, from, to), [&](auto workspace) {
      if (skip_zeros) {
        average_by_duration(call.where, from, by, frames, tokens,
                            {to, view<float, 3>(call, "counts", counts), outcomes}, workspace,
                            {*skip_zeros});
      } else {
        sum_by_duration(call.where, from, by, frames, tokens, to, outcomes, workspace);
      }
    });
  });
}

void find_frame_tokens(const Context& context, const Tensor& durations,
                       const OptionalTensor& token_lengths, const Tensor& frame_tokens,
                       const Tensor& status) {
  dispatch(context, [&](const auto& call) {
    const auto by = integers<2>(call, "durations", durations);
    const auto to = view<std::int32_t, 2>(call, "frame_tokens", frame_tokens);
    call.run(durations_workspace_bytes(call.where, {to.extent(0), to.extent(1), by.extent(1)}),
             [&](auto workspace) {
               frame_tokens_from_durations(call.where, by,
                                           call.lengths("token_lengths", token_lengths), to,
                                           view<Status, 1>(call, "status", status), workspace);
             });
  });
}

void count_frames(const Context& context, const Tensor& path, const OptionalTensor& frame_lengths,
                  const OptionalTensor& token_lengths, const Tensor& durations,
                  const Tensor& status) {
  dispatch(context, [&](const auto& call) {
    const auto cells = reals<3>(call, "path", path);
    call.run(durations_workspace_bytes(call.where, cells.shape()), [&](auto workspace) {
      durations_from_path(call.where, cells, call.lengths("frame_lengths", frame_lengths),
                          call.lengths("token_lengths", token_lengths),
                          view<std::int32_t, 2>(call, "durations", durations),
                          view<Status, 1>(call, "status", status), workspace);
    });
  });
}

/// Runs `slice_segments`, or if `status` is None, its backward pass.
void slice(const Context& context, const Tensor& input, const Tensor& offsets,
           const OptionalTensor& lengths, const Tensor& output, const OptionalTensor& status) {
  dispatch(context, [&](const auto& call) {
    const auto from = reals<3>(call, "values", input);
    const auto to = real_output<3>(call, "segments", output);
    const auto at = integers<1>(call, "offsets", offsets);
    call.run(0, [&](auto /*workspace*/) {
      if (status) {
        slice_segments(call.where, from, at, call.lengths("lengths", lengths), to,
                       view<Status, 1>(call, "status", status));
      } else {
        slice_segments_backward(call.where, from, at, call.lengths("lengths", lengths), to);
      }
    });
  });
}

}  // namespace

void bind_durations(nb::module_& module) {
  module.def("expand", expand_values);
  module.def("pool", pool);
  module.def("frame_tokens_from_durations", find_frame_tokens);
  module.def("durations_from_path", count_frames);
  module.def("slice", slice);
}

}  // namespace fasttts::python
