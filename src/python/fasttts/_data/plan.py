"""The batch plan by itself, for any dataset."""

from collections.abc import Iterable, Iterator

from fasttts import _native
from fasttts._checks import Check
from fasttts._data.arguments import integer, integers, rank_and_world_size, real
from fasttts._data.corpus import warn_of


class BatchPlan:
    """The indices of each batch, as `Loader` would choose them. It is a `batch_sampler`.

    Every rank has `len(plan)` steps in every epoch. Call `set_epoch` for a new order.

    Args:
        lengths: The length of each clip, in samples or any other unit.
        batch_samples: The most that a batch may hold, in that unit: its clips times its longest.
        token_counts: The number of tokens of each clip, which `batch_tokens` needs.

    The other arguments are those of `Loader`. With `shapes`, pad each batch to the smallest of
    `plan.shapes` that has its number of clips and room for them.

    Attributes:
        excluded: The clips that are empty, or over a budget by themselves.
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
    ) -> None:
        check = Check("BatchPlan")
        self._rank, world_size = rank_and_world_size(check, rank, world_size)
        self._seed, self._epoch, self._first_step = integer(check, "seed", seed), 0, 0
        self._plan = _native.BatchPlan(
            integers(check, "lengths", lengths),
            integers(check, "token_counts", token_counts),
            integer(check, "batch_samples", batch_samples),
            integer(check, "batch_tokens", batch_tokens),
            world_size,
            real(check, "bucket_width", bucket_width),
            integer(check, "shapes", shapes, 32),
            bool(shuffle),
        )
        self.excluded: list[int] = self._plan.excluded()
        self.repeats: int = self._plan.repeats()
        self.shapes: list[tuple[int, int, int]] = self._plan.shapes()
        reasons = [f"clip {index} is empty or over a budget" for index in self.excluded]
        warn_of("BatchPlan", "excluded", "clip", reasons)

    def set_epoch(self, epoch: int, first_step: int = 0) -> None:
        """To resume, give the steps already done. Only the next loop leaves them out."""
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
