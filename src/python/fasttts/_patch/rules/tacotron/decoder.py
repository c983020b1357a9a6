"""What a Tacotron's edited decoder calls."""

from typing import Any

import torch
from torch import Tensor
from torch.utils.weak import WeakTensorKeyDictionary

from fasttts._checks import REAL
from fasttts._graphs.scope import current
from fasttts._patch.compiling import is_compiling
from fasttts._patch.rules.tacotron.wavernn import handover
from fasttts._patch.sites import Site
from fasttts._plain import contents_of, needs_plain


class Context(Site):
    effect = "takes the context from the fused attention"

    def offering(self, layer: Any, memory: Any) -> Any:
        """Returns the layer, whose next call may then compute the context."""
        if not is_compiling():
            fits = type(memory) is Tensor and memory.dim() == 3 and memory.dtype in REAL
            handover.memory, handover.made = memory if fits and not self.is_stopped else None, None
        return layer

    def product(self, weights: Any, memory: Any) -> Any:
        if is_compiling():
            return weights @ memory
        made, handover.made, handover.memory = handover.made, None, None
        if not (made and made[0] is weights and made[1] == weights._version and made[2] is memory):
            self.decline("the fused attention did not make these weights")
            return weights @ memory
        self.count()
        context, kind = made[3].unsqueeze(1), memory.device.type
        is_mixed = torch.is_autocast_enabled(kind)
        return context.to(torch.get_autocast_dtype(kind)) if is_mixed else context


class Unbound(Site):
    """Indexing by step would give every step a gradient as large as all of them."""

    effect = "splits its inputs into steps once"

    def steps(self, inputs: Any) -> Any:
        if is_compiling() or type(inputs) is not Tensor or not inputs.dim():
            return inputs
        return _Steps(inputs) if self.is_on() else inputs


class _Steps:
    def __init__(self, inputs: Tensor) -> None:
        self._inputs, self._steps = inputs, inputs.unbind()
        self.size, self.shape = inputs.size, inputs.shape

    def __len__(self) -> int:
        return len(self._steps)

    def __getitem__(self, index: Any) -> Tensor:
        return self._steps[index] if type(index) is int else self._inputs[index]


_values = WeakTensorKeyDictionary()


class Remembered(Site):
    effect = "is read when it changes, and not on every step"

    def bound(self, value: Any) -> Any:
        """Stands for a buffer at the end of a slice."""
        is_integer = type(value) is Tensor and value.dim() == 0 and not value.is_floating_point()
        return self.item(value) if is_integer and not self._cannot_remember(value) else value

    def item(self, tensor: Any) -> Any:
        if type(tensor) is not Tensor or self._cannot_remember(tensor):
            return tensor.item()
        self.count()
        known = _values.get(tensor)
        state = tensor._version, tensor.data_ptr(), contents_of(tensor)
        if known is None or known[0] != state:
            known = _values[tensor] = state, tensor.item()
        return known[1]

    def _cannot_remember(self, tensor: Tensor) -> bool:
        is_traced = is_compiling() or needs_plain()
        # A graph would freeze the value, so `patch(graphs=True)` must see the read.
        return is_traced or bool(current.scope) or self.is_stopped or tensor.is_inference()
