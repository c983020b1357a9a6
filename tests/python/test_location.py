import copy
import functools
import pickle

import pytest
import torch
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint

import fasttts
from fasttts.compat import tacotron2, wavernn

VARIANTS = {
    "tacotron2": ("softmax", True, True),
    "wavernn": ("sigmoid", True, False),
    "additive": ("softmax", False, False),
}


def plain(query, history, *, keys, memory, lengths, v, normalize, filters=None, projection=None):
    inside = query[:, None] + keys
    if history is not None:
        features = functional.conv1d(history, filters, padding=filters.shape[2] // 2)
        inside = inside + features.mT @ projection.T
    energies = inside.tanh() @ v
    shares = energies.sigmoid() if normalize == "sigmoid" else energies.exp()
    if lengths is not None:
        shares = shares * (torch.arange(keys.shape[1]) < lengths[:, None])
    weights = shares / shares.sum(1, keepdim=True)
    return (weights[..., None] * memory).sum(1), weights


def stateless(keys, memory, lengths, **rest):
    return lambda query, history: fasttts.location_attention(
        query, keys, memory, lengths, history=history, **rest
    )


def reference(keys, memory, lengths, **rest):
    return functools.partial(plain, keys=keys, memory=memory, lengths=lengths, **rest)


def draw(steps, located=True):
    shapes = {"queries": (steps, 3, 40), "keys": (3, 37, 40), "memory": (3, 37, 24), "v": (40,)}
    if located:
        shapes |= {"filters": (8, 2, 31), "projection": (40, 8)}
    return {name: torch.randn(shape) / 3 for name, shape in shapes.items()}


def decode(attend, queries, located=True):
    weights = cumulative = queries.new_zeros(3, 37)
    results = []
    for query in queries:
        history = torch.stack([weights, cumulative], 1) if located else None
        context, weights = attend(query, history)
        cumulative = cumulative + weights
        results.append(torch.cat([context, weights], 1))
    return torch.stack(results)


def chained(kind, tensors, place, variant="tacotron2", frozen=()):
    normalize, located, ragged = VARIANTS[variant]
    given = {n: t.to(place, copy=True).requires_grad_(n not in frozen) for n, t in tensors.items()}
    leaves = [tensor for tensor in given.values() if tensor.requires_grad]
    queries = given.pop("queries")
    lengths = torch.tensor([37, 20, 1], device=place.device) if ragged else None
    found = decode(kind(lengths=lengths, normalize=normalize, **given), queries, located)
    upstream = torch.arange(found.numel()).cos().view(found.shape).to(place)
    gradients = torch.autograd.grad(found, leaves, upstream)
    return [tensor.detach().cpu().double() for tensor in (found, *gradients)]


def assert_near(found, expected, tolerance=1e-4):
    for ours, theirs in zip(found, expected, strict=True):
        assert (ours - theirs).abs().max() <= tolerance * theirs.abs().max()


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("kind", [stateless, fasttts.LocationSequence])
def test_fifty_chained_steps_match_autograd_in_float64(device, kind, variant):
    tensors = draw(50, VARIANTS[variant][1])
    expected = chained(reference, tensors, torch.zeros(0).double(), variant)
    assert_near(chained(kind, tensors, torch.zeros(0, device=device), variant), expected)


@pytest.mark.parametrize(
    "frozen",
    [("keys", "v"), ("queries", "memory"), ("keys", "memory", "v", "filters", "projection")],
)
@pytest.mark.parametrize("kind", [stateless, fasttts.LocationSequence])
def test_some_inputs_may_be_frozen(kind, frozen):
    tensors = draw(3)
    expected = chained(reference, tensors, torch.zeros(0).double(), frozen=frozen)
    assert_near(chained(kind, tensors, torch.zeros(0), frozen=frozen), expected)


def test_the_sums_survive_partial_and_repeated_backward_passes_and_checkpoints():
    tensors = {name: tensor.requires_grad_() for name, tensor in draw(4).items()}
    queries, keys = tensors.pop("queries"), tensors["keys"]
    options = {"lengths": None, "normalize": "softmax", **tensors}
    with torch.no_grad():
        sequence = fasttts.LocationSequence(**options)
    ours, theirs = decode(sequence, queries), decode(reference(**options), queries)
    again = functools.partial(checkpoint, fasttts.LocationSequence(**options), use_reentrant=False)
    torch.autograd.grad(ours.sum(), queries, retain_graph=True)
    for found in (ours, decode(again, queries)):
        for last in (4, 2, 4):
            gradients = [
                torch.autograd.grad(
                    t[:last].square().sum(), [keys, tensors["v"]], retain_graph=True
                )
                for t in (found, theirs)
            ]
            assert_near(*gradients)


def test_a_sequence_goes_on_after_a_backward_pass():
    tensors = {name: tensor.requires_grad_() for name, tensor in draw(2).items()}
    queries = tensors.pop("queries")
    attend = fasttts.LocationSequence(**tensors)
    first, second = (
        torch.autograd.grad(decode(attend, queries.exp()).square().sum(), [queries, tensors["v"]])
        for _ in range(2)
    )
    assert_near(first, second, 0)


def test_no_step_allocates_a_gradient_as_large_as_the_keys():
    class Large(TorchDispatchMode):
        count = 0

        def __torch_dispatch__(self, function, types, arguments=(), options=None):
            result = function(*arguments, **options or {})
            if torch.is_tensor(result) and not function.is_view:
                self.count += result.untyped_storage().nbytes() >= 3 * 37 * 40 * 4
            return result

    def count(kind, steps):
        with Large() as large:
            chained(kind, draw(steps), torch.zeros(0))
        return large.count

    assert count(fasttts.LocationSequence, 9) == count(fasttts.LocationSequence, 3)
    assert count(stateless, 9) > count(stateless, 3)


@pytest.mark.parametrize("normalize", ["softmax", "sigmoid"])
def test_low_energies_in_float16_and_an_empty_item(device, normalize):
    query = torch.full((2, 64), 9.0, dtype=torch.half, device=device, requires_grad=True)
    keys, memory = torch.randn(2, 2, 11, 64, device=device).half()
    keys[1] = memory[1] = torch.nan
    lengths = torch.tensor([11, 0], device=device)
    v = torch.full((1, 64), -30.0, device=device)
    context, weights, status = fasttts.location_attention(
        query, keys, memory, lengths, v=v, normalize=normalize, return_status=True
    )
    assert (context.dtype, weights.dtype) == (torch.half, torch.float32)
    assert status.tolist() == [fasttts.Status.OK, fasttts.Status.EMPTY]
    assert weights.sum(1).tolist() == pytest.approx([1, 0])
    assert context[0].isfinite().all()
    assert not context[1].any()
    assert torch.autograd.grad(context.sum(), query)[0].isfinite().all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"history": None}, "give all of history, filters and projection, or none"),
        ({"projection": None}, "give all of history, filters and projection, or none"),
        ({"filters": torch.zeros(8, 2, 30)}, "the width of a filter is 30, but must be odd"),
        ({"history": torch.zeros(3, 37, 2)}, "history has H = 37, but filters has 2"),
        ({"normalize": "relu"}, "normalize is 'relu', but must be 'softmax' or 'sigmoid'"),
    ],
)
def test_wrong_arguments_are_named(change, message):
    tensors = draw(1) | {"history": torch.zeros(3, 2, 37)} | change
    with pytest.raises(ValueError, match=message):
        fasttts.location_attention(tensors.pop("queries")[0], **tensors)


