"""The rules that remove work from discriminators, in the training loops that forks have."""

import sys
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

import fasttts
from forks import Forks
from leaving import leave
from networks import GAN, assert_same, operators_in, twins
from test_reducer import exit_codes

pytestmark = [
    pytest.mark.filterwarnings("ignore:.*weight_norm.* is deprecated"),
    pytest.mark.filterwarnings("error:fasttts.patch left"),
]

CONVOLUTIONS = 5
SPECTRAL = GAN.replace("Whole()]", "Whole(spectral_norm)]")
PARAMETRIZED = SPECTRAL.replace("utils import spectral", "utils.parametrizations import spectral")


class Training:
    """A generator and a discriminator, with the parts of their loop."""

    def __init__(self, module, device, wrap=lambda model: model, seed=0):
        self.module, self.count = module, 0
        (self.inner,) = twins([module], device, "Critic")
        self.critic, self.voice = wrap(self.inner), wrap(nn.Conv1d(1, 1, 3, padding=1).to(device))
        models = self.critic, self.voice
        self.for_critic, self.for_voice = (torch.optim.SGD(m.parameters(), 0.02) for m in models)
        self.random, self.device = torch.Generator().manual_seed(seed), device

    def begin(self):
        self.real = torch.randn(3, 1, 50, generator=self.random).to(self.device)
        self.made = self.voice(self.real)
        self.count += 1

    def critic_loss(self):
        return self.module.critic_loss(*self.critic(self.real, self.made.detach())[:2])[0]

    def voice_loss(self):
        _, scores, *maps = self.critic(self.real, self.made)
        return self.module.voice_loss(scores) + self.module.matching_loss(*maps)

    def descend(self, optimizer, loss, **options):
        optimizer.zero_grad(**options)
        loss.backward()
        optimizer.step()

    def run(self, loop, steps=5):
        logs = []
        for _ in range(steps):
            self.begin()
            logs.append(loop(self))
        return logs, self.critic.state_dict(), self.voice.state_dict()


def as_vits(t, **options):
    t.descend(t.for_critic, t.critic_loss(), **options)
    t.descend(t.for_voice, t.voice_loss(), **options)


def as_piper(t):
    losses = t.voice_loss(), t.critic_loss()
    t.descend(t.for_voice, losses[0])
    t.descend(t.for_critic, losses[1])


def zeroing_in_place(t):
    as_vits(t, set_to_none=False)


def with_a_penalty_now_and_then(t):
    loss = t.critic_loss()
    if t.count == 5:
        between = (t.real + t.made.detach()).requires_grad_()
        scores = t.critic(t.real, between)[1]
        (slope,) = torch.autograd.grad(sum(x.sum() for x in scores), between, create_graph=True)
        loss = loss + slope.square().sum() + scores[0].mean()
    t.descend(t.for_critic, loss)
    t.descend(t.for_voice, t.voice_loss())


def with_a_penalty_on_real_audio(t):
    scores = t.critic(t.real.requires_grad_(t.count == 5), t.made.detach())
    loss = t.module.critic_loss(*scores[:2])[0]
    if t.count == 5:
        (slope,) = torch.autograd.grad(scores[0][-1].sum(), t.real, create_graph=True)
        loss = loss + slope.square().sum()
    t.descend(t.for_critic, loss)
    t.descend(t.for_voice, t.voice_loss())


def with_a_backward_pass_for_each_side(t):
    real, made, *_ = t.critic(t.real, t.made.detach())
    t.for_critic.zero_grad()
    t.module.voice_loss(real).backward()
    made[0] += 1
    (made[0].square().mean() + made[1].mean()).backward()
    t.for_critic.step()
    t.descend(t.for_voice, t.voice_loss())


def never_training_the_critic_alone(t):
    t.for_critic.zero_grad()
    t.descend(t.for_voice, t.voice_loss())
    if t.count > 4:
        t.for_critic.step()


def asking_for_the_gradients(t):
    as_vits(t)
    t.begin()
    return torch.autograd.grad(t.voice_loss(), list(t.critic.parameters()))


def with_the_norm_of_all(t):
    t.descend(t.for_critic, t.critic_loss())
    t.for_voice.zero_grad()
    t.voice_loss().backward()
    norm = nn.utils.clip_grad_norm_([*t.critic.parameters(), *t.voice.parameters()], 0.1)
    t.for_voice.step()
    return norm


def with_our_norm(t):
    as_vits(t)
    return fasttts.grad_norm(t.critic.parameters())


