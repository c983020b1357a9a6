"""A Griffe extension for classes that say `__doc__ = Base.__doc__`, which it cannot evaluate."""

import griffe


class BorrowedDocstrings(griffe.Extension):  # type: ignore[misc]  # Linting runs without Griffe.
    def on_class(self, *, cls: griffe.Class, **_: object) -> None:
        if "__doc__" in cls.members:
            cls.docstring = cls.mro()[0].docstring
