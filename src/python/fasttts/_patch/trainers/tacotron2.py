"""NVIDIA/tacotron2."""

from fasttts._patch import apex, edits
from fasttts._patch.change import ANY_VERSION, Change, Trainer
from fasttts._patch.trainers import common

_MASK = "get_mask_from_lengths"

TRAINER = Trainer(
    [
        Change(
            "model",
            {"Attention": [edits.replaced("compat.tacotron2.Attention")], "LocationLayer": []},
            "is fused",
            "91a9100754bb",
        ),
        Change(
            "model",
            {
                "Decoder.forward": [
                    edits.calls(_MASK, "_fasttts.within(memory_lengths, memory.size(1))"),
                    # Indexing by step gives every step a gradient as large as all of them.
                    edits.assignments("decoder_inputs", "decoder_inputs = _.unbind()", "prenet"),
                    edits.calls("decoder_inputs.size", "len(decoder_inputs)"),
                ]
            },
            "reads nothing, so it can be captured",
            "67c70451fa2d",
        ),
        Change(
            "model",
            {
                "Tacotron2.parse_batch": [
                    edits.assignments("max_len", "max_len = text_padded.size(1)")
                ],
                "Tacotron2.parse_output": [
                    edits.calls(_MASK, "_fasttts.within(output_lengths, outputs[0].size(2))")
                ],
            },
            "takes sizes from shapes, as does parse_output",
            "867abe9f12e9",
        ),
        *common.tacotron_stft("layers", "d23d45a8c9eb", "c4f2401e601a"),
        Change(
            "hparams",
            {
                "create_hparams": [],
                "": [edits.imports("tensorflow", "tf = _fasttts.shims.tensorflow")],
            },
            "needs no TensorFlow 1",
            ANY_VERSION,  # Users edit this function to change their settings.
        ),
        common.plot("plotting_utils", "save_figure_to_numpy", "28cd1d8d9858"),
    ],
    {
        "train.DataLoader": common.LOADER,
        "distributed.apply_gradient_allreduce": common.WRAPPER,
        "model.Tacotron2.forward": "buckets depend on your data: use fasttts.GraphedDecoder there",
        "model.Encoder.forward": "pack_padded_sequence needs the lengths on the host",
    },
    apex.supply,
)
