"""Trains a Tacotron 2 decoder with fused loops, as CUDA graphs if there is a GPU.

Its task needs no corpus: each token is a sound that lasts for three frames.
"""

import argparse

import torch
from torch import Tensor, nn
from torch.nn import functional

import fasttts

MELS = 80


class Decoder(nn.Module):
    """Teacher-forced. The default sizes are Tacotron 2's."""

    def __init__(self, memory: int = 512, hidden: int = 1024, dropout: float = 0.1) -> None:
        super().__init__()
        narrow = hidden // 4
        self.prenet = nn.Sequential(
            *(nn.Linear(MELS, narrow), nn.ReLU(), nn.Dropout(5 * dropout)),
            *(nn.Linear(narrow, narrow), nn.ReLU(), nn.Dropout(5 * dropout)),
        )
        self.listener = nn.LSTMCell(narrow + memory, hidden)
        self.speaker = nn.LSTMCell(hidden + memory, hidden)
        self.drop = nn.Dropout(dropout)
        self.to_query = nn.Linear(hidden, 128, bias=False)
        self.to_keys = nn.Linear(memory, 128, bias=False)
        self.filters = nn.Parameter(torch.randn(32, 2, 31) / 8)
        self.projection = nn.Parameter(torch.randn(128, 32) / 6)
        self.v = nn.Parameter(torch.randn(128) / 11)
        self.to_frame = nn.Linear(hidden + memory, MELS + 1)

    def forward(self, memory: Tensor, targets: Tensor, lengths: Tensor) -> tuple[Tensor, ...]:
        """From [B,T,M], [B,F,mels] and [B] to mels, stop logits [B,F] and alignments [B,F,T]."""
        heard = self.prenet(functional.pad(targets, (0, 0, 1, -1)).transpose(0, 1))
        units = self.listener.hidden_size
        ones = heard.new_ones(*heard.shape[:2], units, dtype=torch.float32)
        states, alignments = fasttts.unroll_attention(
            heard,
            self.listener.parameters(),
            self.to_keys(memory),
            memory,
            lengths,
            to_query=self.to_query.weight,
            v=self.v,
            filters=self.filters,
            projection=self.projection,
            dropout=self.drop(ones),
        )
        # The second cell does not feed the attention, so its loop can come afterward.
        spoken = fasttts.unroll_cell(states, self.speaker.parameters(), dropout=self.drop(ones))
        frames = self.to_frame(torch.cat([spoken, states[..., units:]], 2)).transpose(0, 1)
        return frames[..., :MELS], frames[..., MELS], alignments.transpose(0, 1)


def graphed(decoder: Decoder, tokens: list[int], frames: list[int]) -> fasttts.GraphedDecoder:
    return fasttts.GraphedDecoder(
        decoder,
        inputs=["BTM", "BFC", "B"],
        outputs=["BFC", "BF", "BFT"],
        buckets={"T": tokens, "F": frames},
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=200)
    steps = parser.parse_args().steps

    torch.manual_seed(0)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    sounds = torch.randn(20, MELS, device=device)
    encoder, decoder = nn.Embedding(20, 64).to(device), Decoder(64, 128).to(device)
    optimizer = torch.optim.Adam([*encoder.parameters(), *decoder.parameters()], 3e-3)
    decode = graphed(decoder, tokens=[8, 12], frames=[24, 36])

    for step in range(1, steps + 1):
        tokens = 5 + step % 8
        text = torch.randint(20, (16, tokens), device=device)
        lengths = torch.randint(3, tokens + 1, (16,), device=device)
        targets = sounds[text].repeat_interleave(3, 1)
        frames = torch.arange(3 * tokens, device=device)

        mels, stops, _ = decode(encoder(text), targets, lengths)
        valid = frames < 3 * lengths[:, None]
        loss = ((mels - targets).square().mean(2) * valid).sum() / valid.sum()
        ended = (frames >= 3 * lengths[:, None] - 1).float()
        loss = loss + functional.binary_cross_entropy_with_logits(stops, ended)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step == 1 or step % 20 == 0:
            print(f"step {step}: loss {loss.item():.3f}")


if __name__ == "__main__":
    main()
