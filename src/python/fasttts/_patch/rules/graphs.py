"""Replays a trainer's networks as CUDA graphs. It edits no file, and wraps each module's call."""

import functools
from typing import Any

import torch
from torch import nn

from fasttts._patch import libraries
from fasttts._patch.edits import Rule
from fasttts._patch.graphs import nesting as state
from fasttts._patch.graphs import network
from fasttts._patch.graphs.nesting import Level, nesting
from fasttts._patch.graphs.network import Network, networks
from fasttts._patch.wrappers import Wrappers

RULE = Rule(network.RULE, rb"(?!)", lambda edits: None)

_wrappers = Wrappers()


def start(is_selected: bool) -> None:
    """Any call of `patch` may change what a network computes, so it drops every graph."""
    state.is_on = is_selected
    for each in networks.values():
        each.forget() if is_selected else each.stop()
    if is_selected:
        _wrappers.install(nn.Module, "_call_impl", _offering)
    else:
        networks.clear()
        _wrappers.remove()


@functools.cache
def _may_be_network(kind: type) -> bool:
    """A library's module is a layer, or a wrapper such as `DistributedDataParallel`."""
    return kind is nn.Sequential or kind.__module__.partition(".")[0] not in libraries.LIBRARIES


def _offering(stock: Any) -> Any:
    def eagerly(module: nn.Module, args: Any, kwargs: Any) -> Any:
        return stock(module, *args, **kwargs)

    def call(module: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_compiling() or nesting.level is Level.CLOSED:
            return stock(module, *args, **kwargs)
        kind: type = type(module)
        if not _may_be_network(kind):
            return stock(module, *args, **kwargs)
        if not state.may_replay(module):
            return nesting.call(Level.CLOSED, eagerly, module, args, kwargs)
        if (found := networks.get(module)) is None:
            if next(module.parameters(), None) is None:
                return stock(module, *args, **kwargs)
            found = networks[module] = Network(kind, nesting.level is Level.PART)
        return found.call(eagerly, module, args, kwargs)

    return call
