"""One decoder step of the Tacotron family's attention, and a sequence of them."""

from typing import Any, Generic, Literal, overload

import torch
from torch import Tensor
from typing_extensions import TypeVar

from fasttts._attention import plain
from fasttts._attention.location_sequence import Accumulator, SharedInputs, Step
from fasttts._attention.location_step import single_step
from fasttts._checks import REAL, Check
from fasttts._examples import example, ragged, variable
from fasttts._plain import needs_gradient, needs_plain

Memory = TypeVar("Memory", bound=Tensor | None, default=Tensor)
"""The context is None if and only if the memory is."""


# fmt: off
@overload
def location_attention(
    query: Tensor, keys: Tensor, memory: Memory, lengths: Tensor | None = None, *, v: Tensor,
    history: Tensor | None = None, filters: Tensor | None = None, projection: Tensor | None = None,
    normalize: str = "softmax", return_status: Literal[False] = False,
) -> tuple[Memory, Tensor]: ...
@overload
def location_attention(
    query: Tensor, keys: Tensor, memory: Memory, lengths: Tensor | None = None, *, v: Tensor,
    history: Tensor | None = None, filters: Tensor | None = None, projection: Tensor | None = None,
    normalize: str = "softmax", return_status: Literal[True],
) -> tuple[Memory, Tensor, Tensor]: ...
@overload
def location_attention(
    query: Tensor, keys: Tensor, memory: Memory, lengths: Tensor | None = None, *, v: Tensor,
    history: Tensor | None = None, filters: Tensor | None = None, projection: Tensor | None = None,
    normalize: str = "softmax", return_status: bool,
) -> tuple[Memory, Tensor] | tuple[Memory, Tensor, Tensor]: ...
# fmt: on
def location_attention(
    query: Tensor,
    keys: Tensor,
    memory: Tensor | None,
    lengths: Tensor | None = None,
    *,
    v: Tensor,
    history: Tensor | None = None,
    filters: Tensor | None = None,
    projection: Tensor | None = None,
    normalize: str = "softmax",
    return_status: bool = False,
) -> tuple[Tensor | None, ...]:
    """Returns one decoder step's `context` [B,M] and `weights` [B,T].

        features = conv1d(history, filters, padding=K // 2)
        e[j] = v . tanh(query + keys[j] + projection @ features[:, j])
        weights = normalize(e);    context = sum over j of weights[j] * memory[j]

    The weights are float32, and the context has the dtype of `memory`. Padding, and all of an empty
    item, is zero. Every real argument has a gradient. To train, use a `LocationSequence`.

    Args:
        query: [B,A], projected, and with any biases added.
        keys: [B,T,A], projected.
        memory: [B,T,M]. With None, the context is None.
        lengths: [B] of int32 or int64. None means T for every item.
        v: [A] or [1,A].
        history: [B,H,T], such as the previous and the cumulative weights. Without it, `filters` and
            `projection`, this is plain additive attention.
        filters: [C,H,K], for an odd K.
        projection: [A,C].
        normalize: "softmax", or "sigmoid" for sigmoid(e) over its sum.
        return_status: Whether to return `status` [B] as well, last.
    """
    check = Check("location_attention")
    shared = _checked(check, keys, memory, lengths, v, filters, projection, normalize)
    _check_step(check, query, history, filters)
    options = normalize == "sigmoid", check.warns_as(return_status, lengths)
    context, weights, status = single_step(query, history, lengths, *shared, *options)
    results = None if memory is None else context, weights
    return (*results, status) if return_status else results


