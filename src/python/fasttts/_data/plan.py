"""The batch plan by itself, for any dataset."""

import array
from collections.abc import Iterable, Iterator
from typing import Any

from fasttts import _native
from fasttts._checks import Check
from fasttts._data.arguments import integer, integers, real, reals
from fasttts._data.corpus import warn_of
from fasttts._ranks import rank_and_world_size


class BatchPlan:
    """A `batch_sampler` for a `DataLoader`, which groups clips by length as `Loader` does.

    Every rank has `len(plan)` steps in every epoch. Call `set_epoch` for a new order.

    The arguments that are not listed here are those of `Loader`. With `shapes`, pad each batch to
    the smallest of `plan.shapes` that has its number of clips and room for them.

    Args:
        lengths: The length of each clip, in samples or any other unit.
        batch_samples: The most that a batch may hold, in that unit: its clips times its longest.
        token_counts: The number of tokens of each clip, which `batch_tokens` needs.
        weights: One for each clip. An epoch has as many rows as there are clips, and each clip's
            share of them is that of its weight.

    Attributes:
        excluded: The clips that are empty, have a weight of 0, or are over a budget by themselves.
        repeats: How many rows of an epoch, over all ranks, use a clip again.
        shapes: (clips, samples, tokens) for each bucket. Each batch fits within one.
    """

    def __init__(
        self,
        lengths: Iterable[int],
        batch_samples: int,
        *,
        token_counts: Iterable[int] = (),
        batch_tokens: int = 0,
        seed: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
        bucket_width: float = 0.06,
        shapes: int = 0,
        shuffle: bool = True,
        weights: Iterable[float] | None = None,
    ) -> None:
        check = Check("BatchPlan")
        self._rank, world_size = rank_and_world_size(check, rank, world_size)
        self._seed, self._epoch, self._first_step = integer(check, "seed", seed), 0, 0
        self._arguments: Any = (
            array.array("q", integers(check, "lengths", lengths)),
            array.array("q", integers(check, "token_counts", token_counts)),
            integer(check, "batch_samples", batch_samples),
            integer(check, "batch_tokens", batch_tokens),
            world_size,
            real(check, "bucket_width", bucket_width),
            integer(check, "shapes", shapes, 32),
            bool(shuffle),
            array.array("d", () if weights is None else reals(check, "weights", weights)),
        )
        self._plan = _native.BatchPlan(*self._arguments)
        self.excluded: list[int] = self._plan.excluded()
        self.repeats: int = self._plan.repeats()
        self.shapes: list[tuple[int, int, int]] = self._plan.shapes()
        given = self._arguments[-1]
        unasked = (index for index in self.excluded if not given or given[index])
        reasons = [f"clip {index} is empty or over a budget" for index in unasked]
        warn_of("BatchPlan", "excluded", "clip", reasons)

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_plan": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _plan=_native.BatchPlan(*state["_arguments"]))

    def set_epoch(self, epoch: int, first_step: int = 0) -> None:
        """Chooses the epoch, and so the order of the clips.

        To resume, give the number of steps already done as `first_step`. Only the next loop leaves
        them out.
        """
        check = Check("BatchPlan")
        if not 0 <= integer(check, "first_step", first_step) <= len(self):
            raise check.error(f"first_step is {first_step}, but must be from 0 to {len(self)}")
        self._epoch, self._first_step = integer(check, "epoch", epoch), first_step

    def __len__(self) -> int:
        return self._plan.steps()

    def __getitem__(self, step: int) -> list[int]:
        step = integer(Check("BatchPlan"), "step", step)
        return self._plan.batch(self._seed, self._epoch, range(len(self))[step], self._rank)

    def __iter__(self) -> Iterator[list[int]]:
        # A generator, since a DataLoader may ask for an iterator that it never starts.
        first, self._first_step = self._first_step, 0
        for step in range(first, len(self)):
            yield self[step]
