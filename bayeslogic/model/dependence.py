"""Which scalars (single elements of the discrete unknowns) each element of a graph depends on."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pytensor.scalar as ps
from pytensor.tensor import TensorVariable, basic, special
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.shape import Reshape

from bayeslogic.backend import rules
from bayeslogic.backend.program import SHAPES, Instruction, Key, Program

type Scope = frozenset[int]

NOTHING: Scope = frozenset()
_union = np.frompyfunc(lambda a, b: a if a >= b else b if b >= a else a | b, 2, 1)


class Dependence:
    """Follows sets of scalars through a graph, judging by its structure alone.

    The scopes of a value are an array of sets that broadcasts against it. Where nothing finer
    is known, not even the shape, they are one set.
    """

    def __init__(self, program: Program) -> None:
        self.program = program
        self.roots: dict[Key, np.ndarray] = {}
        """One row of values, which settles every shape."""
        self.scalars: dict[Key, np.ndarray] = {}
        self.values: dict[Key, Any] = {}
        self._scopes: dict[Key, np.ndarray | Scope] = {}

    def add_root(self, key: Key, value: np.ndarray, scalars: np.ndarray | None = None) -> None:
        """Take ``key`` as given: a constant, or else one scalar for each element."""
        self.roots[key] = self.values[key] = np.asarray(value)[None]
        if scalars is not None:
            self.scalars[key] = scalars
            self._scopes[key] = _objects(
                [frozenset([s]) for s in scalars.ravel().tolist()], scalars
            )

    def pending(self, keys: Iterable[Key]) -> list[Instruction]:
        """The steps to ``keys`` that have not been followed yet."""
        return self.program.plan(keys, self.values)

    def follow(self, step: Instruction) -> None:
        """Find the values and scopes of a step's outputs."""
        self.values.update(self.program.trace([step], self.values)[0])
        for key in step.outputs:
            self._scopes.pop(key, None)
        if (scopes := self._derive(step)) is not None:
            self._scopes.update(dict.fromkeys(step.outputs, scopes))

    def varies(self, key: Key) -> bool:
        """Whether the value depends on any scalar."""
        return key in self._scopes

    def is_opaque(self, key: Key) -> bool:
        """Whether even the shape may depend on scalars."""
        return isinstance(self._scopes.get(key), frozenset)

    def value(self, key: Key) -> np.ndarray:
        """The value in the one row that has been computed."""
        return self.program.value(key, self.values)

    def compact(self, key: Key) -> np.ndarray:
        """The scopes, with an axis of length 1 wherever they are known to repeat."""
        scopes = self._scopes.get(key, NOTHING)
        if isinstance(scopes, frozenset):
            return np.full((1,) * np.ndim(self.value(key)), scopes, dtype=object)
        return scopes

    def scopes(self, key: Key) -> np.ndarray:
        """The scope of each element, with the leading axis of rows."""
        return np.broadcast_to(self.compact(key), self.value(key).shape)

    def addends(self, term: TensorVariable) -> list[TensorVariable]:
        """Graphs whose elements add up to the sum of the elements of ``term``."""
        found, pending = [], [term]
        while pending:
            term = pending.pop()
            for step in self.pending([term]):
                self.follow(step)
            if parts := self._parts(term):
                pending += parts
            else:
                found.append(term)
        return found

    def _parts(self, term: TensorVariable) -> list[TensorVariable]:
        step = None if term in self.roots else self.program.step(term)
        if step is None or step.node is None or any(map(self.is_opaque, step.inputs)):
            return []
        operation, inputs = getattr(step.op, "scalar_op", None), step.node.inputs
        is_sum = isinstance(step.op, CAReduce)
        size = self.value(term).size
        if isinstance(operation, ps.Add | ps.Identity):
            return inputs if is_sum or all(self.value(k).size == size for k in inputs) else []
        if is_sum or size != 1 or len(self.compact(term).item()) < 3:
            return []
        # A multiple of a sum, as in -0.5 * (r**2).sum(), is a sum of multiples.
        if isinstance(operation, ps.Sub):
            return [inputs[0], -1.0 * inputs[1]]
        varying, *others = sorted(inputs, key=self.varies, reverse=True) or [term]
        is_linear = isinstance(operation, ps.Mul | ps.Neg) or (
            isinstance(operation, ps.TrueDiv) and varying is inputs[0]
        )
        if not is_linear or any(map(self.varies, others)):
            return []
        parts = self.addends(varying)
        return [] if parts == [varying] else [step.op(1.0 * part, *others) for part in parts]

    def _derive(self, step: Instruction) -> np.ndarray | Scope | None:
        op = step.op
        if step.node is None or isinstance(op, rules.UNCHANGED):
            return self._scopes.get(step.inputs[0])
        if not any(map(self.is_opaque, step.inputs)):
            if isinstance(op, SHAPES) or not any(map(self.varies, step.read)):
                return None
            try:
                return self._by_element(step)
            except rules.Irregular:
                pass
        whole = NOTHING.union(*(s for key in step.inputs for s in self.compact(key).flat))
        shapes = {getattr(each.type, "shape", (None,)) for each in step.node.outputs}
        if len(shapes) > 1 or None in (fixed := shapes.pop()):
            return whole
        return np.full((1,) * (len(fixed) + 1), whole, dtype=object)

    def _by_element(self, step: Instruction) -> np.ndarray:
        op, (first, *rest) = step.op, step.inputs
        if isinstance(op, Elemwise | ps.ScalarOp):
            scopes = [self.compact(key) for key in step.read if self.varies(key)]
            return (
                _merged(np.stack(np.broadcast_arrays(*scopes)), (0,))[0]
                if scopes[1:]
                else scopes[0]
            )
        if isinstance(op, (CAReduce, *rules.STABLE)):
            axes = rules.reduced_axes(op, self.value(first).ndim - 1)
            merged = _merged(self.compact(first), axes)
            return merged.squeeze(axes) if isinstance(op, CAReduce | special.LogSumExp) else merged
        if isinstance(op, rules.LOOKUPS):
            return self._looked_up(op, first, rest)
        if step.rule is None:
            raise rules.Irregular
        if isinstance(op, DimShuffle):
            return step.rule(self.compact(first))
        if isinstance(op, basic.MakeVector | basic.Join):
            return step.rule(*map(self.scopes, step.inputs))
        if isinstance(op, Reshape | basic.Alloc):
            return step.rule(self.scopes(first), *self._fixed(rest))
        if isinstance(op, rules.WRITES):
            new, indices = self.scopes(rest[0]), self._fixed(rest[1:])
            return step.rule(self.scopes(first), new, *indices, add=np.bitwise_or)
        raise rules.Irregular

    def _fixed(self, keys: Sequence[Key]) -> list[np.ndarray]:
        if any(map(self.varies, keys)):
            raise rules.Irregular
        return [self.value(key) for key in keys]

    def _looked_up(self, op: Any, table: Key, indices: Sequence[Key]) -> np.ndarray:
        lookup = rules.Lookup(op, [self.value(key) for key in indices])
        sources = lookup.sources.items()
        chosen = {axis: indices[i] for axis, i in sources if self.value(indices[i]).dtype != bool}
        self._fixed([key for i, key in enumerate(indices) if i not in lookup.sources.values()])
        self._fixed([indices[i] for axis, i in sources if axis not in chosen])
        chosen = {axis: key for axis, key in chosen.items() if self.varies(key)}
        reachable = _merged(self.compact(table), tuple(axis + 1 for axis in chosen))
        scopes = lookup.read(np.broadcast_to(reachable, self.value(table).shape))[0]
        for key in chosen.values():
            scopes = _union(scopes, lookup.spread(self.compact(key), scopes.ndim))
        return scopes


