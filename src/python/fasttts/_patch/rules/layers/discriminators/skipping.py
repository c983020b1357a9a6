"""Learns whether a trainer throws away the weight gradients of the generator's turn.

After that turn's backward pass, each weight's `.grad` is a `Placeholder`. At first it holds the
true gradient, and notes any use. Once enough of them have been cleared unused, they hold nothing.
"""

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


class _Record(Uses):
    turns = 0
    """How many backward passes of the generator's turn there have been."""
    task: int | None = None
    """The latest of them. It may reach several calls of one stack."""
    is_skipping = False


class GeneratorsTurn:
    """One call whose audio needs a gradient."""

    def __init__(self, parameters: list[Tensor], record: _Record) -> None:
        self._parameters, self._record = parameters, record
        wrapper: Any = DistributedDataParallel._active_ddp_module
        self._group = wrapper and wrapper.process_group

    @staticmethod
    def of(parameters: list[Tensor]) -> "GeneratorsTurn | None":
        """A replica's weights are not leaves, and their gradients go on to other tensors."""
        learning = [each for each in parameters if each.requires_grad]
        if not (learning and all(each.is_leaf for each in learning)):
            return None
        return GeneratorsTurn(learning, _records.setdefault(learning[0], _Record()))

    def skips(self) -> bool:
        """Says during a backward pass whether to leave out the weights' gradients."""
        record = self._record
        # `autograd.grad` and `backward(inputs=...)` have named the gradients that they want.
        if not torch.autograd._is_checkpoint_valid():
            return False
        if (task := torch._C._current_graph_task_id()) != record.task:
            record.task, record.turns = task, record.turns + 1
            self._begin_turn()
        return record.is_skipping and not record.was_used

    def _begin_turn(self) -> None:
        record = self._record
        is_kept = not record.is_skipping and type(self._parameters[0].grad) is Placeholder
        record.was_used = record.was_used or is_kept or any(map(_has_hooks, self._parameters))
        if record.turns == WATCHED_TURNS + 1:
            record.is_skipping = self._all_ranks_agree(not record.was_used)
        if record.was_used or (record.turns > WATCHED_TURNS and not record.is_skipping):
            return
        for parameter in self._parameters:  # DistributedDataParallel may read these.
            if type(parameter.grad) is Placeholder:
                parameter.grad = None
        # DistributedDataParallel writes its gradients in a callback, and this one must follow it.
        queue = Variable._execution_engine.queue_callback
        queue(lambda: queue(self._leave_placeholders))

    def _leave_placeholders(self) -> None:
        for parameter in self._parameters:
            true = None if self._record.is_skipping else parameter.grad
            if self._record.is_skipping or type(true) is Tensor:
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
