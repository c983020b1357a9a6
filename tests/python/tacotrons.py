"""Two small Tacotrons, with the attributes and the arguments of NVIDIA's and of WaveRNN's."""

TACOTRON2 = """
import torch
from torch import nn
from torch.nn import functional as F

class Squeeze(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.layer = nn.Linear(channels, 4)

    def forward(self, x):
        return F.dropout(self.layer(x).relu(), 0.5, True)

class Where(nn.Module):
    def __init__(self):
        super().__init__()
        self.location_conv = nn.Sequential(nn.Conv1d(2, 4, 5, padding=2, bias=False))
        self.location_dense = nn.Linear(4, 8, bias=False)

class Focus(nn.Module):
    def __init__(self):
        super().__init__()
        self.query_layer, self.memory_layer = nn.Linear(8, 8, bias=False), nn.Linear(8, 8)
        self.v, self.location_layer = nn.Linear(8, 1, bias=False), Where()

    def weigh(self, state, keys, past, padding):
        where = self.location_layer
        summed = keys + where.location_dense(where.location_conv(past).mT)
        energy = self.v((summed + self.query_layer(state)[:, None]).tanh())[..., 0]
        return energy.masked_fill(padding, -float("inf")).softmax(1)

class Model(nn.Module):
    def __init__(self, r):
        super().__init__()
        self.n_mel_channels, self.n_frames_per_step = 3, r
        self.p_attention_dropout, self.p_decoder_dropout = 0.1, 0.2
        self.prenet, self.attention_layer = Squeeze(3 * r), Focus()
        self.attention_rnn, self.decoder_rnn = nn.LSTMCell(12, 8), nn.LSTMCell(16, 16)
        self.linear_projection, self.gate_layer = nn.Linear(24, 3 * r), nn.Linear(24, 1)

    def get_go_frame(self, values):
        return values.new_zeros(len(values), 3 * self.n_frames_per_step)

    def parse_decoder_inputs(self, mels):
        return mels.mT.reshape(len(mels), -1, 3 * self.n_frames_per_step).transpose(0, 1)

    def begin(self, values, counts):
        self.memory, self.processed_memory = values, self.attention_layer.memory_layer(values)
        self.mask = torch.arange(values.shape[1], device=values.device) >= counts[:, None]
        zeros = values.new_zeros(len(values), 16)
        self.attention_hidden = self.attention_cell = self.attention_context = zeros[:, :8]
        self.decoder_hidden = self.decoder_cell = zeros
        self.attention_weights = self.attention_weights_cum = values.new_zeros(values.shape[:2])

    def advance(self, heard):
        state = self.attention_hidden, self.attention_cell
        fed = torch.cat([heard, self.attention_context], 1)
        query, self.attention_cell = self.attention_rnn(fed, state)
        query = self.attention_hidden = F.dropout(query, self.p_attention_dropout, self.training)
        past = torch.stack([self.attention_weights, self.attention_weights_cum], 1)
        share = self.attention_layer.weigh(query, self.processed_memory, past, self.mask)
        self.attention_weights = share
        self.attention_weights_cum = self.attention_weights_cum + share
        context = self.attention_context = (share[:, None] @ self.memory)[:, 0]
        state = self.decoder_hidden, self.decoder_cell
        spoken, self.decoder_cell = self.decoder_rnn(torch.cat([query, context], 1), state)
        spoken = self.decoder_hidden = F.dropout(spoken, self.p_decoder_dropout, self.training)
        return torch.cat([spoken, context], 1), share

    def forward(self, values, mels, counts):
        first = self.get_go_frame(values)[None]
        fed = self.prenet(torch.cat([first, self.parse_decoder_inputs(mels)]))
        self.begin(values, counts)
        made, shares = [], []
        while len(made) < len(fed) - 1:
            both, share = self.advance(fed[len(made)])
            made.append(both)
            shares.append(share)
        made = torch.stack(made, 1)
        frames = self.linear_projection(made).view(len(values), -1, 3).mT
        return frames, self.gate_layer(made)[..., 0], torch.stack(shares, 1)
"""