def _objects(scopes: list[Scope], like: np.ndarray) -> np.ndarray:
    return np.fromiter(scopes, object, len(scopes)).reshape(1, *like.shape)


def _merged(scopes: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
    """The unions along ``axes``, which are kept with length 1."""
    kept = tuple(1 if axis in axes else size for axis, size in enumerate(scopes.shape))
    count = int(np.prod(kept))
    rows = np.moveaxis(scopes, axes, range(-len(axes), 0)).reshape(
        count, scopes.size // max(count, 1)
    )
    return np.fromiter((NOTHING.union(*row) for row in rows.tolist()), object, count).reshape(kept)


def grouped(scopes: np.ndarray) -> dict[Scope, list[int]]:
    """The flat positions of the elements that have each scope."""
    groups = defaultdict(list)
    for position, scope in enumerate(scopes.ravel().tolist()):
        groups[scope].append(position)
    return groups


def colouring(scopes: Iterable[Scope]) -> Mapping[int, int]:
    """A colour for each scalar, such that the scalars of any one scope differ.

    Scalars of one colour can go through their states together, so one batch of rows fills the
    tables of all scopes.
    """
    neighbours: dict[int, set[int]] = defaultdict(set)
    for scope in scopes:
        for scalar in scope:
            neighbours[scalar] |= scope
    colours: dict[int, int] = {}
    for scalar in sorted(neighbours):
        taken = {colours.get(other) for other in neighbours[scalar]}
        colours[scalar] = next(colour for colour in range(len(taken) + 1) if colour not in taken)
    return colours
