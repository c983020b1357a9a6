"""Serves a product with the search's path, which only repeats each token's values."""

import functools
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import torch
from torch import Tensor

from fasttts._alignment.durations import expand, path_from_durations
from fasttts._patch.check.isolation import Draw, checking
from fasttts._patch.check.proof import Proven, prove
from fasttts._patch.check.runs import Arguments, Run, Unsupported
from fasttts._patch.compiling import is_compiling
from fasttts._patch.rules.search import found
from fasttts._patch.sites import Replacement
from fasttts._patch.source import Function
from fasttts._plain import needs_plain

MATMUL = "bij,bjk->bik"


class Expansion(Replacement):
    """The arguments are the path and the values. Each call asks if the search made that path."""

    effect = "expands by the search's durations, with no product"
    tolerance = 1e-6

    def __init__(self, function: Function, equation: str, is_transposed: bool) -> None:
        """`equation` is in the form of `einsum`, with the path first."""
        super().__init__()
        self.function, self._equation, self._is_transposed = function, equation, is_transposed

    def __call__(self, *arguments: Any) -> Any:
        if not (is_compiling() or checking.runs_originals or needs_plain()):
            path, values = arguments
            if type(path) is not Tensor or found.durations_of(path) is None:
                return self.decline("its path is not one that the replaced search has returned")
            if not isinstance(values, Tensor) or values.dim() != 3 or 1 in path.shape[-2:]:
                return self.decline("its tensors have shapes that the rule does not know")
            if values.dtype != path.dtype and not torch.is_autocast_enabled(path.device.type):
                return self.decline("its path and its values differ in type")
        return super().__call__(*arguments)

    def _while_compiling(self, arguments: Arguments) -> Any:
        """A compiled graph cannot ask where its path came from."""
        return NotImplemented

    def kind_of(self, arguments: Arguments) -> tuple[Hashable, ...]:
        return *super().kind_of(arguments), _frames_last(arguments[0])

    def check(self, original: Callable[..., Any], given: Arguments) -> Proven:
        return prove(self, functools.partial(torch.einsum, self._equation), given)

    def _axes(self, path: Tensor) -> tuple[bool, bool]:
        """Whether the tokens are last in the values, and whether the frames are in the result."""
        of_path, of_values, of_result = self._equation.replace("->", ",").split(",")
        if len(of_path) == path.dim() and len(set(of_path + of_values)) == len(of_path) + 1:
            batch, frame, token = of_path[0], of_path[-2], of_path[-1]
            frame, token = (token, frame) if _frames_last(path) else (frame, token)
            channel = (set(of_values) - set(of_path)).pop()
            inputs, outputs = ((batch + n + channel, batch + channel + n) for n in (token, frame))
            if of_values in inputs and of_result in outputs:
                return of_values[2] == token, of_result[2] == frame
        raise Unsupported("its product does not sum over the tokens")

    def probes(self, given: Arguments, draw: Draw) -> Iterator[Arguments]:
        durations = torch.tensor(
            [[2, 1, 4, 1], [1, 3, 0, 0]], dtype=torch.int32, device=draw.device
        )
        path = draw.like(given[0], path_from_durations(durations, 9))
        found.remember(path, durations, frames_last=False)
        path = path.mT if _frames_last(given[0]) else path
        values = draw.normal(2, 5, 4) if self._axes(given[0])[0] else draw.normal(2, 4, 5)
        yield path if given[0].dim() == 3 else path[:, None], draw.like(given[1], values, True)

    def candidates(self, given: Arguments, runs: list[Run]) -> Iterator[Callable[..., Any]]:
        (tokens_last, frames_last), axis = self._axes(given[0]), _frames_last(given[0]) - 2

        def expanded(path: Tensor, values: Tensor) -> Any:
            durations, _ = found.durations_of(path)  # type: ignore[misc]
            values = values if tokens_last else values.mT
            if (len(values), values.shape[2]) != durations.shape or values.device != path.device:
                return NotImplemented
            if torch.is_autocast_enabled(values.device.type):
                values = values.to(torch.get_autocast_dtype(values.device.type))
            result, _ = expand(values, durations, path.shape[axis], return_status=True)
            result = result if frames_last else result.mT
            # The trainer may take a view of a product, since that is contiguous.
            return result.mT.contiguous().mT if self._is_transposed else result.contiguous()

        yield expanded


def _frames_last(path: Tensor) -> bool:
    known = found.durations_of(path)
    return known is not None and known[1]
