"""Drop-in replacements: each takes its original's arguments, and returns what it returns."""

from fasttts.compat import glow_tts, hifigan, tacotron2, vits, wavernn

__all__ = ["glow_tts", "hifigan", "tacotron2", "vits", "wavernn"]
