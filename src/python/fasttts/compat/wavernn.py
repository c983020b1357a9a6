"""Replacements for parts of the Tacotron in fatchord/WaveRNN."""

from typing import TYPE_CHECKING, Any, overload

import torch
from torch import Tensor, nn

from fasttts import _native
from fasttts._attention.location import LocationSequence
from fasttts._checks import Check
from fasttts._plain import needs_plain, widened
from fasttts.compat._sequences import CurrentSequence, Started, is_convolution, is_linear

__all__ = ["LSA"]


class LSA(nn.Module):
    """`models.tacotron.LSA`, with its arguments. State dicts load both ways.

    A call with `t` of 0 starts a `fasttts.LocationSequence`, and later calls continue it. As in the
    original there is no mask. The weights are float32, or float64 in a float64 model.
    """

    def __init__(self, attn_dim: int, kernel_size: int = 31, filters: int = 32) -> None:
        super().__init__()
        self.conv = nn.Conv1d(2, filters, kernel_size, padding=kernel_size // 2, bias=False)
        self.L = nn.Linear(filters, attn_dim)
        self.W = nn.Linear(attn_dim, attn_dim)
        self.v = nn.Linear(attn_dim, 1, bias=False)
        self._fits_kernel = _native.filters_fit(filters, 2, kernel_size)
        self._sequence = CurrentSequence()

    cumulative: Any = None
    attention: Any = None
    _fits_kernel = True

    def init_attention(self, encoder_seq_proj: Tensor) -> None:
        dtype = torch.promote_types(encoder_seq_proj.dtype, torch.float32)
        zeros = encoder_seq_proj.new_zeros(encoder_seq_proj.shape[:2], dtype=dtype)
        self.cumulative = self.attention = zeros
        self._sequence.end()

    def forward(self, encoder_seq_proj: Tensor, query: Tensor, t: int) -> Tensor:
        """Returns the weights, [B,1,T]."""
        return self.attend(None, encoder_seq_proj, query, t)[1]

    if TYPE_CHECKING:
        __call__ = forward

    @overload
    def attend(
        self, encoder_seq: Tensor, encoder_seq_proj: Tensor, query: Tensor, t: int
    ) -> tuple[Tensor, Tensor]: ...
    @overload
    def attend(
        self, encoder_seq: None, encoder_seq_proj: Tensor, query: Tensor, t: int
    ) -> tuple[None, Tensor]: ...
    def attend(
        self, encoder_seq: Tensor | None, encoder_seq_proj: Tensor, query: Tensor, t: int
    ) -> tuple[Tensor | None, Tensor]:
        """Returns the context [B,M] as well, first. It is quicker than `weights @ encoder_seq`."""
        if t == 0:
            self.init_attention(encoder_seq_proj)
        elif self.attention is None:
            raise Check("compat.wavernn.LSA").error(f"t is {t}, but a sequence must start at 0")
        history = torch.stack([self.cumulative, self.attention], 1)
        is_supported = (
            self._fits_kernel
            and is_convolution(self.conv)
            and all(is_linear(layer, layer is not self.v) for layer in (self.L, self.W, self.v))
        )
        step = self._fused if is_supported and not needs_plain(encoder_seq_proj) else self._plain
        context, self.attention = step(encoder_seq, encoder_seq_proj, query, history)
        self.cumulative = self.cumulative + self.attention
        return context, self.attention[:, None]

    def _fused(
        self, memory: Tensor | None, keys: Tensor, query: Tensor, history: Tensor
    ) -> tuple[Tensor | None, Tensor]:
        weights = {"v": self.v.weight, "filters": self.conv.weight, "projection": self.L.weight}

        def start() -> Started:
            sequence = LocationSequence(keys, memory, normalize="sigmoid", **weights)
            return sequence, self.W.bias + self.L.bias

        shared = keys, memory, *weights.values()
        attend, bias = self._sequence.of(shared, (self.W.bias, self.L.bias), start)
        return attend(nn.functional.linear(query, self.W.weight, bias), history)

    def _plain(
        self, memory: Tensor | None, keys: Tensor, query: Tensor, history: Tensor
    ) -> tuple[Tensor | None, Tensor]:
        located = self.L(self.conv(history.to(keys.dtype)).transpose(1, 2))
        energies = self.v((self.W(query)[:, None] + keys + located).tanh())[..., 0]
        weights = nn.functional.logsigmoid(widened(energies)).softmax(1)
        if memory is None:
            return None, weights
        return (weights.to(memory.dtype)[:, None] @ memory)[:, 0], weights

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "cumulative": None, "attention": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({"_sequence": CurrentSequence(), **state})
