"""Replacements for parts of NVIDIA/tacotron2."""

import math
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn
from torch.jit import is_scripting  # type: ignore[attr-defined]

from fasttts import _native
from fasttts._attention.location import LocationSequence
from fasttts._checks import Check
from fasttts._plain import is_unchanged, needs_plain, widened
from fasttts.compat._sequences import CurrentSequence, Started, is_convolution, is_linear

__all__ = ["Attention"]


class Attention(nn.Module):
    """`model.Attention`, with its arguments. State dicts load both ways.

    Calls in a row with the same `memory`, `processed_memory`, `mask` and parameters are the steps
    of one `fasttts.LocationSequence`. The weights are float32, or float64 in a float64 model.
    """

    def __init__(
        self,
        attention_rnn_dim: int,
        embedding_dim: int,
        attention_dim: int,
        attention_location_n_filters: int,
        attention_location_kernel_size: int,
    ) -> None:
        super().__init__()
        # The layers are made in the trainer's order, so that a seed gives the same weights.
        self.query_layer = _Linear(attention_rnn_dim, attention_dim, "tanh")
        self.memory_layer = _Linear(embedding_dim, attention_dim, "tanh")
        self.v = _Linear(attention_dim, 1, "linear")
        self.location_layer = _Location(
            attention_location_n_filters, attention_location_kernel_size, attention_dim
        )
        shape = attention_location_n_filters, 2, attention_location_kernel_size
        self._fits_kernel = _native.filters_fit(*shape)
        self._sequence = CurrentSequence()
        self.score_mask_value = -math.inf

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Adds the attributes that the first release's pickles lack."""
        added = {
            "_sequence": CurrentSequence(),
            "_fits_kernel": True,
            "score_mask_value": -math.inf,
        }
        super().__setstate__(added | state)

    def forward(
        self,
        attention_hidden_state: Tensor,
        memory: Tensor,
        processed_memory: Tensor,
        attention_weights_cat: Tensor,
        mask: Tensor | None,
    ) -> tuple[Tensor, Tensor]:
        """Returns the context [B,M] and the weights [B,T].

        `mask` [B,T] is true on padding, which must be at each item's end. That is checked without
        waiting, so on a GPU a wrong mask is a device-side assertion.
        """
        if not is_scripting():  # noqa: SIM102, since TorchScript skips only this form.
            if not needs_plain(memory) and self._is_supported():
                query = self.query_layer(attention_hidden_state)
                return self._sequence_of(memory, processed_memory, mask)(
                    query, attention_weights_cat
                )

        if mask is not None:  # The kernel never reads padding.
            attention_weights_cat = attention_weights_cat.masked_fill(mask[:, None], 0)
        energies = self.get_alignment_energies(
            attention_hidden_state, processed_memory, attention_weights_cat
        )
        if mask is not None:
            energies = energies.masked_fill(mask, self.score_mask_value)
        weights = widened(energies).softmax(1)
        return (weights.to(memory.dtype)[:, None] @ memory)[:, 0], weights

    if TYPE_CHECKING:
        __call__ = forward

    def _sequence_of(
        self, memory: Tensor, processed_memory: Tensor, mask: Tensor | None
    ) -> LocationSequence:
        v, location = self.v.linear_layer.weight, self.location_layer
        filters = location.location_conv.conv.weight
        projection = location.location_dense.linear_layer.weight

        def start() -> Started:
            lengths = None if mask is None else _lengths_of(mask, memory)
            parameters: dict[str, Any] = {"v": v, "filters": filters, "projection": projection}
            sequence = LocationSequence(processed_memory, memory, lengths, **parameters)
            sequence._warns_as = ""  # A mask's lengths are in range.
            return sequence, None

        shared = memory, processed_memory, v, filters, projection
        return self._sequence.of(shared, [mask], start)[0]

    def get_alignment_energies(
        self, query: Tensor, processed_memory: Tensor, attention_weights_cat: Tensor
    ) -> Tensor:
        """Returns the energies [B,T], computed in plain PyTorch."""
        located = self.location_layer(attention_weights_cat.to(processed_memory.dtype))
        energies: Tensor = self.v(
            (self.query_layer(query)[:, None] + located + processed_memory).tanh()
        )
        return energies[..., 0]

    def _is_supported(self) -> bool:
        location = self.location_layer
        return (
            self._fits_kernel
            and self.score_mask_value <= -1e4
            and is_unchanged(location, _Location)
            and is_unchanged(location.location_conv, _Holder)
            and is_convolution(location.location_conv.conv)
            and all(
                is_unchanged(layer, _Linear) and is_linear(layer.linear_layer, False)
                for layer in (self.v, location.location_dense)
            )
        )


class _Linear(nn.Module):
    def __init__(self, inputs: int, outputs: int, followed_by: Any) -> None:
        super().__init__()
        self.linear_layer = nn.Linear(inputs, outputs, bias=False)
        nn.init.xavier_uniform_(self.linear_layer.weight, nn.init.calculate_gain(followed_by))

    def forward(self, x: Tensor) -> Tensor:
        output: Tensor = self.linear_layer(x)
        return output


class _Location(nn.Module):
    def __init__(self, filters: int, width: int, channels: int) -> None:
        super().__init__()
        convolution = nn.Conv1d(2, filters, width, padding=width // 2, bias=False)
        nn.init.xavier_uniform_(convolution.weight)
        self.location_conv = _Holder(convolution)
        self.location_dense = _Linear(filters, channels, "tanh")

    def forward(self, attention_weights_cat: Tensor) -> Tensor:
        output: Tensor = self.location_dense(
            self.location_conv(attention_weights_cat).transpose(1, 2)
        )
        return output


class _Holder(nn.Module):
    def __init__(self, conv: nn.Conv1d) -> None:
        super().__init__()
        self.conv = conv

    def forward(self, signal: Tensor) -> Tensor:
        output: Tensor = self.conv(signal)
        return output


def _lengths_of(mask: Tensor, memory: Tensor) -> Tensor:
    check = Check("compat.tacotron2.Attention")
    check.tensor("memory", memory, "BTM", None)
    check.tensor("mask", mask, "BT", (torch.bool,))
    torch._assert_async(
        (mask[:, 1:] >= mask[:, :-1]).all(),
        "fasttts.compat.tacotron2.Attention: mask must be true on each item's end, and only there",
    )
    return mask.shape[1] - mask.count_nonzero(1)
