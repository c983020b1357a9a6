"""Follows a layer's tensors through a recorded run."""

from collections.abc import Iterable

from torch import Tensor

from fasttts._patch.check import audit
from fasttts._patch.check.runs import Operation, Run, Unsupported, tensors_in

FUSED = "scaled_dot_product_attention"
ON_VALUES = frozenset({"softmax", FUSED, "dropout", "masked_fill", "where", "gather", "submodule"})
"""What may be done with queries, keys, values and tables, apart from arithmetic."""
ON_MASKS = frozenset(
    {"eq", "ne", "lt", "le", "gt", "ge", "bool", "triu", "tril", "and", "or"}
    | {"bitwise_not", "logical_not", "logical_and", "logical_or"}
)


def reached_from(run: Run, sources: Iterable[Tensor], barrier: Operation | None = None) -> set[int]:
    """The ids of the tensors whose values depend on the sources, other than through `barrier`."""
    found = set(map(id, sources))
    for operation in run.operations:
        if operation is not barrier and not found.isdisjoint(map(id, _values_in(operation))):
            found.update(map(id, _outputs_of(operation)))
    return found


def _values_in(operation: Operation) -> list[Tensor]:
    """Its inputs, without those that only lend their shape or type."""
    if operation.name.endswith("_like") or operation.name.startswith("new_"):
        return []
    is_cast = operation.name == "to" or operation.name.endswith("_as")
    return operation.inputs[:1] if is_cast else operation.inputs


def _outputs_of(operation: Operation) -> list[Tensor]:
    return tensors_in(operation.result) + operation.inputs[: operation.is_in_place]


def only(run: Run, *names: str) -> Operation | None:
    found = [each for each in run.operations if each.name in names]
    if len(found) > 1:
        raise Unsupported(f"it calls `{found[0].name}` more than once")
    return found[0] if found else None


def parameters_used(run: Run) -> dict[str, Tensor]:
    """The layer's own parameters that it reads. Any other stored tensor could change unseen."""
    parameters = {id(each): name for name, each in run.arguments[0]._parameters.items()}
    made, used = set(map(id, tensors_in(run.arguments))), {}
    for operation in run.operations:
        for tensor in _values_in(operation) if _outputs_of(operation) else ():
            if id(tensor) in parameters:
                used[parameters[id(tensor)]] = tensor
            elif id(tensor) not in made:
                raise Unsupported(f"{_where(operation)} uses a tensor that is stored elsewhere")
        made.update(map(id, tensors_in(operation.result)))
    return used


def require_no_threshold(run: Run, tables: Iterable[Tensor]) -> None:
    """A comparison is in order on a mask. On scores it is a limit that a probe may not reach."""
    given = reached_from(run, run.arguments[1:4])
    values, effective = given | reached_from(run, tables), audit.effective(run)
    for operation in run.operations:
        inputs = set(map(id, _values_in(operation)))
        if operation.name in audit.ARITHMETIC | ON_VALUES or values.isdisjoint(inputs):
            continue
        if _outputs_of(operation) and (operation in effective or given.isdisjoint(inputs)):
            raise Unsupported(
                f"{_where(operation)} uses `{operation.name}`, which the rule does not account for"
            )


def _where(operation: Operation) -> str:
    return f"line {operation.statement.lineno}" if operation.statement else "it"
