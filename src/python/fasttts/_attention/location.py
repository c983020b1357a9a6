"""One decoder step of the Tacotron family's attention, and a sequence of them.

All steps share the keys, the memory and the three parameters. Autograd would add a new gradient of
each for each step. So in a sequence they enter the graph once, through a node that all the steps
depend on. The steps of a backward pass add their gradients to one accumulator, and that node, which
runs after them, hands it to autograd.
"""

import functools
import math
from typing import Any

import torch
from torch import Tensor

from fasttts import _native
from fasttts._attention import plain
from fasttts._binding import Cost, Launch, distinct, empty_status, operator
from fasttts._checks import REAL, Check
from fasttts._plain import gradients_by, needs_gradient, needs_plain, needs_plain_backward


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
) -> Any:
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
    context, weights, status = _one_step(query, history, lengths, shared, options)
    results = None if memory is None else context, weights
    return (*results, status) if return_status else results


def _one_step(
    query: Tensor, history: Tensor | None, lengths: Tensor | None, shared: Any, options: Any
) -> Any:
    arguments = query, history, lengths, *shared, *options
    if needs_plain():
        return plain.location(*arguments)
    if needs_gradient(query, history, *shared):
        return _Attention.apply(*distinct(*arguments))
    context, weights, _, status = _attend(*arguments)
    return context, weights, status


class LocationSequence:
    """`location_attention` for the steps of one batch. Make a new one for each batch.

        attend = fasttts.LocationSequence(keys, memory, lengths, v=v, filters=f, projection=p)
        for ...:
            context, weights = attend(query, history)

    The gradients of its arguments are added up in place, in float32, as the backward pass goes
    through the steps. A step keeps only its query, history and weights.
    """

    def __init__(
        self,
        keys: Tensor,
        memory: Tensor | None,
        lengths: Tensor | None = None,
        *,
        v: Tensor,
        filters: Tensor | None = None,
        projection: Tensor | None = None,
        normalize: str = "softmax",
    ) -> None:
        self._check = Check("LocationSequence")
        with torch.enable_grad():  # The steps may be taken in another mode than this.
            shared = _checked(self._check, keys, memory, lengths, v, filters, projection, normalize)
            # Every step reads them, so one copy repays itself.
            self._shared = [t if t is None or t.stride(-1) == 1 else t.contiguous() for t in shared]
        self._lengths = lengths
        self._sigmoid = normalize == "sigmoid"
        self._warns_as = self._check.warns_as(False, lengths)
        self._entry: tuple[Tensor, _Sums] | None = None

    def __call__(self, query: Tensor, history: Tensor | None = None) -> tuple[Any, Tensor]:
        """From `query` [B,A] and `history` [B,H,T] to `context` [B,M] and `weights` [B,T]."""
        _, memory, _, filters, _ = self._shared
        _check_step(self._check, query, history, filters)
        options = self._sigmoid, self._warns_as
        self._warns_as = ""  # Every step has the same lengths.
        if torch.compiler.is_compiling() or needs_plain() or not needs_gradient(*self._shared):
            context, weights, _ = _one_step(query, history, self._lengths, self._shared, options)
        else:
            # Autograd orders streams by the gradients that pass, and the accumulator is not one.
            stream = torch.cuda.current_stream(query.device) if query.is_cuda else None
            if self._entry is None or (stream is not None and self._entry[1].stream != stream):
                sums = _Sums(self._shared, self._lengths, stream)
                self._entry = _Enter.apply(sums, *self._shared), sums
            context, weights = _Step.apply(query, history, *self._entry, options)
        return None if memory is None else context, weights

    def _was_differentiated(self) -> bool:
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
) -> tuple[Tensor | None, ...]:
    """Returns the five that steps share."""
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


def _shapes_of(shared: Any, wanted: Any) -> list[torch.Size | None]:
    return [tensor.shape if needed else None for tensor, needed in zip(shared, wanted, strict=True)]


def _size_of(shapes: list[torch.Size | None]) -> int:
    return sum([math.prod(shape) for shape in shapes if shape is not None])


def _split(sums: Tensor, shapes: list[torch.Size | None]) -> list[Tensor | None]:
    gradients: list[Tensor | None] = []
    for index, shape in enumerate(shapes):
        if shape is None:
            gradients.append(None)
            continue
        start = _size_of(shapes[:index])
        part = sums[start : start + math.prod(shape)].view(shape)
        # A parameter keeps its gradient, which must not keep all the sums.
        gradients.append(part.clone() if index >= 2 else part)
    return gradients


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        query: Tensor,
        history: Tensor | None,
        lengths: Tensor | None,
        keys: Tensor,
        memory: Tensor | None,
        v: Tensor,
        filters: Tensor | None,
        projection: Tensor | None,
        sigmoid: bool,
        warns_as: str,
    ) -> Any:
        inputs = query, history, lengths, keys, memory, v, filters, projection
        context, weights, saved, status = _attend(*inputs, sigmoid, warns_as)
        ctx.sigmoid = sigmoid
        ctx.save_for_backward(*inputs, weights, saved)
        return context, weights, status

    @staticmethod
    def backward(ctx: Any, of_context: Tensor, of_weights: Tensor, _: Tensor) -> Any:
        kept, wanted = ctx.saved_tensors, list(ctx.needs_input_grad[3:8])
        if needs_plain_backward(of_context, of_weights):
            arguments, upstream = (*kept[:8], ctx.sigmoid, ""), (of_context, of_weights)
            return tuple(gradients_by(plain.location, arguments, ctx.needs_input_grad, upstream))
        shapes = _shapes_of(kept[3:8], wanted)
        sums = of_weights.new_empty(_size_of(shapes))
        of_query, of_history = _attend_backward(*kept, of_context, of_weights, sums, wanted, False)
        of_step = of_query, None if kept[1] is None else of_history
        return *of_step, None, *_split(sums, shapes), None, None


