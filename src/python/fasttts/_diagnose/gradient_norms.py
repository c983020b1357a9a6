"""Finds the lines that read one gradient's norm at a time, by following the tensors."""

from typing import Any

from torch import Tensor

from fasttts._diagnose.places import Place
from fasttts._diagnose.tensors import TensorSet, tensors_in

_GET_GRADIENT = vars(Tensor.__base__)["grad"].__get__
_SUMS = "linalg_vector_norm", "norm", "sum"


class GradientNorms:
    def __init__(self) -> None:
        self.read_at: set[Place] = set()
        # Each set also gains every tensor that is computed from one of its members alone.
        self._gradients, self._norms = TensorSet(), TensorSet()

    def note_call(self, function: Any, result: object) -> None:
        if function == _GET_GRADIENT:
            self._gradients.add(result)

    def note_operator(self, place: Place, operator: Any, arguments: Any, result: object) -> None:
        inputs, name = tensors_in(arguments), operator.overloadpacket.__name__
        if len(inputs) != 1:
            return
        if self._norms.has(inputs[0]):
            self._norms.add(result)
            if name == "_local_scalar_dense":
                self.read_at.add(place)
        elif self._gradients.has(inputs[0]):
            (self._norms if name in _SUMS else self._gradients).add(result)
