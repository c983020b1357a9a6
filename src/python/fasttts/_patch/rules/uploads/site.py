"""What edited code calls to put a new tensor on a device without waiting."""

import sys
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from fasttts._graphs.scope import current
from fasttts._patch.compiling import is_compiling
from fasttts._patch.fusion.graph import examples_of
from fasttts._patch.fusion.tracer import Tracer
from fasttts._patch.fusion.values import as_arguments
from fasttts._patch.sites import Site
from fasttts._plain import contents_of

_MAX_PINNED_BYTES = 1 << 24


class Uploads(Site):
    effect = "makes its tensors on the device, or sends them without waiting"

    def placed(self, is_random: bool, method: str, /, *target: Any, **options: Any) -> Any:
        """The keywords that make a new tensor on the device where this method would move it."""
        device = _device_of(method, target, options)
        if device is None:
            return {}
        if is_random and not is_compiling() and _is_building_a_model():
            self.decline("it drew random numbers while a model was being made")
            return {}
        return {"device": device} if self.is_on() else {}

    def moved(self, tensor: Any, method: str, /, *target: Any, **options: Any) -> Any:
        """Calls `to`, `type_as` or `cuda`, with no wait if that takes it from the host."""
        if not is_compiling() and type(tensor) is Tensor and tensor.is_cpu:
            device = _device_of(method, target, options)
            if device is not None and self._can_send(tensor, device):
                move = "cuda" if method == "cuda" else "to"
                return _sent(
                    tensor,
                    device,
                    lambda x: getattr(x, move)(*target, **options, non_blocking=True),
                )
        return getattr(tensor, method)(*target, **options)

    def constant(self, make: Callable[..., Tensor], data: Any, /, **options: Any) -> Tensor:
        """Calls `torch.tensor` or `as_tensor`, with no wait if it is given Python's numbers."""
        if is_compiling() or not _is_numbers(data):
            return make(data, **options)
        device = _device_of("to", (options["device"],), {})
        if device is None or _is_capturing(device) or not self.is_on():
            return make(data, **options)
        host = make(data, dtype=options.get("dtype"), device="cpu")
        sent = _sent(host, device, lambda x: x.to(options["device"], non_blocking=True))
        return sent.requires_grad_() if options.get("requires_grad") else sent

    def traced(self, tracer: Tracer, method: str, args: Any, options: Any) -> Any:
        if method != "placed":
            return super().traced(tracer, method, args, options)
        tracer.sites[self] = None
        given, named = examples_of(as_arguments((args, options)))
        return self.placed(*given, **named)

    def _can_send(self, tensor: Tensor, device: torch.device) -> bool:
        if tensor.requires_grad or tensor.layout != torch.strided or _is_capturing(device):
            return False
        # The trainer could write to its own pinned memory before the copy has run.
        return self.is_on() and not (device.type == "cuda" and tensor.is_pinned())


def _sent(tensor: Tensor, device: torch.device, move: Callable[[Tensor], Tensor]) -> Tensor:
    if device.type != "cuda":
        return move(tensor)
    if current.scope is None:
        return move(_pinned(tensor))
    contents = tensor.shape, tensor.dtype, contents_of(tensor)
    return current.scope.constant(contents, lambda: move(_pinned(tensor)))


def _pinned(tensor: Tensor) -> Tensor:
    """CUDA can copy from pageable memory too, but may wait if there is much of it."""
    fits = tensor.is_contiguous() and tensor.nbytes <= _MAX_PINNED_BYTES
    return tensor.pin_memory() if fits else tensor


def _is_capturing(device: torch.device) -> bool:
    """Anyone else's graph would replay a copy from memory that has been freed."""
    return device.type == "cuda" and not current.scope and torch.cuda.is_current_stream_capturing()


def _is_numbers(data: Any) -> bool:
    if type(data) in (list, tuple, range):
        return all(map(_is_numbers, data))
    return type(data) in (bool, int, float)


def _device_of(method: str, given: tuple[Any, ...], options: Any) -> torch.device | None:
    """The CPU or GPU that a call moves its tensor to, or None for any other target."""
    target = given[0] if given else options.get("device")
    if method == "cuda" and target is None:
        target = "cuda"
    if isinstance(target, Tensor):
        target = target.device
    elif type(target) in (int, str):
        target = torch.device("cuda", target) if type(target) is int else torch.device(target)
        if target.type == "cuda" and not torch.cuda.is_available():
            target = torch.device("cpu")  # The trainer's own call is the one to complain.
    is_known = isinstance(target, torch.device) and target.type in ("cpu", "cuda")
    return target if is_known else None


def _is_building_a_model() -> bool:
    """Initial weights must come from the host's generator, so that a seed gives the same model."""
    frame: Any = sys._getframe(2)
    while frame is not None:
        code = frame.f_code
        if code.co_name == "__init__" and code.co_argcount:
            built = frame.f_locals.get(code.co_varnames[0])
            if isinstance(built, nn.Module):
                return True
        frame = frame.f_back
    return False
