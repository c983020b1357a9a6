"""Looks for what a comparison on probes could miss.

Equal results on a few inputs say nothing of a side effect, of a branch that those inputs did not
take, or of a threshold that they did not reach. Each function here returns the reason for leaving
a function alone, or "".
"""

from fasttts._patch.check.branches import untried_branch_in
from fasttts._patch.check.effects import side_effect_in
from fasttts._patch.check.operations import ARITHMETIC, effective, unknown_operation_in

__all__ = ["ARITHMETIC", "effective", "side_effect_in", "unknown_operation_in", "untried_branch_in"]
