"""Losses that are read one at a time, only so that they can be logged."""

import ast
import re
from typing import Any

import torch
from torch import Tensor

from fasttts._patch.compiling import is_compiling
from fasttts._patch.edits import Edits, Rule
from fasttts._patch.fusion.tracer import Tracer
from fasttts._patch.fusion.values import as_arguments
from fasttts._patch.rules.logged_losses.flow import (
    Flow,
    may_change,
    names_in,
    parts_of_result,
    read_by,
)
from fasttts._patch.sites import Site
from fasttts._patch.source import Function

_RUNS_A_LOOP = {"backward", "step", "zero_grad", "eval"}


class Kept(Site):
    effect = "leaves the losses to log on the device"

    def kept(self, loss: Any, copies: bool, is_gathered: bool) -> Any:
        """Stands for `loss.item()`. It `copies` a loss that the trainer may write to later."""
        is_loss = isinstance(loss, Tensor) and loss.is_floating_point() and loss.numel() == 1
        if not (is_loss and self.is_on()):
            return loss.item()
        dtype = torch.float32 if is_gathered else torch.promote_types(loss.dtype, torch.float32)
        kept = loss.detach().to(dtype, copy=copies)
        return kept.reshape(()) if kept.dim() else kept

    def traced(self, tracer: Tracer, method: str, args: Any, options: Any) -> Any:
        return tracer.tensors.record("alias", self.kept, *as_arguments(args))


class ReadTogether(Site):
    effect = "reads the losses to log all at once"

    def on_host(self, losses: Any) -> Any:
        """A copy of a dictionary, whose scalars have come to the host with one wait."""
        if type(losses) is not dict or is_compiling():
            return losses
        groups: dict[torch.device, dict[Any, Tensor]] = {}
        for key, loss in losses.items():
            if type(loss) is Tensor and loss.dim() == 0 and loss.is_floating_point():
                groups.setdefault(loss.device, {})[key] = loss.detach()
        if not groups or not self.is_on():
            return losses
        found = dict(losses)
        for group in groups.values():  # Stacking widens mixed types, which changes no value.
            found.update(zip(group, torch.stack([*group.values()]).cpu(), strict=True))
        return found


class MadeFinite(Site):
    effect = "replaces a value that is not finite, with no read"

    def takes(self, value: Any) -> bool:
        is_scalar = isinstance(value, Tensor) and value.dim() == 0 and value.is_floating_point()
        return is_scalar and not value.requires_grad and self.is_on()


def _make_finite(edits: Edits, function: Function, node: ast.AST) -> None:
    """Finds `if isnan(norm) or isinf(norm): norm = 0`, which may first ask if it is a tensor."""
    match node:
        case ast.If(
            test, [ast.Assign([ast.Name(name)], ast.Constant(int() | float() as value))], []
        ):
            text = ast.unparse(test).replace("torch.", "")
            text = re.sub(rf"^isinstance\({name}, Tensor\) and \(?(.*?)\)?$", r"\1", text)
            calls = re.sub(rf"\b{name}\b|[().]", "", text)
            if calls in ("isnan or isinf", "isinf or isnan", "not isfinite"):
                new = f"{name} = {name}.nan_to_num({value}, {value}, {value})"
                code = f"if _site.takes({name}):\n    {new}\nelse:\n    _"
                edits.rewrite(function, MadeFinite(), node, code)


def _keep_on_device(edits: Edits, function: Function) -> None:
    """It must also return a loss made from one of them. Any other function is read for numbers."""
    found = [
        (node, tensor, flow)
        for node in function.nodes
        if (tensor := read_by(node))
        and (flow := Flow(function)).only_collects(node, False)
        and flow.is_returned
    ]
    targets = (each for n in function.nodes if isinstance(n, ast.Assign) for each in n.targets)
    computed = {name for each in targets for name in names_in(each)}
    losses = computed & parts_of_result(function) if found else set()
    if any(isinstance(tensor, ast.Name) and tensor.id in losses for _, tensor, _ in found):
        site = Kept()
        for node, tensor, flow in found:
            code = f"_site.kept(loss, {may_change(function, tensor)}, {flow.is_gathered})"
            edits.rewrite(function, site, node, code, loss=tensor)


def _read_together(edits: Edits, function: Function, loop: ast.For) -> None:
    """Finds a loop that does nothing but copy a dictionary's values into another, as numbers."""
    match loop:
        case ast.For(
            ast.Tuple([_, ast.Name(value)]), ast.Call(ast.Attribute(ast.Name() as losses, "items"))
        ):
            if _reads_each(loop.body, value) and len(function.uses_of(losses.id)) == 1:
                inside = set(ast.walk(loop))
                if inside.issuperset(function.uses_of(value)):
                    edits.rewrite(function, ReadTogether(), losses, "_site.on_host(_)")


def _reads_each(body: list[ast.stmt], value: str) -> bool:
    """Whether the statements store the number of any tensor that the variable holds."""
    match body:
        case [ast.Assign([ast.Subscript()], read)]:
            return getattr(read_by(read), "id", "") == value
        case [ast.If(ast.Call(ast.Name("isinstance"), [ast.Name(name), kinds]) as test)]:
            branch: Any = body[0]
            if name == value and not test.keywords:
                named = {each.id for each in ast.walk(kinds) if isinstance(each, ast.Name)}
                if named <= {"int", "float", "str", "bool"}:
                    return _reads_each(branch.orelse, value)
                return ast.unparse(kinds).endswith("Tensor") and _reads_each(branch.body, value)
    return False


def _find(edits: Edits) -> None:
    for function in edits.source.functions:
        if not function.calls.isdisjoint({"isinf", "isfinite"}):
            for node in function.nodes:
                _make_finite(edits, function, node)
        if "item" not in function.calls:
            continue
        decorators = " ".join(map(ast.unparse, getattr(function.node, "decorator_list", ())))
        is_evaluation = "no_grad" in decorators or "inference_mode" in decorators
        if function.calls.isdisjoint(_RUNS_A_LOOP) and not is_evaluation:
            _keep_on_device(edits, function)
        for loop in (node for node in function.nodes if isinstance(node, ast.For)):
            _read_together(edits, function, loop)


RULE = Rule("logged_losses", rb"\.\s*item\s*\(|isinf|isfinite", _find, is_general=True)
