"""Decides for each call of a network whether it is watched, captured, replayed or run eagerly."""

import operator
import warnings
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from fasttts._graphs import replay
from fasttts._graphs.pool import Pool
from fasttts._graphs.run import Structure, flattened
from fasttts._patch import report
from fasttts._patch.graphs import obstacles
from fasttts._patch.graphs.buckets import MAX_GRAPHS
from fasttts._patch.graphs.checked import Checked, ObstacleError
from fasttts._patch.graphs.derived import Derived
from fasttts._patch.graphs.mode import Eager, Mode, Padding
from fasttts._patch.graphs.nesting import Level, nesting
from fasttts._patch.graphs.until_backward import UntilBackward
from fasttts._patch.graphs.values import Change, Values
from fasttts._patch.sites import Site

RULE = "graphs"
_MAX_WATCHES = 3
"""Other rules read from the GPU in their first calls, and caches fill in those."""
_MAX_MODES = 8
_MAX_POOLS = 3
"""Each call that awaits its backward pass needs a pool. Some discriminators are called twice."""
_LEAST_OPERATORS = 24
"""A part of a network that has fewer than this in its forward pass would gain nothing."""

Function = Callable[[nn.Module, Any, Any], Any]
"""Makes the eager call, from the module, its arguments and its keywords."""

networks: weakref.WeakKeyDictionary[nn.Module, "Network"] = weakref.WeakKeyDictionary()
_requires_grad = operator.attrgetter("requires_grad")
_is_training = operator.itemgetter("training")