WAVERNN = """
import torch
from torch import nn
from torch.nn import functional as F

class Squeeze(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(3, 4)

    def forward(self, x):
        return F.dropout(self.layer(x).relu(), 0.5, self.training)

class Finish(nn.Conv1d):
    def forward(self, mels):
        return super().forward(mels).mT

class Smooth(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv1d(2, 4, 5, padding=2, bias=False)
        self.L, self.W, self.v = nn.Linear(4, 8), nn.Linear(8, 8), nn.Linear(8, 1, bias=False)

    def weigh(self, keys, state, frame):
        if frame == 0:
            self.cumulative = self.attention = keys.new_zeros(keys.shape[:2])
        past = self.L(self.conv(torch.stack([self.cumulative, self.attention], 1)).mT)
        share = self.v((keys + past + self.W(state)[:, None]).tanh())[..., 0].sigmoid()
        self.attention = share / share.sum(1, keepdim=True)
        self.cumulative = self.cumulative + self.attention
        return self.attention[:, None]

class Decoder(nn.Module):
    def __init__(self, r):
        super().__init__()
        self.register_buffer("r", torch.tensor(r))
        self.n_mels, self.prenet, self.attn_net = 3, Squeeze(), Smooth()
        self.attn_rnn, self.rnn_input = nn.GRUCell(12, 8), nn.Linear(16, 16)
        self.res_rnn1, self.res_rnn2 = nn.LSTMCell(16, 16), nn.LSTMCell(16, 16)
        self.mel_proj = nn.Linear(16, 3 * 6, bias=False)

    def zoneout(self, old, new, p=0.1):
        kept = torch.zeros_like(old).bernoulli_(p)
        return old * kept + new * (1 - kept)

    def forward(self, values, keys, heard, states, frame):
        context, query, first, first_cell, second, second_cell = states
        query = self.attn_rnn(torch.cat([context, self.prenet(heard)], 1), query)
        share = self.attn_net.weigh(keys, query, frame)
        context = (share @ values)[:, 0]
        x = self.rnn_input(torch.cat([context, query], 1))
        fresh, first_cell = self.res_rnn1(x, (first, first_cell))
        first = self.zoneout(first, fresh) if self.training else fresh
        x = x + first
        fresh, second_cell = self.res_rnn2(x, (second, second_cell))
        second = self.zoneout(second, fresh) if self.training else fresh
        mels = self.mel_proj(x + second)
        mels = mels.view(len(x), 3, 6)[:, :, : self.r]
        return mels, share, (context, query, first, first_cell, second, second_cell)

class Model(nn.Module):
    def __init__(self, r):
        super().__init__()
        self.register_buffer("step", torch.zeros(1, dtype=torch.long))
        self.encoder, self.encoder_proj = nn.Embedding(9, 8), nn.Linear(8, 8, bias=False)
        self.decoder, self.postnet, self.post_proj = Decoder(r), Finish(3, 4, 1), nn.Linear(4, 5)

    @property
    def r(self):
        return self.decoder.r.item()

    def forward(self, text, mels, evaluates=False):
        self.step += 1
        self.train(not evaluates)
        values = self.encoder(text)
        keys, zeros = self.encoder_proj(values), values.new_zeros(len(text), 16)
        states, made, shares = (zeros[:, :8], zeros[:, :8], zeros, zeros, zeros, zeros), [], []
        for frame in range(0, mels.shape[2], self.r):
            heard = mels[:, :, frame - 1] if frame > 0 else zeros[:, :3]
            frames, share, states = self.decoder(values, keys, heard, states, frame)
            made.append(frames)
            shares.append(share)
        made = torch.cat(made, 2)
        return made, self.post_proj(self.postnet(made)).mT, torch.cat(shares, 1)
"""
