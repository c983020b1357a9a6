"""Drop-in replacements: each takes its original's arguments, and returns what it returns."""

import fasttts
from fasttts.compat import glow_tts, hifigan, tacotron2, vits, wavernn

__all__ = ["glow_tts", "hifigan", "tacotron2", "vits", "wavernn"]

fasttts._complete()  # This may be the first import of torch, and of our operators.
