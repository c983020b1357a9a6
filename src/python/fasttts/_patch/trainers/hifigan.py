"""jik876/hifi-gan."""

from fasttts._patch.change import Trainer
from fasttts._patch.trainers import common

_MEL = "mel_spectrogram", "compat.hifigan.mel_spectrogram"

TRAINER = Trainer(
    [
        common.spectrogram("meldataset", *_MEL, "157d9a892d1a", *common.HIFIGAN_COMPRESSION),
        common.logged_losses("models", "328cc4eb0b6d"),
    ],
    {"train.DataLoader": common.LOADER, "train.DistributedDataParallel": common.WRAPPER},
)