class LocationSequence(Generic[Memory]):
    """`location_attention` for the steps of one batch. Make a new one for each batch.

        attend = fasttts.LocationSequence(keys, memory, lengths, v=v, filters=f, projection=p)
        for ...:
            context, weights = attend(query, history)

    The gradients of its arguments are added up in place, in float32, as the backward pass goes
    through the steps. A step keeps only its query, history and weights.

    Args:
        keys: [B,T,A], projected.
        memory: [B,T,M]. With None, each step's context is None.
        lengths: [B] of int32 or int64. None means T for every item.
        v: [A] or [1,A].
        filters: [C,H,K], for an odd K. Without it and `projection`, this is plain additive
            attention, and a step takes no history.
        projection: [A,C].
        normalize: "softmax", or "sigmoid" for the energies' sigmoids divided by their sum.
    """

    def __init__(
        self,
        keys: Tensor,
        memory: Memory,
        lengths: Tensor | None = None,
        *,
        v: Tensor,
        filters: Tensor | None = None,
        projection: Tensor | None = None,
        normalize: str = "softmax",
    ) -> None:
        self._check = Check("LocationSequence")
        with torch.enable_grad():  # The steps may need gradients, even if they are off now.
            shared = _checked(self._check, keys, memory, lengths, v, filters, projection, normalize)
            # Every step reads these tensors, so a contiguous copy saves more time than it takes.
            self._shared: Any = tuple(
                [t if t is None or t.stride(-1) == 1 else t.contiguous() for t in shared]
            )
        self._lengths = lengths
        self._sigmoid = normalize == "sigmoid"
        self._warns_as = self._check.warns_as(False, lengths)
        self._entry: tuple[Tensor, Accumulator] | None = None

    def __call__(self, query: Tensor, history: Tensor | None = None) -> tuple[Memory, Tensor]:
        """From `query` [B,A] and `history` [B,H,T] to `context` [B,M] and `weights` [B,T]."""
        _, memory, _, filters, _ = self._shared
        _check_step(self._check, query, history, filters)
        options = self._sigmoid, self._warns_as
        self._warns_as = ""  # Every step has the same lengths.
        if torch.compiler.is_compiling() or needs_plain() or not needs_gradient(*self._shared):
            arguments: Any = query, history, self._lengths, *self._shared, *options
            context, weights, _ = single_step(*arguments)
        else:
            # Autograd orders two streams only where a gradient passes between them, and the
            # accumulator is not a gradient. So a change of stream starts a new accumulator.
            stream = torch.cuda.current_stream(query.device) if query.is_cuda else None
            if self._entry is None or (stream is not None and self._entry[1].stream != stream):
                sums = Accumulator(self._shared, self._lengths, stream)
                self._entry = SharedInputs.apply(sums, *self._shared), sums
            context, weights = Step.apply(query, history, *self._entry, options)
        return None if memory is None else context, weights  # type: ignore[return-value]

    def _backward_has_run(self) -> bool:
        return self._entry is not None and self._entry[1].was_used


def _checked(
    check: Check,
    keys: Tensor,
    memory: Tensor | None,
    lengths: Tensor | None,
    v: Tensor,
    filters: Tensor | None,
    projection: Tensor | None,
    normalize: str,
) -> tuple[Tensor, Tensor | None, Tensor, Tensor | None, Tensor | None]:
    """Returns the five tensors that the steps share."""
    check.tensor("keys", keys, "BTA", REAL)
    if memory is not None:
        check.tensor("memory", memory, "BTM", REAL)
    check.lengths("lengths", lengths)
    if isinstance(v, Tensor) and v.dim() == 2:
        v = v.squeeze(0)
    check.tensor("v", v, "A", REAL)
    if filters is not None and projection is not None:
        check.tensor("filters", filters, "CHK", REAL)
        check.tensor("projection", projection, "AC", REAL)
    elif filters is not None or projection is not None:
        raise check.error(_ALL_OR_NONE)
    check.choice("normalize", normalize, ("softmax", "sigmoid"))
    return keys, memory, v, filters, projection


def _check_step(check: Check, query: Tensor, history: Tensor | None, filters: object) -> None:
    check.tensor("query", query, "BA", REAL)
    if (history is None) != (filters is None):
        raise check.error(_ALL_OR_NONE)
    if history is not None:
        check.tensor("history", history, "BHT", REAL)


_ALL_OR_NONE = "give all of history, filters and projection, or none"


def _one_step(query: Tensor, history: Tensor, *shared: Tensor) -> tuple[Tensor, Tensor]:
    lengths, keys, memory, v, filters, projection = shared
    return location_attention(
        query, keys, memory, lengths, v=v, history=history, filters=filters, projection=projection
    )


def _plain_step(*given: Tensor, sigmoid: bool = False) -> tuple[Tensor, Tensor]:
    arguments: Any = *given, sigmoid
    return plain.location(*arguments)[:2]


def _two_steps(query: Tensor, history: Tensor, *shared: Tensor) -> tuple[Tensor, Tensor]:
    lengths, keys, memory, v, filters, projection = shared
    step = LocationSequence(
        keys, memory, lengths, v=v, filters=filters, projection=projection, normalize="sigmoid"
    )
    context, weights = step(query, history)
    return step(context[:, : query.shape[1]], history + weights[:, None])


def _two_plain_steps(query: Tensor, history: Tensor, *shared: Tensor) -> tuple[Tensor, Tensor]:
    context, weights = _plain_step(query, history, *shared, sigmoid=True)
    return _plain_step(
        context[:, : query.shape[1]], history + weights[:, None], *shared, sigmoid=True
    )


@example(_one_step, _plain_step, "location_attention")
@example(_two_steps, _two_plain_steps, "LocationSequence")
def _example(batch: int, length: int, channels: int = 128) -> tuple[Tensor, ...]:
    """With 128 channels, the parameters have the sizes of Tacotron 2's."""
    filters, taps = min(channels, 32), min(channels | 1, 31)
    scale = max(channels**-0.5, 0.25)
    return (
        variable(batch, channels, scale=scale),
        variable(batch, 2, length, scale=scale),
        ragged(batch, length, max(3, length // 3)),
        variable(batch, length, channels, scale=scale),
        variable(batch, length, 2 * channels),
        variable(channels, scale=scale),
        variable(filters, 2, taps, scale=scale),
        variable(channels, filters, scale=scale),
    )
