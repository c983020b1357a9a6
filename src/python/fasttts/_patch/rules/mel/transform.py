"""Reads the padding, the Fourier transform and the magnitude from a recorded run."""

import dataclasses
import math
from typing import NamedTuple

import torch
from torch import Tensor

from fasttts._patch.check.runs import Run, Unsupported
from fasttts._patch.rules.mel.terms import Term

TRANSPOSES = frozenset({"transpose", "swapaxes", "permute", "mT", "T", "t"})
_RESHAPES = frozenset({"squeeze", "unsqueeze", "view", "reshape", "flatten", "getitem"})
_PARTS = frozenset({"view_as_real", "real", "imag", "conj", "select", "unbind", "chunk", "split"})
_THROUGH_LIBROSA = frozenset(
    """size view pad unsqueeze squeeze conv1d int detach cpu numpy stft append concatenate stack
    from_numpy to sqrt atan2""".split()  # noqa: SIM905
)


class Padding(NamedTuple):
    left: int
    right: int
    mode: str


@dataclasses.dataclass
class Transform:
    audio: Term
    """What is padded and transformed, apart from its axes of size 1."""
    paddings: list[Padding]
    n_fft: int
    hop_length: int
    window: Term
    """[win_length], or a convolution's weights [2 * bins,1,n_fft]."""
    gain: float
    outputs: list[Term]
    """The complex spectrum, or its two parts."""


def is_neutral(term: Term) -> bool:
    """Whether it has the values of its input, in float32."""
    if term.name == "to":
        is_wide = term.value.dtype in (torch.float32, torch.complex64)
        return is_wide and term.value.device == term.inputs[0].value.device
    return term.name in ("contiguous", "clone", "detach", "data")


