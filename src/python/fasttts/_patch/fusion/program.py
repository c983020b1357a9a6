"""Writes a trace as one Python function, which tests the guards and then runs the graph."""

from collections.abc import Callable
from typing import Any

from fasttts._patch.fusion.graph import Graph, Node, Variable, nodes_in
from fasttts._patch.fusion.guards import Guards

MISMATCH: Any = object()
"""A program returns this for a call that is not like the one that was traced."""


def guards_only(guards: Guards, count: int) -> Callable[..., Any]:
    """A function that returns None for calls like the traced one, whatever their sizes are."""
    return _compiled(guards, count, _guarding(guards.lines), "guards")


def program_of(graph: Graph, guards: Guards, count: int, title: str) -> Callable[..., Any]:
    """It takes the `count` arguments of the traced function by position."""
    nodes = graph.nodes
    names = {node: f"n{index}" for index, node in enumerate(nodes) if node.function}
    last_users = {each: node for node in nodes for each in node.inputs if each in names}
    for node in nodes_in(graph.result):
        last_users.pop(node, None)

    def text(value: Any) -> str:
        match value:
            case Node("argument" | "parameter", (Variable(name),)) | Variable(name):
                return name
            case Node():
                return names[value]
            case tuple() if type(value) is tuple:
                return f"({''.join(f'{text(each)}, ' for each in value)})"
            case list():
                return f"[{', '.join(map(text, value))}]"
            case dict():
                return f"{{{', '.join(f'{text(k)}: {text(v)}' for k, v in value.items())}}}"
            case slice():
                return f"slice{text((value.start, value.stop, value.step))}"
        return guards.name_of(value)

    lines = _guarding(guards.lines + [f"if not ({each}): return MISMATCH" for each in guards.sizes])
    for node in nodes:
        if node.op == "expect":
            lines.append(f"if {text(node.args[0])} != {text(node.args[1])}: return MISMATCH")
        elif node.function:
            given = [*map(text, node.args), *(f"{k}={text(v)}" for k, v in node.options.items())]
            lines.append(f"{names[node]} = {text(node.function)}({', '.join(given)})")
        # A tensor is freed after its last use, as it would be in the trainer's own loop.
        if done := {names[each] for each in node.inputs if last_users.get(each) is node}:
            lines.append(f"del {', '.join(sorted(done))}")
    return _compiled(guards, count, [*lines, f"return {text(graph.result)}"], title)


def _guarding(lines: list[str]) -> list[str]:
    """A member that is missing is one more mismatch."""
    handler = ["except (AttributeError, LookupError, TypeError):", "    return MISMATCH"]
    return ["try:", *(f"    {line}" for line in lines or ["pass"]), *handler]


def _compiled(guards: Guards, count: int, lines: list[str], title: str) -> Callable[..., Any]:
    head = f"def fused({', '.join(f'a{index}' for index in range(count))}):"
    namespace = {**guards.constants, "MISMATCH": MISMATCH, "__name__": __name__}
    # With this file's name in its own, `diagnose` does not take it for the trainer's code.
    exec(compile("\n    ".join([head, *lines]), f"{__file__} <{title}>", "exec"), namespace)
    return namespace["fused"]  # type: ignore[no-any-return]
