"""Serves a trainer's search.

Other sites leave float64, tracing and `torch.compile` to the trainer's own code. This one serves
them too, since that code may not be built, and a trace of it would hold a constant path.
"""

import concurrent.futures
import dataclasses
import functools
import inspect
from collections.abc import Callable, Hashable
from typing import Any

import torch
from torch import Tensor

from fasttts._patch import registry, report
from fasttts._patch.check import settings
from fasttts._patch.check.isolation import checking
from fasttts._patch.check.runs import Arguments, Unsupported
from fasttts._patch.compiling import is_compiling
from fasttts._patch.rules.search import cython, found
from fasttts._patch.rules.search.check import Call, Check
from fasttts._patch.rules.search.comparison import Form
from fasttts._patch.rules.search.kernels import Unbuilt
from fasttts._patch.sites import MAX_KINDS, Replacement
from fasttts._plain import constant_when_compiled, needs_plain


@dataclasses.dataclass
class _Outcome:
    settings: settings.Settings
    form: Form | None
    reason: str = ""


class Search(Replacement):
    """The first two arguments are the scores and the mask."""

    effect = "searches on the device, with no Cython build"
    is_audited = False  # The rule has its own audit, which allows the call of a compiled function.

    def __init__(self) -> None:
        super().__init__()
        self._outcomes: dict[Hashable, list[_Outcome]] = {}
        self._postponed: list[Callable[[], object]] = []
        self._running: Check | None = None

    def bind(self, function: Any) -> None:
        """Takes the trainer's function, since under `torch.compile` it has no frame to be found."""
        self._original = inspect.unwrap(getattr(function, "__func__", function))

    def unbuilt(self, name: str, error: Exception) -> Unbuilt:
        """Stands for a name whose import has failed, unless that was of a Python module."""
        path = self.function.source.path
        for module in (name, name.rpartition(".")[0]):
            if module.strip(".") and (file := cython.source_of(module, path)):
                if file.suffix == ".py":
                    raise error
                break
        return Unbuilt(name, path, error)

    def postpone(self, warn: Callable[[], object]) -> None:
        """Keeps a warning about a slow fallback until that fallback is used."""
        self._postponed.append(warn)

    def kernel(self, kernel: Any) -> Any:
        """The trainer's own code asks here for each compiled function that it is about to call."""
        if not torch.compiler.is_dynamo_compiling() and self._running and checking.is_active:
            return self._running.kernels.runnable(kernel, self.function.source.path)
        if isinstance(kernel, Unbuilt):
            raise kernel._refusal(f"fasttts.patch left its search alone, since {self.place.reason}")
        while self._postponed:
            self._postponed.pop()()
        return kernel

    def __call__(self, *arguments: Any) -> Any:
        if not torch.compiler.is_dynamo_compiling() and checking.runs_originals:
            return NotImplemented
        if self.is_stopped:
            return self.decline(self.place.reason, warns=True)
        first = int(self.function.is_method)
        scores, mask = arguments[first], arguments[first + 1]
        others = *arguments[:first], *arguments[first + 2 :]
        if not _are_scores_and_mask(scores, mask, others):
            return self.decline("it was not given only scores of three axes and their mask", True)
        types = scores.device, scores.dtype, None if mask is None else mask.dtype
        longer = 2 if scores.shape[1] < scores.shape[2] else 1
        if is_compiling():
            if first:  # Dynamo cannot pass a module as a constant.
                return NotImplemented
            name = _check_for_compiler(self.name, str(scores.device), *types[1:], longer, *others)
            if not name:
                return NotImplemented
            return getattr(registry, name)(scores, _or_ones(mask, scores))
        is_plain = needs_plain()
        outcome = self._outcome(Call(*types, longer, others), None if is_plain else mask, is_plain)
        if outcome.form is None:
            return self.decline(outcome.reason, warns=True)
        path, durations = outcome.form.search(scores, _or_ones(mask, scores))
        if not is_plain and type(path) is Tensor:
            found.remember(path, durations, outcome.form.frames_last)
        self.count()
        return path

    def _outcome(self, call: Call, mask: Tensor | None, is_traced: bool) -> _Outcome:
        others = tuple([settings.kind_of(each) for each in call.others])
        arguments = call.arguments(self.function.is_method, None, None)
        for outcome in self._outcomes.get(kind := (*call[:3], others), ()):
            if outcome.settings.hold(arguments):
                return outcome
        if sum(map(len, self._outcomes.values())) >= MAX_KINDS * (1 + self.function.is_method):
            reason = f"its arguments or settings have changed more than {MAX_KINDS} times"
            return _Outcome(settings.Settings(arguments), None, reason)
        if call.device.type == "cuda" and torch.cuda.is_current_stream_capturing():
            call, mask = call._replace(device=torch.device("cpu")), None
        check = Check(self._original, self.function.is_method, call, mask)
        run = functools.partial(self._checked, check, arguments)
        if is_traced:  # No tracer or transform is active in a new thread.
            with concurrent.futures.ThreadPoolExecutor(1) as pool:
                outcome = pool.submit(run).result()
        else:
            outcome = run()
        if check.is_final:
            self._outcomes.setdefault(kind, []).append(outcome)
        return outcome

    def _checked(self, check: Check, arguments: Arguments) -> _Outcome:
        outcome = _Outcome(check.settings, None)
        with check.isolated():
            self._running = check
            try:
                outcome.form, self.place.check = check.form(), check.method()
            except Unsupported as error:
                outcome.reason = str(error)
            finally:
                self._running = None
        check.settings.remember(arguments)
        return outcome


@constant_when_compiled
def _check_for_compiler(
    site_name: str, device: str, scores: Any, mask: Any, longer_axis: int, *others: Any
) -> str:
    """Registers the function that is to serve a compiled call. "" means the trainer's own."""
    site: Search = getattr(registry, site_name)
    call = Call(torch.device(device), scores, mask, longer_axis, others)
    outcome = site._outcome(call, None, is_traced=True)
    if (form := outcome.form) is None:
        site.place.reason, site.place.replaced = outcome.reason, site.place.calls > 0
        report.refresh()
        return ""
    return registry.add(lambda scores, mask: form.search(scores, mask)[0])


def _are_scores_and_mask(scores: Any, mask: Any, others: Arguments) -> bool:
    if not isinstance(scores, Tensor) or scores.dim() != 3 or not scores.is_floating_point():
        return False
    if not (scores.is_cpu or scores.is_cuda) or any(isinstance(each, Tensor) for each in others):
        return False
    return mask is None or (
        isinstance(mask, Tensor) and mask.shape == scores.shape and mask.device == scores.device
    )


def _or_ones(mask: Tensor | None, scores: Tensor) -> Tensor:
    return scores.new_ones(()).expand_as(scores) if mask is None else mask