def transform_in(tree: list[Term]) -> Transform | None:
    found = [each for each in tree if each.name == "stft"]
    found = found or [each for each in tree if each.name == "conv1d"]
    if not found:
        return None
    if len(found) > 1:
        raise Unsupported("it makes more than one Fourier transform")
    term = found[0]
    signal = term.argument(0, "input")
    audio, paddings = _unpadded(signal)
    if signal.value.dtype != torch.float32:
        raise Unsupported(f"it transforms {signal.value.dtype}")
    if term.name == "conv1d":
        basis, stride = term.argument(1, "weight"), term.argument(3, "stride", 1)
        if len(term.inputs) != 2 or term.argument(4, "padding", 0) not in (0, (0,)):
            raise Unsupported("its convolution has a bias or padding")
        hop = stride if isinstance(stride, int) else stride[0]
        return Transform(audio, paddings, basis.value.shape[-1], hop, basis, 1.0, found)

    n_fft = int(term.argument(1, "n_fft"))
    if term.argument(8, "onesided") is False:
        raise Unsupported("its spectrum has both sides")
    if term.argument(5, "center", True):
        paddings.append(Padding(n_fft // 2, n_fft // 2, term.argument(6, "pad_mode", "reflect")))
    ones = torch.ones(term.argument(3, "win_length") or n_fft, device=signal.value.device)
    window = term.argument(4, "window") or Term("constant", ones)
    gain = n_fft**-0.5 if term.argument(7, "normalized") else 1.0
    hop = int(term.argument(2, "hop_length") or n_fft // 4)
    return Transform(audio, paddings, n_fft, hop, window, gain, found)


def _unpadded(term: Term) -> tuple[Term, list[Padding]]:
    paddings: list[Padding] = []
    while len(term.inputs) == 1:
        if term.name == "pad":
            left, right, *others = map(int, term.argument(1, "pad"))
            if any(others) or term.argument(3, "value") or min(left, right) < 0:
                break
            if left or right:
                paddings.insert(0, Padding(left, right, term.argument(2, "mode", "constant")))
        elif not (is_neutral(term) or _only_reshapes(term)):
            break
        term = term.inputs[0]
    return term, paddings


def _only_reshapes(term: Term, kept: int = 1) -> bool:
    """Whether it has the elements of its input, and the same last `kept` axes."""
    before, after = term.inputs[0].value, term.value
    is_same = (before.numel(), before.shape[-kept:]) == (after.numel(), after.shape[-kept:])
    return term.name in _RESHAPES and is_same and not _has_bounds(term)


def _has_bounds(term: Term) -> bool:
    """Whether it is a slice, which a clip longer than the probes may reach the end of."""
    index = term.arguments[1] if term.name == "getitem" else ()
    parts = index if isinstance(index, tuple) else (index,)
    return any(isinstance(each, slice) and each != slice(None) for each in parts)


def transform_by_librosa(run: Run, tree: list[Term], audio: Term, mode: str) -> Transform | None:
    """On the CPU, Glow-TTS's `STFT` gives the audio to librosa, whose work is not recorded.

    The module's convolution for GPUs suggests the window, and the comparison settles the rest.
    """
    parts = [each for each in tree if each.name == "constant" and each.value.dim() == 3]
    for function, given in run.calls:
        module = next(iter(given.values()), None)
        basis, hop = getattr(module, "forward_basis", None), getattr(module, "hop_length", None)
        is_known = {"numpy", "stft"} <= function.calls <= _THROUGH_LIBROSA
        if is_known and len(parts) == 2 and isinstance(basis, Tensor) and hop:
            n_fft, window = basis.shape[-1], Term("constant", basis[0, 0].clone())
            paddings = [Padding(n_fft // 2, n_fft // 2, mode)]
            for each in tree:  # They depend on the audio, though no recorded operation shows it.
                each.varies = each.varies or any(part in each.tree() for part in parts)
            return Transform(audio, paddings, n_fft, hop, window, 1.0, parts)
    return None


def is_fourier(basis: Tensor) -> bool:
    """Whether a convolution's weights are their own first row times cosines, and then sines."""
    rows, n_fft = basis.detach().flatten(1).cpu(), basis.shape[-1]
    steps = torch.arange(n_fft, device="cpu")
    angles = (steps[: n_fft // 2 + 1, None] * steps % n_fft).float() * (2 * math.pi / n_fft)
    expected = torch.cat([angles.cos(), -angles.sin()]) * rows[0]
    if expected.shape != rows.shape:
        return False
    return bool((rows - expected).abs().max() <= 1e-5 * rows[0].abs().max())


def magnitude_in(tree: list[Term], transform: Transform) -> tuple[Term, int]:
    """The first term that joins the real and imaginary parts, and its power, which is 1 or 2.

    No number but an exponent of 2 may occur on the way to it, so no constant can hide there.
    """
    powers = dict.fromkeys(transform.outputs, 1)
    for term in tree:
        if not term.inputs or any(each not in powers for each in term.inputs):
            continue
        name, power, is_pair = term.name, powers[term.inputs[0]], len(term.inputs) == 2
        is_complex = term.inputs[0].value.is_complex()
        regroups = is_complex and _only_reshapes(term, kept=2)
        if (
            name in ("sum", "norm", "vector_norm", "hypot")
            or (name == "add" and is_pair)
            or (is_complex and (name == "abs" or (name == "real" and power == 2)))
        ):
            if power <= 2:
                return term, power
        elif name == "square" or (name == "pow" and term.argument(1, "exponent") == 2):
            powers[term] = 2 * power
        elif name == "mul" and is_pair:
            powers[term] = power + powers[term.inputs[1]]
        elif name in _PARTS | TRANSPOSES or is_neutral(term) or _picks_a_part(term) or regroups:
            powers[term] = power
    raise Unsupported("it does not take the spectrum's magnitude in a way that the rule knows")


def _picks_a_part(term: Term) -> bool:
    if term.name != "getitem":
        return False
    whole = term.inputs[0]
    is_half = whole.name == "conv1d" and 2 * term.value.shape[1] == whole.value.shape[1]
    return not _has_bounds(term) or (is_half and term.arguments[1][2:] in ((), (slice(None),)))
