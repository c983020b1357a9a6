"""The attention layer of Glow-TTS's and VITS's encoders."""

import torch
from torch import Tensor, nn

from fasttts._attention.relative import relative_attention
from fasttts._checks import Check


class MultiHeadAttention(nn.Module):
    """`attentions.MultiHeadAttention` of Glow-TTS and VITS. State dicts load both ways.

    It does self-attention only, and never holds the weights, so `attn` is always None. On padded
    tokens its output is the last convolution's bias, which the encoders then mask.

    The arguments are the trainers'. Those after `n_heads` are keywords, since the two trainers
    order them differently. As in their code, `block_length` applies only to calls with a mask or
    lengths. Set `causal` for a layer that is given `subsequent_mask`.
    """

    attn = None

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
    ) -> None:
        super().__init__()
        check = Check("MultiHeadAttention")
        if n_heads <= 0 or channels % n_heads != 0:
            raise check.error(f"n_heads is {n_heads}, but must divide the {channels} channels")
        if window_size is not None and not 0 <= window_size <= 16:
            raise check.error(f"window_size is {window_size}, but must be from 0 to 16")
        self.n_heads = n_heads
        self.block_length = block_length
        self.proximal_bias = proximal_bias
        self.causal = causal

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
            c: What the keys and values are made from, with the same lengths. None means `x`.
            attn_mask: [B,1,T,T], or a shape that expands to it. It must show each item's first
                tokens and nothing else. Its first row and column are checked without waiting, so
                on a GPU a wrong mask is a device-side assertion.
            lengths: [B], in place of the mask. This saves about ten small operators.
        """
        check = Check("MultiHeadAttention")
        c = x if c is None else c
        check.tensor("x", x, "BCT", None)
        check.tensor("c", c, "BCT", None)
        if attn_mask is not None:
            if lengths is not None:
                raise check.error("give attn_mask or lengths, but not both")
            lengths = self._lengths_of(check, attn_mask, x.shape[0], x.shape[2])
        attended = relative_attention(
            self.conv_q(x),
            self.conv_k(c),
            self.conv_v(c),
            lengths,
            rel_keys=self.emb_rel_k,
            rel_values=self.emb_rel_v,
            dropout=self.drop.p if self.drop.training else 0.0,
            proximal_bias=self.proximal_bias,
            band_limit=None if lengths is None else self.block_length,
            causal=self.causal,
            heads=self.n_heads,
        )
        output: Tensor = self.conv_o(attended)
        return output

    def _lengths_of(self, check: Check, mask: Tensor, batch: int, tokens: int) -> Tensor:
        check.tensor("attn_mask", mask, "bhqk", None)
        items, heads, rows, columns = mask.shape
        if items not in (1, batch) or heads != 1 or rows not in (1, tokens) or columns != tokens:
            wanted = [batch, 1, tokens, tokens]
            raise check.error(f"attn_mask has shape {list(mask.shape)}, but must be {wanted}")
        cells = mask[:, 0].expand(batch, tokens, tokens)
        lengths = cells.diagonal(dim1=1, dim2=2).count_nonzero(1)
        if tokens > 0:
            places = torch.arange(tokens, device=mask.device)
            valid = places < lengths[:, None]
            fits = cells[:, 0].bool() == (valid & (places == 0) if self.causal else valid)
            if rows > 1:
                fits &= cells[:, :, 0].bool() == valid
            torch._assert_async(fits.all(), _WRONG_MASK)
        return lengths


_WRONG_MASK = (
    "fasttts.MultiHeadAttention: attn_mask must show each item's first tokens to each other,"
    " and be lower-triangular if and only if the layer was made with causal=True"
)
