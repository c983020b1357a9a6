"""The captures of a `GraphedDecoder`, one for each mode and shape."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from fasttts._checks import Check
from fasttts._graphs import replay
from fasttts._graphs.callee import Callee
from fasttts._graphs.capture import Capture
from fasttts._graphs.pool import Pool, rehearsing
from fasttts._graphs.run import Run
from fasttts._graphs.scope import Scope, current
from fasttts._plain import needs_gradient, needs_plain
from fasttts._sync_debug import WARNING, reporting_waits

_REFUSALS = {
    replay.DIFFERENTIATED: "a replayed backward pass cannot be differentiated or batched. For"
    " create_graph=True or vmap, call the decoder itself",
    replay.OVERWRITTEN: "a call can be differentiated once, and only before the next call",
}


class _Decoder(Callee):
    has_warmed_up = False

    def __init__(self, module: nn.Module, inputs: Sequence[Tensor]) -> None:
        super().__init__(module, module, inputs)
        self.written = [each.data for each in module.buffers() if each.is_cuda]

    def error(self, complaint: str) -> Exception:
        return Check("GraphedDecoder").error(complaint, RuntimeError)

    def before_eager_backward(self, reason: str) -> None:
        if reason in _REFUSALS:
            raise self.error(_REFUSALS[reason])

    def warm_up(self, inputs: Sequence[Tensor], scope: Scope) -> None:
        """A read by the host would spoil the capture, so here it is an error."""

        def both_passes() -> None:
            run = Run(self, inputs, Scope(scope.constants))
            upstream = [torch.zeros_like(x) if x.requires_grad else None for x in run.outputs]
            run.gradients(upstream, self.wanted)

        def refuse() -> None:
            raise self.error(f"the decoder {WARNING}, which a graph cannot hold")

        with rehearsing(self.device), self.undisturbed():
            both_passes()
            with reporting_waits(refuse):
                both_passes()
        self.has_warmed_up = True


class Captures:
    def __init__(self, module: nn.Module) -> None:
        self.module = module
        self._forget([])

    def __reduce__(self) -> tuple[object, ...]:
        return Captures, (self.module,)

    def _forget(self, places: list[tuple[int, int]]) -> None:
        self._places = places
        self._pool: Pool | None = None
        self._callees: dict[object, _Decoder] = {}
        self._captures: dict[object, Capture] = {}

    def can_replay(self, inputs: Sequence[Tensor]) -> bool:
        tensors = [*inputs, *self.module.parameters()]
        if not needs_gradient(*tensors) or needs_plain() or current.scope:
            return False
        return tensors[0].is_cuda and not torch.cuda.is_current_stream_capturing()

    def run(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        parameters = list(self.module.parameters())
        places = [(id(x), x.data_ptr()) for x in (*parameters, *self.module.buffers())]
        if places != self._places:  # The module has been moved or converted.
            self._forget(places)

        mode = (
            *[(tensor.dtype, tensor.requires_grad) for tensor in (*inputs, *parameters)],
            *[module.training for module in self.module.modules()],
            torch.is_autocast_enabled("cuda") and torch.get_autocast_dtype("cuda"),
        )
        key = mode, *[tensor.shape for tensor in inputs]
        if key not in self._captures or self._captures[key].is_outdated:
            try:
                self._captures[key] = self._capture(mode, inputs)
            except BaseException:
                self._forget([])
                raise
        capture = self._captures[key]
        return replay.replay(capture, inputs, capture.output_shapes)

    def _capture(self, mode: object, inputs: Sequence[Tensor]) -> Capture:
        if mode not in self._callees:
            self._callees[mode] = _Decoder(self.module, inputs)
        callee, scope = self._callees[mode], Scope()
        self._pool = self._pool or Pool(callee.device)
        # A warm-up run needs memory on top of the pool's. So a new shape gets one only if cuDNN
        # would otherwise time its kernels during the capture.
        if not callee.has_warmed_up or torch.backends.cudnn.benchmark:
            callee.warm_up(inputs, scope)
        return Capture(callee, self._pool, inputs, [each.shape for each in inputs], scope)
