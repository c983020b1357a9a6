"""The site at the top of a `forward` or a loss function, which keeps its programs."""

import contextlib
import dataclasses
import sys
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from fasttts._patch import compiling, report
from fasttts._patch.check import proof, settings
from fasttts._patch.check.isolation import checking, isolated
from fasttts._patch.check.runs import Arguments, Unsupported, tensors_in
from fasttts._patch.fusion import check, tidying
from fasttts._patch.fusion.functions import Callee
from fasttts._patch.fusion.graph import Graph
from fasttts._patch.fusion.modules import has_global_hooks
from fasttts._patch.fusion.program import MISMATCH, guards_only, program_of
from fasttts._patch.fusion.tracer import Tracer
from fasttts._patch.fusion.values import as_arguments
from fasttts._patch.sites import Replacement, Site, why_not_now
from fasttts._plain import needs_plain


@dataclasses.dataclass(eq=False)
class Fusion:
    """A rule that rewrites graphs."""

    name: str
    effect: str
    rewrite: Callable[[Graph], object]
    signs: frozenset[str] = frozenset()
    """A function that calls one of these, and cannot be traced, is reported under this rule."""


@dataclasses.dataclass
class _Program:
    run: Callable[..., Any]
    """It returns `MISMATCH` for a call of another kind."""
    sites: list[Site]
    """These count each call. If there are none, `run` only recognizes calls that are left."""
    reason: str = ""
    """Why those calls are left. It is empty if there is just nothing to fuse."""


