"""`torch.cuda.FloatTensor` and its relatives, which a CPU build refuses to construct."""

from typing import Any

import torch


class _LegacyType(type):
    original: Any

    def __call__(cls, *arguments: Any) -> torch.Tensor:
        if all(isinstance(each, int | torch.Size) for each in arguments):
            return torch.empty(*arguments or [0], dtype=cls.original.dtype, device="cuda")
        return torch.as_tensor(*arguments, dtype=cls.original.dtype, device="cuda")

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, cls.original)


for _kind in ("Bool", "Byte", "Char", "Short", "Int", "Long", "Half", "Float", "Double"):
    _name = f"{_kind}Tensor"
    # `Tensor.type` goes by the class's name.
    _type = _LegacyType(f"torch.cuda.{_name}", (), {"original": getattr(torch.cuda, _name)})
    setattr(torch.cuda, _name, _type)
