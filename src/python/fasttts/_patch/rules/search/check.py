"""Learns the layout and the result's type of a trainer's search, for one kind of call."""

import contextlib
import inspect
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from fasttts._patch.check.isolation import RandomState, isolated, running_originals
from fasttts._patch.check.runs import Arguments, Run, Unsupported, observe
from fasttts._patch.check.settings import Settings
from fasttts._patch.rules.search.comparison import Form, Probes, agrees, has_gradient, unseen_in
from fasttts._patch.rules.search.kernels import Kernels


class Call(NamedTuple):
    """All that is known of a call while it is being compiled."""

    device: torch.device
    scores: torch.dtype
    mask: torch.dtype | None
    longer_axis: int
    others: Arguments

    def arguments(self, first: int, scores: Tensor | None, mask: Tensor | None) -> Arguments:
        return *self.others[:first], scores, mask, *self.others[first:]


class Check:
    def __init__(
        self, function: Callable[..., Any], first: int, call: Call, mask: Tensor | None
    ) -> None:
        """`first` is the position of the scores. `mask` is the call's own, if it can be read."""
        self._function, self._first, self._call, self._mask = function, first, call, mask
        self._runs: list[Run] = []
        self.kernels, self.settings = Kernels(), Settings(call.arguments(first, None, None))
        self.is_final = True
        """It is false if this call could not show the layout, and a later one must."""

    @contextlib.contextmanager
    def isolated(self) -> Iterator[None]:
        device = self._call.device
        with isolated(device), running_originals(), torch.autocast(device.type, enabled=False):
            yield

    def method(self) -> str:
        if self.kernels.is_assumed:
            return (
                "its Cython module has no build and no source, so it was recognized from its "
                "wrapper alone, and its layout from the first call's lengths"
            )
        what = "the original"
        if self.kernels.sources:
            what = f"its unbuilt {next(iter(self.kernels.sources)).name}, run as Python,"
        elif self.kernels.has_numba:
            what = "the original, whose Numba code was run as Python,"
        return f"it agreed with {what} on {self._call.device}"

    def form(self) -> Form:
        """Raises `Unsupported` if the search is not ours in either layout."""
        excess, errors = self._excess_of_last_axis(), []
        likely = excess > 0 if excess else self._call.longer_axis == 2
        for frames_last in (likely, not likely):
            try:
                form = self._form_in(Probes(self._call.device, frames_last, bool(self._call.mask)))
            except Unsupported as error:
                errors.append(error)
            except Exception as error:
                text = f"{type(error).__name__}: {error}".partition("\n")[0]
                errors.append(Unsupported(f"on the check's input, its own code raised {text}"))
            else:
                self.is_final = not (self.kernels.is_assumed and excess == 0)
                return form
            if self.kernels.is_assumed:
                break
        raise errors[0]

    def _excess_of_last_axis(self) -> int | None:
        """Items have no fewer frames than tokens, so the longer axis is that of the frames."""
        if (mask := self._mask) is None:
            return None
        return int(mask[:, :1].count_nonzero() - mask[:, :, :1].count_nonzero())

    def _form_in(self, probes: Probes) -> Form:
        form = Form(probes.frames_last, probes.frames_last, torch.float32)
        state, self._runs = RandomState(self._call.device), []
        for theirs, cases in ((self._observed, probes.small()), (self._theirs, probes.large())):
            for what, probe in cases:
                is_same = agrees(theirs, form, *probe)
                if state.has_changed():
                    raise Unsupported("it draws random numbers")
                if not is_same:
                    raise Unsupported(f"its path differs from the replacement's on {what}")
        if has_gradient(self._theirs, *probes.make()):
            raise Unsupported("its path has a gradient")
        if self.settings.has_arrays(self._call.arguments(self._first, None, None)):
            raise Unsupported("it also uses a stored tensor or array, whose values may change")
        files = self.kernels.sources | self.kernels.built
        sources = ((file.name, tree) for file, tree in files.items())
        if reason := unseen_in(self._runs, sources):
            raise Unsupported(reason)
        return self._with_type(self._with_product(form, probes), probes)

    def _with_product(self, form: Form, probes: Probes) -> Form:
        """Learns whether it multiplies by the mask. Some treat holes in a way of their own."""
        if self._call.mask is None:
            return form
        probe = probes.with_holes()
        for each in (form, form._replace(multiplies=not form.multiplies)):
            if agrees(self._theirs, each, *probe):
                return each
        mask = self._mask
        if mask is not None and not torch.equal(mask, mask[:, :1].bool() * mask[:, :, :1]):
            raise Unsupported("its mask has holes, which it treats unlike the replacement")
        return form

    def _with_type(self, form: Form, probes: Probes) -> Form:
        """NumPy has no bfloat16, so float16 is tried in its place."""
        types = self._call.scores, self._call.mask or torch.float32
        tried = [torch.float16 if each == torch.bfloat16 else each for each in types]
        probe = [each.to(dtype) for each, dtype in zip(probes.make(), tried, strict=True)]
        if not agrees(self._theirs, form, *probe):
            raise Unsupported(f"its path differs from the replacement's in {types[0]}")
        dtype = self._theirs(*probe).dtype
        return form._replace(dtype=types[tried.index(dtype)] if dtype in tried else dtype)

    def _arguments(self, scores: Tensor, mask: Tensor) -> Arguments:
        dtype = self._call.mask
        given = mask if dtype is None or dtype.is_floating_point else mask.to(dtype)
        return self._call.arguments(self._first, scores, given if dtype else None)

    def _called(self, *arguments: Any) -> Any:
        count = self._function.__code__.co_argcount
        names = inspect.getfullargspec(self._function).kwonlyargs
        return self._function(
            *arguments[:count], **dict(zip(names, arguments[count:], strict=True))
        )

    def _theirs(self, scores: Tensor, mask: Tensor) -> Any:
        return self._called(*self._arguments(scores, mask))

    def _observed(self, scores: Tensor, mask: Tensor) -> Any:
        self._runs.append(observe(self._called, self._arguments(scores, mask), self.settings))
        return self._runs[-1].result
