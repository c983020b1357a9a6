"""Every public operation under PyTorch's transforms, against what its kernels give."""

import io
import subprocess
import sys

import pytest
import torch
from torch.autograd import forward_ad

import fasttts
from public import CASES, NO_TORCHSCRIPT, NOT_OPERATIONS, needs_torchscript

pytestmark = pytest.mark.filterwarnings(
    "ignore:There is a performance drop", "ignore::DeprecationWarning", "ignore::FutureWarning"
)
each_case = pytest.mark.parametrize("name", CASES)
DROP_INS = [name for name, case in CASES.items() if case.module or case.is_drop_in]


def test_every_public_name_is_in_the_table():
    names = set(fasttts.__all__)
    for trainer in fasttts.compat.__all__:
        names |= {f"compat.{trainer}.{name}" for name in getattr(fasttts.compat, trainer).__all__}
    assert names == {name.partition("/")[0] for name in CASES} | NOT_OPERATIONS


def assert_near(found, expected, tolerance=2e-5):
    for ours, theirs in zip(found, expected, strict=True):
        ours, theirs = ours.detach().cpu().double(), theirs.detach().cpu().double()
        bound = tolerance * theirs.abs().max().item()
        torch.testing.assert_close(ours, theirs, rtol=0, atol=bound)


class Problem:
    """A case as a function of its real inputs, and a scalar that depends on every output."""

    def __init__(self, name, device, size=6, call=None):
        self.call = call or CASES[name].call().to(device)
        self.inputs = [tensor.to(device) for tensor in CASES[name].inputs(size)]
        self._places = [
            index
            for index, tensor in enumerate(self.inputs)
            if tensor.is_floating_point() and index not in CASES[name].constants
        ]
        self.reals = tuple(self.inputs[index] for index in self._places)
        self.direction = tuple(torch.randn(real.shape).to(real) for real in self.reals)

    def widen(self):
        self.call.double()
        self.inputs = [each.double() if each.is_floating_point() else each for each in self.inputs]
        self.reals = tuple(self.inputs[index] for index in self._places)

    def outputs(self, *reals):
        inputs = list(self.inputs)
        for index, real in zip(self._places, reals, strict=True):
            inputs[index] = real
        return self.call(*inputs)

    def loss(self, *reals):
        """It is not linear, so that a linear operation has a second derivative too."""
        total = 0
        for output in self.outputs(*reals):
            weights = torch.arange(output.numel(), device=output.device).cos().view(output.shape)
            total = total + (weights * output * (1 + output / 8)).sum()
        return total

    def gradients(self, reals=None, **options):
        leaves = [real.detach().requires_grad_() for real in reals or self.reals]
        return leaves, gradients_of(self.loss(*leaves), leaves, **options)


def gradients_of(loss, leaves, **options):
    if not (torch.is_tensor(loss) and loss.requires_grad):
        return [torch.zeros_like(leaf) for leaf in leaves]
    return torch.autograd.grad(loss, leaves, materialize_grads=True, **options)


def dot(first, second):
    return sum((a * b).sum() for a, b in zip(first, second, strict=True))


@each_case
def test_double_backward(device, name):
    problem = Problem(name, device)
    if name == "GraphedDecoder" and device.type == "cuda":
        with pytest.raises(RuntimeError, match="create_graph=True or vmap, call the decoder"):
            problem.gradients(create_graph=True)
        return
    leaves, first = problem.gradients(create_graph=True)
    assert_near(first, problem.gradients()[1], 1e-4)

    second = gradients_of(dot(first, problem.direction), leaves)
    # Magnitudes near zero bend too sharply for float32's step, so float64 is used where it can be.
    step, tolerance = 5e-4, 0.03
    if name in DROP_INS:
        step, tolerance = 1e-7, 5e-3
        problem.widen()

    def moved(distance):
        reals = [x + distance * d for x, d in zip(problem.reals, problem.direction, strict=True)]
        return problem.gradients(reals)[1]

    for found, above, below in zip(second, moved(step), moved(-step), strict=True):
        expected = (above - below) / (2 * step)
        assert (found - expected).norm() <= tolerance * expected.norm()


