"""The trainers that `patch` can be given by name. No rule depends on this table."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple


class Trainer(NamedTuple):
    modules: Sequence[str]
    """The modules that are read for the report before they are imported."""
    advice: Mapping[str, str]
    """The parts that only an edit to the trainer's source can improve."""
    uses_apex: bool = False


_LOADER = "it decodes audio in Python workers: fasttts.Loader can take its place"
_WRAPPER = "it is made in the training script: use fasttts.Reducer there"
_LIGHTNING = "Lightning owns the loader and the all-reduce"


def _under(package: str, modules: str) -> list[str]:
    return [f"{package}.{name}".lstrip(".") for name in modules.split()]


_VITS = "monotonic_align mel_processing attentions commons transforms models modules losses"

TRAINERS = {
    "vits": Trainer(_under("", f"{_VITS} utils"), {"train.DataLoader": _LOADER}),
    "glow_tts": Trainer(
        _under("", "monotonic_align attentions commons models stft utils"),
        {"train.DataLoader": _LOADER},
        uses_apex=True,
    ),
    "espnet": Trainer(
        _under("espnet2.gan_tts.vits", "monotonic_align duration_predictor transform generator")
        + _under("espnet2.gan_tts.vits", "text_encoder posterior_encoder vits")
        + _under("espnet2.tts.feats_extract", "linear_spectrogram log_mel_fbank")
        + ["espnet2.gan_tts.utils.get_random_segments"]
        + ["espnet.nets.pytorch_backend.transformer.attention"],
        {"espnet2.train.gan_trainer": "it owns the loader and all-reduce, and reads its logs"},
    ),
    "wavernn": Trainer(
        ["models.tacotron"],
        {
            "utils.dataset": _LOADER,
            "train_tacotron.tts_train_loop": "it reads the loss and the step to print them",
        },
    ),
    "tacotron2": Trainer(
        _under("", "model layers stft hparams plotting_utils"),
        {
            "train.DataLoader": _LOADER,
            "distributed.apply_gradient_allreduce": _WRAPPER,
            "model.Encoder.forward": "pack_padded_sequence needs the lengths on the host",
        },
        uses_apex=True,
    ),
    "hifigan": Trainer(["meldataset", "models"], {"train.DataLoader": _LOADER}),
    "matcha": Trainer(
        _under("matcha.utils", "monotonic_align audio model")
        + _under("matcha.models", "components.text_encoder matcha_tts"),
        {"matcha.data.text_mel_datamodule": _LIGHTNING},
    ),
    "piper": Trainer(_under("piper.train.vits", _VITS), {}),
    "coqui": Trainer(
        _under("TTS.tts", "utils.helpers models.vits models.glow_tts")
        + _under("TTS.tts.layers", "glow_tts.transformer vits.transforms losses")
        + ["TTS.utils.audio.torch_transforms"],
        {},
    ),
}
