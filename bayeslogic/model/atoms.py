"""Point masses. No density describes them, so in a prior each becomes a discrete state."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np
import pymc as pm
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph.traversal import toposort
from pytensor.tensor import TensorVariable

from bayeslogic.backend.program import Program
from bayeslogic.compat.pymc_internals import (
    CENSORED,
    DIRAC,
    HURDLE,
    MIXTURE,
    censored_parts,
    default_transform,
    dirac_value,
    mixture_parts,
    truncated_op,
)
from bayeslogic.errors import ModelError
from bayeslogic.model.blueprint import Blueprint
from bayeslogic.model.forward import prior_values
from bayeslogic.model.laws import has_default_transform, kind_of, laws
from bayeslogic.model.lifting import RANDOM
from bayeslogic.model.terms import data_of, logp_of, natural_terms, placeholders
from bayeslogic.model.values import values_at

_HIDDEN = "/"
"""In the names of the unknowns that are added here. PyMC allows it in no name."""
_FLATTENING = (ps.Clip, ps.Maximum, ps.Minimum, ps.Floor, ps.Ceil, ps.RoundHalfToEven)


def shown[T](named: Mapping[str, T]) -> Mapping[str, T]:
    """Without the unknowns that are added here, unless there is nothing else."""
    return {name: each for name, each in named.items() if _HIDDEN not in name} or named


def has_atoms(blueprint: Blueprint, name: str) -> bool:
    """Whether a real-valued unknown takes some values with a probability above zero."""
    return name not in blueprint.discrete and any(map(_is_atomic, laws(blueprint, name)))


def _is_atomic(rv: TensorVariable) -> bool:
    if kind_of(rv) in (DIRAC, CENSORED) or not rv.dtype.startswith("float"):
        return True
    if base := truncated_op(rv.owner.op):
        return type(base).__name__ == CENSORED
    if not kind_of(rv).startswith("CustomDist") or not hasattr(rv.owner.op, "inner_outputs"):
        return False
    drawn: set[TensorVariable] = set()
    for node in toposort(rv.owner.op.inner_outputs):
        is_random, follows = isinstance(node.op, RANDOM), not drawn.isdisjoint(node.inputs)
        if is_random and _is_atomic(node.outputs[-1] if node.nout == 1 else node.default_output()):
            return True
        if follows and isinstance(getattr(node.op, "scalar_op", None), _FLATTENING):
            return True
        drawn.update(node.outputs if is_random or follows else ())
    return False


def check_data_on_atoms(blueprint: Blueprint) -> None:
    """Refuse data for which PyMC's mixture would add a probability to a density."""
    for name, rv in blueprint.observed.items():
        if kind_of(rv) != MIXTURE or not rv.dtype.startswith("float"):
            continue
        _, components = mixture_parts(rv)
        atoms = [each for each in components if kind_of(each) == DIRAC]
        others = [each for each in components if each not in atoms]
        if not (atoms and others):
            continue
        on_atom, on_other = (
            pt.any(
                [logp_of(blueprint, each, blueprint.observations[name]) > -np.inf for each in some],
                axis=0,
            )
            for some in (atoms, others)
        )
        if values_at(blueprint, [on_atom & on_other], prior_values(blueprint, 16))[0].any():
            raise ModelError(
                f"Some data of {name!r} lie on a point mass of its Mixture, where another "
                "component has a density too. PyMC adds the two, so the answer would depend on "
                "the units. Observe which are on it with a pm.Bernoulli, and the others apart."
            )


