"""Discrete unknowns on which nothing depends, such as missing data.

Their probabilities add up to one, so they are left out of the fit, and drawn afterwards.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors

from bayeslogic.compiled.blueprint import Blueprint
from bayeslogic.compiled.forward import draw_given
from bayeslogic.compiled.indexing import moved_by
from bayeslogic.compiled.laws import has_normalised_law
from bayeslogic.compiled.terms import natural_terms, parameter_checks
from bayeslogic.compiled.values import with_deterministics


class Missing:
    """``blueprint`` is ``whole`` without them. An invalid parameter of theirs still counts."""

    def __init__(self, whole: Blueprint) -> None:
        self._whole = self.blueprint = whole
        parents = [i for rv in {**whole.free, **whole.observed}.values() for i in rv.owner.inputs]
        potentials = {**whole.likelihoods, **whole.constraints, **whole.unmarked}
        needed = set(ancestors([*parents, *potentials.values()])) if whole.discrete else set()
        self._names = [
            name
            for name in whole.discrete
            if whole.free[name] not in needed and has_normalised_law(whole, name)
        ]
        if not self._names:
            return
        terms, zero = natural_terms(whole), pt.constant(np.float64(0))
        checks = {
            name: pt.add(zero, *(n.op(zero, *n.inputs[1:]) for n in parameter_checks(whole, term)))
            for name, term in terms.items()
            if name in self._names
        }
        free = {name: rv for name, rv in whole.free.items() if name not in self._names}
        moved = moved_by([whole.free[n] for n in self._names], [*whole.deterministics.values()])
        self.blueprint = replace(
            whole,
            free=free,
            transforms={name: whole.transforms[name] for name in free},
            likelihoods={**whole.likelihoods, **checks},
            deterministics={n: g for n, g in whole.deterministics.items() if g not in moved},
            initvals={name: value for name, value in whole.initvals.items() if name in free},
        )

    def restore(
        self, values: Mapping[str, np.ndarray], rng: np.random.Generator
    ) -> Mapping[str, np.ndarray]:
        """Add to n values of the others a draw of each missing unknown, and the Deterministics."""
        if not self._names:
            return values
        whole = self._whole
        drawn = {**values, **{n: draw_given(whole, n, values, rng) for n in self._names}}
        return with_deterministics(whole, drawn)
