"""Missing data, and other discrete unknowns on which nothing depends.

Their probabilities add up to one, so they are left out of the fit, and drawn afterwards.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from bayeslogic.compat.pymc_internals import (
    NORMALISED,
    PARTLY_OBSERVED,
    TRUNCATED,
    partly_observed_parts,
)
from bayeslogic.model.blueprint import Blueprint
from bayeslogic.model.forward import draw_given
from bayeslogic.model.indexing import moved_by
from bayeslogic.model.laws import has_normalised_law, kind_of, laws
from bayeslogic.model.terms import logp_of, parameter_checks
from bayeslogic.model.values import values_at, with_deterministics


def _barren(blueprint: Blueprint, names: list[str]) -> list[str]:
    if not names:
        return []
    named = [*blueprint.free.values(), *blueprint.observed.values()]
    potentials = {**blueprint.likelihoods, **blueprint.constraints, **blueprint.unmarked}
    needed = set(ancestors([*(i for rv in named for i in rv.owner.inputs), *potentials.values()]))
    return [name for name in names if blueprint.free[name] not in needed]


def missing_parts(blueprint: Blueprint) -> list[str]:
    """The missing elements of data that PyMC has left in one piece with the observed ones.

    It does so for compound distributions, such as those that are censored or inflated at zero.
    """
    names = [
        name
        for name, rv in blueprint.free.items()
        if kind_of(rv) == PARTLY_OBSERVED
        and not rv.owner.op.ndim_supp
        and {*map(kind_of, laws(blueprint, name))} <= {*NORMALISED, PARTLY_OBSERVED, TRUNCATED}
    ]
    is_sampled = any(n not in names and n not in blueprint.discrete for n in blueprint.free)
    return _barren(blueprint, names) if is_sampled else []


class Missing:
    """``blueprint`` is ``whole`` without them. An invalid parameter of theirs still counts."""

    def __init__(self, whole: Blueprint) -> None:
        self._whole = self.blueprint = whole
        self._parts = missing_parts(whole)
        self._names = _barren(whole, [n for n in whole.discrete if has_normalised_law(whole, n)])
        if not (gone := [*self._names, *self._parts]):
            return
        seen = {
            name: rv
            for name, rv in whole.observed.items()
            if any(rv.owner is whole.free[part].owner for part in self._parts)
        }
        terms = {name: _validity(whole, whole.free[name]) for name in self._names}
        terms |= {name: _observed_logp(whole, name) for name in seen}
        free = {name: rv for name, rv in whole.free.items() if name not in gone}
        moved = moved_by([whole.free[name] for name in gone], [*whole.deterministics.values()])
        self.blueprint = replace(
            whole,
            free=free,
            transforms={name: whole.transforms[name] for name in free},
            observed={name: rv for name, rv in whole.observed.items() if name not in seen},
            observations={n: data for n, data in whole.observations.items() if n not in seen},
            likelihoods={**whole.likelihoods, **terms},
            deterministics={n: g for n, g in whole.deterministics.items() if g not in moved},
            initvals={name: value for name, value in whole.initvals.items() if name in free},
        )

    def restore(
        self, values: Mapping[str, np.ndarray], rng: np.random.Generator
    ) -> Mapping[str, np.ndarray]:
        """Add to n values of the others a draw of each missing unknown, and the Deterministics."""
        whole, drawn = self._whole, dict(values)
        if whole is self.blueprint:
            return values
        for name in self._names:
            drawn[name] = draw_given(whole, whole.free[name], values, rng)
        for name in self._parts:
            rv, mask = partly_observed_parts(whole.free[name])
            is_missing = values_at(whole, [mask], {})[0][0]
            drawn[name] = draw_given(whole, rv, values, rng)[:, is_missing]
        return with_deterministics(whole, drawn)


def _validity(blueprint: Blueprint, rv: TensorVariable) -> TensorVariable:
    zero = pt.constant(np.float64(0))
    checks = parameter_checks(blueprint, logp_of(blueprint, rv, rv.type()))
    return pt.add(zero, *(node.op(zero, *node.inputs[1:]) for node in checks))


def _observed_logp(blueprint: Blueprint, name: str) -> TensorVariable:
    rv, mask = partly_observed_parts(blueprint.observed[name])
    data, is_missing = values_at(blueprint, [blueprint.observations[name], mask], {})
    # The gaps get a value that is possible, and their terms are then left out.
    filled = np.full(is_missing[0].shape, data.flat[0] if data.size else 0, rv.dtype)
    filled[~is_missing[0]] = data[0].ravel()
    return pt.switch(mask, 0.0, logp_of(blueprint, rv, pt.constant(filled)))
