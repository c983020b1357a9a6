"""What `diagnose` found."""

import collections
import dataclasses
import functools
from typing import NamedTuple

from fasttts._diagnose.advice import advise
from fasttts._diagnose.counting import Counter
from fasttts._diagnose.places import short
from fasttts._diagnose.work import Work

_MOST_ROWS = 20


class Read(NamedTuple):
    """A line at which the host waits. A wait in a backward pass has the line of its forward call.

    `kind` is "scalar", "size" (of a result), "download" or "upload". On a real GPU it is "wait".
    """

    file: str
    line: int
    function: str
    kind: str
    per_step: float


class ModuleWork(NamedTuple):
    """The work in one step of a class of module, forward and backward, without its submodules.

    PyTorch's own layers count towards the module that holds them. An optimizer has a row of its
    own, and so does each function that works outside any module.
    """

    name: str
    operators: float
    flops: float
    bytes_moved: float


@dataclasses.dataclass(frozen=True, kw_only=True)
class Report:
    """What `diagnose` found. Print it, or read its attributes.

    Each figure is the mean for one step. With no GPU, the counts are those that a GPU would have.

    Attributes:
        host_reads: How many times the host waits for the GPU.
        reads: Those waits for each line of code, with the most frequent first.
        operators: PyTorch's operators and FastTTS's launches, without views and work on the host.
        flops: Two for each multiply-add of the matrix products and convolutions.
        bytes_moved: The sizes of every operator's inputs and outputs.
        modules: The operators, FLOPs and bytes of each class of module, most operators first.
        data_seconds: The time spent waiting for a batch.
        compute_seconds: The time spent on neither data nor the all-reduce.
        all_reduce_seconds: The time in the all-reduce that the backward pass did not hide.
        on_gpu: Whether the step used a GPU.
        cause: "data", "all-reduce", "host reads", "operators", or "none".
        advice: The largest cause, and what removes it.
    """

    host_reads: float
    reads: list[Read]
    operators: float
    flops: float = 0
    bytes_moved: float = 0
    modules: list[ModuleWork] = dataclasses.field(default_factory=list)
    data_seconds: float
    compute_seconds: float
    all_reduce_seconds: float
    on_gpu: bool
    cause: str
    advice: str

    @staticmethod
    def of(counter: Counter, steps: int, data: float, compute: float, reduce: float) -> "Report":
        def mean(count: int) -> float:
            return count / steps if count % steps else count // steps

        tally = counter.tally
        by_module: dict[str, Work] = collections.defaultdict(Work)
        for origin, work in tally.work.items():
            by_module[origin.module] = by_module[origin.module].plus(work)
        modules = [ModuleWork(name, *map(mean, work)) for name, work in by_module.items()]
        total = functools.reduce(Work.plus, by_module.values(), Work())
        cause, advice = advise(tally, counter.norms.read_at, steps, [data, compute, reduce])
        return Report(
            host_reads=mean(tally.reads.total()),
            reads=[Read(*place, kind, mean(n)) for (place, kind), n in tally.reads.most_common()],
            operators=mean(total.operators),
            flops=mean(total.flops),
            bytes_moved=mean(total.bytes),
            modules=sorted(modules, key=lambda module: -module.operators),
            data_seconds=data,
            compute_seconds=compute,
            all_reduce_seconds=reduce,
            on_gpu=counter.on_gpu,
            cause=cause,
            advice=advice,
        )

    def __str__(self) -> str:
        reads = [
            f"  {per_step:7g}  {kind:8}  {short(file)}:{line} in {function}"
            for file, line, function, kind, per_step in self.reads
        ]
        modules = [
            f"  {operators:7.0f}  {flops / 1e9:9.2f} GFLOP  {moved / 1e6:9.1f} MB  {name}"
            for name, operators, flops, moved in self.modules
        ]
        lines = [
            f"Host reads per step: {self.host_reads:g}",
            *_first(reads, "lines"),
            f"Operators per step: {self.operators:.0f}",
            *_first(modules, "modules"),
            f"Work per step: {self.flops / 1e9:.2f} GFLOP, {self.bytes_moved / 1e6:.1f} MB moved",
        ]
        if not self.on_gpu:
            lines.insert(
                0, "No GPU: times are the CPU's, and counts are those that one would have."
            )
        times = {
            "Waiting for data": self.data_seconds,
            "Computing": self.compute_seconds,
            "Unhidden all-reduce": self.all_reduce_seconds,
        }
        for name, seconds in times.items():
            lines.append(f"{name}: {seconds * 1e3:.1f} ms ({seconds / sum(times.values()):.0%})")
        return "\n".join([*lines, f"Largest cause: {self.advice}"])


def _first(rows: list[str], noun: str) -> list[str]:
    rest = len(rows) - _MOST_ROWS
    return rows if rest <= 0 else [*rows[:_MOST_ROWS], f"  and {rest} more {noun}"]