def without_atoms(blueprint: Blueprint, kept: Collection[str] = ()) -> Blueprint:
    """The same model, with each unknown that has atoms as a Deterministic of some that do not."""
    for name in [
        name for name in blueprint.free if name not in kept and has_atoms(blueprint, name)
    ]:
        rv = blueprint.free[name]
        if not has_default_transform(blueprint, name):
            raise _refusal(name, "a transform")
        program = Program(blueprint.shared)
        _check_atoms_are_valid(blueprint, name, program)
        parts = _Parts(name, blueprint, program, placeholders(blueprint, program))
        moved = blueprint.with_swapped({rv: parts.value_of(rv)})
        free: dict[str, TensorVariable] = {}
        for other, graph in moved.free.items():
            free |= parts.unknowns if other == name else {other: graph}
        transforms = {n: default_transform(v) for n, v in parts.unknowns.items()}
        blueprint = replace(
            moved,
            free=free,
            transforms={n: (transforms | dict(moved.transforms))[n] for n in free},
            deterministics={name: moved.free[name], **moved.deterministics},
            initvals={n: value for n, value in moved.initvals.items() if n != name},
            model=None,
        )
    return blueprint


def _check_atoms_are_valid(blueprint: Blueprint, name: str, program: Program) -> None:
    """Refuse a point mass that is an invalid parameter, as a scale of zero is, and would vanish."""
    drawn = prior_values(blueprint, 256)
    values, counts = np.unique(drawn[name], return_counts=True)
    atom = values[counts.argmax()]
    rows = (drawn[name] == atom).reshape(256, -1).any(axis=1)
    given = data_of(blueprint, program) | {rv: drawn[n][rows] for n, rv in blueprint.free.items()}
    for other, term in natural_terms(blueprint).items() if counts.max() > 1 else ():
        if other not in blueprint.annotations and program.rows([term], given)[1].all():
            raise ModelError(
                f"{other!r} has an invalid parameter where {name} = {atom:g}, a point mass of that "
                "prior. Move the mass to a valid value, or put it on an effect and not its scale."
            )


class _Parts:
    """The unknowns that make up one with atoms: which component holds, and each one's value."""

    def __init__(self, name: str, blueprint: Blueprint, program: Program, known: dict) -> None:
        self._name, self._blueprint, self._program = name, blueprint, program
        self._known = {rv: v for rv, v in known.items() if rv is not blueprint.free[name]}
        self.unknowns: dict[str, TensorVariable] = {}

    def value_of(self, rv: TensorVariable) -> TensorVariable:
        kind = kind_of(rv)
        if kind == DIRAC:
            return pt.broadcast_to(dirac_value(rv), self._shape(rv))
        if kind == CENSORED:
            whole, lower, upper = censored_parts(rv)
            return pt.clip(self.value_of(whole), lower, upper)
        if not any(map(_is_atomic, laws(self._blueprint, rv))):
            return self._added(rv)
        if kind not in (MIXTURE, HURDLE) or rv.owner.op.ndim_supp:
            raise _refusal(self._name, f"a {kind.removesuffix('RV')}")
        weights, components = mixture_parts(rv)
        # Not a plain constant, which PyMC would normalise where the Mixture refuses it.
        state = self._added(pm.Categorical.dist(weights.copy(), shape=self._shape(rv)))
        values = [self.value_of(component) for component in components]
        if len(values) == 1:
            values = [values[0][..., k] for k in range(self._shape(components[0])[-1])]
        chosen = values[0]
        for k, value in enumerate(values[1:], 1):
            chosen = pt.switch(pt.eq(state, k), value, chosen)
        return chosen

    def _added(self, rv: TensorVariable) -> TensorVariable:
        own = rv.owner.clone().outputs[rv.index]
        own.name = f"{self._name}{_HIDDEN}{len(self.unknowns)}"
        self.unknowns[own.name] = own
        return own

    def _shape(self, rv: TensorVariable) -> tuple[int, ...]:
        if None not in rv.type.shape:
            return rv.type.shape
        return self._program.run([rv], self._known)[0][0].shape[1:]


def _refusal(name: str, place: str) -> ModelError:
    return ModelError(
        f"The prior of {name!r} has point masses, which can be weighed in a Mixture, Hurdle or "
        f"Censored distribution, but not under {place}. Give the cases a pm.Categorical of their "
        "own, and choose among them with pt.switch."
    )
