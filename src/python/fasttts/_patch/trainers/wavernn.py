"""The Tacotron of fatchord/WaveRNN."""

from fasttts._patch import edits
from fasttts._patch.change import Change, Trainer
from fasttts._patch.trainers import common

_ATTEND = (
    "context_vec, scores = self.attn_net.attend(encoder_seq, encoder_seq_proj, attn_hidden, t)"
)

TRAINER = Trainer(
    [
        Change(
            "models.tacotron",
            {
                "LSA": [edits.replaced("compat.wavernn.LSA")],
                "Decoder.forward": [
                    edits.assignments("context_vec", "pass"),
                    edits.assignments("scores", _ATTEND),
                ],
            },
            "is fused with the context",
            "23cc845c65e9",
        ),
        Change(
            "models.tacotron",
            {
                "Tacotron.r": [edits.item_cached],
                "Decoder.forward": [edits.reads("self.r", "_fasttts.host_value(_)")],
            },
            "is read when it changes, and not on every step",
            "47bb1f037e79",
        ),
    ],
    {
        "utils.dataset": common.LOADER,
        "train_tacotron.tts_train_loop": "it reads the loss and the step to print them",
    },
)
