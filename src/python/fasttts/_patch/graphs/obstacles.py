"""What keeps a network from being a graph. Each function gives a clause for the report, or ""."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from fasttts import _failures
from fasttts._graphs.run import Structure, flattened
from fasttts._graphs.scope import Scope
from fasttts._patch.check.isolation import RandomState
from fasttts._patch.fusion.modules import is_ours
from fasttts._patch.graphs import derived
from fasttts._patch.graphs.nesting import Level, nesting
from fasttts._patch.graphs.reach import HOOKS, PLAIN
from fasttts._patch.graphs.watch import Watch, key_of

_CONSTANTS = PLAIN | {torch.dtype, torch.device}


def in_modules(network: nn.Module) -> str:
    for path, module in network.named_modules(prefix="self"):
        hooks = (hook for table in HOOKS for hook in getattr(module, table).values())
        if any(not (isinstance(hook, derived.NORMS) or is_ours(hook)) for hook in hooks):
            return f"{path} has a hook"
        kind = type(module).__name__
        if module._compiled_call_impl or kind == "OptimizedModule":
            return f"{path} is compiled"
        if kind.endswith("DataParallel") or isinstance(module, torch.jit.ScriptModule):
            return f"{path} is a {kind}"
        if isinstance(module, nn.RNNBase) and module.dropout and module.num_layers > 1:
            return f"{path} has cuDNN's own dropout"
    return _among(list(network.parameters()), "has")


def in_arguments(tensors: Sequence[Tensor], structure: Structure, verb: str) -> str:
    for each in structure.leaves:
        if each is not Tensor and type(each) not in _CONSTANTS:
            return f"it {verb} a {type(each).__name__}"
    return _among(tensors, verb)


def _among(tensors: Sequence[Tensor], verb: str) -> str:
    for each in tensors:
        if type(each) not in (Tensor, nn.Parameter) or each.layout is not torch.strided:
            return f"it {verb} a {type(each).__name__} of layout {each.layout}"
        if not each.is_cuda:
            return f"it {verb} a tensor that is not on a GPU"
        if each.device != tensors[0].device:
            return f"it {verb} tensors on two GPUs"
    return ""


def watched(network: nn.Module, call: Callable[[], Any], arguments: Any) -> tuple[Any, Watch, str]:
    """Makes a real call, and returns its result, what was seen and the first obstacle.

    Only a network that has no side effect in such a call is ever run an extra time.
    """
    watch, scope, on_host = Watch(), Scope(is_real=True), RandomState(torch.device("cpu"))
    inputs, structure = flattened(arguments)
    flags = [each.training for each in network.modules()]
    with scope.entered(), watch.with_waits():
        result = nesting.call(Level.CLOSED, call)
    for each in scope.statuses:
        _failures.report(*each)

    obstacle = watch.obstacle or in_arguments(*flattened(result), "returns")
    later = flattened(arguments)
    if watch.has_backward:
        obstacle = "it runs a backward pass of its own"
    elif not obstacle and on_host.has_changed():
        obstacle = "it draws random numbers on the host"
    elif not watch.written.keys().isdisjoint(map(key_of, network.parameters())):
        obstacle = "it writes to a parameter"
    elif not watch.written.keys().isdisjoint(map(key_of, inputs)):
        obstacle = "it writes to an input"
    elif list(map(id, later[0])) != list(map(id, inputs)) or later[1] != structure:
        obstacle = "it changes a list or a dictionary that it is given"
    elif flags != [each.training for each in network.modules()]:
        obstacle = "it changes the training mode of its layers"
    return result, watch, obstacle
