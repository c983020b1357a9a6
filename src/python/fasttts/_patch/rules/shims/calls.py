"""What edited code calls in place of a library's function that has changed or gone."""

import functools
import importlib
import inspect
import sys
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from fasttts._patch.rules.shims import hparams
from fasttts._patch.sites import Site
from fasttts._plain import is_recording

_FRAMES = "hop_length win_length window center"
LIBROSA = {
    name: parameters.split()
    for name, parameters in {
        "mel": "sr n_fft n_mels fmin fmax htk norm dtype",
        "melspectrogram": f"y sr S n_fft {_FRAMES} pad_mode power",
        "mfcc": "y sr S n_mfcc dct_type norm lifter",
        "rms": "y S frame_length hop_length center pad_mode",
        "get_duration": "y sr S n_fft hop_length center",
        "mel_frequencies": "n_mels fmin fmax htk",
        "fft_frequencies": "sr n_fft",
        "stft": f"y n_fft {_FRAMES} dtype pad_mode",
        "istft": f"stft_matrix {_FRAMES} dtype length",
        "griffinlim": f"S n_iter {_FRAMES} dtype length pad_mode momentum",
        "load": "path sr mono offset duration dtype res_type",
        "resample": "y orig_sr target_sr res_type fix scale",
        "pad_center": "data size axis",
        "fix_length": "data size axis",
        "frame": "x frame_length hop_length axis",
        "normalize": "S norm axis threshold fill",
        "trim": "y top_db ref frame_length hop_length",
        "split": "y top_db ref frame_length hop_length",
        "pitch_shift": "y sr n_steps bins_per_octave res_type",
        "time_stretch": "y rate",
        "yin": "y fmin fmax sr frame_length",
        "pyin": "y fmin fmax sr frame_length",
        "amplitude_to_db": "S ref amin top_db",
        "power_to_db": "S ref amin top_db",
    }.items()
}
"""The order of the parameters in librosa 0.8, which took them all by position."""
KEYWORDS_ONLY = {"mel", "melspectrogram", "mfcc", "rms", "get_duration", "fft_frequencies"}
"""The others still take their first argument by position."""

_signature_of = functools.lru_cache(64)(inspect.signature)


def _accepts(function: Any, *arguments: Any, **options: Any) -> bool:
    try:
        _signature_of(function).bind(*arguments, **options)
    except TypeError:
        return False
    return True


class Shim(Site):
    """Each method takes the trainer's function, and calls it as it is wherever that works."""

    can_stop = False
    tensorflow = hparams.tensorflow

    def bound(self, method: str, function: Any) -> Any:
        return functools.partial(getattr(self, method), function)

    def stft(self, function: Any, /, *arguments: Any, **options: Any) -> Any:
        signal = arguments[0] if arguments else options["input"]
        window = arguments[4] if len(arguments) > 4 else options.get("window")
        is_complex = signal.is_complex() or (window is not None and window.is_complex())
        if is_complex or len(arguments) > 9 or options.get("return_complex") is not None:
            return function(*arguments, **options)
        self.count()
        if is_recording():  # ONNX has no complex numbers.
            return function(*arguments, **options | {"return_complex": False})
        return torch.view_as_real(function(*arguments, **options | {"return_complex": True}))

    def istft(self, function: Any, /, input: Tensor, *arguments: Any, **options: Any) -> Any:
        if not input.is_complex() and input.shape[-1] == 2:
            input = self.counted(torch.complex(input[..., 0], input[..., 1]))
        return function(input, *arguments, **options)

    def librosa(self, function: Any, /, *arguments: Any, **options: Any) -> Any:
        name = getattr(function, "__name__", "")
        if name not in LIBROSA or _accepts(function, *arguments, **options):
            return function(*arguments, **options)
        self.count()
        named = dict(zip(LIBROSA[name], arguments, strict=False))
        if name in ("stft", "melspectrogram", "rms") and "pad_mode" not in named:
            options.setdefault("pad_mode", "reflect")  # It was the default for such a call.
        return function(*arguments[len(named) :], **named, **options)

    def write_wav(self, librosa: Any, /, path: Any, y: Any, sr: int, norm: bool = False) -> None:
        if output := getattr(librosa, "output", None):
            output.write_wav(path, y, sr, norm)
            return
        self.count()
        y = librosa.util.normalize(y, axis=None) if norm else y
        importlib.import_module("scipy.io.wavfile").write(path, sr, y.T if len(y) == 2 else y)

    def without_verbose(self, function: Any, /, *arguments: Any, **options: Any) -> Any:
        if not _accepts(function, *arguments, **options):
            self.counted(options.pop("verbose"))
        return function(*arguments, **options)

    def tostring_rgb(self, canvas: Any) -> Any:
        if hasattr(canvas, "tostring_rgb"):
            return canvas.tostring_rgb()
        self.count()
        return importlib.import_module("numpy").asarray(canvas.buffer_rgba())[..., :3].tobytes()

    def fromstring(self, function: Any, /, string: Any, *arguments: Any, **options: Any) -> Any:
        """Without a separator, it read binary data."""
        if len(arguments) > 2 or options.get("sep"):
            return function(string, *arguments, **options)
        self.counted(options.pop("sep", None))
        string = string.encode() if isinstance(string, str) else string
        return importlib.import_module("numpy").frombuffer(string, *arguments, **options).copy()

    def load(self, function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
        """Allows NumPy's numbers, such as Glow-TTS's learning rate, and still no other object."""
        numpy: Any = sys.modules.get("numpy")
        if numpy is None or torch.__version__ < "2.6":
            return function(*arguments, **options)
        self.count()
        scalar = numpy.float64(0).__reduce__()[0]
        wanted = [scalar, numpy.dtype, *{type(numpy.dtype(code)): None for code in "dfeqli?"}]
        wanted += [(scalar, f"numpy.{core}.multiarray.scalar") for core in ("core", "_core")]
        # Leaving the block forbids its entries again, even one that the user had allowed.
        allowed = torch.serialization.get_safe_globals()
        with torch.serialization.safe_globals([each for each in wanted if each not in allowed]):
            return function(*arguments, **options)
