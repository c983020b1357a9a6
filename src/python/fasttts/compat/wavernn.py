"""Replacements for parts of the Tacotron in fatchord/WaveRNN."""

from typing import Any

import torch
from torch import Tensor, nn

from fasttts._attention.location import LocationSequence
from fasttts._checks import Check

__all__ = ["LSA"]


class LSA(nn.Module):
    """`models.tacotron.LSA`, with its arguments. State dicts load both ways.

    A call with `t` of 0 starts a `fasttts.LocationSequence`, and later calls continue it. As in the
    original there is no mask. The weights are float32.
    """

    def __init__(self, attn_dim: int, kernel_size: int = 31, filters: int = 32) -> None:
        super().__init__()
        self.conv = nn.Conv1d(2, filters, kernel_size, bias=False)
        self.L = nn.Linear(filters, attn_dim)
        self.W = nn.Linear(attn_dim, attn_dim)
        self.v = nn.Linear(attn_dim, 1, bias=False)

    cumulative: Any = None
    attention: Any = None
    _current: tuple[LocationSequence, Tensor] | None = None

    def forward(self, encoder_seq_proj: Tensor, query: Tensor, t: int) -> Tensor:
        """Returns the weights, [B,1,T]."""
        return self.attend(None, encoder_seq_proj, query, t)[1]

    def attend(
        self, encoder_seq: Tensor | None, encoder_seq_proj: Tensor, query: Tensor, t: int
    ) -> tuple[Any, Tensor]:
        """Returns the context [B,M] as well, first. It is quicker than `weights @ encoder_seq`."""
        if t == 0:
            sequence = LocationSequence(
                encoder_seq_proj,
                encoder_seq,
                v=self.v.weight,
                filters=self.conv.weight,
                projection=self.L.weight,
                normalize="sigmoid",
            )
            self._current = sequence, self.W.bias + self.L.bias
            shape = encoder_seq_proj.shape[:2]
            self.cumulative = self.attention = query.new_zeros(shape, dtype=torch.float32)
        elif self._current is None:
            raise Check("compat.wavernn.LSA").error(f"t is {t}, but a sequence must start at 0")
        sequence, bias = self._current
        history = torch.stack([self.cumulative, self.attention], 1)
        context, self.attention = sequence(
            nn.functional.linear(query, self.W.weight, bias), history
        )
        self.cumulative = self.cumulative + self.attention
        return context, self.attention[:, None]

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "cumulative": None, "attention": None, "_current": None}
