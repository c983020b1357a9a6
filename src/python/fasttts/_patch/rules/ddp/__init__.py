"""Takes over the gradients' work from `DistributedDataParallel`'s reducer.

The wrapper stays PyTorch's own object and runs its own `forward`. Its reducer does nothing in a
backward pass unless `prepare_for_backward` came first, so this rule takes that one call. That also
serves Lightning and the subclasses that make the call themselves.
"""

import weakref
from typing import Any

import torch.distributed
from torch import Tensor
from torch._compile import _disable_dynamo
from torch.nn.parallel import DistributedDataParallel

from fasttts._patch import callers
from fasttts._patch.edits import Rule
from fasttts._patch.rules.ddp.passes import OneRank, SeveralRanks
from fasttts._patch.sites import Site
from fasttts._patch.wrappers import Wrappers

dist: Any = torch.distributed

RULE = Rule("ddp", rb"(?!)", lambda edits: None)

_CALLS = {
    "_register_comm_hook": "it has a communication hook",
    "_register_builtin_comm_hook": "it has a communication hook",
    "_install_post_backward_futures": "it has a hook for its buffers",
    "_remove_autograd_hooks": "the trainer has removed its hooks",
    "_update_process_group": "its process group has changed",
    "_set_manual_finalization_required": "the trainer finalizes its backward pass",
}
"""PyTorch's reducer serves from the moment that one of these functions is called on it."""
_OPTIONS = {
    "static_graph": "static_graph",
    "mixed_precision": "mixed_precision",
    "skip_all_reduce_unused_params": "skip_all_reduce_unused_params",
    "_delay_all_reduce_params": "delay_all_reduce_named_params",
    "_use_python_reducer": "torch.compile's Python reducer",
}

_sites = callers.Sites(RULE.name, "averages the gradients for the wrapper of line {line}")
_wrappers = Wrappers()
_is_on = False


class _Takeover:
    """It must keep neither the wrapper nor its reducer alive."""

    def __init__(self, site: Site, wrapper: Any, parameters: list[Tensor], is_sparse: bool) -> None:
        self._site, self._wrapper, self._reason = site, weakref.ref(wrapper), ""
        self._passes: OneRank | SeveralRanks | None = None
        self._has_served = False
        if wrapper.process_group.size() == 1:
            self._passes = OneRank(parameters)
            site.place.check = "one rank needs no copies"
        elif is_sparse:
            self._reason = "it has sparse gradients"
        elif len({(each.dtype, each.device) for each in parameters}) > 1:
            self._reason = "its parameters differ in dtype or device"
        elif any(each.is_complex() or type(each.data) is not Tensor for each in parameters):
            self._reason = "a parameter is complex, or a subclass of Tensor"
        else:
            self._passes = SeveralRanks(parameters, wrapper)
            site.place.check = "it copies whole buckets"

    def prepare(self, reducer: Any, outputs: list[Tensor]) -> bool:
        """Gets ready for a backward pass, or returns False to leave that to the reducer."""
        wrapper = self._wrapper()
        if wrapper is None:
            return False
        if reason := _obstacle(wrapper):
            self.give_back(reducer, reason)
        if self._passes is None:
            self._site.decline(self._reason)
            return False
        self._site.count()
        self._has_served = True
        self._passes.prepare(outputs if wrapper.find_unused_parameters else None)
        return True

    def give_back(self, reducer: Any, reason: str) -> None:
        if self._passes is None:
            return
        self._passes.close()
        self._passes, self._reason = None, reason
        wrapper = self._wrapper()
        if self._has_served and wrapper and wrapper.find_unused_parameters:
            reducer._reset_state()  # It has noted every parameter that any of our passes used.


_takeovers: weakref.WeakKeyDictionary[Any, _Takeover] = weakref.WeakKeyDictionary()


def start(is_selected: bool) -> None:
    global _is_on
    _is_on = is_selected and dist.is_available()
    if not _is_on:
        _wrappers.remove()
        _sites.stop()
        for reducer, takeover in list(_takeovers.items()):
            takeover.give_back(reducer, "")
        _takeovers.clear()
        return
    _wrappers.install(DistributedDataParallel, "_ddp_init_helper", _taking_over)
    _wrappers.install(dist.Reducer, "prepare_for_backward", _preparing)
    for name in _CALLS:
        for owner in (dist, dist.Reducer):
            if name in vars(owner):
                _wrappers.install(owner, name, _giving_back)


def _obstacle(wrapper: Any) -> str:
    if wrapper._join_config.enable:
        return "it is used with join"
    if dist.rpc.is_available() and dist.rpc._is_current_rpc_agent_set():
        return "it may be used with distributed autograd"
    options = (option for name, option in _OPTIONS.items() if getattr(wrapper, name, None))
    return next((f"it uses {option}" for option in options), "")


def _taking_over(stock: Any) -> Any:
    def make_reducer(self: Any, parameters: Any, sparse: Any, *rest: Any, **options: Any) -> None:
        stock(self, parameters, sparse, *rest, **options)
        if _is_on and (site := _sites.of_caller()):
            _takeovers[self.reducer] = _Takeover(site, self, list(parameters), any(sparse))

    return make_reducer


def _preparing(stock: Any) -> Any:
    def prepare(reducer: Any, outputs: list[Tensor]) -> None:
        takeover = _takeovers.get(reducer)
        if takeover is None or not takeover.prepare(reducer, outputs):
            stock(reducer, outputs)

    return _disable_dynamo(prepare)


def _giving_back(stock: Any) -> Any:
    def call(reducer: Any, *arguments: Any, **options: Any) -> Any:
        if takeover := _takeovers.get(reducer):
            takeover.give_back(reducer, _CALLS[stock.__name__])
        return stock(reducer, *arguments, **options)

    return call
