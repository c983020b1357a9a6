"""Learns whether a trainer throws away the weight gradients of the generator's turn.

After that turn's backward pass, each weight's `.grad` is a `Placeholder`. At first it holds the
true gradient, and notes any use. Once enough of them have been cleared unused, they hold nothing.
"""

import enum
from typing import Any

import torch
from torch import Tensor, distributed
from torch.autograd import Variable
from torch.nn.parallel import DistributedDataParallel
from torch.utils.weak import WeakIdKeyDictionary

from fasttts._patch.fusion.modules import is_ours
from fasttts._patch.rules.layers.discriminators.placeholder import Placeholder, Uses

WATCHED_TURNS = 2

_records: WeakIdKeyDictionary = WeakIdKeyDictionary()
"""By the first parameter of each stack."""


class _State(enum.Enum):
    WATCHING = enum.auto()
    SKIPPING = enum.auto()
    OFF = enum.auto()


class _Record(Uses):
    state = _State.WATCHING
    watched = 0
    has_own_turn = False
    """Whether it has been trained on audio that needs no gradient, as a discriminator is."""
    has_penalty = False
    """Whether a gradient was just taken with `create_graph`. The next pass trains the weights."""
    task: int | None = None
    """The latest backward pass, which may reach several calls of one stack."""
    skips = False
    """Whether that pass skips the weights."""


class Turn:
    """One call of a stack. It is in the generator's turn if its audio needs a gradient."""

    def __init__(self, parameters: list[Tensor], is_generators: bool) -> None:
        self._parameters, self._is_generators = parameters, is_generators
        self._record: _Record = _records.get(parameters[0]) or _Record()
        _records[parameters[0]] = self._record
        wrapper: Any = DistributedDataParallel._active_ddp_module
        self._group = wrapper and wrapper.process_group

    @staticmethod
    def of(parameters: list[Tensor], is_generators: bool) -> "Turn | None":
        """A replica's weights are not leaves, and their gradients go on to other tensors."""
        learning = [each for each in parameters if each.requires_grad]
        is_watched = learning and all(each.is_leaf for each in learning)
        return Turn(learning, is_generators) if is_watched else None

    def note_penalty(self) -> None:
        self._is_generators = False
        for record in _records.values():  # The penalty may be on one of several discriminators.
            record.has_penalty = True

    def skips(self) -> bool:
        """Says during a backward pass whether to leave out the weights' gradients."""
        record = self._record
        # `autograd.grad` and `backward(inputs=...)` have named the gradients that they want.
        if not torch.autograd._is_checkpoint_valid():
            return False
        if (task := torch._C._current_graph_task_id()) != record.task:
            is_generators = self._is_generators and not record.has_penalty
            record.task, record.has_penalty = task, False
            record.skips = is_generators and self._begin_generators_turn()
        record.has_own_turn = record.has_own_turn or not self._is_generators
        return record.skips and self._is_generators

    def _begin_generators_turn(self) -> bool:
        record, has_hooks = self._record, any(map(_has_hooks, self._parameters))
        if record.state is _State.WATCHING:
            is_kept = type(self._parameters[0].grad) is Placeholder
            record.was_used = record.was_used or is_kept or has_hooks
            if record.watched == WATCHED_TURNS:
                agree = self._all_ranks_agree(record.has_own_turn and not record.was_used)
                record.state = _State.SKIPPING if agree else _State.OFF
            record.watched += 1
        skips = record.state is _State.SKIPPING and not has_hooks
        if skips or (record.state is _State.WATCHING and not record.was_used):
            for parameter in self._parameters:  # DistributedDataParallel may read these.
                if type(parameter.grad) is Placeholder:
                    parameter.grad = None
            # That wrapper writes its gradients in a callback, and this one must follow it.
            queue = Variable._execution_engine.queue_callback
            queue(lambda: queue(lambda: self._leave_placeholders(skips)))
        return skips

    def _leave_placeholders(self, are_empty: bool) -> None:
        for parameter in self._parameters:
            true = None if are_empty else parameter.grad
            if are_empty or type(true) is Tensor:
                parameter.grad = Placeholder.of(parameter, true, self._record)

    def _all_ranks_agree(self, is_unused: bool) -> bool:
        """Often only the first rank logs the gradients, but they are the mean of all ranks'."""
        if not self._group or self._group.size() == 1:
            return is_unused
        votes = torch.full((1,), int(is_unused), device=self._parameters[0].device)
        distributed.all_reduce(votes, distributed.ReduceOp.MIN, self._group)
        return bool(votes)


def _has_hooks(parameter: Any) -> bool:
    tables = parameter._backward_hooks, parameter._post_accumulate_grad_hooks
    return any(not is_ours(hook) for hooks in tables if hooks for hook in hooks.values())
