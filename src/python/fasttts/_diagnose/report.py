"""What `diagnose` found, and what to do about it."""

import collections
import dataclasses
import os
from typing import NamedTuple

from fasttts._diagnose.counting import Counter
from fasttts._diagnose.places import Place

_MANY_OPERATORS = 2000
"""At several microseconds each, the host needs tens of milliseconds just to launch them."""

_LONG_WAIT = 0.1
"""Of a step's time."""

# By a word in the name of the function that does it.
_REMEDIES = (
    (("clip", "norm"), "fasttts.grad_norm or fasttts.clip_grad_norm_"),
    (("maximum_path", "monotonic", "viterbi"), "fasttts.align"),
    (("segment",), "fasttts.slice_segments"),
    (("spectrogram", "stft", "mel"), "fasttts.Mel"),
    (("spline",), 'fasttts.patch("vits")'),
)
_GENERAL_REMEDIES = {
    "upload": "a tensor made with device=, or batches from fasttts.Loader(device=...)",
    "size": "torch.where, or lengths on the device as fasttts.expand takes them",
}
_LAST_REMEDY = "a value kept on the device until it is logged, as fasttts.Reducer.sum keeps it"


class Read(NamedTuple):
    """A line at which the host waits.

    `kind` is "scalar", "size" (of a result), "download" or "upload". On a real GPU it is "wait".
    """

    file: str
    line: int
    function: str
    kind: str
    per_step: float


@dataclasses.dataclass(frozen=True, kw_only=True)
class Report:
    """Each figure is the mean for one step.

    Attributes:
        host_reads: The times that the host waits for the GPU, or would.
        reads: Those by line, with the most first.
        operators: PyTorch's and ours, but for views and work on the host.
        data_seconds: Waiting for a batch.
        compute_seconds: The rest.
        all_reduce_seconds: What the backward pass did not hide.
        on_gpu: Whether the step used one.
        cause: "data", "all-reduce", "host reads", "operators", or "none".
        advice: The largest cause, and what removes it.
    """

    host_reads: float
    reads: list[Read]
    operators: float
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

        reads = [Read(*place, kind, mean(n)) for (place, kind), n in counter.reads.most_common()]
        operators = mean(counter.operators.total())
        total = data + compute + reduce
        launches = counter.operators.copy()
        for place in () if counter.on_gpu else counter.optimizers:
            del launches[place]  # On a GPU an optimizer needs only a few.
        if max(data, reduce) >= _LONG_WAIT * total:
            cause, advice = _of_waits(data / total, reduce / total)
        elif reads:
            cause, advice = _of_reads(reads)
        elif launches.total() >= _MANY_OPERATORS * steps:
            cause, advice = _of_operators(*launches.most_common(1)[0], steps)
        else:
            cause, advice = "none", "none. The host does not wait, and launches few operators."
        return Report(
            host_reads=mean(counter.reads.total()),
            reads=reads,
            operators=operators,
            data_seconds=data,
            compute_seconds=compute,
            all_reduce_seconds=reduce,
            on_gpu=counter.on_gpu,
            cause=cause,
            advice=advice,
        )

    def __str__(self) -> str:
        lines = (
            []
            if self.on_gpu
            else ["No GPU: times are the CPU's, and reads are those that would wait on one."]
        )
        lines.append(f"Host reads per step: {self.host_reads:g}")
        for read in self.reads[:20]:
            place = f"{_short(read.file)}:{read.line} in {read.function}"
            lines.append(f"  {read.per_step:7g}  {read.kind:8}  {place}")
        if len(self.reads) > 20:
            lines.append(f"  and {len(self.reads) - 20} more lines")
        lines.append(f"Operators per step: {self.operators:.0f}")
        times = {
            "Waiting for data": self.data_seconds,
            "Computing": self.compute_seconds,
            "Unhidden all-reduce": self.all_reduce_seconds,
        }
        for name, seconds in times.items():
            lines.append(f"{name}: {seconds * 1e3:.1f} ms ({seconds / sum(times.values()):.0%})")
        return "\n".join([*lines, f"Largest cause: {self.advice}"])


def _short(file: str) -> str:
    return file.removeprefix(os.getcwd() + os.sep)


def _of_waits(data: float, reduce: float) -> tuple[str, str]:
    if data >= reduce:
        remedy = "fasttts.Loader, with more threads if it is already, and fasttts.Mel on the GPU"
        return "data", f"waiting for data, {data:.0%} of the step. Use {remedy}."
    remedy = "fasttts.Reducer with transport=torch.bfloat16, and fasttts.Loader's even batches"
    return "all-reduce", f"waiting for other ranks, {reduce:.0%} of the step. Use {remedy}."


def _of_reads(reads: list[Read]) -> tuple[str, str]:
    by_function: dict[tuple[str, str], list[Read]] = collections.defaultdict(list)
    for read in reads:
        by_function[read.file, read.function].append(read)
    worst = max(by_function.values(), key=lambda each: sum(read.per_step for read in each))
    first, count = worst[0], sum(read.per_step for read in worst)
    named = (call for words, call in _REMEDIES if any(w in first.function.lower() for w in words))
    remedy = next(named, _GENERAL_REMEDIES.get(first.kind, _LAST_REMEDY))
    place = f"{first.function} ({_short(first.file)}:{first.line})"
    return "host reads", f"host reads, {count:g} of them in {place}. Use {remedy}."


def _of_operators(place: Place, count: int, steps: int) -> tuple[str, str]:
    remedy = (
        "fasttts.LocationSequence and fasttts.GraphedDecoder for a decoder loop, and else"
        " fasttts.Loader(shapes=...) with a CUDA graph"
    )
    worst = f"{count / steps:.0f} of them at {_short(place.file)}:{place.line}"
    return "operators", f"launching operators, {worst}. Use {remedy}."
