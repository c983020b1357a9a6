"""Replacements for parts of NVIDIA/tacotron2."""

import operator
from typing import Any

import torch
from torch import Tensor, nn

from fasttts._attention.location import LocationSequence
from fasttts._checks import Check

__all__ = ["Attention"]


class Attention(nn.Module):
    """`model.Attention`, with its arguments. State dicts load both ways.

    Calls in a row with the same `memory`, `processed_memory` and `mask` objects are the steps of
    one `fasttts.LocationSequence`. The weights are float32.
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
        # In the trainer's order, so that one seed gives the same initial weights.
        self.query_layer = _Linear(attention_rnn_dim, attention_dim, "tanh")
        self.memory_layer = _Linear(embedding_dim, attention_dim, "tanh")
        self.v = _Linear(attention_dim, 1, "linear")
        self.location_layer = _Location(
            attention_location_n_filters, attention_location_kernel_size, attention_dim
        )

    _current: tuple[LocationSequence, tuple[object, ...]] | None = None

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
        v, location = self.v.linear_layer.weight, self.location_layer
        filters = location.location_conv.conv.weight
        projection = location.location_dense.linear_layer.weight
        shared = memory, processed_memory, mask, v, filters, projection
        if self._current is None or not all(map(operator.is_, shared, self._current[1])):
            lengths = None if mask is None else _lengths_of(mask, memory)
            sequence = LocationSequence(
                processed_memory, memory, lengths, v=v, filters=filters, projection=projection
            )
            self._current = sequence, shared
        return self._current[0](self.query_layer(attention_hidden_state), attention_weights_cat)

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_current": None}


class _Linear(nn.Module):
    def __init__(self, inputs: int, outputs: int, followed_by: Any) -> None:
        super().__init__()
        self.linear_layer = nn.Linear(inputs, outputs, bias=False)
        nn.init.xavier_uniform_(self.linear_layer.weight, nn.init.calculate_gain(followed_by))

    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.linear(x, self.linear_layer.weight)


class _Location(nn.Module):
    def __init__(self, filters: int, width: int, channels: int) -> None:
        super().__init__()
        convolution = nn.Conv1d(2, filters, width, bias=False)
        nn.init.xavier_uniform_(convolution.weight)
        self.location_conv = _Holder(convolution)
        self.location_dense = _Linear(filters, channels, "tanh")


class _Holder(nn.Module):
    def __init__(self, conv: nn.Conv1d) -> None:
        super().__init__()
        self.conv = conv


def _lengths_of(mask: Tensor, memory: Tensor) -> Tensor:
    check = Check("compat.tacotron2.Attention")
    check.tensor("memory", memory, "BTM", None)
    check.tensor("mask", mask, "BT", (torch.bool,))
    torch._assert_async(
        (mask[:, 1:] >= mask[:, :-1]).all(),
        "fasttts.compat.tacotron2.Attention: mask must be true on each item's end, and only there",
    )
    return mask.shape[1] - mask.count_nonzero(1)
