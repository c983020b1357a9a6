"""The attention layer of Glow-TTS's and VITS's encoders."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from fasttts import _native
from fasttts._attention import plain
from fasttts._attention.relative import join_heads, relative_attention, split_heads
from fasttts._checks import Check
from fasttts._plain import is_recording, needs_plain


class MultiHeadAttention(nn.Module):
    """`attentions.MultiHeadAttention` of Glow-TTS and VITS. State dicts load both ways.

    Self-attention is fused, and cross-attention runs in plain PyTorch. `attn` is always None.
    On padded tokens the output is the last convolution's bias, which the encoders then mask.

    The arguments after `n_heads` are keywords, since the two trainers order them differently.

    Args:
        channels: The number of input channels.
        out_channels: The number of output channels.
        n_heads: The number of heads, which must divide `channels`.
        p_dropout: The probability that an attention weight is dropped in training.
        window_size: The largest relative position that has an embedding. None means no embeddings.
        heads_share: Whether all heads share the relative embeddings.
        block_length: Hides the keys that are further than this from the query. As in the trainers'
            code, it applies only to calls with a mask or lengths.
        proximal_bias: Whether to add `-ln(1 + distance)` to the scores.
        proximal_init: Whether the keys' projection starts as a copy of the queries'.
        causal: Whether to hide the keys after the query. Set it if you pass `subsequent_mask`.
        any_mask: Set it if a mask may hide more than padding. Calls with a mask then use plain
            PyTorch.
    """

    attn = None
    any_mask = False

    def __init__(
        self,
        channels: int,
        out_channels: int,
        n_heads: int,
        *,
        p_dropout: float = 0.0,
        window_size: int | None = None,
        heads_share: bool = True,
        block_length: int | None = None,
        proximal_bias: bool = False,
        proximal_init: bool = False,
        causal: bool = False,
        any_mask: bool = False,
    ) -> None:
        super().__init__()
        check = Check("MultiHeadAttention")
        if n_heads <= 0 or channels % n_heads != 0:
            raise check.error(f"n_heads is {n_heads}, but must divide the {channels} channels")
        if window_size is not None:
            check.count("window_size", window_size)
        self.n_heads = n_heads
        self.block_length = block_length
        self.proximal_bias = proximal_bias
        self.causal = causal
        self.any_mask = any_mask

        # In VITS's order, so that one seed gives the same initial weights.
        self.conv_q, self.conv_k, self.conv_v = (nn.Conv1d(channels, channels, 1) for _ in range(3))
        self.conv_o = nn.Conv1d(channels, out_channels, 1)
        self.drop = nn.Dropout(p_dropout)
        self.emb_rel_k: nn.Parameter | None = None
        self.emb_rel_v: nn.Parameter | None = None
        if window_size is not None:
            shape = 1 if heads_share else n_heads, 2 * window_size + 1, channels // n_heads
            self.emb_rel_k = nn.Parameter(torch.randn(shape) * shape[2] ** -0.5)
            self.emb_rel_v = nn.Parameter(torch.randn(shape) * shape[2] ** -0.5)
        for projection in (self.conv_q, self.conv_k, self.conv_v):
            nn.init.xavier_uniform_(projection.weight)
        if proximal_init:
            self.conv_k.load_state_dict(self.conv_q.state_dict())

    def forward(
        self,
        x: Tensor,
        c: Tensor | None = None,
        attn_mask: Tensor | None = None,
        *,
        lengths: Tensor | None = None,
    ) -> Tensor:
        """From [B,channels,T] to [B,out_channels,T].

        Args:
            x: What the queries are made from.
            c: What the keys and values are made from. None means `x`.
            attn_mask: [B,1,T,T], or a shape that expands to the scores. For self-attention with one
                mask for all heads, it must show each item's first tokens and nothing else. That is
                checked without waiting, so on a GPU a wrong mask is a device-side assertion.
            lengths: [B], in place of the mask. This saves about ten small operators.
        """
        check = Check("MultiHeadAttention")
        c = x if c is None else c
        check.tensor("x", x, "BCT", None)
        check.tensor("c", c, "BCS" if lengths is None else "BCT", None)
        check.lengths("lengths", lengths)
        if attn_mask is not None:
            if lengths is not None:
                raise check.error("give attn_mask or lengths, but not both")
            attn_mask = _expandable(
                check, attn_mask, (x.shape[0], self.n_heads, x.shape[2], c.shape[2])
            )
        q, k, v = (
            split_heads(each, self.n_heads)
            for each in (self.conv_q(x), self.conv_k(c), self.conv_v(c))
        )
        tables = self.emb_rel_k, self.emb_rel_v
        dropout = self.drop.p if self.drop.training else 0.0
        band_limit = None if lengths is None and attn_mask is None else self.block_length
        options = dropout, self.proximal_bias, band_limit, self.causal

        if needs_plain(q) or not self._fits_kernel(x, c, attn_mask):
            if attn_mask is None and lengths is not None:
                attended = plain.relative(
                    q, k, v, lengths, *tables, None, options, "MultiHeadAttention"
                )[0]
            else:
                visible = self._visible(x, c, attn_mask)
                attended = plain.masked(q, k, v, visible, self.emb_rel_k, self.emb_rel_v, *options)
        else:
            found = relative_attention(
                q,
                k,
                v,
                lengths
                if attn_mask is None
                else self._lengths_of(attn_mask, x.shape[0], x.shape[2]),
                rel_keys=self.emb_rel_k,
                rel_values=self.emb_rel_v,
                dropout=dropout,
                proximal_bias=self.proximal_bias,
                band_limit=band_limit,
                causal=self.causal,
                return_status=lengths is None,  # A mask's lengths are in range.
            )
            attended = found[0] if isinstance(found, tuple) else found
        output: Tensor = self.conv_o(join_heads(attended))
        return output

    if TYPE_CHECKING:
        __call__ = forward

    def _fits_kernel(self, x: Tensor, c: Tensor, mask: Tensor | None) -> bool:
        if self.emb_rel_k is not None and self.emb_rel_k.shape[1] // 2 > _native.max_window:
            return False
        if x.shape[1] // self.n_heads > _native.max_head_size or x.shape[2] != c.shape[2]:
            return False
        return mask is None or self._stands_for_lengths(x, c, mask)

    def _stands_for_lengths(self, x: Tensor, c: Tensor, mask: Tensor) -> bool:
        # A reentrant checkpoint passes two views of one tensor, so their memory is compared too.
        has_memory = not (needs_plain() or torch.compiler.is_compiling())
        is_self = c is x or (has_memory and c.is_set_to(x))
        return is_self and not self.any_mask and (is_recording() or mask.shape[1] == 1)

    def _visible(self, x: Tensor, c: Tensor, mask: Tensor | None) -> Tensor | None:
        if mask is None:
            return None
        visible = mask != 0
        if not self._stands_for_lengths(x, c, mask):
            return visible
        # If the mask is one row that hides the padded keys, the kernel also gives zeros for the
        # padded queries, so they are hidden here. Only tensors are used, so a trace holds no size.
        marks = visible.long()
        is_one_row = torch.ones_like(marks[0, :, :, 0]).sum() == 1
        first_keys = torch.arange(mask.shape[3], device=mask.device) < marks.sum(3, keepdim=True)
        is_prefix = (visible == first_keys).all(3, keepdim=True)
        return visible & (visible.any(2, keepdim=True).transpose(2, 3) | ~(is_one_row & is_prefix))

    def _lengths_of(self, mask: Tensor, batch: int, tokens: int) -> Tensor:
        shown = mask[:, 0].expand(batch, -1, tokens) != 0
        lengths = shown.expand(-1, tokens, -1).diagonal(dim1=1, dim2=2).count_nonzero(1)
        valid = torch.arange(tokens, device=mask.device) < lengths[:, None]
        expected = valid[:, None] if mask.shape[2] == 1 else valid[:, None] & valid[..., None]
        if self.causal:
            expected = expected.tril()
        torch._assert_async((shown == expected).all(), _WRONG_MASK)
        return lengths


def _expandable(check: Check, mask: Tensor, shape: tuple[int, ...]) -> Tensor:
    """The mask with four axes, once it is known to expand to the shape."""
    if isinstance(mask, Tensor):
        mask = mask[(None,) * max(0, 4 - mask.dim())]
    check.tensor("attn_mask", mask, "bhqk", None)
    pairs = zip(mask.shape, shape, strict=True)
    if not is_recording() and any(size != 1 and size != whole for size, whole in pairs):
        raise check.error(
            f"attn_mask has shape {list(mask.shape)}, but must expand to {list(shape)}"
        )
    return mask


_WRONG_MASK = (
    "fasttts.MultiHeadAttention: attn_mask must show each item's first tokens to each other,"
    " and be lower-triangular if and only if the layer was made with causal=True. For other masks,"
    " make the layer with any_mask=True"
)
