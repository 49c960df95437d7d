"""Graphs as functions of batches, with nothing to compile."""

from collections.abc import Sequence

import numpy as np
from pytensor.graph import Variable

from bayeslogic.backend.program import OUTSIDE, Program


class OnBatches:
    """It takes rows of values for each of ``over``, and then one value for each of ``inputs``."""

    def __init__(
        self, graphs: Sequence[Variable], over: Sequence[Variable], inputs: Sequence[Variable]
    ) -> None:
        self._graphs, self._roots, self._count = graphs, [*over, *inputs], len(over)
        self._program = Program({})

    def __call__(self, *values: np.ndarray) -> list[np.ndarray]:
        """Raises IndexError if an index leaves its table."""
        batches, n = values[: self._count], len(values[0])
        if not n:
            batches = tuple(np.zeros((1, *each.shape[1:]), each.dtype) for each in batches)
        rows = [*batches, *(np.asarray(each)[None] for each in values[self._count :])]
        results, faults = self._program.rows(
            self._graphs, dict(zip(self._roots, rows, strict=True))
        )
        if (faults[:n] == OUTSIDE).any():
            raise IndexError
        return [each[:n] for each in results]
