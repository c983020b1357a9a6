"""shivammehta25/Matcha-TTS."""

from fasttts._patch.change import Trainer
from fasttts._patch.trainers import common

_MEL = "mel_spectrogram", "compat.hifigan.mel_spectrogram"

TRAINER = Trainer(
    [
        common.search("matcha.utils.monotonic_align", "glow_tts", "1ec4b8bfeb88"),
        common.spectrogram(
            "matcha.utils.audio", *_MEL, "3cc28aea46bf", *common.HIFIGAN_COMPRESSION
        ),
        common.attention("matcha.models.components.text_encoder", "rotary", "b6e9c092575b"),
        common.no_upload("matcha.utils.model", "generate_path", "1c1e6d998a40"),
    ],
    {
        "matcha.data.text_mel_datamodule": "Lightning owns the loader and the all-reduce",
        "matcha.models.matcha_tts.MatchaTTS.forward": common.SCORES,
    },
)