def logging_a_gradient(t):
    as_vits(t)
    return [each.grad.cpu().numpy().copy() for each in t.critic.parameters()]


def with_one_backward_pass(t):
    t.for_voice.zero_grad()
    t.descend(t.for_critic, t.critic_loss() + t.voice_loss())
    t.for_voice.step()


def accumulating(t):
    t.critic_loss().backward()
    t.voice_loss().backward()
    for optimizer in (t.for_critic, t.for_voice) if t.count % 4 == 0 else ():
        optimizer.step()
        optimizer.zero_grad()


def with_a_hook(t):
    seen = []
    first, *_, last = t.critic.parameters()
    with first.register_hook(seen.append), last.register_hook(seen.append):
        as_vits(t)
    return sorted(each.sum().item() for each in seen)


SKIPPING = as_vits, as_piper, zeroing_in_place, with_a_penalty_now_and_then
SKIPPING += with_a_penalty_on_real_audio, with_a_backward_pass_for_each_side
READING = with_the_norm_of_all, with_our_norm, logging_a_gradient, with_one_backward_pass
READING += accumulating, with_a_hook, never_training_the_critic_alone


def assert_close(found, expected):
    torch.testing.assert_close(found, expected, rtol=1e-3, atol=2e-5)


@pytest.mark.parametrize("loop", [*SKIPPING, *READING, asking_for_the_gradients])
def test_the_updates_are_the_stock_ones(forks, device, loop):
    stock, fork = (Training(module, device) for module in forks.both(GAN))
    assert_close(fork.run(loop, 6), stock.run(loop, 6))
    assert forks.place("Critic.forward", "discriminator_gradients").own_calls == 0
    fork.begin()
    found = operators_in(lambda: fork.voice_loss().backward())
    skips = loop in (*SKIPPING, asking_for_the_gradients)
    assert found["weight gradients"] == 1 + CONVOLUTIONS * (not skips)


def test_our_reducer_serves_each_turn(forks):
    stock, fork = (Training(module, "cpu") for module in forks.both(GAN))
    reducers = [fasttts.Reducer(model.parameters()) for model in (fork.critic, fork.voice)]

    def synced(t):
        for reducer, optimizer, loss in zip(
            reducers, (t.for_critic, t.for_voice), (t.critic_loss, t.voice_loss), strict=True
        ):
            optimizer.zero_grad()
            with reducer.sync():
                loss().backward()
            optimizer.step()

    assert_close(fork.run(synced), stock.run(as_vits))


def test_a_skipped_gradient_is_an_error_that_names_the_rule(forks, device):
    fork = Training(forks.patched(GAN), device)
    fork.run(as_vits, 3)
    weight = next(fork.critic.parameters())
    uses = (
        lambda: weight.grad.norm(),
        lambda: weight.grad.data.cpu().numpy(),
        lambda: weight.grad.tolist(),
        lambda: fasttts.grad_norm(fork.critic.parameters()),
        lambda: (fork.critic_loss().backward(), fork.for_critic.step()),
    )
    for use in uses:
        with pytest.raises(RuntimeError, match='skip="discriminator_gradients"'):
            use()


@pytest.mark.parametrize("steps", [1, 3])
def test_a_model_with_placeholders_can_be_moved_and_go_on(forks, device, steps):
    trainings = [Training(module, device) for module in forks.both(GAN)]
    for each in trainings:
        each.run(as_vits, steps)
        each.critic.cpu().double().share_memory().float().to(device)
    assert_close(*(each.run(as_vits, 2) for each in trainings))


@pytest.mark.parametrize(
    ("skip", "loop", "passes", "weight_gradients"),
    [
        ([], as_vits, 2, 1),
        ([], as_piper, 1, 1),
        (["discriminator_batch"], as_vits, 4, 2),
        (["discriminator_gradients"], as_vits, 2, 2),
        (["discriminator_reuse"], as_piper, 2, 1),
    ],
)
def test_the_work_that_each_rule_removes(forks, skip, loop, passes, weight_gradients):
    stock, fork = (Training(module, "cpu") for module in forks.both(GAN, skip=skip))
    assert_close(fork.run(loop), stock.run(loop))
    fork.begin()
    found = operators_in(lambda: loop(fork))
    assert found["convolution"] == passes * CONVOLUTIONS
    assert found["weight gradients"] == 1 + weight_gradients * CONVOLUTIONS


