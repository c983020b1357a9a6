"""The plans that are made from a spectrogram's options, and how long they live.

A plan lives as long as something holds it: a module, or the autograd graph of a call whose backward
pass has yet to run. The drop-in functions hold no plan, so the most recent plans that have no
user's tables are kept too.
"""

import array
import collections
import weakref
from collections.abc import Iterable
from typing import Any

from torch import Tensor

from fasttts import _native
from fasttts._calling import State
from fasttts._plain import constant_when_compiled, contents_of
from fasttts._spectrogram import options


def is_too_large(n_fft: int, hop_length: int, n_mels: int = 0) -> bool:
    """Whether the sizes exceed the kernels' limits, so that plain PyTorch must compute them."""
    return n_fft > _native.max_fft or hop_length > n_fft > 0 or n_mels > _native.max_mels


class Plan:
    """The native plan, and the sizes that C++ gives for it.

    The sizes are kept as Python integers, since `torch.compile` cannot trace a native call.
    """

    def __init__(self, o: _native.MelOptions) -> None:
        self._options = o
        self.native = State("Mel", _native.mel_plan, o)
        self.bins, self.pad = o.bins(), o.pad()
        self.rows = {"mel": o.n_mels, "linear": self.bins, "stft": self.bins, "mfcc": o.n_mfcc}
        self._hop_length = o.hop_length
        self._min_samples, self._frame_offset = o.frame_formula()
        self._tables: dict[str, bytes] = {}

    def frames(self, samples: int) -> int:
        """The number of frames in a clip of this length, which may be symbolic."""
        count = (samples + self._frame_offset) // self._hop_length
        return count if samples >= self._min_samples else 0

    def level_rows(self, names: str) -> int:
        """The rows of log-levels that a dynamic range or MFCCs keep between their two passes."""
        wanted = names.split()
        return self._options.level_rows("linear" in wanted, "mfcc" in wanted)

    def settings(self) -> tuple[tuple[str, Any], ...]:
        """The name and value of each option but the tables, and of the sizes that follow."""
        derived = {
            "pad": self.pad,
            "min_samples": self._min_samples,
            "frame_offset": self._frame_offset,
            "window_gain": _native.window_gain(self._options.n_fft),
        }
        return tuple((options.values_of(self._options) | derived).items())

    def table(self, name: str) -> bytes:
        """The float32 values of "frame_window", "dense_bank" or "dct_matrix"."""
        if name not in self._tables:
            self._tables[name] = getattr(self._options, name)()
        return self._tables[name]


_plans: weakref.WeakValueDictionary[str, Plan] = weakref.WeakValueDictionary()
_latest: collections.deque[Plan] = collections.deque(maxlen=64)


def plan(text: str, tables: Iterable[options.Table] = ()) -> Plan:
    """Returns the plan for these options, or raises an error that names an impossible one.

    `tables` holds the user's window and bank, if the options name them by digest.
    """
    found = _plans.get(text)
    if found is None:
        found = _plans.setdefault(text, Plan(_checked(text, tables)))
        if not tables:
            _latest.append(found)
    return found


@constant_when_compiled
def pad_of(text: str) -> int:
    """The number of samples that these options add to each end of a clip."""
    return plan(text).pad


def _checked(text: str, tables: Iterable[options.Table]) -> _native.MelOptions:
    o, is_drop_in = options.decode(text, tables), text.endswith(options.DROP_IN)
    if is_drop_in and (o.f_max or 0) > o.sample_rate / 2:
        o.bank = array.array("f", o.dense_bank())
    # A drop-in computes sizes beyond the limits in plain PyTorch. For any other options, counting
    # the empty bands makes a C++ plan, which checks every option.
    if not (is_drop_in and is_too_large(o.n_fft, o.hop_length, o.n_mels)):
        options.warn_of_empty_bands(o.empty_bands(), o.n_mels, o.n_fft)
    return o


_by_contents: collections.deque[tuple[object, Plan]] = collections.deque(maxlen=32)


def plan_with(text: str, window: Tensor | None, bank: Tensor | None) -> Plan:
    """Returns the plan for the current values of a CPU `window` [n_fft] and `bank` [bins,n_mels].

    A module's buffers can be overwritten at any time, and comparing their bytes takes only
    microseconds.
    """
    key = (
        text,
        *[t if t is None else (t.dtype, contents_of(t) or t.tolist()) for t in (window, bank)],
    )
    for known, found in list(_by_contents):
        if known == key:
            return found
    o = options.decode(text, ())
    if window is not None:
        o.window = window.tolist()
    if bank is not None:
        o.bank = bank.T.flatten().tolist()
    found = Plan(o)
    _by_contents.appendleft((key, found))
    return found
