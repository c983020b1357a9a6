// A recurrent cell over all S steps of a teacher-forced decoder, alone or in a loop with
// location-sensitive attention. Every state starts at zero, and then for each step s:
//
//     gates[s] = inputs[s] + weight * states[s - 1]
//     hidden, cells[s] = the LSTM or GRU cell, with dropout or zoneout by mask[s]
//     context, alignments[s] = location_attention(to_query * hidden, histories[s])
//     states[s] = hidden and context, end to end
//
// The two histories are the previous step's alignment and the sum of all earlier ones. Whatever is
// one large product over all steps is left to the caller: the inputs, and in the backward pass the
// gradients of `weight`, `to_query` and `memory`.
//
// With `Cuda` a step is one launch in each pass, or with attention four forward and five back.
// Before the first step, each matrix that the pass multiplies by takes one launch to pack.
#pragma once

#include <cstdint>

#include "fasttts/attention/location.hpp"

namespace fasttts::detail {

template <class Space>
struct Recurrence {
  /// [4H,H + M]. An LSTM's gates are i, f, g and o. A GRU's are r, z, the input's part of n and the
  /// hidden state's part of n.
  RealInput<2, Space> weight;
  RealInput<3, Space> mask;  ///< [S,B,H]. It is optional, and as in <fasttts/layers/cells.hpp>.
  bool is_gru;
  bool is_zoneout;

  RealInput<2, Space> to_query{};     ///< [A,H]. Without it there is no attention, and M is 0.
  LocationInputs<Space> attention{};  ///< Its query and history are not used.
  LocationOptions options{};

  bool attends() const { return is_given(to_query); }
};

/// What the forward pass writes, and the backward pass reads.
template <class Space>
struct RecurrenceTrace {
  RealOutput<3, Space> states;  ///< [S,B,H + M]
  RealOutput<3, Space> gates;   ///< [S,B,4H]
  View<float, 3, Space> cells;  ///< [S,B,H], or for a GRU absent

  /// These are for attention.
  View<float, 3, Space> alignments{};  ///< [S,B,T]
  View<float, 3, Space> queries{};     ///< [S,B,A]
  View<float, 4, Space> histories{};   ///< [S,B,2,T]
  View<float, 2, Space> saved{};       ///< [S,B]
  View<Status, 1, Space> status{};     ///< [B], as for `location_attention`. It is optional.
};

/// The gradients of the results. One that is absent is zero.
template <class Space>
struct RecurrenceUpstream {
  RealInput<3, Space> states{};
  RealInput<3, Space> cells{};
  RealInput<3, Space> alignments{};
};

template <class Space>
struct RecurrenceGradients {
  RealOutput<3, Space> gates;  ///< It is also the gradient of the inputs.

  /// These are for attention, and the last four are optional.
  RealOutput<3, Space> queries{};
  View<float, 3, Space> contexts{};  ///< [S,B,M]
  View<float, 3, Space> keys{};
  View<float, 1, Space> v{};
  View<float, 3, Space> filters{};
  View<float, 2, Space> projection{};
};

// Each function throws `Error` if shapes disagree, if S or B is 0, if B or H is above 2^16, or
// beyond the limits of `location_attention`.

template <class Where>
std::int64_t recurrence_workspace_bytes(Where where, const Recurrence<SpaceOf<Where>>& layer,
                                        const RecurrenceTrace<SpaceOf<Where>>& trace);

/// `inputs` is [S,B,4H], with the biases added.
template <class Where>
void recurrence(Where where, const Recurrence<SpaceOf<Where>>& layer,
                const RealInput<3, SpaceOf<Where>>& inputs,
                const RecurrenceTrace<SpaceOf<Where>>& trace, Workspace<SpaceOf<Where>> workspace);

template <class Where>
std::int64_t recurrence_backward_workspace_bytes(Where where,
                                                 const Recurrence<SpaceOf<Where>>& layer,
                                                 const RecurrenceTrace<SpaceOf<Where>>& trace);

template <class Where>
void recurrence_backward(Where where, const Recurrence<SpaceOf<Where>>& layer,
                         const RecurrenceTrace<SpaceOf<Where>>& trace,
                         const RecurrenceUpstream<SpaceOf<Where>>& upstream,
                         const RecurrenceGradients<SpaceOf<Where>>& out,
                         Workspace<SpaceOf<Where>> workspace);

}  // namespace fasttts::detail
