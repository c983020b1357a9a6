"""jaywalnut310/glow-tts."""

from fasttts._patch import apex, edits
from fasttts._patch.change import Change, Trainer
from fasttts._patch.trainers import common

_LOAD = edits.calls("torch.load", "_fasttts.shims.load_with_numpy_scalars(checkpoint_path)")

TRAINER = Trainer(
    [
        common.search("monotonic_align", "glow_tts", "1ec4b8bfeb88"),
        common.attention("attentions", "relative", "2294e4df32db"),
        *common.tacotron_stft("commons", "ec89f28c08b2", "c4f2401e601a"),
        common.gradient_norm("9e914a5ffe5c"),
        common.no_upload("commons", "generate_path", "f04e92868dc9"),
        Change(
            "utils", {"load_checkpoint": [_LOAD]}, "runs with today's torch.load", "1012cd7110ba"
        ),
        common.plot("utils", "plot_spectrogram_to_numpy", "5edbb9f408ca"),
        common.plot("utils", "plot_alignment_to_numpy", "fb640e38e770"),
    ],
    {
        "train.DataLoader": common.LOADER,
        "train.DDP": common.WRAPPER,
        "models.FlowGenerator.forward": common.SCORES,
    },
    apex.supply,
)
