"""Counts what a GPU would run and wait for, in a step that runs on the CPU.

Every tensor is taken to be on a GPU, except those that would be on the host: made with no `device`,
drawn from a `DataLoader`, returned by `cpu`, an optimizer's step counters, a single integer that a
module holds outside its buffers, and whatever is computed from those alone.
"""

import contextlib
import dataclasses
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn.modules.module import register_module_forward_pre_hook
from torch.optim.optimizer import register_optimizer_step_pre_hook
from torch.utils._pytree import tree_map_only

from fasttts._diagnose import fused, waits, work
from fasttts._diagnose.origins import Origin, Origins, next_node, running_node
from fasttts._diagnose.tally import Tally
from fasttts._diagnose.tensors import TensorSet, tensors_in
from fasttts._patch.rules.optimizer import is_fused


@dataclasses.dataclass
class _FusedBackward:
    origin: Origin
    work: work.Work
    counted_in: int | None = None
    """The latest backward pass that has reached one of the call's nodes."""


class WithoutGpu:
    def __init__(self, origins: Origins) -> None:
        self.tally = Tally()
        self._origins = origins
        self._host = TensorSet()
        self._modules: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._is_paused = False
        self._makes_for_host: bool | None = None
        """Whether the Python call in progress makes a host tensor. It is None between calls."""
        self._fused_nodes: dict[int | None, _FusedBackward] = {}
        self._optimizer_takes_lists = False

    @contextlib.contextmanager
    def following(self) -> Iterator[None]:
        hook = register_optimizer_step_pre_hook(self._before_optimizer)
        with (
            hook,
            register_module_forward_pre_hook(self._before_module),
            fused.replacing_optimizer_loops(self._optimize),
        ):
            yield

    @contextlib.contextmanager
    def loading(self, loaded: list[object]) -> Iterator[None]:
        """A dataset's work is not counted, and the tensors that it returns are on the host."""
        with self._paused():
            yield
            self._host.add(loaded)

    def call(self, function: Any, arguments: Any, options: dict[str, Any]) -> Any:
        """Makes a Python call. Some do nothing on a CPU, and so never become an operator."""
        name, is_on_host = getattr(function, "__name__", ""), self._host.has
        if self._is_paused or name in ("__get__", "size", "dim"):
            return function(*arguments, **options)
        tensors = tensors_in((arguments, options))
        if any(tensor.is_cuda for tensor in tensors):
            return function(*arguments, **options)
        if kind := waits.download(name, arguments, options, is_on_host):
            self._add_reads(kind, not options.get("non_blocking"))
            self._add_copy(arguments[0])
            with self._paused():
                result = function(*arguments, **options)
                if isinstance(result, Tensor):
                    self._host.add(result := result.clone())
            return result
        if (rule := fused.rule_for(name, arguments, options)) and not all(map(is_on_host, tensors)):
            return self._call_fused(rule, function, arguments, options)

        moved = waits.moves(name, arguments, options, is_on_host)
        self._add_reads("upload", waits.uploads(name, arguments, options, is_on_host))
        if moved:
            self._add_copy(arguments[0])
        was = self._makes_for_host
        self._makes_for_host = not (
            moved or waits.names_device(options) or not all(map(is_on_host, tensors))
        )
        try:
            with self._paused() if name in waits.ONLY_ON_CPU else contextlib.nullcontext():
                result = function(*arguments, **options)
            return result.clone() if moved and result is tensors[0] else result
        finally:
            self._makes_for_host = was

    def note_operator(
        self, origin: Origin, operator: Any, arguments: Any, options: dict[str, Any], result: Any
    ) -> None:
        if self._is_paused:
            return
        if backward := self._fused_nodes.get(running_node()):
            if backward.counted_in != torch._C._current_graph_task_id():
                backward.counted_in = torch._C._current_graph_task_id()
                self.tally.add_work(backward.origin, backward.work)
            return

        inputs = tensors_in((arguments, options))
        if operator is torch.ops.aten.lift_fresh.default or not inputs:
            # Outside any call, only the likes of `torch.IntTensor` and `from_numpy` make tensors.
            on_host = bool(inputs) if self._makes_for_host is None else self._makes_for_host
        else:
            on_host = all(map(self._host.has, inputs))
        if operator is torch.ops.aten._pack_padded_sequence.default:
            self._host.add(result[1])
        if not on_host:
            reads = waits.of_operator(operator, arguments, options, self._host.has)
            self.tally.add_reads(origin, *reads)
            self.tally.add_work(origin, work.of_operator(operator, arguments, options, result))
        elif self._makes_for_host is not False:
            self._host.add(result)

    @contextlib.contextmanager
    def _paused(self) -> Iterator[None]:
        was, self._is_paused = self._is_paused, True
        try:
            yield
        finally:
            self._is_paused = was

    def _add_reads(self, kind: str, count: int) -> None:
        if count > 0:
            self.tally.add_reads(self._origins.current(), kind, count)

    def _add_copy(self, tensor: Tensor) -> None:
        self.tally.add_work(self._origins.current(), work.Work(1, 0, 2 * work.bytes_of(tensor)))

    def _call_fused(
        self, rule: Callable[..., fused.Passes], function: Any, arguments: Any, options: Any
    ) -> Any:
        """Runs the CPU's operators, and counts a GPU's in their place."""
        with self._paused():
            # Autograd adds up a tensor's gradients in the nodes that produce them. A GPU does those
            # sums too, so each input goes through a view, whose node is counted as usual.
            arguments = tree_map_only(Tensor, _with_own_node, arguments)
            first = next_node()
            result = function(*arguments, **options)
            forward, backward = rule(arguments, result)
        origin, nodes = self._origins.current(), range(first, next_node())
        self.tally.add_work(origin, forward)
        self._fused_nodes |= dict.fromkeys(nodes, _FusedBackward(origin, backward))
        return result

    def _before_module(self, module: torch.nn.Module, _: object) -> None:
        """`to` does not move a plain attribute, such as the channel count of Applio's WaveNet."""
        if id(module) not in self._modules:
            self._modules[id(module)] = module
            with self._paused():
                held = (each for each in vars(module).values() if type(each) is Tensor)
                self._host.add([x for x in held if x.numel() == 1 and not x.is_floating_point()])

    def _before_optimizer(self, optimizer: Any, *_: object) -> None:
        groups = optimizer.param_groups
        self._optimizer_takes_lists = all(group.get("foreach") is None for group in groups)
        for group in groups:
            if not (group.get("capturable") or group.get("fused") or is_fused(optimizer)):
                for state in (optimizer.state.get(each, {}) for each in group["params"]):
                    self._host.add([state.get("step"), state.get("mu_product")])

    def _optimize(self, loop: Any, foreach: Any, /, *arguments: Any, **options: Any) -> None:
        """Counts a GPU's path on copies of the tensors, so that the step's results are kept."""
        if not self._optimizer_takes_lists or any(each.is_cuda for each in tensors_in(arguments)):
            loop(*arguments, **options)
            return
        with self._paused():
            copies, named_copies = tree_map_only(Tensor, self._copy, (arguments, options))
            loop(*arguments, **options)
        foreach(*copies, **named_copies)

    def _copy(self, tensor: Tensor) -> Tensor:
        copy = tensor.clone()
        if self._host.has(tensor):
            self._host.add(copy)
        return copy


def _with_own_node(tensor: Tensor) -> Tensor:
    return tensor.view_as(tensor) if tensor.requires_grad else tensor