class _Sums:
    """What a sequence's steps share. An accumulator has the wanted gradients end to end."""

    def __init__(self, shared: list[Any], lengths: Tensor | None, stream: object) -> None:
        self.shared, self.stream = shared, stream
        self.inputs = lengths, *[t if t is None else t.detach() for t in shared]
        self.wanted = [t is not None and t.requires_grad for t in shared]
        self.shapes = _shapes_of(shared, self.wanted)
        self.accumulators: dict[int, Tensor] = {}
        """By backward pass, since a reentrant checkpoint runs one inside another."""
        self.was_used = False


class _Enter(torch.autograd.Function):
    """Its output has the shape of an accumulator, and takes no memory."""

    @staticmethod
    def forward(ctx: Any, sums: _Sums, *shared: Any) -> Tensor:
        ctx.sums = sums
        ctx.set_materialize_grads(False)
        keys: Tensor = shared[0]
        return keys.new_empty_strided((_size_of(sums.shapes),), (0,), dtype=torch.float32)

    @staticmethod
    def backward(ctx: Any, from_plain_steps: Tensor | None) -> Any:
        total = ctx.sums.accumulators.pop(torch._C._current_graph_task_id(), None)
        if from_plain_steps is not None:
            total = from_plain_steps if total is None else total + from_plain_steps
        return None, *([None] * 5 if total is None else _split(total, ctx.sums.shapes))


class _Step(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, query: Tensor, history: Tensor | None, _: Tensor, sums: _Sums, options: Any
    ) -> Any:
        context, weights, saved, _ = _attend(query, history, *sums.inputs, *options)
        ctx.save_for_backward(query, history, *sums.inputs, weights, saved)
        ctx.set_materialize_grads(False)
        ctx.sums, ctx.sigmoid = sums, options[0]
        return context, weights

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor | None) -> Any:
        kept, sums = ctx.saved_tensors, ctx.sums
        sums.was_used = True
        if upstream[0] is None and upstream[1] is None:
            return None, None, None, None, None
        if needs_plain_backward(*upstream):
            arguments = *kept[:3], *sums.shared, ctx.sigmoid
            wanted = *ctx.needs_input_grad[:2], False, *sums.wanted
            found = gradients_by(plain.location, arguments, wanted, upstream)
            parts = [
                (torch.zeros_like(tensor) if gradient is None else gradient).reshape(-1).float()
                for tensor, gradient, needed in zip(
                    sums.shared, found[3:8], sums.wanted, strict=True
                )
                if needed
            ]
            return found[0], found[1], torch.cat(parts), None, None

        task = torch._C._current_graph_task_id()
        adds = task in sums.accumulators
        if not adds:
            sums.accumulators[task] = kept[-1].new_empty(_size_of(sums.shapes))
            # A pass that asks for none of the shared gradients never takes its accumulator.
            drop = functools.partial(sums.accumulators.pop, task, None)
            torch.autograd.Variable._execution_engine.queue_callback(drop)
        found = _attend_backward(*kept, *upstream, sums.accumulators[task], sums.wanted, adds)
        return found[0], None if kept[1] is None else found[1], None, None, None


_INPUTS = (
    "Tensor query, Tensor? history, Tensor? lengths,"
    " Tensor keys, Tensor? memory, Tensor v, Tensor? filters, Tensor? projection"
)


def _flops(arguments: tuple[Any, ...]) -> int:
    keys, memory, *weights = arguments[3:8]
    per_token = sum(weight.numel() for weight in weights if weight is not None)
    return int(
        2 * keys.shape[:2].numel() * per_token + (0 if memory is None else 2 * memory.numel())
    )


@operator(
    f"location_attention({_INPUTS}, bool sigmoid, str warns_as)"
    " -> (Tensor, Tensor, Tensor, Tensor)",
    lambda *arguments: Cost(2, _flops(arguments)),
)
def _attend(launch: Launch, *arguments: Any) -> tuple[Tensor, ...]:
    keys, memory = arguments[3:5]
    batch, tokens, _ = keys.shape
    context = (
        keys.new_empty(batch, 0) if memory is None else memory.new_empty(batch, memory.size(2))
    )
    weights = keys.new_empty(batch, tokens, dtype=torch.float32)
    outputs = context, weights, weights.new_empty(batch), empty_status(keys)
    launch(_native.location_attention, keys.device, arguments[:8], arguments[8], *outputs)
    return outputs


@operator(
    f"location_attention_backward({_INPUTS}, Tensor weights, Tensor saved, Tensor? of_context,"
    " Tensor? of_weights, Tensor(a!) sums, bool[] wanted, bool adds) -> (Tensor, Tensor)",
    lambda *arguments: Cost(3, 2 * _flops(arguments)),
)
def _attend_backward(launch: Launch, *arguments: Any) -> tuple[Tensor, Tensor]:
    query, history = arguments[:2]
    of_query = torch.empty_like(query)
    of_history = None if history is None else torch.empty_like(history)
    tensors = arguments[:8], arguments[8:12], of_query, of_history
    launch(_native.location_attention_backward, query.device, *tensors, *arguments[12:])
    return of_query, query.new_empty(0) if of_history is None else of_history
