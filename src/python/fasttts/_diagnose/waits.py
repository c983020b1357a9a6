"""Which of PyTorch's calls make the host wait for a GPU."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from fasttts._diagnose import places

IsOnHost = Callable[[Tensor], bool]

_COPIES = "numpy", "tolist", "__array__"
_TEXTS = "__repr__", "__format__"

ONLY_ON_CPU = ("one_hot",)
"""These calls read their arguments to check them on the CPU, but do not on a GPU."""

_MASKS = torch.bool, torch.uint8


def names_device(options: dict[str, Any]) -> bool:
    """With no GPU every device is the CPU, so only a literal "cpu" is taken to mean the host."""
    return options.get("device") is not None and not places.spells_cpu()


def _goes_to_host(
    name: str, arguments: Any, options: dict[str, Any], is_on_host: IsOnHost
) -> bool | None:
    """Returns None if the call names no device."""
    if name in ("cpu", "cuda"):
        return name == "cpu"
    if name not in ("to", "type_as"):
        return None
    target = arguments[1] if len(arguments) > 1 else options.get("device", options.get("other"))
    if isinstance(target, Tensor):
        return is_on_host(target)
    return places.spells_cpu() if isinstance(target, torch.device | str | int) else None


def moves(name: str, arguments: Any, options: dict[str, Any], is_on_host: IsOnHost) -> bool:
    """Whether the call returns a host tensor's copy on the device."""
    return _goes_to_host(name, arguments, options, is_on_host) is False and is_on_host(arguments[0])


def download(name: str, arguments: Any, options: dict[str, Any], is_on_host: IsOnHost) -> str:
    """The kind of read, if the call brings its tensor to the host."""
    brings = name in _TEXTS + _COPIES or _goes_to_host(name, arguments, options, is_on_host)
    if not brings or not isinstance(arguments[0], Tensor) or is_on_host(arguments[0]):
        return ""
    return "scalar" if name in _TEXTS else "download"


def uploads(name: str, arguments: Any, options: dict[str, Any], is_on_host: IsOnHost) -> int:
    """The blocking copies to the device in a Python call."""
    if options.get("non_blocking") or any(each is True for each in arguments[2:]):
        return 0
    if name in ("tensor", "as_tensor", "asarray", "new_tensor") and arguments:
        on_device = names_device(options) or (name == "new_tensor" and not is_on_host(arguments[0]))
        data = arguments[-1]
        return on_device and (not isinstance(data, Tensor) or is_on_host(data))
    if name in ("copy_", "__getitem__", "__setitem__") and not is_on_host(arguments[0]):
        given = [*arguments[1]] if isinstance(arguments[1], tuple) else [arguments[1]]
        return sum(
            isinstance(each, list) or (isinstance(each, Tensor) and each.dim() and is_on_host(each))
            for each in (*given, *arguments[2:])
        )
    return moves(name, arguments, options, is_on_host)


def of_operator(
    operator: Any, arguments: Any, options: dict[str, Any], is_on_host: IsOnHost
) -> tuple[str, int]:
    """The kind and number of the reads in an operator on the device."""
    name = operator.overloadpacket.__name__.strip("_")
    if name in ("index", "index_put", "index_put_impl"):
        indices = [index for index in arguments[1] if index is not None]
        masks = sum(index.dtype in _MASKS and not is_on_host(index) for index in indices)
        # Assigning one value through one mask runs as a `masked_fill`, which does not wait.
        fills = name != "index" and len(indices) == 1 and arguments[2].dim() == 0
        return "size", 0 if fills else masks
    if name == "repeat_interleave":
        return "size", options.get("output_size") is None
    if torch.Tag.dynamic_output_shape in operator.tags:
        return "size", 1
    return "scalar", torch.Tag.data_dependent_output in operator.tags or "check_errors" in name
