"""Works out which axes of a network's inputs vary together, and how its outputs follow them."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import NamedTuple

Shapes = tuple[tuple[int, ...], ...]
Sizes = tuple[int, ...]
"""The size of each group of axes, such as the tokens and the frames."""

MAX_PERIOD = 4
"""An output's size may be rounded to a multiple of up to this, as Glow-TTS's is to 2."""


@dataclasses.dataclass(frozen=True)
class Axes:
    members: tuple[tuple[int, int, int, int], ...] = ()
    """For each axis that varies: its input, its place, its group and its multiple of the group."""

    @staticmethod
    def seen_in(history: Sequence[Shapes]) -> "Axes":
        """The first axis of an input is taken for the batch, and is never padded."""
        places = [(i, axis) for i, shape in enumerate(history[0]) for axis in range(1, len(shape))]
        columns = {place: [shapes[place[0]][place[1]] for shapes in history] for place in places}
        groups: list[list[int]] = []
        members = []
        for place, column in sorted(columns.items(), key=lambda item: item[1]):
            if len(set(column)) == 1:
                continue
            multiples = [_multiple(column, group) for group in groups]
            if not any(multiples):
                groups.append(column)
                multiples.append(1)
            members.append((*place, *next(pair for pair in enumerate(multiples) if pair[1])))
        return Axes(tuple(members))

    def sizes_of(self, shapes: Shapes) -> Sizes:
        sizes = {group: shapes[i][axis] // factor for i, axis, group, factor in self.members}
        return tuple([sizes[group] for group in range(len(sizes))])

    def resized(self, shapes: Shapes, sizes: Sizes) -> Shapes:
        found = list(map(list, shapes))
        for index, axis, group, factor in self.members:
            found[index][axis] = factor * sizes[group]
        return tuple(map(tuple, found))

    def fixed_part(self, shapes: Shapes) -> Shapes:
        return self.resized(shapes, (0,) * len(self.members))


def _multiple(column: list[int], group: list[int]) -> int:
    factor = column[0] // max(group[0], 1)
    return factor if column == [factor * size for size in group] else 0


class Cut(NamedTuple):
    """An output's axis has the size `scale * ((size + shift) // period) + offset`."""

    output: int
    axis: int
    group: int
    scale: int = 1
    shift: int = 0
    period: int = 1
    offset: int = 0

    def size_for(self, sizes: Sizes) -> int:
        return self.scale * ((sizes[self.group] + self.shift) // self.period) + self.offset


def probes_around(sizes: Sizes) -> list[Sizes]:
    """Each group meets every remainder of `MAX_PERIOD`, and no two grow in proportion.

    The last probe is far away, where an output with a longer period shows that it varies.
    """
    near = [
        tuple(size + step + MAX_PERIOD * group * step**2 for group, size in enumerate(sizes))
        for step in range(1, MAX_PERIOD)
    ]
    return [*near, tuple(size + size // 2 + 17 for size in sizes)]


def cuts_in(samples: Sequence[tuple[Sizes, Shapes]]) -> list[Cut] | None:
    """Explains the outputs' shapes by the inputs' sizes, or returns None if no formula does."""
    cuts = []
    for output, shape in enumerate(samples[0][1]):
        for axis in range(len(shape)):
            points = [(sizes, shapes[output][axis]) for sizes, shapes in samples]
            if len({size for _, size in points}) > 1:
                if not (cut := _fitted(output, axis, points)):
                    return None
                cuts.append(cut)
    return cuts


def _fitted(output: int, axis: int, points: list[tuple[Sizes, int]]) -> Cut | None:
    for period, group in itertools.product(range(1, MAX_PERIOD + 1), range(len(points[0][0]))):
        for shift in range(period):
            steps = sorted(((sizes[group] + shift) // period, size) for sizes, size in points)
            (first, low), (last, high) = steps[0], steps[-1]
            scale = (high - low) // max(last - first, 1)
            cut = Cut(output, axis, group, scale, shift, period, low - scale * first)
            if all(cut.size_for(sizes) == size for sizes, size in points):
                return cut
    return None


def cut_shapes(shapes: Sequence[Sequence[int]], cuts: Sequence[Cut], sizes: Sizes) -> Shapes:
    found = list(map(list, shapes))
    for cut in cuts:
        found[cut.output][cut.axis] = cut.size_for(sizes)
    return tuple(map(tuple, found))
