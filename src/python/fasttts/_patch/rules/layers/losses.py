"""Feature matching, the least-squares GAN losses, and the KL term of VITS."""

import torch

from fasttts._layers.gan import feature_matching_loss, least_squares
from fasttts._layers.kl import kl_loss
from fasttts._patch.fusion.graph import Graph, Node
from fasttts._patch.fusion.patterns import first_match, is_like, is_tensor, match, terms_of
from fasttts._patch.fusion.site import Fusion
from fasttts._patch.fusion.tidying import constant_of

_KL = "logs_p - logs_q - 0.5 + 0.5 * (z_p - m_p) ** 2 * exp(-2 * logs_p)"


def _rewrite(graph: Graph) -> None:
    for node in graph.each("div"):
        _fuse_kl(graph, node)
    # The largest sums come last. What is left of them has no users by the time it is reached.
    for node in reversed(list(graph.each("add"))):
        terms = [each for each in terms_of(node) if constant_of(each) != 0] if node.users else []
        if len(terms) > 1 and getattr(node.example, "shape", None) == ():
            _fuse_squares(graph, node, terms) or _fuse_distances(graph, node, terms)


def _fuse_kl(graph: Graph, node: Node) -> None:
    if not (found := match(f"sum(({_KL}) * mask) / sum(mask)", node)):
        return
    given = found.z_p, found.logs_q, found.m_p, found.logs_p
    if all(is_tensor(each) and is_like(each, found.z_p) for each in given):
        tensors = (_narrow(graph, each) for each in (*given, found.mask))
        if fused := graph.attempt("loss", kl_loss, *tensors):
            graph.replace(node, fused)


def _narrow(graph: Graph, node: Node) -> Node:
    """The tensor before its cast to float32, which the kernels make as they read it."""
    if found := match("to(x, dtype)", node, dtype=torch.float32):
        return found.x if found.x.dtype.is_floating_point else node
    if found := match("detach(x)", node):
        return graph.add("detach", torch.detach, _narrow(graph, found.x))
    return node


def _square_in(term: Node) -> tuple[Node, float] | None:
    """The scores and their target, if the term is a mean squared distance from 0 or from 1."""
    if found := first_match(term, "mean((1 - x) ** 2)", "mean((x - 1) ** 2)"):
        return found.x, 1
    if found := match("mean(x ** 2)", term):
        return found.x, 0
    found = match("mse_loss(x, target)", term)
    return None if not found or (target := constant_of(found.target)) is None else (found.x, target)


def _fuse_squares(graph: Graph, total: Node, terms: list[Node]) -> bool:
    squares = [(term, *found) for term in terms if (found := _square_in(term))]
    if len(squares) < len(terms) or not all(is_tensor(scores) for _, scores, _ in squares):
        return False
    squares.sort(key=lambda each: -each[2])
    scores, ones = [_narrow(graph, x) for _, x, _ in squares], sum(each[2] for each in squares)
    # A term that another's scores depend on cannot come from the same call.
    if any(x.depends_on(term) for x in scores for term in terms):
        return False
    fused = graph.add("loss", least_squares, scores, ones)
    graph.replace(total, graph.item(fused, 0))
    each_term = graph.item(fused, 1)
    for index, (term, _, _) in enumerate(squares):
        graph.replace(term, graph.item(each_term, index))
    return True


def _fuse_distances(graph: Graph, total: Node, terms: list[Node]) -> bool:
    pairs = [first_match(term, "mean(abs(a - b))", "l1_loss(a, b)") for term in terms]
    if not all(pair and is_tensor(pair.a) and is_like(pair.b, pair.a) for pair in pairs):
        return False
    if any(len(term.users) > 1 for term in terms):  # The trainer keeps each term too.
        return False
    sides = [[_narrow(graph, getattr(pair, side)) for pair in pairs] for side in "ab"]
    if fused := graph.attempt("loss", feature_matching_loss, *sides):
        graph.replace(total, fused)
    return fused is not None


FUSION = Fusion("losses", "computes each loss over its whole list of tensors at once", _rewrite)
