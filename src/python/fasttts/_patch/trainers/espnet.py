"""The VITS of ESPnet 2."""

from fasttts._patch import edits
from fasttts._patch.change import Change, Trainer
from fasttts._patch.trainers import common

_VITS = "espnet2.gan_tts.vits"
_FEATURES = "espnet2.tts.feats_extract"
_SEGMENTS = "espnet2.gan_tts.utils.get_random_segments"


def _mask(module: str, name: str, axis: int, versions: str) -> Change:
    mask = edits.calls("make_non_pad_mask", f"_fasttts.within(x_lengths, x.size({axis}))")
    return Change(
        f"{_VITS}.{module}", {name: [mask]}, "takes its mask's size from a shape", versions
    )


TRAINER = Trainer(
    [
        common.search(f"{_VITS}.monotonic_align", "vits", "859b5ad83c3b"),
        common.spectrogram(
            f"{_FEATURES}.linear_spectrogram",
            "LinearSpectrogram.forward",
            "spectrograms.espnet_linear",
            "fc119e21a9db",
        ),
        common.spectrogram(
            f"{_FEATURES}.log_mel_fbank",
            "LogMelFbank.forward",
            "spectrograms.espnet_mel",
            "f89aaf5152a3",
        ),
        Change(
            _SEGMENTS,
            {"get_segments": [edits.preferred("get_segments")]},
            "takes its offsets on the device",
            "c17589465abf 5fb45b53725d",
        ),
        common.no_upload(_SEGMENTS, "get_random_segments", "7cc831a54dab a4b07126a9a2"),
        common.no_upload(
            f"{_VITS}.duration_predictor", "StochasticDurationPredictor.forward", "953f858133c2"
        ),
        common.splines(f"{_VITS}.transform", "8be1c994236e"),
        _mask("text_encoder", "TextEncoder.forward", 1, "cd37b21e6677"),
        _mask("posterior_encoder", "PosteriorEncoder.forward", 2, "4e4e4461fd49"),
        Change(
            f"{_VITS}.vits",
            {
                "VITS._forward_generator": [edits.kept_as_float32],
                "VITS._forward_discrminator": [edits.kept_as_float32],
            },
            "leaves the losses to log on the device",
            "87bc6e897747 87e0da2681c4",
        ),
    ],
    {
        "espnet2.train.gan_trainer": "it owns the loader and all-reduce, and reads what it logs",
        f"{_VITS}.generator.VITSGenerator.forward": common.SCORES,
        f"{_VITS}.text_encoder.Encoder": "its attention is Transformer-XL's, and not VITS's",
    },
)
