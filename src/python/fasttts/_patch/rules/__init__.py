"""The rules. Each recognizes one kind of code by what it does, and replaces it."""

from collections.abc import Callable

from fasttts._patch.rules import (
    attention,
    ddp,
    decoder,
    gradient_norm,
    graphs,
    indices,
    layers,
    logged_losses,
    masks,
    mel,
    optimizer,
    paths,
    scores,
    search,
    shims,
    slicing,
    splines,
    tacotron,
    uploads,
    workers,
)

_MODULES = (
    *(search, scores, paths, mel, attention, tacotron, decoder, splines, slicing, gradient_norm),
    *(logged_losses, uploads, masks, indices, workers, optimizer, ddp, graphs, shims),
)
RULES = {rule.name: rule for rule in (*(module.RULE for module in _MODULES), *layers.RULES)}
OFF_BY_DEFAULT = frozenset({"channels_last", "graphs"})

STARTERS: dict[str, Callable[[bool], None]] = {
    "workers": workers.start,
    "optimizer": optimizer.start,
    "ddp": ddp.start,
    "graphs": graphs.start,
    "shims": shims.start,
}
"""These rules do more than edit modules. Each call of `patch` tells them if they are selected."""
STARTERS |= layers.STARTERS
