"""Serves a block of statements that computes the log-likelihoods of frames under Gaussians."""

import ast
import dataclasses
import inspect
import itertools
import math
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from fasttts._alignment.gaussian import gaussian_scores
from fasttts._patch.check import runs as recorded
from fasttts._patch.check.isolation import Draw, running_originals
from fasttts._patch.check.proof import Proven, device_of
from fasttts._patch.check.runs import Arguments, Run, Unsupported
from fasttts._patch.check.trials import prove_any, require_no_other_tensor
from fasttts._patch.rules.scores.blocks import Block, names_in
from fasttts._patch.sites import Replacement
from fasttts._patch.source import Function

_SIZES = (1.0, 0.0, 0.5), (0.0, 0.0, 1.0), (1.0, -9.0, 0.3), (1e4, 8.0, 0.3), (1e-3, -6.0, 0.3)
"""For each probe: the size of the frames and the means, and the mean and the spread of the log
scales. A term that is lost in the rounding of one probe is the largest in another."""


class Layout(NamedTuple):
    frames: int
    """The position of the frames among the arguments."""
    mean: int
    log_std: int | None
    frame_channels: int
    """The axis of channels in the frames."""
    token_channels: int

    def inputs(self, arguments: Arguments) -> tuple[Tensor, Tensor, Tensor | None] | None:
        """The tensors with their channels second, or None if their sizes do not go together."""
        frames, mean = arguments[self.frames], arguments[self.mean]
        log_std = None if self.log_std is None else arguments[self.log_std]
        if log_std is not None and (log_std.shape, log_std.device) != (mean.shape, mean.device):
            return None
        frames = frames if self.frame_channels == 1 else frames.mT
        if self.token_channels == 2:
            mean, log_std = mean.mT, None if log_std is None else log_std.mT
        if frames.shape[:2] != mean.shape[:2] or frames.device != mean.device:
            return None
        return (frames, mean, log_std) if frames.numel() and mean.numel() else None


class Scores(Replacement):
    """The arguments are the local names that the block reads."""

    effect = "computes the search's scores with one product, in float32"
    operations = frozenset({"baddbmm"})
    tolerance = 2e-5
    layout: Layout

    def __init__(self, function: Function, block: Block) -> None:
        super().__init__()
        self.function = function
        read = names_in([*block.statements, block.value])
        self.parameters = [n for n in function.parameters[: function.is_method] if n in read]
        self.parameters += block.inputs
        # The block becomes a function whose statements are on their own lines, for the report.
        lines = [f"def scores({', '.join(self.parameters)}):"]
        for node in (*block.statements, block.last):
            code = f"return {ast.unparse(block.value)}" if node is block.last else ast.unparse(node)
            lines += [""] * (node.lineno - 1 - len(lines)) + [f" {code}"]
        self._text = "\n".join(lines)
        self._path = f"{function.source.path}, scores of line {block.last.lineno}"

    def _while_compiling(self, arguments: Arguments) -> Any:
        """The compiler fuses the trainer's own statements."""
        return NotImplemented

    def kind_of(self, arguments: Arguments) -> tuple[Hashable, ...]:
        """A constant term may depend on the number of channels, which all the tensors share."""
        tensors = [each for each in arguments if isinstance(each, Tensor) and each.dim() == 3]
        sizes = ({each.shape[axis] for each in tensors} for axis in (1, 2))
        channels = next((each.pop() for each in sizes if len(each) == 1), None)
        gradients = torch.is_grad_enabled() and tuple([each.requires_grad for each in tensors])
        return *super().kind_of(arguments), channels, gradients

    def check(self, original: Callable[..., Any], given: Arguments) -> Proven:
        device = device_of(given).type
        is_autocast = torch.is_autocast_enabled(device)

        def stand_in(each: Tensor) -> Tensor:
            """Under autocast the scores stay in float32, so the check must not see 16 bits."""
            made = each.new_empty((), dtype=torch.float32 if is_autocast else each.dtype)
            has_gradient = torch.is_grad_enabled() and each.requires_grad
            return made.expand(each.shape).requires_grad_(has_gradient)

        tensors = [each for each in given if isinstance(each, Tensor)]
        if len(tensors) not in (2, 3) or any(
            each.dim() != 3 or not each.is_floating_point() for each in tensors
        ):
            raise Unsupported("its scores come from other than frames, means and log scales")
        given = tuple(stand_in(each) if isinstance(each, Tensor) else each for each in given)
        with torch.autocast(device, enabled=False):
            return prove_any(self, _layouts(given), self._block(), given)

    def _block(self) -> Callable[..., Any]:
        frame = inspect.currentframe()
        while frame and frame.f_code.co_filename != self.function.source.path:
            frame = frame.f_back
        assert frame is not None
        recorded.texts[self._path] = self._text.encode()
        defined: dict[str, Callable[..., Any]] = {}
        exec(compile(self._text, self._path, "exec", dont_inherit=True), frame.f_globals, defined)
        return running_originals()(defined["scores"])

    def probes(self, given: Arguments, draw: Draw) -> Iterator[Arguments]:
        layout = self.layout
        channels = given[layout.frames].shape[layout.frame_channels]
        for number, (size, center, spread) in enumerate(_SIZES):
            frames, tokens = (n + (n == channels) for n in ((11, 7) if number else (37, 13)))
            made = list(given)
            for index, length, axis, scale, shift in (
                (layout.frames, frames, layout.frame_channels, size, 0.0),
                (layout.mean, tokens, layout.token_channels, size, 0.0),
                (layout.log_std, tokens, layout.token_channels, spread, center),
            ):
                if index is not None:
                    values = shift + scale * draw.normal(3 - bool(number), channels, length)
                    values = values if axis == 1 else values.mT.contiguous()
                    made[index] = draw.like(given[index], values, given[index].requires_grad)
            yield tuple(made)

    def candidates(self, given: Arguments, runs: list[Run]) -> Iterator[Callable[..., Any]]:
        require_no_other_tensor(runs)
        layout, theirs = self.layout, runs[0].result
        frames, mean, _ = layout.inputs(runs[0].arguments)  # type: ignore[misc]
        usual = len(frames), frames.shape[2], mean.shape[2]
        if not isinstance(theirs, Tensor) or usual not in (theirs.shape, theirs.mT.shape):
            raise Unsupported("its scores are not [B,F,T] or [B,T,F]")
        is_detached = not theirs.requires_grad and any(map(_requires_grad, given))
        for power in (1.0, 0.5):  # The second is for the logarithm of a variance.
            plain = _Served(layout, frames.shape[1], theirs.shape != usual, is_detached, power)
            yield plain
            yield plain.fitted(runs[0])


