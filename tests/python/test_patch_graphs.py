"""`patch(graphs=True)` in the training loops that people write."""

import copy
import gc
import pickle
import warnings
import weakref

import pytest
import torch
from torch.utils.checkpoint import checkpoint

import fasttts
import replays
from fasttts._graphs import pool
from fasttts._graphs.capture import Capture
from fasttts._patch.graphs import buckets, checked, network
from graphed import Twins, batch, eagerly, loss_of, source, step
from networks import GAN
from tacotrons import TACOTRON2, WAVERNN
from test_patch_decoder import outcome
from test_patch_discriminators import Training
from test_reducer import exit_codes

pytestmark = [
    pytest.mark.filterwarnings("error:fasttts.patch runs"),
    pytest.mark.filterwarnings("ignore:fasttts.patch has replaced nothing"),
    pytest.mark.filterwarnings("ignore:.*weight_norm.* is deprecated"),
]

SIZES = 20, 23, 17, 24, 21, 37, 19, 33
WARM_UP = 2


def shapes_of(model):
    modes = network.networks[model]._modes
    return sorted(shapes[0][2] for _, mode in modes for shapes, _ in mode.captures)


def test_padded_replays_match_eager_steps_and_their_results_are_the_callers(forks, gpu):
    twins = Twins(forks, gpu)
    kept = twins.train(SIZES)
    copies = [each["y"].clone() for each in kept]
    twins.train(SIZES)
    assert (twins.place.calls, twins.place.own_calls) == (2 * len(SIZES) - WARM_UP, 0)
    assert shapes_of(twins.graphed) == [24, 40]
    assert all(map(torch.equal, (each["y"] for each in kept), copies))
    assert twins.graphed.unused.weight.grad is None
    assert "is replayed as CUDA graphs (14 calls; each graph agreed" in str(forks.report)


def test_graphs_are_off_until_asked_for_and_can_be_turned_off(forks, gpu):
    stock = torch.nn.Module._call_impl
    model = forks.patched(source()).Net().to(gpu)
    for wanted, expected in ((None, 0), (True, 2), (None, 2), (False, 0)):
        fasttts.patch(graphs=wanted)
        with replays.counting_launches() as launches:
            for _ in range(4):
                launches.reset_mock()
                step(model, *batch(9, gpu))
        assert launches.call_count == expected
    assert torch.nn.Module._call_impl is stock
    with pytest.raises(TypeError, match="graphs is 'yes', but must be True or False"):
        fasttts.patch(graphs="yes")


def test_on_the_cpu_the_report_says_that_there_is_no_gpu(forks):
    twins = Twins(forks, torch.device("cpu"))
    twins.train(SIZES[:4])
    assert twins.place.reason == "it is given a tensor that is not on a GPU"


@pytest.mark.parametrize(
    "line",
    [
        "h = F.dropout(h, 0.5)",
        "h = h + torch.randn_like(h) * mask",
        "h = h + torch.randn(h.size(0), 4, h.size(2)).to(device=h.device) * mask",
        "h = fasttts.wavenet_gate(torch.cat([h, h], 1), dropout=0.5) * mask",
    ],
)
def test_each_replay_draws_fresh_noise_that_follows_the_seed(forks, gpu, line):
    twins = Twins(forks, gpu, line=line)
    for frames in SIZES[:4]:
        step(twins.graphed, *batch(frames, gpu))
    inputs, before = batch(20, gpu), twins.place.calls

    def drawn():
        torch.manual_seed(3)
        return [step(twins.graphed, *inputs)["y"].tolist() for _ in range(3)]

    first = drawn()
    assert first[0] != first[1] != first[2] != first[0]
    assert drawn() == first
    assert twins.place.calls == before + 6


def test_checks_and_captures_use_up_no_random_numbers(forks, gpu):
    def use(model, *inputs):
        torch.manual_seed(int(inputs[0].sum().abs() * 1000))
        return step(model, *inputs), torch.rand(2, device=gpu), torch.rand(2)

    twins = Twins(forks, gpu, line="h = F.dropout(h, 0.5)")
    twins.train([20] * 5, use)
    assert twins.place.calls == 3


def test_only_the_parameters_that_eager_reaches_get_gradients(forks, gpu):
    def only_frames(model, *inputs):
        model(*inputs)["y"].square().mean().backward()
        assert model.head.weight.grad is None

    twins = Twins(forks, gpu)
    for use in (only_frames, step, only_frames, step, only_frames):
        twins.train([20, 22, 21], use)
    assert (
        len(next(iter(network.networks[twins.graphed]._modes[0][1].captures.values())).trusted) == 2
    )


