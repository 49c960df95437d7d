"""A log density as machine code: by our own compiler if it can, and else by PyTensor's."""

import hashlib
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
from cachetools import LRUCache
from pytensor.graph import Variable
from pytensor.tensor import TensorVariable

from bayeslogic import collector, progress
from bayeslogic.backend.compiler import (  # noqa: F401 (two of them register their rules)
    adjoint,
    arrays,
    indexing,
    machine_code,
    operations,
)
from bayeslogic.backend.compiler.expressions import Unsupported
from bayeslogic.backend.compiler.llvm_text import kernel_text
from bayeslogic.backend.compiler.translation import Translation
from bayeslogic.backend.fallback import Fallback
from bayeslogic.backend.hoisting import Hoisted
from bayeslogic.backend.native import Block, Bound
from bayeslogic.compat import flags  # noqa: F401 (flags acts on import)

_code: LRUCache[str, machine_code.MachineCode] = LRUCache(256)
_lock = threading.RLock()
compilations = 0
"""How many kernels this process has had to compile."""


def _announce() -> None:
    global compilations
    compilations += 1
    progress.report("Compiling the model (once)")


class Direct:
    """The kernels of a graph, from our own compiler. It may raise ``Unsupported``."""

    def __init__(self, parts: Sequence[TensorVariable], unknowns: Sequence[TensorVariable]) -> None:
        self._translation = Translation(parts, unknowns)
        self._hoisted = Hoisted(self._translation.table.variables)

    def block(self, inputs: Mapping[Variable, np.ndarray]) -> Block:
        return Block(self._translation.table.filled(self._hoisted(inputs)))

    def text(self, gradient: bool, lanes: int) -> str:
        table, unknowns = self._translation.table, self._translation.unknowns
        prior, likelihood = self._translation.outputs
        results = [arrays.stacked([prior, likelihood]).value.detail]
        if gradient:
            results.append(adjoint.gradient(prior + likelihood, unknowns))
        return kernel_text(table, unknowns, results, lanes)

    def kernel(self, gradient: bool) -> machine_code.MachineCode:
        text = self.text(gradient, machine_code.lanes())
        if (key := hashlib.sha256(text.encode()).hexdigest()) not in _code:
            _announce()
            _code[key] = machine_code.MachineCode(text)
        return _code[key]


type Route = Direct | Fallback


class Kernels:
    """Of ``parts``, the log prior and the log likelihood, as graphs of unknowns of fixed shapes.

    A literal graph goes through PyTensor's rewrites and its backend, whatever it holds.
    """

    def __init__(
        self,
        parts: Sequence[TensorVariable],
        unknowns: Sequence[TensorVariable],
        is_literal: bool = False,
    ) -> None:
        self._graph, self._is_literal = (parts, unknowns), is_literal
        self._size = sum(prod(each.type.shape) for each in unknowns)
        self._made: dict[bool, tuple[Route, Any]] = {}

    @cached_property
    def _direct(self) -> Direct | None:
        with suppress(Unsupported):
            return None if self._is_literal else Direct(*self._graph)
        return None

    @cached_property
    def _fallback(self) -> Fallback:
        return Fallback(*self._graph, _announce)

    def bound(
        self, gradient: bool, inputs: Mapping[Variable, np.ndarray], blocks: dict[Route, Block]
    ) -> Bound:
        """A kernel with these values of the graph's other roots. ``blocks`` keeps their tables."""
        with _lock, collector.paused():
            if gradient not in self._made:
                self._made[gradient] = self._compiled(gradient)
        route, kernel = self._made[gradient]
        if route not in blocks:
            blocks[route] = route.block(inputs)
        return Bound(kernel, blocks[route], 2 + self._size * gradient)

    def _compiled(self, gradient: bool) -> tuple[Route, Any]:
        with suppress(Unsupported):
            if self._direct:
                return self._direct, self._direct.kernel(gradient)
        return self._fallback, self._fallback.kernel(gradient)
