"""Finds the tensors in the arguments of a call, and keeps sets of them."""

import dataclasses
import weakref
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from fasttts._data.loader import Batch


def tensors_in(value: Any) -> list[Tensor]:
    if isinstance(value, Tensor):
        return [value]
    if isinstance(value, Mapping):
        value = list(value.values())
    elif dataclasses.is_dataclass(type(value)) and not isinstance(value, Batch):
        value = [getattr(value, field.name, None) for field in dataclasses.fields(value)]
    if not isinstance(value, tuple | list):
        return []
    return [tensor for each in value for tensor in tensors_in(each)]


class TensorSet:
    """A set that also contains the views of its members, and that keeps no tensor alive."""

    def __init__(self) -> None:
        self._storages: weakref.WeakSet[torch.UntypedStorage] = weakref.WeakSet()

    def has(self, tensor: Tensor) -> bool:
        return _storage_of(tensor) in self._storages

    def add(self, value: object) -> None:
        for tensor in tensors_in(value):
            if (storage := _storage_of(tensor)) is not None:
                self._storages.add(storage)


def _storage_of(tensor: Tensor) -> torch.UntypedStorage | None:
    """Sparse tensors, those of `torch.func`, and subclasses that wrap others have no storage."""
    if type(tensor).__torch_dispatch__ is not Tensor.__torch_dispatch__:
        return None
    try:
        return tensor.untyped_storage()
    except RuntimeError:
        return None