def test_accumulation_and_two_calls_before_one_backward_pass(forks, gpu):
    def use(model, x, lengths):
        step(model, x, lengths)
        (loss_of(model(x + 1, lengths)) * loss_of(model(2 * x, lengths))).backward()

    twins = Twins(forks, gpu)
    twins.train(SIZES[:4], use)
    assert (twins.place.calls, twins.place.own_calls) == (10, 0)


def test_a_call_beyond_the_pools_runs_eagerly(forks, gpu):
    twins = Twins(forks, gpu)
    twins.train(
        [9] * 3, lambda model, x, n: sum(loss_of(model(x + i, n)) for i in range(4)).backward()
    )
    assert twins.place.reason == "3 of its calls were waiting for their backward passes"


def test_the_scaler_skips_an_overflow_and_goes_on(forks, gpu):
    twins = Twins(forks, gpu)
    scalers = {model: torch.amp.GradScaler("cuda", 2.0**21) for model in twins.both}
    for frames in (*SIZES, *SIZES):
        inputs = batch(frames, gpu)
        for model, optimizer in zip(twins.both, twins.optimizers, strict=True):
            with torch.autocast("cuda"):
                result = model(*inputs) if model is twins.graphed else eagerly(model, *inputs)
            optimizer.zero_grad()
            scalers[model].scale(loss_of(result)).backward()
            scalers[model].step(optimizer)
            scalers[model].update()
    assert scalers[twins.eager].get_scale() == scalers[twins.graphed].get_scale() <= 2.0**17
    torch.testing.assert_close(*[each.state_dict() for each in twins.both], rtol=0, atol=1e-3)
    assert twins.place.calls == 2 * len(SIZES) - WARM_UP


def test_evaluation_between_steps_and_running_statistics(forks, gpu):
    def evaluate(model, *inputs):
        with torch.no_grad():
            found = model.eval()(*inputs)
        model.train()
        return found

    twins = Twins(forks, gpu, init="self.norm = nn.BatchNorm1d(4)", line="h = self.norm(h)")
    for _ in range(5):
        twins.train([20])
        twins.train([31], evaluate)
    assert (twins.place.calls, twins.place.own_calls) == (3, 0)


@pytest.mark.parametrize("assign", [False, True])
def test_loading_a_checkpoint(forks, gpu, assign):
    twins = Twins(forks, gpu)
    saved = {name: each.cpu() + 0.1 for name, each in twins.eager.state_dict().items()}
    twins.train(SIZES[:4])
    for model in twins.both:
        model.load_state_dict({name: each.to(gpu) for name, each in saved.items()}, assign=assign)
    twins.optimizers = [torch.optim.SGD(each.parameters(), 0.01) for each in twins.both]
    twins.train(SIZES)
    assert twins.place.calls >= (4 if assign else 10)


def test_freezing_a_layer_and_moving_a_weight(forks, gpu):
    twins = Twins(forks, gpu)
    twins.train(SIZES[:4])
    for change in (lambda x: x.requires_grad_(False), lambda x: setattr(x, "data", -x.detach())):
        before = twins.place.calls
        for model in twins.both:
            change(model.first.weight)
        twins.train(SIZES)
        assert twins.place.calls > before


def test_a_layer_that_the_call_does_not_use_may_be_stepped_before_its_backward_pass(forks, gpu):
    twins = Twins(forks, gpu)
    twins.train(SIZES[:4])
    loss = loss_of(twins.graphed(*batch(20, gpu)))
    with torch.no_grad():
        twins.graphed.unused.weight.add_(1)
    loss.backward()
    assert twins.place.calls == 3


def test_hooks_on_parameters_run_once_in_each_step(forks, gpu):
    twins, seen = Twins(forks, gpu), []
    for model in twins.both:
        model.first.weight.register_hook(lambda gradient: 2 * gradient)
    twins.graphed.first.bias.register_post_accumulate_grad_hook(seen.append)
    twins.train(SIZES)
    assert (len(seen), twins.place.calls) == (len(SIZES), len(SIZES) - WARM_UP)


def twice(model, *inputs):
    result = model(*inputs)
    result["y"].sum().backward(retain_graph=True)
    loss_of(result).backward()


def penalty(model, x, lengths):
    loss = loss_of(model(x, lengths))
    (slope,) = torch.autograd.grad(loss, x, create_graph=True)
    (loss + slope.square().sum()).backward()


@pytest.mark.parametrize("use", [twice, penalty])
def test_a_backward_pass_that_no_graph_serves_repeats_the_call_with_its_noise(forks, gpu, use):
    def seeded(*arguments):
        torch.manual_seed(int(arguments[1].sum().abs() * 1000))
        use(*arguments)

    init = "self.second = nn.utils.spectral_norm(self.second)"
    twins = Twins(forks, gpu, line="h = F.dropout(h, 0.5)", init=init)
    twins.train([20] * 12, seeded, tolerance=1e-4)
    assert twins.place.calls == checked._MAX_REPEATS
    assert "differentiated" in twins.place.reason


