"""Drop-in replacements: each takes its original's arguments, and returns what it returns."""

from fasttts.compat import glow_tts, hifigan, vits

__all__ = ["glow_tts", "hifigan", "vits"]
