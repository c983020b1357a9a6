"""How far the losses and gradients of two steps are apart."""

from typing import Any, NamedTuple

import torch

TOLERANCE = 1e-3
"""The relative error allowed in a gradient."""


class Errors(NamedTuple):
    """The largest relative error of a loss, of a network's gradient, and of a parameter's."""

    loss: float
    network: float
    parameter: float

    def require_small(self, rounding: float = 0) -> None:
        """Gradients may also differ by twice as much as `rounding` alone has moved one."""
        limits = 1e-4, *[max(TOLERANCE, 2 * rounding)] * 2
        if not all(error <= limit for error, limit in zip(self, limits, strict=True)):
            raise AssertionError(f"the steps differ: {self}, where the limits are {limits}")


def errors_of(found: Any, expected: Any) -> Errors:
    """Compares two results of `side.numbers`. A NaN in either gives a NaN."""
    if len(found[0]) != len(expected[0]):
        raise AssertionError("the steps have different numbers of losses")
    ours, theirs = (torch.tensor(each[0], dtype=torch.float64) for each in (found, expected))
    losses = torch.where(ours == theirs, 0, (ours / theirs - 1).abs())
    networks, parameters = [0.0], [0.0]
    for gradients in zip(found[1], expected[1], strict=True):
        pairs = list(zip(*gradients, strict=True))
        if any((a is None) != (b is None) for a, b in pairs):
            raise AssertionError("other parameters have gradients")
        tensors = [map(torch.from_numpy, pair) for pair in pairs if pair[0] is not None]
        errors, sizes = torch.tensor([[(a - b).norm(), b.norm()] for a, b in tensors]).T
        if errors.any() or sizes.any():  # The stand-in for WavLM has no gradient.
            networks.append((errors.norm() / sizes.norm()).item())
            # Some are zero but for rounding, such as that of a bias before a normalization.
            parameters += (errors / (sizes + 1e-4 * sizes.norm())).tolist()
    return Errors(*(torch.as_tensor(each).max().item() for each in (losses, networks, parameters)))