def test_tacotron2s_module():
    module = tacotron2.Attention(12, 24, 40, 8, 31)
    state = module.state_dict(keep_vars=True)
    assert list(state) == [
        "query_layer.linear_layer.weight",
        "memory_layer.linear_layer.weight",
        "v.linear_layer.weight",
        "location_layer.location_conv.conv.weight",
        "location_layer.location_dense.linear_layer.weight",
    ]
    to_query, to_keys, v, filters, projection = parameters = list(state.values())
    for lengths in (torch.tensor([37, 20, 1]), None):
        hidden, memory = torch.randn(5, 3, 12), torch.randn(3, 37, 24)
        mask = None if lengths is None else torch.arange(37) >= lengths[:, None]
        keys = module.memory_layer(memory)
        ours = decode(lambda h, history: module(h, memory, keys, history, mask), hidden)  # noqa: B023
        weights = {"v": v[0], "filters": filters, "projection": projection, "normalize": "softmax"}
        theirs = decode(
            reference(memory @ to_keys.T, memory, lengths, **weights), hidden @ to_query.T
        )
        assert_near(
            *([t, *torch.autograd.grad(t.square().sum(), parameters)] for t in (ours, theirs))
        )
    pickle.dumps(copy.deepcopy(module))
    with pytest.raises(RuntimeError, match="mask must be true on each item's end"):
        module(hidden[0], memory, keys, torch.zeros(3, 2, 37), torch.eye(3, 37).bool())


def test_wavernns_module():
    module = wavernn.LSA(40)
    assert list(module.state_dict()) == [
        "conv.weight",
        "L.weight",
        "L.bias",
        "W.weight",
        "W.bias",
        "v.weight",
    ]
    hidden, keys, memory = torch.randn(5, 3, 40), torch.randn(3, 37, 40), torch.randn(3, 37, 24)
    with pytest.raises(ValueError, match="t is 2, but a sequence must start at 0"):
        module(keys, hidden[0], 2)
    steps = [module.attend(memory, keys, h, 2 * t) for t, h in enumerate(hidden)]
    ours = torch.stack([torch.cat([context, weights[:, 0]], 1) for context, weights in steps])
    assert torch.equal(module(keys, hidden[0], 0), steps[0][1])
    weights = {"filters": module.conv.weight.flip(1), "projection": module.L.weight}
    attend = reference(keys, memory, None, v=module.v.weight[0], normalize="sigmoid", **weights)
    theirs = decode(attend, module.W(hidden) + module.L.bias)
    parameters = list(module.parameters())
    assert_near(*([t, *torch.autograd.grad(t.square().sum(), parameters)] for t in (ours, theirs)))
    pickle.dumps(copy.deepcopy(module))


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_two_passes_over_one_sequence_are_differentiated_one_after_the_other(device, order):
    tensors = {name: tensor.to(device).requires_grad_() for name, tensor in draw(3).items()}
    leaves, queries, found = list(tensors.values()), tensors.pop("queries"), []
    for kind in (fasttts.LocationSequence, stateless):
        attend = kind(lengths=None, normalize="softmax", **tensors)
        losses = [decode(attend, (queries + n).sin()).square().sum() for n in range(2)]
        found.append([g for index in order for g in torch.autograd.grad(losses[index], leaves)])
    assert_near(*found)


def test_steps_inside_reentrant_checkpoints_add_to_the_same_gradients():
    found = []
    for kind in (fasttts.LocationSequence, stateless):
        torch.manual_seed(0)
        tensors = {name: tensor.requires_grad_() for name, tensor in draw(4).items()}
        leaves, queries = list(tensors.values()), tensors.pop("queries")
        attend = kind(lengths=None, normalize="softmax", **tensors)
        inside = functools.partial(checkpoint, attend, use_reentrant=True)
        (
            decode(attend, queries) * decode(inside, -queries) * decode(attend, 2 * queries)
        ).sum().backward()
        found.append([leaf.grad for leaf in leaves])
    assert_near(*found)
