"""The part of TensorFlow 1 that Tacotron 2 keeps its settings in."""

import argparse
import logging
import types
from typing import Any


class HParams(argparse.Namespace):
    """As much of TensorFlow 1's class as Tacotron 2 uses."""

    def values(self) -> dict[str, Any]:
        return dict(vars(self))

    def parse(self, text: str) -> "HParams":
        """Takes "batch_size=32,ignore_layers=[a,b]"."""
        rest = text.strip()
        while rest:
            name, equals, rest = (part.strip() for part in rest.partition("="))
            if not equals or name not in vars(self):
                raise ValueError(f"hparams: {name!r} is not name=value for a known name")
            default = getattr(self, name)
            if isinstance(default, list) != rest.startswith("["):
                raise ValueError(f"hparams: {name} is a list if and only if it is in brackets")
            if isinstance(default, list):
                listed, _, rest = rest[1:].partition("]")
                like = default[0] if default else ""
                items = [item for item in listed.split(",") if item.strip()]
                setattr(self, name, [_value_like(like, name, item) for item in items])
                rest = rest.lstrip(", ")
            else:
                value, _, rest = rest.partition(",")
                setattr(self, name, _value_like(default, name, value))
        return self


def _value_like(default: Any, name: str, text: str) -> Any:
    truths = {"true": True, "1": True, "false": False, "0": False}
    try:
        return (
            truths[text.strip().lower()]
            if isinstance(default, bool)
            else type(default)(text.strip())
        )
    except (KeyError, ValueError):
        raise ValueError(f"hparams: {name} is {text!r}, not {type(default).__name__}") from None


tensorflow = types.SimpleNamespace(
    contrib=types.SimpleNamespace(training=types.SimpleNamespace(HParams=HParams)), logging=logging
)
