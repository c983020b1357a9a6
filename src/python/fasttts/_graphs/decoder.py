"""Runs a decoder loop at a few padded shapes, so that each can be a CUDA graph."""

import bisect
from collections.abc import Mapping, Sequence

from torch import Tensor, nn

from fasttts._checks import Check
from fasttts._graphs import copies
from fasttts._graphs.captures import Captures
from fasttts._plain import is_recording


class GraphedDecoder:
    """Calls a teacher-forced decoder as two CUDA graphs, one forward and one backward.

        decode = fasttts.GraphedDecoder(
            decoder, inputs=["BTM", "BCF", "B"], outputs=["BCF", "BF", "BFT"],
            buckets={"T": [96, 192], "F": [300, 600, 900]})
        mels, gates, alignments = decode(memory, targets, lengths)

    Inputs are padded with zeros up to the next bucket, and outputs are cut back. Each shape is
    captured when it is first met. On the CPU, and with no gradients, the same padded loop runs
    eagerly.

    `decoder.forward` takes and returns tensors. It must not read a tensor on the host, and padding
    must not change its results: give it lengths, and let no step depend on a later one. Its Python
    runs only during a capture, so pass anything that changes as a tensor. On a GPU, a call has one
    backward pass, which must come before the next call, since all the graphs share their memory.

    Args:
        decoder: The module to call. It still owns its parameters, since a `GraphedDecoder` is not
            a module and is not in any state dict.
        inputs: A string for each input, with a letter for each of its axes.
        outputs: A string for each output. An axis may have its letter's size divided by a whole
            number, as the steps of a decoder that makes several frames at a time do.
        buckets: The sizes to pad to, for each letter whose size varies. A size above the largest
            is an error.
    """

    def __init__(
        self,
        decoder: nn.Module,
        *,
        inputs: Sequence[str],
        outputs: Sequence[str],
        buckets: Mapping[str, Sequence[int]],
    ) -> None:
        check = Check("GraphedDecoder")
        if not isinstance(decoder, nn.Module):
            raise check.error(f"decoder is {type(decoder).__name__}, not a module", TypeError)
        for module in decoder.modules():
            if type(module).__name__.endswith("DataParallel"):
                complaint = (
                    "would not run in a replay: wrap the whole model, or use fasttts.Reducer"
                )
                raise check.error(f"the decoder's {type(module).__name__} {complaint}", TypeError)
        if isinstance(inputs, str) or isinstance(outputs, str):
            raise check.error(
                "inputs and outputs are lists, with a text for each tensor", TypeError
            )
        self._buckets = {axis: sorted(sizes) for axis, sizes in buckets.items()}
        for axis, sizes in self._buckets.items():
            if axis not in set("".join(inputs)):
                raise check.error(f"buckets has {axis!r}, which is not an axis of any input")
            if not sizes or not all(isinstance(size, int) and size > 0 for size in sizes):
                raise check.error(f"the buckets of {axis} are {sizes}, but must be positive ints")
        self._decoder = decoder
        self._inputs, self._outputs = list(inputs), list(outputs)
        self._captures = Captures(decoder)

    def __call__(self, *inputs: Tensor) -> Tensor | tuple[Tensor, ...]:
        check = Check("GraphedDecoder")
        if len(inputs) != len(self._inputs):
            raise check.error(f"it has {len(inputs)} inputs, but must have {len(self._inputs)}")
        if is_recording():  # A bucket would become a constant, and padding changes no result.
            result: Tensor | tuple[Tensor, ...] = self._decoder(*inputs)
            return result
        sizes: dict[str, int] = {}
        for index, (tensor, axes) in enumerate(zip(inputs, self._inputs, strict=True)):
            check.tensor(f"input {index}", tensor, axes, None)
            sizes.update(zip(axes, tensor.shape, strict=True))
        padded = {axis: self._bucket_of(check, axis, sizes[axis]) for axis in self._buckets}

        arguments = [_pad(*pair, padded) for pair in zip(inputs, self._inputs, strict=True)]
        replays = self._captures.can_replay(arguments)
        found = self._captures.run(arguments) if replays else self._decoder(*arguments)
        outputs = [found] if isinstance(found, Tensor) else list(found)
        if len(outputs) != len(self._outputs):
            raise check.error(f"the decoder gave {len(outputs)} outputs, not {len(self._outputs)}")
        for index, axes in enumerate(self._outputs):
            Check("GraphedDecoder").tensor(f"output {index}", outputs[index], axes, None)
            for dimension, axis in enumerate(axes):
                if axis in padded:
                    outputs[index] = _cut(
                        check, outputs[index], dimension, sizes[axis], padded[axis]
                    )
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def _bucket_of(self, check: Check, axis: str, size: int) -> int:
        sizes = self._buckets[axis]
        if size > sizes[-1]:
            raise check.error(f"{axis} is {size}, but its largest bucket is {sizes[-1]}")
        return sizes[bisect.bisect_left(sizes, size)]


def _pad(tensor: Tensor, axes: str, padded: Mapping[str, int]) -> Tensor:
    return copies.padded(tensor, list(map(padded.get, axes, tensor.shape)))


def _cut(check: Check, output: Tensor, dimension: int, size: int, padded: int) -> Tensor:
    found = output.shape[dimension]
    if found == 0 or padded % found != 0:
        raise check.error(f"an output has {found} on an axis whose bucket is {padded}")
    return output.narrow(dimension, 0, -(-size * found // padded))