def test_a_setting_that_changes_before_the_backward_pass(forks, gpu):
    def use(model, *inputs):
        result = model(*inputs)
        model.scale = 3.0
        model.eval()
        loss_of(result).backward()
        model.train().scale = 1.0

    twins = Twins(forks, gpu, line="h = h * self.scale * (1 + self.training)")
    twins.train(SIZES[:4], use)
    assert twins.place.calls == 2


def test_a_weight_that_changes_before_the_backward_pass_is_an_error(forks, gpu):
    twins = Twins(forks, gpu)
    twins.train(SIZES[:4])
    loss = loss_of(twins.graphed(*batch(20, gpu)))
    twins.optimizers[1].step()
    with pytest.raises(RuntimeError, match="a parameter was changed between a call and its back"):
        loss.backward()


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_checkpointed_network_runs_eagerly(forks, gpu, reentrant):
    def use(model, *inputs):
        torch.manual_seed(0)
        y = checkpoint(lambda *x: model(*x)["y"], *inputs, use_reentrant=reentrant)
        y.square().mean().backward()

    Twins(forks, gpu, line="h = F.dropout(h, 0.5)").train(SIZES[:5], use)


def test_a_failed_item_is_reported_by_each_replay_and_by_no_rehearsal(forks, gpu):
    line = "fasttts.slice_segments(h, lengths - 3, 2)"
    model = forks.patched(source(line), graphs=True).Net().to(gpu)
    x = torch.randn(2, 4, 9, device=gpu)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for length in (9, 9, 1, 9, 1, 9, 9):
            step(model, x, torch.tensor([9, length]).to(gpu))
            torch.cuda.synchronize()
    assert forks.place("Net", "graphs").calls == 5
    assert sum("returned zeros for item 1" in str(each.message) for each in caught) == 2


def test_a_constant_from_the_host_is_uploaded_once(forks, gpu):
    line = """
        h = h * torch.tensor([1.0, 2, 3, 4], device=h.device)[:, None]
        h = h + torch.eye(4)[:, :1].cumsum(0).to(h.device) * mask
    """
    twins = Twins(forks, gpu, line=line)
    twins.train(SIZES)
    assert twins.place.calls == len(SIZES) - WARM_UP


def test_outputs_that_are_rounded_to_pairs_of_frames_keep_their_sizes(forks, gpu):
    line = """
        pairs = h[:, :, : x.shape[2] // 2 * 2].unflatten(2, (-1, 2))
        y = (pairs * (torch.arange(pairs.shape[2], device=x.device) < lengths[:, None] // 2)[:, None, :, None]).flatten(2)
        return {"y": y, "more": (F.pad(h, (1, 0)).repeat_interleave(3, 2) * 0,)}
    """  # noqa: E501
    twins = Twins(forks, gpu, line=line)
    twins.train([20, 22, 24, 23, 21, 17])
    assert twins.place.calls == 4


def test_a_normalized_weight_stays_current_and_a_spectral_one_says_that_it_is_absent(forks, gpu):
    init = """
        self.first = nn.utils.weight_norm(self.first)
        self.second = nn.utils.spectral_norm(self.second)
    """
    twins = Twins(forks, gpu, init=init)
    twins.train(SIZES[:5], tolerance=1e-4)
    first, second = twins.graphed.first, twins.graphed.second
    assert torch.equal(first.weight + 0, torch._weight_norm(first.weight_v, first.weight_g))
    for use in (lambda x: x.cpu(), torch.sum, lambda x: x[0]):
        with pytest.raises(RuntimeError, match=r"does not store Conv1d\.weight"):
            use(second.weight)
    assert pickle.loads(pickle.dumps(second.weight)) is copy.deepcopy(second.weight) is None
    for model in twins.both:
        torch.nn.utils.remove_weight_norm(model.first)
    twins.optimizers = [torch.optim.SGD(each.parameters(), 0.01) for each in twins.both]
    twins.train(SIZES, tolerance=1e-4)


def test_a_shape_beyond_the_number_of_graphs_runs_eagerly(forks, gpu, monkeypatch):
    monkeypatch.setattr(network, "MAX_GRAPHS", 2)
    twins = Twins(forks, gpu)
    twins.train([8, 7, 20, 70, 200, 21, 201])
    assert (twins.place.calls, twins.place.own_calls) == (3, 2)
    assert twins.place.reason == f"its shape was beyond its {buckets.MAX_GRAPHS} graphs"


