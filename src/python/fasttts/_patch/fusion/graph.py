"""The operations of one call, as a graph that the rules can rewrite."""

import dataclasses
import operator
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

VIEWS = frozenset(
    {"view", "reshape", "flatten", "contiguous", "transpose", "permute", "squeeze", "unsqueeze"}
    | {"expand", "expand_as", "view_as", "narrow", "getitem", "channels", "detach"}
    | {"split", "chunk", "unbind", "alias"}
)
"""The result of these may share memory with their first argument."""


@dataclasses.dataclass(frozen=True)
class Variable:
    """An object that the guards have found, by its name in the program."""

    name: str


@dataclasses.dataclass(eq=False, repr=False)
class Node:
    """One call. `op` is the same for every spelling of an operation, and "" if no rule knows it."""

    op: str
    function: Callable[..., Any] | None
    args: tuple[Any, ...]
    options: dict[str, Any]
    example: Any
    """Its result for the first items of the batch that was traced."""
    position: int
    after: "Node | None" = None
    """The effect that must run before this one."""
    users: list["Node"] = dataclasses.field(default_factory=list)

    __match_args__ = ("op", "args")

    @property
    def inputs(self) -> list["Node"]:
        return list(nodes_in((self.args, self.options)))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.example.shape)

    @property
    def dtype(self) -> torch.dtype:
        return self.example.dtype  # type: ignore[no-any-return]

    @property
    def only_user(self) -> "Node | None":
        return self.users[0] if len(self.users) == 1 else None

    @property
    def escapes(self) -> bool:
        """Whether the caller is given its memory, and so could write to it."""
        return any(
            each.op == "return" or (each.op in VIEWS and each.escapes) for each in self.users
        )

    @property
    def is_callers(self) -> bool:
        """Whether it may share memory with an argument."""
        return self.op == "argument" or (self.op in VIEWS and self.inputs[0].is_callers)

    def depends_on(self, other: "Node") -> bool:
        return other in ancestors_of([self])


def mapped(function: Callable[[Any], Any], value: Any) -> Any:
    """Applies a function to all that is within tuples, lists, dictionaries and slices."""
    if type(value) in (tuple, list):
        return type(value)([mapped(function, each) for each in value])
    if type(value) is dict:
        return {key: mapped(function, each) for key, each in value.items()}
    if type(value) is slice:
        return slice(*mapped(function, (value.start, value.stop, value.step)))
    return function(value)


def swapped(old: Node, new: Node, value: Any) -> Any:
    return mapped(lambda each: new if each is old else each, value)


def leaves_of(value: Any) -> list[Any]:
    found: list[Any] = []
    mapped(found.append, value)
    return found


def nodes_in(value: Any) -> Iterator[Node]:
    return (each for each in leaves_of(value) if isinstance(each, Node))


def examples_of(value: Any) -> Any:
    return mapped(lambda each: each.example if isinstance(each, Node) else each, value)


def ancestors_of(roots: list[Node]) -> dict[Node, None]:
    """The roots and all that they need, with each node after its inputs."""
    done: dict[Node, None] = {}
    pending = roots[::-1]
    while pending:
        if missing := [x for x in (pending[-1].after, *pending[-1].inputs) if x and x not in done]:
            pending += missing[::-1]
        else:
            done[pending.pop()] = None
    return done


_RUN: Any = object()


class Graph:
    """A node lives for as long as the result or an effect needs it."""

    def __init__(self) -> None:
        self.effects: list[Node] = []
        """These run even if nothing uses them."""
        self._last_in_order: Node | None = None
        self.rewrites = 0
        self._made: list[Node] = []

    def add(
        self, op: str, function: Any, /, *args: Any, example: Any = _RUN, **options: Any
    ) -> Node:
        """Makes a node, and runs it on the examples unless it is given its own."""
        if example is _RUN:
            example = function(*examples_of(args), **examples_of(options))
        self._made.append(Node(op, function, args, options, example, len(self._made)))
        return self._made[-1]

    def run_in_order(self, node: Node) -> None:
        """Makes it an effect that keeps its turn, such as a draw of random numbers."""
        node.after, self._last_in_order = self._last_in_order, node
        self.effects.append(node)

    def release(self) -> None:
        """Frees the examples at once. Nodes refer to each other, so they wait for the collector."""
        for node in self._made:
            node.example = None

    def attempt(self, op: str, function: Any, /, *args: Any, **options: Any) -> Node | None:
        """As `add`, for one of our operations. None means that it refuses these arguments."""
        try:
            return self.add(op, function, *args, **options)
        except (ValueError, TypeError):
            return None

    def item(self, node: Node, index: int) -> Node:
        return self.add("getitem", operator.getitem, node, index)

    def cast(self, node: Node, dtype: torch.dtype) -> Node:
        return node if node.dtype == dtype else self.add("to", Tensor.to, node, dtype)

    def close(self, result: Any) -> None:
        """Ends the tracing. From here on each live node knows its users."""
        self._effects = self.add("effects", None, *self.effects, example=None)
        self._end = self.add("return", None, result, example=None)
        self._link(self._effects)
        self._link(self._end)

    @property
    def result(self) -> Any:
        return self._end.args[0]

    @property
    def nodes(self) -> list[Node]:
        """The live nodes, as nearly in the trainer's order as the rewrites allow.

        The tests of sizes come first, since the other nodes may be valid only if those hold.
        """
        live = ancestors_of([*self._effects.args, *self._end.inputs])
        return list(ancestors_of(sorted(live, key=lambda x: (x.op != "expect", x.position))))

    def each(self, *ops: str) -> Iterator[Node]:
        """The nodes of these kinds, without those that a rewrite has removed in the meantime."""
        return (node for node in self.nodes if node.op in ops and node.users)

    def replace(self, old: Node, new: Node, keeps_dtype: bool = True) -> None:
        """Gives the users of one node another."""
        if keeps_dtype and isinstance(old.example, Tensor):
            new = self.cast(new, old.dtype)
        for user in list(dict.fromkeys(old.users)):
            self.change(user, *swapped(old, new, (user.args, user.options)))

    def change(
        self, node: Node, args: Any = None, options: Any = None, function: Any = None
    ) -> None:
        """Gives a live node other arguments, or another function."""
        earlier = node.inputs
        node.args, node.options = args or node.args, options or node.options
        node.function = function or node.function
        self._link(node)
        pending = [(each, node) for each in earlier]
        for each, user in pending:
            each.users.remove(user)
            if not each.users:
                pending += [(inner, each) for inner in each.inputs]
        self.rewrites += 1

    def _link(self, node: Node) -> None:
        """Makes it a user of its inputs. Those that come to life will run no later than it does."""
        pending = [node]
        for user in pending:
            for each in user.inputs:
                if not each.users:
                    pending.append(each)
                    each.position = min(each.position, node.position)
                each.users.append(user)
