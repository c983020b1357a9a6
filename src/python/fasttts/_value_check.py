"""The part of the argument checks that needs no torch."""

from collections.abc import Collection


class ValueCheck:
    """Checks the arguments that are not tensors, and names the operation in its errors."""

    def __init__(self, operation: str) -> None:
        self._operation = operation

    def choice(self, name: str, value: object, choices: Collection[object]) -> None:
        if value not in choices:
            listed = " or ".join([repr(choice) for choice in choices])
            raise self.error(f"{name} is {value!r}, but must be {listed}")

    def error(self, complaint: str, kind: type[Exception] = ValueError) -> Exception:
        return kind(f"fasttts.{self._operation}: {complaint}")
