"""The functions of one model structure, shared by every model that differs only in its numbers."""

import threading
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from math import prod

import numpy as np
import pytensor
import pytensor.tensor as pt
from cachetools import LRUCache
from pytensor.compile.mode import Mode
from pytensor.tensor import TensorVariable

from bayeslogic.backend.batches import OnBatches
from bayeslogic.backend.kernels import Kernels
from bayeslogic.model import coordinates, indexing
from bayeslogic.model.blueprint import Blueprint
from bayeslogic.model.forward import Forward
from bayeslogic.model.lifting import Lifting
from bayeslogic.model.terms import stable_terms

type Shapes = tuple[tuple[int, ...], ...]


class Structure:
    """Graphs and functions of a flat vector of unconstrained unknowns and of ``inputs``.

    ``inputs`` are the lifted numbers, followed by one mask for each name in ``funnels``.
    """

    def __init__(
        self, blueprint: Blueprint, inputs: list[TensorVariable], shapes: Shapes, is_literal: bool
    ) -> None:
        self.shapes = dict(zip(blueprint.free, shapes, strict=True))
        edges = [0, *accumulate(prod(shape) for shape in shapes)]
        self.slices = {n: slice(*e) for n, e in zip(blueprint.free, pairwise(edges), strict=True)}
        self.size = edges[-1]
        self.values = {n: pt.tensor(n, shape=shape) for n, shape in self.shapes.items()}
        self.transforms = {n: coordinates.one_turn(t) for n, t in blueprint.transforms.items()}
        self.bounded = [
            name
            for name, transform in self.transforms.items()
            if coordinates.is_logit(blueprint.free[name], transform)
        ]
        self._original, self._is_literal = blueprint, is_literal
        funnels = [n for n in blueprint.free if coordinates.makes_funnel(blueprint, n)]
        self._standardised = coordinates.Standardised(
            blueprint, self.shapes, [] if is_literal else funnels
        )
        self.blueprint, self.funnels = self._standardised.blueprint, list(self._standardised.masks)
        self.inputs = [*inputs, *self._standardised.masks.values()]
        self.terms = self.blueprint.log_terms(self.values, self.transforms)

    @cached_property
    def kernels(self) -> Kernels:
        unknowns = list(self.values.values())
        parts = _undefined_outside_tables(self.blueprint.parts(self.terms), unknowns)
        return Kernels(parts, unknowns, self._is_literal)

    @cached_property
    def forward(self) -> Forward:
        return Forward(self.blueprint, self.transforms, self.inputs)

    @cached_property
    def expand_free(self) -> OnBatches:
        """Batches of ``values``, then ``inputs``, to batches of the unknowns."""
        return self._on_batches(list(self._standardised.unknowns.values()))

    @cached_property
    def standardise(self) -> OnBatches:
        """Batches of the model's unknowns, then ``inputs``, to those of ``blueprint``."""
        values = {name: rv.type() for name, rv in self._original.free.items()}
        outputs = self._original.given(list(self._standardised.inverses.values()), values, {})
        return OnBatches(outputs, list(values.values()), self.inputs)

    @cached_property
    def expand_deterministics(self) -> OnBatches:
        return self._on_batches(
            list(stable_terms(self.blueprint, self.blueprint.deterministics).values())
        )

    @cached_property
    def log_jacobian(self) -> OnBatches:
        """Of the model's own unknowns with respect to ``values``."""
        own = coordinates.log_jacobians(self.blueprint, self.values, self.transforms)
        return self._on_batches([pt.add(0.0, *own, *self._standardised.log_jacobians)])

    @cached_property
    def auxiliaries(self) -> dict[str, OnBatches]:
        return {
            name: self._on_batches([graph]) for name, graph in self.blueprint.auxiliaries.items()
        }

    def _on_batches(self, graphs: list[TensorVariable]) -> OnBatches:
        outputs = self.blueprint.given(graphs, self.values, self.transforms)
        return OnBatches(outputs, list(self.values.values()), self.inputs)


def _undefined_outside_tables(
    parts: list[TensorVariable], unknowns: list[TensorVariable]
) -> list[TensorVariable]:
    """The log likelihood is NaN wherever an unknown takes an index outside its table."""
    moved = indexing.moved_by(unknowns, parts)
    (prior, likelihood), inside = indexing.guarded(parts, unknowns, moved.__contains__)
    for each in inside:
        likelihood = pt.switch(each.all(), likelihood, np.nan)
    return [prior, likelihood]


class _Family:
    """A lifted blueprint, with one structure for each set of shapes that its unknowns take."""

    def __init__(self, lifting: Lifting) -> None:
        self._blueprint, self._inputs = lifting.rebuild()
        self._is_literal = lifting.is_literal
        self._members: LRUCache[Shapes, Structure] = LRUCache(8)
        values = [
            rv if transform is None else transform.forward(rv, *rv.owner.inputs)
            for rv, transform in zip(
                self._blueprint.free.values(), self._blueprint.transforms.values(), strict=True
            )
        ]
        self._static = tuple(value.type.shape for value in values)
        self._shapes = None
        if any(None in shape for shape in self._static):
            mode = Mode("py", "fast_compile").including("ShapeOpt", "canonicalize")
            self._shapes = pytensor.function(
                self._inputs, [v.shape for v in values], mode=mode, on_unused_input="ignore"
            )

    def member(self, values: Sequence[np.ndarray]) -> Structure:
        shapes = self._static
        if self._shapes:
            shapes = tuple(tuple(shape.tolist()) for shape in self._shapes(*values))
        if shapes not in self._members:
            self._members[shapes] = Structure(
                self._blueprint, self._inputs, shapes, self._is_literal
            )
        return self._members[shapes]


_families: LRUCache[str, _Family] = LRUCache(64)
_lock = threading.RLock()


def structure_of(lifting: Lifting) -> Structure:
    """The structure of a lifted model: from memory, unless it has parts that we cannot describe."""
    fingerprint = lifting.fingerprint()
    with _lock:
        family = _families.get(fingerprint.digest) or _Family(lifting)
        structure = family.member(list(lifting.values.values()))
        if not fingerprint.foreign:
            _families[fingerprint.digest] = family
        return structure