class Fused(Replacement):
    """It is not in the report itself. Each rule that finds something in it gets a place there."""

    is_audited = can_stop = is_listed = False
    fusions: tuple[Fusion, ...] = ()
    """The rules that are turned on, in the order in which they rewrite a graph."""

    required = ""
    """If a rule is named here, a program is kept only if that rule has changed it."""

    def __init__(self) -> None:
        super().__init__()
        self._programs: dict[Any, list[_Program]] = {}
        self._reporters: dict[str, Site] = {}

    def traced(self, tracer: Any, method: str, args: Any, options: Any) -> Any:
        return NotImplemented  # The body of the function becomes part of its caller's graph.

    def trace(self, tracer: Tracer, function: Any, values: list[Any]) -> Any:
        """Follows what the site stands for, which is the whole function that calls it."""
        variables = dict(zip(self.function.parameters, values, strict=True))
        return tracer.run(Callee(self.function, function.__globals__, function), variables)

    def original(self, function: Any) -> Callable[..., Any]:
        return proof.by_position(function, self.function)

    def __call__(self, *arguments: Any) -> Any:
        if compiling.is_compiling() or checking.is_active or checking.runs_originals:
            return NotImplemented
        is_module = isinstance(arguments[0], nn.Module)
        is_training = torch.is_grad_enabled() or (is_module and arguments[0].training)
        if not (is_training and self.fusions) or needs_plain() or has_global_hooks():
            return NotImplemented
        programs = self._programs.setdefault((self.fusions, _autocast()), [])
        for program in programs:
            if (result := self._serve(program, arguments)) is not MISMATCH:
                return result
        modules = settings.modules_in(arguments)
        if reason := why_not_now(tuple(tensors_in(arguments))) or self._why_no_more(arguments):
            return self._leave(reason)
        self._checks[modules] = self._checks.get(modules, 0) + 1
        function = proof.function_in(sys._getframe(1))
        program, refusal = self._prepared(function, arguments)
        programs.append(program)
        if (result := self._serve(program, arguments)) is MISMATCH:
            programs[-1] = _Program(refusal, [], reason := "it depends on the size of the batch")
            return self._leave(reason)
        return result

    def _serve(self, program: _Program, arguments: Arguments) -> Any:
        try:
            result = program.run(*arguments)
        except torch.cuda.OutOfMemoryError:
            raise
        except (ValueError, TypeError, RuntimeError, IndexError) as error:
            # The program has changed nothing. If the call is wrong, the trainer's code will say so.
            return self._leave(f"the fused code raised {type(error).__name__}: {error}")
        if result is MISMATCH:
            return result
        if not program.sites:
            return self._leave(program.reason)
        for site in program.sites:
            site.count()
        return result

    def _prepared(self, function: Any, given: Arguments) -> tuple[_Program, Callable[..., Any]]:
        """Returns the program for this kind of call, and a function that recognizes the kind."""
        tracer, device = Tracer(given, drops=True), proof.device_of(given)
        run, names, reason, warns = None, list[str](), "", False
        with isolated(device):
            try:
                run, names = self._traced(tracer, function, given)
                names = names if self.required in ("", *names) else []
                if names:
                    self._compare(function, given)
            except Unsupported as error:
                reason, warns = str(error), isinstance(error, check.Differs)
        refusal = guards_only(tracer.guards, len(given))
        if run and names and not reason:
            sites = [self._reporter(name) for name in names]
            for site in sites:
                site.place.check = f"it agreed with the original on {device}"
            return _Program(run, [*sites, *tracer.sites]), refusal
        if warns:
            warnings.warn(f"fasttts.patch left {self.place.name} alone: {reason}", stacklevel=3)
        for each in self.fusions if reason else ():
            if each.name in names or not self.function.calls.isdisjoint(each.signs):
                self._reporter(each.name)
        return _Program(refusal, [], reason), refusal

    def _traced(self, tracer: Tracer, function: Any, given: Arguments) -> tuple[Any, list[str]]:
        """Returns the program, and the names of the rules that have changed its graph."""
        graph, names = tracer.graph, []
        with torch.no_grad(), proof.refusing("tracing it"), contextlib.ExitStack() as undo:
            undo.callback(graph.release)
            pairs = enumerate(zip(given, check.first_items(given), strict=True))
            values = [tracer.guards.read(f"a{index}", *pair) for index, pair in pairs]
            graph.close(as_arguments(self.trace(tracer, function, values)))
            layouts, dropouts = tidying.layouts_of(graph), tidying.dropouts_in(graph)
            tidying.simplify(graph)
            for fusion in self.fusions:
                before = graph.rewrites
                fusion.rewrite(graph)
                names += [fusion.name] * (graph.rewrites > before)
            if tidying.dropouts_in(graph) > dropouts:
                raise Unsupported("it uses the result of a dropout both within a layer and outside")
            tidying.split_once(graph)
            tidying.restore_layouts(graph, layouts)
            return program_of(graph, tracer.guards, len(given), self.place.name), names

    def _compare(self, function: Any, given: Arguments) -> None:
        """Dropout is off on both sides. The strict comparison is in float32, without autocast."""
        original, kind = self.original(function), proof.device_of(given).type
        is_mixed = proof.is_mixed(given)
        with proof.refusing("the check"):
            if is_mixed:
                probe = check.Probe(given, widens=False)
                program = self._without_dropout(function, probe.arguments)
                check.require_same_types(original, program, probe)
            with torch.autocast(kind, enabled=False):
                probe = check.Probe(given, widens=True)
                program = self._without_dropout(function, probe.arguments)
                check.require_same_gradients(original, program, probe)

    def _without_dropout(self, function: Any, given: Arguments) -> Any:
        return self._traced(Tracer(given, drops=False), function, given)[0]

    def _reporter(self, rule: str) -> Site:
        if rule not in self._reporters:
            site = self._reporters[rule] = Site()
            effect = next(each.effect for each in self.fusions if each.name == rule)
            site.place = dataclasses.replace(self.place, rule=rule, effect=effect, replaced=False)
            report.add([site.place])
        return self._reporters[rule]

    def _leave(self, reason: str) -> Any:
        for site in self._reporters.values() if reason else ():
            site.decline(reason)
        return NotImplemented


def _autocast() -> tuple[torch.dtype | None, ...]:
    return (
        torch.get_autocast_dtype("cuda") if torch.is_autocast_enabled("cuda") else None,
        torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else None,
    )
