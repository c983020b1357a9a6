"""The graphs of one kind of call of a network, and the choice among them for each shape."""

import collections
from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor

from fasttts._graphs.capture import Capture
from fasttts._graphs.pool import Pool
from fasttts._patch.graphs import axes, padding
from fasttts._patch.graphs.axes import Axes, Cut, Shapes, Sizes
from fasttts._patch.graphs.buckets import MAX_GRAPHS, Buckets
from fasttts._patch.graphs.checked import Checked, NoMemoryError

Padding = tuple[Axes, list[Cut]]

_MAX_HISTORY = 64
_RECENT, _USUAL = 8, 6
"""A network that cannot be padded is captured at a shape that so many of its last calls had."""
_MAX_DOUBTS = 2
"""Rounding can move an alignment by a frame, so it takes so many failed checks of padding in a row
to give up, and twice as many once a check has passed."""
_RECHECK = 1000
"""Padding is checked again after so many calls, since a term may have been zero until then."""
_NO_MEMORY = "its graphs would leave too little memory for an eager pass"


class Eager(NamedTuple):
    """A call that is not replayed. An empty reason means that the network is still warming up."""

    reason: str = ""
    tries_parts: bool = False


class Mode:
    """A kind of call is everything but the shapes: arguments, dtypes, autocast and flags."""

    def __init__(self, callee: Checked, shapes: Shapes, known: Padding | None) -> None:
        """If its padding is `known`, that is also known to be harmless."""
        self.callee, self._known = callee, known
        self.captures: dict[tuple[Shapes, Pool], Capture] = {}
        self._history, self._recent = [shapes], collections.deque([shapes], _RECENT)
        self._batches = {_batch_of(shapes)}
        self._harm = ""
        self._use(*known or (Axes(), None))

    def _use(self, layout: Axes, cuts: list[Cut] | None = None) -> None:
        self._axes = layout
        self._fixed = _beyond_batch(layout.fixed_part(self._history[-1]))
        self._buckets: dict[Shapes, Buckets] = collections.defaultdict(Buckets)
        self._cuts = cuts
        self._doubts = self._unchecked = 0
        self._checked: list[set[int]] = []
        """For each group of axes, the sizes at which padding has passed its check."""
        self._too_large: set[Shapes] = set()
        self.captures.clear()

    def choose(
        self, inputs: Sequence[Tensor], pool: Pool, room: int
    ) -> tuple[Capture, Shapes] | Eager:
        """Returns a checked capture, and the shapes to which its outputs are to be cut."""
        shapes = tuple([tuple(each.shape) for each in inputs])
        self._recent.append(shapes)
        if self._harm:
            is_usual = (shapes, pool) in self.captures or self._recent.count(shapes) >= _USUAL
            if not is_usual:
                return Eager(self._harm, tries_parts=True)
            return self._capture(inputs, shapes, (), pool, room)
        self._learn_from(shapes)
        if (batch := _batch_of(shapes)) not in self._batches and not self._known:
            self._batches.add(batch)  # The short batch at an epoch's end may never come again.
            return Eager("the size of its batch was new")
        sizes, buckets = self._axes.sizes_of(shapes), self._buckets[self._axes.fixed_part(shapes)]
        if (bucket := buckets.choose(sizes, room)) is None:
            return Eager(f"its shape was beyond its {MAX_GRAPHS} graphs")
        padded = self._axes.resized(shapes, bucket)
        if padded in self._too_large:
            return Eager(_NO_MEMORY)
        needs_check = bucket not in buckets.made or not self._is_vouched_for(sizes)
        needs_check = needs_check and bool(sizes) and not self._known
        if needs_check and (harm := self._check_padding(inputs, sizes, bucket)):
            return Eager(harm, tries_parts=bool(self._harm))
        self._unchecked += 1
        chosen = self._capture(inputs, padded, sizes, pool, room)
        if not isinstance(chosen, Eager):
            buckets.made.add(bucket)
        return chosen

    def _learn_from(self, shapes: Shapes) -> None:
        """An axis that has not varied before, or not on its own, changes all the buckets."""
        layout = self._axes
        fits = self._known or (
            layout.resized(shapes, layout.sizes_of(shapes)) == shapes
            and _beyond_batch(layout.fixed_part(shapes)) == self._fixed
        )
        if not fits or (len(self._history) < _MAX_HISTORY and shapes not in self._history):
            self._history.append(shapes)
        if not fits:
            self._use(Axes.seen_in(self._history))

    def _is_vouched_for(self, sizes: Sizes) -> bool:
        """Each size must be no less than one that was checked, and have the remainder of one."""
        return self._unchecked < _RECHECK and all(
            size >= min(known) and any((size - each) % axes.MAX_PERIOD == 0 for each in known)
            for size, known in zip(sizes, self._checked, strict=False)
        )

    def _check_padding(self, inputs: Sequence[Tensor], sizes: Sizes, bucket: Sizes) -> str:
        """Returns how padding did harm, or "" if it did none."""
        try:
            self._cuts = padding.check(self.callee, inputs, self._axes, bucket, self._cuts)
        except padding.HarmfulError as error:
            self._doubts += 1
            if self._doubts == _MAX_DOUBTS * (2 if self._checked else 1):
                self._harm = str(error)
                self._use(Axes())
            return str(error)
        self._doubts = self._unchecked = 0
        self._checked = self._checked or [set() for _ in sizes]
        for size, known in zip(sizes, self._checked, strict=True):
            known.add(size)
        return ""

    def _capture(
        self, inputs: Sequence[Tensor], shapes: Shapes, sizes: Sizes, pool: Pool, room: int
    ) -> tuple[Capture, Shapes] | Eager:
        capture = self.captures.get((shapes, pool))
        if capture is None or capture.is_outdated:
            if capture is None and room <= 0:
                return Eager(f"its shape was beyond its {MAX_GRAPHS} graphs")
            if shapes in self._too_large:
                return Eager(_NO_MEMORY)
            try:
                capture = self.captures[shapes, pool] = self.callee.capture(pool, inputs, shapes)
            except NoMemoryError:
                self._too_large.add(shapes)
                return Eager(_NO_MEMORY)
        return capture, axes.cut_shapes(capture.output_shapes, self._cuts or (), sizes)


def _batch_of(shapes: Shapes) -> Shapes:
    return tuple([shape[:1] for shape in shapes])


def _beyond_batch(shapes: Shapes) -> Shapes:
    return tuple([shape[1:] for shape in shapes])
