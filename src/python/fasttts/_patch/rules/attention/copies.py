"""Lets a check run a trainer's modules with no effect on them, and with no dropout."""

import copy
import types
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode


def parameters_of(module: nn.Module) -> dict[str, Any]:
    """A module's own parameters. In a copy that `DataParallel` has made they are attributes."""
    return vars(module).get("_former_parameters") or module._parameters


def replica(module: nn.Module, convert: Callable[[Tensor], Tensor]) -> Any:
    """Copies a tree of modules without the user's hooks. `convert` gives each parameter."""
    if isinstance(module, torch.jit.ScriptModule):
        return module
    new = object.__new__(type(module))
    state, parameters = vars(new), parameters_of(module)
    for name, value in {**vars(module), "_parameters": parameters}.items():
        if name in parameters or name in ("_former_parameters", "_compiled_call_impl"):
            continue
        if name.startswith("_") and "hooks" in name and isinstance(value, dict):
            value = type(value)(each for each in value.items() if _makes_a_weight(each[1]))
        elif isinstance(value, list | dict | set):
            value = copy.copy(value)
        elif isinstance(value, types.MethodType) and value.__self__ is module:
            value = types.MethodType(value.__func__, new)
        elif type(value) is Tensor:
            value = value.detach().clone()
        state[name] = value
    changes: dict[str, Callable[[Any], Any]] = {
        "_parameters": convert,
        "_buffers": lambda buffer: convert(buffer).clone(),
        "_modules": lambda child: replica(child, convert),
    }
    for name, change in changes.items():
        state[name] = {k: None if v is None else change(v) for k, v in state[name].items()}
    return new


def _makes_a_weight(hook: object) -> bool:
    """Weight norm, spectral norm and pruning are hooks too."""
    return type(hook).__module__.startswith("torch.nn.utils.")


class FixedDropout(TorchFunctionMode):
    """Gives all dropout one probability, whatever the modules' `training` and `p` are."""

    def __init__(self, probability: float) -> None:
        super().__init__()
        self.probability = probability

    def __torch_function__(
        self, function: Any, types: Any, arguments: Any = (), options: Any = None
    ) -> Any:
        options = options or {}
        if function is functional.dropout:
            values = arguments[0]
            return function(values, self.probability) if self.probability else values.clone()
        if function is functional.scaled_dot_product_attention:
            if len(arguments) > 4:
                arguments = *arguments[:4], self.probability, *arguments[5:]
            else:
                options = {**options, "dropout_p": self.probability}
        return function(*arguments, **options)
