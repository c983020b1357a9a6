"""A module's two passes as CUDA graphs, for each shape of its inputs.

`torch.cuda.make_graphed_callables` does not suit a decoder loop. It needs autocast's cache off, so
every step would cast and keep its own copy of the weights.
"""

import contextlib
import gc
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from fasttts._checks import Check
from fasttts._plain import needs_plain, needs_plain_backward
from fasttts._sync_debug import WARNING, reporting_waits


class Recorder:
    """Makes every call to CUDA. One GPU's graphs share a stream and a pool of memory."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._stream = torch.cuda.Stream(device)
        self._pool = torch.cuda.graph_pool_handle()

    @staticmethod
    def can_capture(tensor: Tensor) -> bool:
        return tensor.is_cuda and not torch.cuda.is_current_stream_capturing()

    def warm_up(self, work: Callable[[], object]) -> None:
        """Lets libraries set themselves up, and uses up no random numbers.

        A read by the host would spoil the capture, and the process with it, so here it is an error.
        """
        torch.cuda.synchronize(self._device)
        try:
            with torch.cuda.stream(self._stream), torch.random.fork_rng([self._device]):
                work()
                with reporting_waits(_refuse_wait):
                    work()
        finally:
            torch.cuda.synchronize(self._device)

    def record(self, work: Callable[[], Any]) -> tuple[Callable[[], None], Any]:
        """Returns a function that replays the work, and the tensors that it then fills."""
        graph = torch.cuda.CUDAGraph()
        # Other threads, such as a loader's, may go on calling CUDA.
        capture = torch.cuda.graph(graph, self._pool, self._stream, "thread_local")
        with (
            _without_collection(),
            torch.cuda.device(self._device),
            torch.cuda.stream(self._stream),
            capture,
        ):
            results = work()
        return graph.replay, results


def _refuse_wait() -> None:
    complaint = f"the decoder {WARNING}, which a graph cannot hold"
    raise Check("GraphedDecoder").error(complaint, RuntimeError)


@contextlib.contextmanager
def _without_collection() -> Iterator[None]:
    """The garbage collector might destroy an old graph, which spoils a capture in progress."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class Captures:
    def __init__(self, module: nn.Module) -> None:
        self.module = module
        self._forget([])

    def __reduce__(self) -> tuple[object, ...]:
        return Captures, (self.module,)

    def _forget(self, addresses: list[int]) -> None:
        self._addresses = addresses
        self._recorder: Recorder | None = None
        self._captures: dict[object, _Capture] = {}
        self._warmed_up: set[object] = set()
        self.grad_parameters: dict[int, Tensor] = {}
        """Every capture writes the parameters' gradients to these tensors."""
        self.latest: object = None
        """The call whose activations are in the pool."""

    def can_replay(self, inputs: Sequence[Tensor]) -> bool:
        tensors = [*inputs, *self.module.parameters()]
        trains = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)
        return trains and not needs_plain() and Recorder.can_capture(tensors[0])

    def run(self, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
        parameters = list(self.module.parameters())
        addresses = [tensor.data_ptr() for tensor in (*parameters, *self.module.buffers())]
        if addresses != self._addresses:  # The module has been moved or converted.
            self._forget(addresses)

        tensors = [*inputs, *parameters]
        device = tensors[0].device
        mode = (
            *[(tensor.dtype, tensor.requires_grad) for tensor in tensors],
            *[module.training for module in self.module.modules()],
            torch.is_autocast_enabled(device.type) and torch.get_autocast_dtype(device.type),
        )
        key = mode, *[tensor.shape for tensor in inputs]
        if key not in self._captures:
            try:
                self._captures[key] = self._capture(device, mode, inputs)
            except BaseException:
                self._forget([])
                raise
        outputs: tuple[Tensor, ...] = _Replay.apply(self, self._captures[key], *tensors)
        return outputs

    def _capture(self, device: torch.device, mode: object, inputs: Sequence[Tensor]) -> "_Capture":
        recorder = self._recorder = self._recorder or Recorder(device)
        for index, parameter in enumerate(self.module.parameters()):
            if parameter.requires_grad and index not in self.grad_parameters:
                self.grad_parameters[index] = torch.empty_like(parameter)
        capture = _Capture(self.module, inputs, self.grad_parameters)
        # A warm-up run needs memory on top of the pool's. So a new shape gets one only if cuDNN
        # would otherwise time its kernels during the capture.
        if mode not in self._warmed_up or torch.backends.cudnn.benchmark:
            recorder.warm_up(capture.warm_up)
            self._warmed_up.add(mode)
        capture.record(recorder)
        return capture


class _Capture:
    def __init__(
        self, module: nn.Module, inputs: Sequence[Tensor], grad_parameters: dict[int, Tensor]
    ) -> None:
        self._module, self._grad_parameters = module, grad_parameters
        self.inputs = [tensor.detach().clone() for tensor in inputs]
        self._wanted = [tensor.requires_grad for tensor in inputs]

    def warm_up(self) -> None:
        spare = {name: buffer.clone() for name, buffer in self._module.named_buffers()}
        self._backward([torch.zeros_like(output) for output in self._forward(spare)])

    def record(self, recorder: Recorder) -> None:
        self.forward, self.outputs = recorder.record(lambda: self._forward({}))
        self.upstream = [torch.zeros_like(output) for output in self.outputs]
        self.backward, self.gradients = recorder.record(lambda: self._backward(self.upstream))

    def _forward(self, buffers: dict[str, Tensor]) -> list[Tensor]:
        # New leaves on the same memory have no hooks, and no ties to another stream.
        inputs = [
            tensor.detach().requires_grad_(wanted)
            for tensor, wanted in zip(self.inputs, self._wanted, strict=True)
        ]
        parameters = {
            name: parameter.detach().requires_grad_(parameter.requires_grad)
            for name, parameter in self._module.named_parameters()
        }
        arguments = tuple(tensor.clone() for tensor in inputs)
        with _keeping_flat_weights(self._module):
            found = torch.func.functional_call(self._module, parameters | buffers, arguments)
        torch.clear_autocast_cache()  # No other run may use the weights that this one has cast.
        self._leaves = [*inputs, *parameters.values()]
        self._roots = [found] if isinstance(found, Tensor) else list(found)
        self.requires_grad = [root.requires_grad for root in self._roots]
        return [root.detach() for root in self._roots]

    def _backward(self, upstream: list[Tensor]) -> list[Tensor | None]:
        roots, given = (
            list(itertools.compress(each, self.requires_grad)) for each in (self._roots, upstream)
        )
        leaves = [leaf for leaf in self._leaves if leaf.requires_grad]
        with torch.autocast(leaves[0].device.type, enabled=False):
            found = iter(torch.autograd.grad(roots, leaves, given, allow_unused=True))
        gradients = [next(found) if leaf.requires_grad else None for leaf in self._leaves]
        self._roots, self._leaves = [], []
        for index, gradient in enumerate(gradients[len(self.inputs) :]):
            if gradient is not None:
                gradients[len(self.inputs) + index] = self._grad_parameters[index].copy_(gradient)
        return gradients


@contextlib.contextmanager
def _keeping_flat_weights(module: nn.Module) -> Iterator[None]:
    """After a call with substitute weights, an `nn.LSTM` would move its own to new memory."""
    names = "_flat_weights", "_flat_weight_refs"
    layers = [vars(layer) for layer in module.modules() if isinstance(layer, nn.RNNBase)]
    before = [{name: list(layer[name]) for name in names if name in layer} for layer in layers]
    for layer in layers:
        layer["flatten_parameters"] = lambda: None
    try:
        yield
    finally:
        for layer, members in zip(layers, before, strict=True):
            del layer["flatten_parameters"]
            layer.update(members)


class _Replay(torch.autograd.Function):
    """Results are copied out of the pool, so they are the caller's to keep."""

    @staticmethod
    def forward(ctx: Any, captures: Captures, capture: _Capture, *tensors: Tensor) -> Any:
        for static, tensor in zip(capture.inputs, tensors, strict=False):
            static.copy_(tensor)
        capture.forward()
        ctx.captures, ctx.capture = captures, capture
        ctx.call = captures.latest = object()
        outputs = [output.clone() for output in capture.outputs]
        pairs = zip(outputs, capture.requires_grad, strict=True)
        ctx.mark_non_differentiable(*[output for output, needed in pairs if not needed])
        return tuple(outputs)

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> Any:
        if needs_plain_backward(*upstream):
            complaint = (
                "a replayed backward pass cannot be differentiated or batched. For"
                " create_graph=True or vmap, call the decoder itself"
            )
            raise Check("GraphedDecoder").error(complaint, RuntimeError)
        if ctx.captures.latest is not ctx.call:
            complaint = "a call can be differentiated once, and only before the next call"
            raise Check("GraphedDecoder").error(complaint, RuntimeError)
        ctx.captures.latest = None
        for static, gradient in zip(ctx.capture.upstream, upstream, strict=True):
            static.copy_(gradient)
        ctx.capture.backward()
        return None, None, *[g if g is None else g.clone() for g in ctx.capture.gradients]