def _requires_grad(value: Any) -> bool:
    return isinstance(value, Tensor) and value.requires_grad


@dataclasses.dataclass(frozen=True)
class _Served:
    layout: Layout
    channels: int
    frames_last: bool
    is_detached: bool
    power: float
    factor: float = 1.0
    offset: float = 0.0

    def __call__(self, *arguments: Any) -> Any:
        inputs = self.layout.inputs(arguments)
        if inputs is None or inputs[0].shape[1] != self.channels:
            return NotImplemented
        frames, mean, log_std = inputs
        if log_std is not None and self.power != 1:
            log_std = log_std * self.power
        # It is given no lengths, since some trainers take the deviation of the padded cells too.
        scores = gaussian_scores(frames, mean, log_std)
        scores = scores.detach() if self.is_detached else scores
        scores = scores if self.factor == 1 else scores * self.factor
        scores = scores if self.offset == 0 else scores + self.offset
        # A search that is left to the trainer needs contiguous memory.
        return scores.mT.contiguous() if self.frames_last else scores

    def fitted(self, run: Run) -> "_Served":
        """Allows for a temperature, and for another constant term or none."""
        ours, theirs = (x.detach().cpu().double() for x in (self(*run.arguments), run.result))
        factor = float(((ours - ours.mean()) * theirs).sum() / (ours - ours.mean()).square().sum())
        if math.isclose(factor, simple := float(f"{factor:.3g}"), rel_tol=2e-6):
            factor = simple
        offset = float((theirs - factor * ours).mean())
        is_zero = abs(offset) < 1e-6 * float(theirs.abs().mean())
        return dataclasses.replace(self, factor=factor, offset=0.0 if is_zero else offset)


def _layouts(given: Arguments) -> Iterator[Layout]:
    positions = [index for index, each in enumerate(given) if isinstance(each, Tensor)]
    for axes in ((1, 1), (2, 2), (1, 2), (2, 1)):
        for frames, mean, *rest in itertools.permutations(positions):
            layout = Layout(frames, mean, rest[0] if rest else None, *axes)
            if layout.inputs(given) is not None:
                yield layout
