"""jaywalnut310/vits."""

from fasttts._patch import edits
from fasttts._patch.change import Change, Trainer
from fasttts._patch.trainers import common


def _spectrogram(name: str, versions: str) -> Change:
    ours = f"compat.vits.{name}"
    return common.spectrogram("mel_processing", name, ours, versions, *common.HIFIGAN_COMPRESSION)


TRAINER = Trainer(
    [
        common.search("monotonic_align", "vits", "62500c0dd317"),
        _spectrogram("spectrogram_torch", "44ed7bc96d1d"),
        _spectrogram("spec_to_mel_torch", "acbed7760385"),
        _spectrogram("mel_spectrogram_torch", "def388d27314"),
        common.attention("attentions", "relative", "6a36e5bda6d6"),
        Change(
            "commons",
            {"slice_segments": [edits.preferred("slice_segments")]},
            "takes its offsets on the device",
            "82cb70f21037",
        ),
        Change(
            "commons",
            {"generate_path": [edits.preferred("generate_path")]},
            "writes the path once",
            "10b9f0c1b41b",
        ),
        common.gradient_norm("80d7bbdefb8b"),
        common.splines("transforms", "af68e4a0b502"),
        common.no_upload("commons", "rand_slice_segments", "7bc225b964a0"),
        common.no_upload("models", "StochasticDurationPredictor.forward", "fc7376bdf005"),
        common.no_upload("modules", "Flip.forward", "c2abcad25275"),
        common.logged_losses("losses", "c0b347b8fc67"),
        common.plot("utils", "plot_spectrogram_to_numpy", "26e56a48f729"),
        common.plot("utils", "plot_alignment_to_numpy", "aa74a69af84c"),
    ],
    {
        "train.DataLoader": common.LOADER,
        "train.DDP": common.WRAPPER,
        "models.SynthesizerTrn.forward": common.SCORES,
    },
)
