"""Converts a loader's arguments to plain values, which can be pickled, and those to options."""

import array
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from fasttts import _native
from fasttts._data.arguments import integer, integers, real, reals, trim_options
from fasttts._data.corpus import Clip, clip_at, text_of
from fasttts._value_check import ValueCheck

Tokens = Callable[[str], Iterable[int]] | Iterable[Iterable[int]]
Weights = Callable[[Clip], float] | Iterable[float]

_BITS = dict.fromkeys(("sample_rate", "shapes", "threads"), 32) | dict.fromkeys(
    ("seed", "batch_tokens", "crop_samples", "prefetch_bytes", "cache_bytes"), 64
)


def settings_of(
    check: ValueCheck, given: dict[str, Any], clips: "_native.Corpus"
) -> dict[str, Any]:
    """`given` has every argument of `Loader`, by name."""
    check.choice("on_error", given["on_error"], ("stop", "skip"))
    found: dict[str, Any] = {name: integer(check, name, given[name], _BITS[name]) for name in _BITS}
    for name in ("batch_seconds", "bucket_width", "min_seconds", "max_seconds", "peak"):
        if given[name] is not None or name not in ("max_seconds", "peak"):
            found[name] = real(check, name, given[name])
    balanced = [given["balance"]] if isinstance(given["balance"], str) else list(given["balance"])
    for each in balanced:
        check.choice("balance", each, ("speakers", "languages"))
        found[f"balance_{each}"] = True
    if given["trim_db"] is not None:
        found["trim"] = given["trim_db"], given["trim_frame_length"], given["trim_hop_length"]
    return found | {
        "speakers": [str(name) for name in given["speakers"]],
        "shuffle": bool(given["shuffle"]),
        "skips": given["on_error"] == "skip",
        "weights": array.array("d", _weights(check, given, clips)),
    }


def options_of(check: ValueCheck, settings: dict[str, Any]) -> "_native.LoaderOptions":
    options = _native.LoaderOptions()
    for name, value in settings.items():
        if name == "skips":
            options.skip(value)
        else:
            setattr(options, name, trim_options(check, *value) if name == "trim" else value)
    return options


def token_ids(
    check: ValueCheck, tokens: Tokens, clips: "_native.Corpus"
) -> "list[array.array[int]]":
    if callable(tokens):
        tokens = [tokens(text_of(clips.clip(index)[2])) for index in range(len(clips))]
    ids = [array.array("q", integers(check, "a clip's tokens", each)) for each in tokens]
    if len(ids) != len(clips):
        raise check.error(f"there are {len(clips)} clips, but tokens for {len(ids)}")
    return ids


def _weights(check: ValueCheck, given: dict[str, Any], held: "_native.Corpus") -> list[float]:
    """The product of each clip's own weight, its speaker's and its language's."""
    labels = [label for label in ("speaker", "language") if given[f"{label}_weights"] is not None]
    if (weights := given["weights"]) is None and not labels:
        return []
    clips = [clip_at(held, index) for index in range(len(held))]
    weights = map(weights, clips) if callable(weights) else weights
    found = [1.0] * len(clips) if weights is None else reals(check, "weights", weights)
    if len(found) != len(clips):
        raise check.error(f"there are {len(clips)} clips, but weights for {len(found)}")
    for label in labels:
        name, table = f"{label}_weights", given[f"{label}_weights"]
        if not isinstance(table, Mapping):
            raise check.error(f"{name} is {type(table).__name__}, not a dict", TypeError)
        factors = dict(zip(map(str, table), reals(check, name, table.values()), strict=True))
        if absent := sorted(factors.keys() - {getattr(clip, label) for clip in clips}):
            raise check.error(f"{name} has {absent[0]!r}, which is the {label} of no clip")
        if negative := [key for key, factor in factors.items() if not factor >= 0]:
            raise check.error(f"{name} has {factors[negative[0]]} for {negative[0]!r}")
        for index, clip in enumerate(clips):
            found[index] *= factors.get(getattr(clip, label), 1)
    return found