@each_case
def test_forward_mode(device, name):
    problem = Problem(name, device)
    if not problem.reals:
        with forward_ad.dual_level():
            found = problem.outputs()
        return assert_near(found, problem.outputs(), 0)
    gradients = problem.gradients()[1]
    expected = dot(gradients, problem.direction)
    with forward_ad.dual_level():
        duals = list(map(forward_ad.make_dual, problem.reals, problem.direction))
        assert_near(problem.outputs(*duals), problem.outputs(*problem.reals))
        by_duals = forward_ad.unpack_dual(problem.loss(*duals)).tangent
    by_jvp = torch.func.jvp(problem.loss, problem.reals, problem.direction)[1]
    for found in (0 if by_duals is None else by_duals, by_jvp):
        assert abs(found - expected) <= 1e-4 * dot(gradients, gradients) ** 0.5


@each_case
def test_vmap_and_grad(device, name):
    problem = Problem(name, device)
    other = Problem(name, device, call=problem.call)
    stacked = [torch.stack(pair) for pair in zip(problem.inputs, other.inputs, strict=True)]
    expected = zip(problem.call(*problem.inputs), other.call(*other.inputs), strict=True)
    assert_near(torch.vmap(problem.call)(*stacked), [torch.stack(pair) for pair in expected])
    if problem.reals:
        gradient = torch.func.grad(problem.loss, tuple(range(len(problem.reals))))
        both = torch.vmap(gradient)(*[torch.stack([real, real]) for real in problem.reals])
        assert_near([each[1] for each in both], problem.gradients()[1], 1e-4)


@each_case
def test_a_batch_of_backward_passes(name):
    problem, scales = Problem(name, "cpu"), torch.tensor([1.0, 2.0])
    leaves = [real.detach().requires_grad_() for real in problem.reals]
    loss, expected = problem.loss(*leaves), [2 * each for each in problem.gradients()[1]]
    if not loss.requires_grad:
        return assert_near(expected, [0 * each for each in expected])

    def backward(scale, **options):
        return torch.autograd.grad(loss, leaves, scale, retain_graph=True, **options)

    for found in (backward(scales, is_grads_batched=True), torch.vmap(backward)(scales)):
        assert_near([each[1] for each in found], expected, 1e-4)


def traced(name):
    if not hasattr(torch.jit, "trace"):
        pytest.skip(NO_TORCHSCRIPT)
    return torch.jit.trace(CASES[name].call(), CASES[name].inputs(6))


def free_axes(name):
    pairs = zip(CASES[name].inputs(6), CASES[name].inputs(7), strict=True)
    return [[axis for axis in range(a.dim()) if a.shape[axis] != b.shape[axis]] for a, b in pairs]


def exported(name, **options):
    if not hasattr(torch.export.Dim, "AUTO"):
        pytest.skip("this PyTorch cannot find the range of a free length for itself")
    shapes = tuple(dict.fromkeys(axes, torch.export.Dim.AUTO) for axes in free_axes(name))
    inputs = CASES[name].inputs(6)
    return torch.export.export(CASES[name].call(), inputs, dynamic_shapes=(shapes,), **options)


RECORDERS = {
    "trace": traced,
    "export": lambda name: exported(name, strict=False).module(),
    "strict export": lambda name: exported(name, strict=True).module(),
}


@each_case
@pytest.mark.parametrize(
    "how", ["trace", "export", pytest.param("strict export", marks=pytest.mark.slow)]
)
@pytest.mark.filterwarnings("error::torch.jit.TracerWarning")
def test_a_recording_serves_another_length_and_keeps_its_gradient(name, how):
    problem, recording = Problem(name, "cpu", 11), RECORDERS[how](name)
    expected = problem.call(*problem.inputs), problem.gradients()[1]
    problem.call = recording
    assert_near(recording(*problem.inputs), expected[0])
    assert_near(problem.gradients()[1], expected[1], 1e-4)


LOAD = """
import pathlib, sys, torch
for imports in (False, True):
    assert "fasttts" not in sys.modules
    if imports:
        import fasttts
    for path in pathlib.Path(sys.argv[1]).glob(f"{imports}-*.data"):
        inputs, expected = torch.load(path)
        export = torch.export.load(path.with_suffix(".pt2"))
        for recording in (torch.jit.load(path.with_suffix(".pt")), export.module()):
            torch.testing.assert_close(list(recording(*inputs)), expected, rtol=1e-4, atol=1e-4)
        print(path.stem)
"""


