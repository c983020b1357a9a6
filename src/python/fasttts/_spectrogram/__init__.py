# Importing the examples registers them.
from fasttts._spectrogram import examples  # noqa: F401
