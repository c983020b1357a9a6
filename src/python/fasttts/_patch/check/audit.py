"""Looks for what a comparison on probes could miss.

Equal results on a few inputs say nothing of a side effect, of a branch that those inputs did not
take, or of a threshold that they did not reach. Each function here returns the reason for leaving
a function alone, or "".
"""

from collections.abc import Sequence

from fasttts._patch.check import operations
from fasttts._patch.check.branches import untried_branch_in
from fasttts._patch.check.effects import side_effect_in
from fasttts._patch.check.operations import ARITHMETIC, effective, unknown_operation_in
from fasttts._patch.check.runs import Run

__all__ = [
    "ARITHMETIC",
    "effective",
    "side_effect_in",
    "unknown_operation_in",
    "unseen_in",
    "untried_branch_in",
]


def unseen_in(runs: Sequence[Run], known: frozenset[str], assertions: int) -> str:
    """Audits a record in full, for a replacement that repeats none of the trainer's steps."""
    return (
        unknown_operation_in(runs, known, assertions)
        or untried_branch_in(runs)
        or operations.untried_threshold_in(runs)
        or operations.lost_report_in(runs)
    )