class Network:
    """It must not keep its module alive."""

    def __init__(
        self, kind: type, is_part: bool, padding: Callable[[int, int], Padding] | None = None
    ) -> None:
        """The report names it by `kind`. If it is known how to pad it, `padding` says so, from the
        numbers of its inputs and outputs."""
        self._kind, self._padding = kind, padding
        self._is_part = self._has_run = is_part
        self._site: Site | None = None
        self._refusal: Eager | None = None
        self._pause: tuple[Change, object] | None = None
        self._changes = self._calm = self._failed_watches = 0
        self.forget()

    def forget(self) -> None:
        """Frees the graphs and their memory, once no backward pass needs them."""
        self._values: Values | None = None
        self._modes: list[tuple[object, Mode]] = []
        self._pools: list[Pool] = []

    def call(self, function: Function, module: nn.Module, args: Any, kwargs: Any) -> Any:
        eager = self._refusal or self._paused()
        if eager is None:
            inputs, structure = flattened((args, kwargs))
            eager = self._why_not(module, inputs, structure)
        if eager is None:
            kind = self._kind_of(inputs, structure)
            mode = next((mode for own, mode in self._modes if own == kind), None)
            if mode is None:
                return self._watch(function, module, (args, kwargs), kind)
            found = self._replay(module, mode, inputs)
            if not isinstance(found, Eager):
                return found
            eager = found
        if eager.reason:
            self._reported().decline(eager.reason)
        level = Level.PART if eager.tries_parts else Level.CLOSED
        return nesting.call(level, function, module, args, kwargs)

    def _paused(self) -> Eager | None:
        """After a value has changed, graphs wait until it settles, and longer each time."""
        if self._pause is None:
            return None
        change, earlier = self._pause
        now = change.mark()
        self._calm = self._calm + 1 if now == earlier else 0
        self._pause = (change, now) if self._calm < 4**self._changes else None
        return self._pause and Eager(f"it reads {change.path}, which changes", tries_parts=True)

    def _why_not(
        self, module: nn.Module, inputs: list[Tensor], structure: Structure
    ) -> Eager | None:
        if reason := obstacles.in_arguments(inputs, structure, "is given"):
            return Eager(reason, tries_parts=not inputs or any(x.is_cuda for x in inputs))
        if not self._has_run:  # The other rules make their checks in the first call.
            self._has_run = True
            return Eager()
        if self._values is None:
            return self._prepare(module)
        if change := self._values.change():
            self.forget()
            self._changes, self._calm, self._pause = self._changes + 1, 0, (change, object())
            return self._paused()
        return None

    def _prepare(self, module: nn.Module) -> Eager | None:
        if reason := obstacles.in_modules(module):
            return self._refuse(reason)
        values = Values(module)
        if values.never_constant:
            return self._refuse(f"it uses {values.never_constant}, which changes with each call")
        self._values, self._derived = values, Derived(module)
        self._parameters = list(module.parameters())
        self._members = [vars(each) for each in module.modules()]
        return None

    def _kind_of(self, inputs: list[Tensor], structure: Structure) -> object:
        cudnn = torch.backends.cudnn
        return (
            [(x.dtype, x.device, x.dim(), x.requires_grad) for x in inputs],
            (structure, [type(each) for each in structure.leaves]),
            (torch.is_grad_enabled(), list(map(_requires_grad, self._parameters))),
            list(map(_is_training, self._members)),
            torch.is_autocast_enabled("cuda") and torch.get_autocast_dtype("cuda"),
            (cudnn.enabled, cudnn.deterministic, torch.are_deterministic_algorithms_enabled()),
            _precision(),
        )

    def _watch(self, function: Function, module: nn.Module, arguments: Any, kind: object) -> Any:
        values = self._values
        assert values is not None
        result, watch, obstacle = obstacles.watched(
            module, lambda: function(module, *arguments), arguments
        )
        values.accept_new_keys()
        if change := values.change():
            obstacle = obstacle or f"it writes to {change.path}, which changes"
        elif name := self._derived.read_by_trainer():
            obstacle = obstacle or f"it stores {name}, which the trainer reads"
        if obstacle:
            self._failed_watches += 1
            self._reported().decline(obstacle)
            if self._failed_watches == _MAX_WATCHES:
                self._refuse(obstacle)
            elif change:
                self.forget()
        elif self._is_part and watch.operators < _LEAST_OPERATORS:
            self._refuse("", tries_parts=False)
        elif len(self._modes) == _MAX_MODES:
            self._refuse("it is given a Python value that changes")
        else:
            self._failed_watches = 0
            inputs, structure = flattened(arguments)
            owner: Any = weakref.ref(module)

            def run(*tensors: Tensor) -> Any:
                return function(owner(), *structure.around(tensors))

            callee = Checked(module, run, inputs, values, self._derived)
            callee.written = list(watch.written.values())
            outputs = flattened(result)[0]
            callee.watched = UntilBackward(callee, inputs, outputs, list(module.buffers()))
            known = self._padding(len(inputs), len(outputs)) if self._padding else None
            self._modes.append((kind, Mode(callee, tuple(tuple(x.shape) for x in inputs), known)))
        return result

    def _replay(self, module: nn.Module, mode: Mode, inputs: Sequence[Tensor]) -> Any:
        if mode.callee.obstacle:
            return self._give_up(mode.callee.obstacle)
        if (pool := self._free_pool(mode.callee.device)) is None:
            return Eager(f"{_MAX_POOLS} of its calls were waiting for their backward passes")
        graphs = sum([len(each.captures) for _, each in self._modes])
        try:
            chosen = mode.choose(inputs, pool, MAX_GRAPHS - graphs)
        except Exception as error:  # If the fault is the trainer's, the eager call will show it.
            return self._give_up(ObstacleError.of(error))
        if isinstance(chosen, Eager):
            return chosen
        if graphs == 0:
            for part in filter(None, map(networks.get, list(module.modules())[1:])):
                part.forget()
        capture, output_shapes = chosen
        outputs = replay.replay(capture, inputs, output_shapes)
        self._derived.replace()
        mode.callee.calls += 1
        if mode.callee.calls > _MAX_POOLS:  # The watched call has had no backward pass by now.
            mode.callee.watched = None
        site = self._reported()
        site.count()
        site.place.check = "each graph agreed with an eager pass"
        return capture.structure.around(outputs)

    def _free_pool(self, device: torch.device) -> Pool | None:
        for pool in self._pools:
            if pool.user() is None:
                return pool
        if len(self._pools) == _MAX_POOLS:
            return None
        self._pools.append(Pool(device))
        return self._pools[-1]

    def _give_up(self, error: ObstacleError) -> Eager:
        refusal = self._refuse(error.reason, tries_parts=not error.is_fault)
        if error.is_fault:
            name = self._reported().place.name
            warnings.warn(f"fasttts.patch runs {name} eagerly: {error.reason}", stacklevel=2)
        return refusal

    def _refuse(self, reason: str, tries_parts: bool = True) -> Eager:
        self.forget()
        self._refusal = Eager(reason, tries_parts)
        return self._refusal

    def _reported(self) -> Site:
        if self._site is None:
            what = "has its loops" if self._padding else "is"
            self._site = Site(f"{what} replayed as CUDA graphs")
            kind = self._kind
            code = getattr(getattr(kind, "forward", None), "__code__", None)
            file, line = (code.co_filename, code.co_firstlineno) if code else ("", 0)
            name = f"{kind.__module__}.{kind.__qualname__}"
            self._site.place = report.Place(
                name, RULE, file, line, self._site.effect, replaced=False
            )
            report.places.append(self._site.place)  # Each instance has a place of its own.
        return self._site

    def stop(self) -> None:
        if self._site:
            self._site.stop("a later call of patch turned its rule off")


def _precision() -> tuple[object, ...]:
    backends: Any = torch.backends
    if hasattr(backends.cudnn, "conv"):  # From PyTorch 2.9 the older settings may be unreadable.
        return backends.cuda.matmul.fp32_precision, backends.cudnn.conv.fp32_precision
    return backends.cuda.matmul.allow_tf32, backends.cudnn.allow_tf32