def test_recordings_load_in_a_new_process(tmp_path):
    for name, case in CASES.items():
        stem, inputs = tmp_path / f"{case.keeps_operator}-{name.replace('/', '-')}", case.inputs(11)
        torch.export.save(exported(name, strict=False), f"{stem}.pt2")
        traced(name).save(f"{stem}.pt")
        torch.save((inputs, [each.detach() for each in case.call()(*inputs)]), f"{stem}.data")
    loaded = subprocess.check_output([sys.executable, "-c", LOAD, tmp_path], text=True)
    assert len(loaded.split()) == len(CASES)


ATTENTION = [
    "relative_attention",
    "relative_attention/banded",
    "xl_attention",
    "xl_attention/masked",
]


@pytest.mark.parametrize("name", [*DROP_INS, "expand", *ATTENTION, "path_from_durations"])
@pytest.mark.parametrize("dynamo", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_onnx_with_a_free_length(name, dynamo):
    runtime = pytest.importorskip("onnxruntime")
    call, file = CASES[name].call(), io.BytesIO()
    names = [f"input{index}" for index in range(len(free_axes(name)))]
    if dynamo:
        torch.onnx.export(exported(name, strict=False), input_names=names, verbose=False).save(file)
    else:
        axes = {
            key: {axis: f"{key}_{axis}" for axis in free}
            for key, free in zip(names, free_axes(name), strict=True)
        }
        options = {"input_names": names, "dynamic_axes": axes, "opset_version": 15}
        torch.onnx.export(call, CASES[name].inputs(6), file, dynamo=False, **options)
    session = runtime.InferenceSession(file.getvalue())
    # The exporter renames an input that is also an output.
    at = {each.name: names.index(each.name.removesuffix("_orig")) for each in session.get_inputs()}
    for size in (4, 11):
        inputs = CASES[name].inputs(size)
        given = {key: inputs[index].numpy() for key, index in at.items()}
        assert_near(map(torch.tensor, session.run(None, given)), call(*inputs), 1e-4)


@pytest.mark.parametrize("name", DROP_INS)
def test_float64(device, name):
    problem = Problem(name, device)
    expected = problem.call(*problem.inputs), problem.gradients()[1]
    problem.widen()
    found = problem.call(*problem.inputs)
    assert all(each.dtype == torch.float64 for each in found if each.is_floating_point())
    assert_near(found, expected[0])
    assert_near(problem.gradients()[1], expected[1], 1e-4)


@pytest.mark.parametrize("name", ["Mel", "expand", *ATTENTION, "LocationSequence"])
def test_transforms_inside_a_compiled_function(name):
    problem = Problem(name, "cpu")

    def slope():
        return torch.func.jvp(problem.loss, problem.reals, problem.direction)[1]

    assert_near([torch.compile(slope, backend="aot_eager")()], [slope()], 1e-4)
    gradient = torch.func.grad(problem.loss)
    found = torch.compile(gradient, backend="aot_eager")(*problem.reals)
    assert_near([found], problem.gradients()[1][:1], 1e-4)


def test_the_attention_layer_exports_for_a_stated_range_of_lengths():
    case, n = CASES["MultiHeadAttention"], torch.export.Dim("n", min=2, max=500)
    shapes = ({2: n}, {2: n, 3: n})
    program = torch.export.export(case.call(), case.inputs(6), dynamic_shapes=(shapes,))
    assert "fasttts" not in program.graph_module.code
    x, mask = case.inputs(9)
    x[1, :, 3:] = torch.nan
    assert_near(program.module()(x, mask)[:2], case.call()(x, mask)[:2])


@needs_torchscript
def test_tacotron2s_attention_can_be_scripted():
    case = CASES["compat.tacotron2.Attention"]
    layer, inputs = case.call().module, case.inputs(6)
    assert_near(case.function(torch.jit.script(layer), *inputs), case.function(layer, *inputs))