@pytest.mark.parametrize(
    "change",
    [
        lambda t, scores: t.real.mul_(2),
        lambda t, scores: setattr(t, "real", t.real.flip(2)),
        lambda t, scores: scores[0].detach().zero_(),
        lambda t, scores: next(t.critic.parameters()).detach().add_(1),
        lambda t, scores: setattr(p := next(t.critic.parameters()), "data", p.data + 1),
        lambda t, scores: (next(t.critic.parameters()).data.add_(1), t.for_voice.step()),
    ],
)
def test_a_pass_is_not_reused_after_a_change(forks, change):
    found = []
    for module in forks.both(GAN):
        (t := Training(module, "cpu")).run(as_piper, 3)
        t.begin()
        first = t.critic(t.real, t.made)
        change(t, first[1])
        found.append(t.critic(t.real, t.made.detach()))
    assert_close(*found)


def test_a_pass_is_not_reused_by_other_code_or_after_writes_in_each_step(forks):
    found = []
    for module in forks.both(GAN):
        (t := Training(module, "cpu")).run(as_piper, 3)
        part, results = t.critic.parts[0], []
        for part.period in (2, 3) * 4:
            results.append(part(t.real))
        for _ in range(4):
            results.append(t.critic.parts[1](t.real))
            t.critic.parts[1].first.bias.data.add_(1)
        found.append(results)
    assert_close(*found)


def test_a_feature_maps_own_gradient_is_an_error_that_names_the_rules(forks):
    (t := Training(forks.patched(GAN), "cpu")).begin()
    _, scores, _, maps = t.critic(t.real, t.made)
    maps[0][0].retain_grad()
    with pytest.raises(RuntimeError, match="discriminator_batch"):
        scores[0].sum().backward()


@pytest.mark.parametrize("text", [SPECTRAL, PARAMETRIZED], ids=["hook", "parametrization"])
def test_spectral_norm_takes_a_step_in_each_call(forks, device, text):
    stock, fork = (Training(module, device) for module in forks.both(text))
    for loop in (with_a_penalty_on_real_audio, as_piper):
        assert_close(fork.run(loop), stock.run(loop))
    assert forks.place("Critic.forward", "discriminator_batch").calls == 20


def test_any_lengths_and_second_derivatives(forks, device):
    stock, fork = twins(forks.both(GAN), device, "Critic")
    for lengths in ((50, 50), (51, 51), (52, 52), (50, 61)):
        audio = [torch.randn(3, 1, n, device=device, requires_grad=True) for n in lengths]
        for order in (1, 2):
            assert_same(stock, fork, *audio, order=order, tolerance=1e-3)
    assert forks.place("Critic.forward", "discriminator_batch").own_calls == 0


def test_two_statements_become_one_batch(forks, device):
    modules = forks.both(GAN)
    critics, audio = twins(modules, device, "Whole"), torch.randn(2, 3, 1, 50, device=device)
    real, made = audio[0], audio[1].clone().requires_grad_()
    calls = [
        lambda x, module=module, critic=critic: module.both_ways(critic, real, x)
        for module, critic in zip(modules, critics, strict=True)
    ]
    assert_same(*calls, made)
    assert operators_in(lambda: calls[1](made))["convolution"] == 2
    assert not calls[1](made)[1][0].requires_grad
    assert modules[1].both_ways(abs, -1, -2) == (2, 1)


@pytest.mark.parametrize("scenario", ["ours", "pytorchs", "first_rank_logs"])
def test_two_ranks_get_the_stock_updates(scenario, tmp_path):
    assert exit_codes(scenario, 2, tmp_path, script="test_patch_discriminators.py") == [0, 0]


def as_one_rank(scenario, rank, size, folder):
    dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=size)
    (home := Path(folder, f"rank{rank}")).mkdir()
    sys.path.insert(0, str(home))
    forks, logs = Forks(home), scenario == "first_rank_logs"
    loop = logging_a_gradient if logs and rank == 0 else as_vits
    stock = Training(forks.stock(GAN), "cpu", DistributedDataParallel, rank)
    expected = stock.run(loop)
    module = forks.patched(GAN, skip=["ddp"] * (scenario == "pytorchs"))
    fork = Training(module, "cpu", DistributedDataParallel, rank)
    assert_close(fork.run(loop), expected)
    fork.begin()
    found = operators_in(lambda: fork.voice_loss().backward())
    assert found["weight gradients"] == 1 + CONVOLUTIONS * logs
    dist.barrier()


if __name__ == "__main__":
    as_one_rank(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), sys.argv[4])
    leave()