def test_a_shape_beyond_the_memory_runs_eagerly(forks, gpu, monkeypatch):
    twins = Twins(forks, gpu)
    twins.train(SIZES[:4])
    room = torch.cuda.memory_allocated() + 2 * pool.bytes_in_pools(gpu) + 1e6
    monkeypatch.setattr(
        checked, "_USABLE_MEMORY", room / torch.cuda.get_device_properties(gpu).total_memory
    )
    monkeypatch.setattr(network.networks[twins.graphed]._pools[0], "bytes", 0)
    twins.train([9000, 20, 9001])
    assert (twins.place.calls, twins.place.own_calls) == (3, 2)
    assert "too little memory" in twins.place.reason


def test_captures_own_no_memory_and_go_with_their_network(forks, gpu):
    twins = Twins(forks, gpu)
    twins.train([1000, 1001, 1002])
    torch.cuda.synchronize()
    before = torch.cuda.memory_allocated()
    twins.train([1100, 1500, 1700, 2000, 1002])
    assert len(shapes_of(twins.graphed)) == 5
    assert torch.cuda.memory_allocated() <= before
    model = weakref.ref(twins.graphed)
    del twins
    gc.collect()
    assert model() is None
    assert pool.bytes_in_pools(gpu) == 0


@pytest.mark.parametrize("method", ["forward", "backward"])
def test_a_graph_that_differs_from_an_eager_pass_is_not_used(forks, gpu, monkeypatch, method):
    true = getattr(Capture, method)

    def wrong(*arguments):
        found = true(*arguments)
        return [found[0] * 1.01, *found[1:]]

    monkeypatch.setattr(Capture, method, wrong)
    twins = Twins(forks, gpu)
    with pytest.warns(UserWarning, match="Net eagerly: a replay's .* differ from an eager pass's"):
        twins.train(SIZES)
    assert twins.place.calls == (method == "backward")


def test_a_capture_that_fails_leaves_the_training_run_whole(forks, gpu):
    line = "if torch.cuda.is_current_stream_capturing(): h.sum().item()"
    twins = Twins(forks, gpu, line=line)
    with pytest.warns(UserWarning, match="Net eagerly: its capture raised"):
        twins.train(SIZES)


def test_a_network_on_another_gpu_and_on_another_stream(forks, gpu, other_gpu):
    twins = Twins(forks, other_gpu)
    twins.train(SIZES[:4])
    torch.cuda.synchronize(other_gpu)
    with torch.cuda.stream(torch.cuda.Stream(other_gpu)):
        twins.train(SIZES[:2])
    assert (twins.place.calls, torch.cuda.current_device()) == (4, gpu.index)


@pytest.mark.parametrize("text", [TACOTRON2, WAVERNN], ids=["tacotron2", "wavernn"])
def test_a_tacotrons_loops_are_padded_and_masked(forks, gpu, monkeypatch, text):
    monkeypatch.setattr(torch.nn.functional, "dropout", lambda x, *_, **__: x * 0.9)
    monkeypatch.setattr(torch.Tensor, "bernoulli_", lambda x, p: x.fill_(p))
    stock, fork = (each.Model(1).to(gpu) for each in forks.both(text, graphs=True))
    fork.load_state_dict(stock.state_dict())
    for tokens, frames in [(7, 2)] * 3 + [(6, 3), (7, 2), (5, 4), (8, 2), (3, 3)]:
        lengths, mels = torch.tensor([tokens, 2]).to(gpu), torch.randn(2, 3, frames, device=gpu)
        given = torch.randn(2, tokens, 8, device=gpu), mels, lengths
        if text is WAVERNN:
            given = torch.randint(9, (2, tokens)).to(gpu), mels
        expected = eagerly(outcome, stock, given)
        torch.testing.assert_close(outcome(fork, given), expected, rtol=1e-4, atol=1e-4)
    (place,) = (each for each in forks.report.places if "loops" in each.effect)
    assert (place.calls, place.own_calls) == (2, 0)


def test_a_discriminator_still_skips_the_gradients_that_are_thrown_away(forks, gpu):
    def loop(run):
        run.descend(run.for_critic, run.critic_loss())
        run.descend(run.for_voice, run.voice_loss())

    stock, fork = forks.both(GAN, graphs=True)
    expected = eagerly(Training(stock, gpu).run, loop, 7)
    torch.manual_seed(0)
    run = Training(fork, gpu)
    torch.testing.assert_close(run.run(loop, 7), expected, rtol=2e-4, atol=2e-5)
    assert forks.place("Critic", "graphs").calls == 11
    with pytest.raises(RuntimeError, match="did not compute this gradient"):
        next(run.inner.parameters()).grad.sum()


@pytest.mark.parametrize("scenario", ["wrapper", "stock_wrapper", "reducer"])
def test_two_ranks_with_batches_of_different_lengths(gpu, other_gpu, scenario, tmp_path):
    assert exit_codes(scenario, 2, tmp_path, "cuda", "graph_ranks.py") == [0, 0]
