"""Learning: an earlier posterior as the prior of a new model.

The earlier model's prior and data are carried along whole, so nothing is lost to a fitted density
and the order of the batches cannot matter.
"""

from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np
from pytensor.graph import graph_replace
from pytensor.tensor import TensorVariable

from bayeslogic.backend.fingerprint import Fingerprint
from bayeslogic.errors import InputError
from bayeslogic.inference.source import ModelSource, shapes_of
from bayeslogic.model.blueprint import Blueprint
from bayeslogic.model.prior import doubtful_part
from bayeslogic.results.posterior import Posterior

_DATA_ROLES = ("observed", "observations", "likelihoods", "unmarked", "auxiliaries", "annotations")
_BATCH = " (batch "


def earlier_blueprint(prior: Posterior) -> Blueprint:
    if not isinstance(prior, Posterior):
        raise InputError(
            f"prior= takes an earlier Posterior, but it is a {type(prior).__name__}. Other priors "
            "belong in the model."
        )
    if not isinstance(prior.source, ModelSource):
        raise InputError(
            "A loaded or averaged result holds no model, so it cannot serve as a prior without "
            "loss. Run infer() on the earlier model again, and pass that."
        )
    return prior.source.blueprint


def joined(new: Blueprint, prior: Posterior | None) -> Blueprint:
    """One blueprint with the earlier unknowns and data, and the new ones."""
    if prior is None:
        return new
    old = earlier_blueprint(prior)
    _check_match(old, new, prior)
    # The same model may come again with other data, set by pm.set_data.
    swaps = {each: each.clone() for each in new.shared if each in old.shared}
    swaps |= {rv: old.free[name] for name, rv in new.free.items() if name in old.free}
    moved = new.with_swapped(swaps)
    shared = {**old.shared, **{swaps.get(k, k): v for k, v in new.shared.items()}}
    taken = [name for role in _DATA_ROLES for name in getattr(old, role)]
    suffix = next(s for n in count(1) if (s := f"{_BATCH}{n})") and not any(s in t for t in taken))

    def both(role: str) -> dict[str, Any]:
        earlier = {n if _BATCH in n else n + suffix: g for n, g in getattr(old, role).items()}
        return earlier | dict(getattr(moved, role))

    return replace(
        moved,
        free={**old.free, **{n: rv for n, rv in moved.free.items() if n not in old.free}},
        transforms={**new.transforms, **old.transforms},
        constraints=_constraints(old, replace(moved, shared=shared)),
        deterministics={
            name: graph
            for name, graph in {**old.deterministics, **moved.deterministics}.items()
            if name not in new.free
        },
        shared=shared,
        initvals={**new.initvals, **old.initvals},
        dims={**old.dims, **new.dims},
        coords={**old.coords, **new.coords},
        model=None,
        **{role: both(role) for role in _DATA_ROLES},
    )


def _constraints(old: Blueprint, new: Blueprint) -> dict[str, TensorVariable]:
    """Those of both. One that comes again must not weigh the prior twice."""

    def digest(blueprint: Blueprint, term: TensorVariable) -> str:
        blanks = {rv: rv.type() for rv in blueprint.free.values()}
        leaves = {**blueprint.shared, **dict(zip(blanks.values(), blueprint.free, strict=True))}
        return Fingerprint().add_graph([graph_replace(term, blanks, strict=False)], leaves).digest

    both, known = dict(old.constraints), {digest(old, term) for term in old.constraints.values()}
    for name, term in new.constraints.items():
        if digest(new, term) not in known:
            both[f"{name} ({len(both) + 1})" if name in both else name] = term
    return both


def before_new_data(whole: Blueprint, prior: Posterior) -> Blueprint:
    """The earlier data of a ``joined`` blueprint, under its prior with any new constraints."""
    part, old = doubtful_part(whole), earlier_blueprint(prior)
    if part is None:
        return old
    free = {name: rv for name, rv in whole.free.items() if name in old.free or name in part.free}
    earlier: dict[str, Any] = {
        role: {name: each for name, each in getattr(whole, role).items() if _BATCH in name}
        for role in _DATA_ROLES
    }
    return replace(
        whole,
        free=free,
        transforms={name: whole.transforms[name] for name in free},
        deterministics={},
        initvals={name: value for name, value in whole.initvals.items() if name in free},
        **earlier,
    )


def _check_match(old: Blueprint, new: Blueprint, prior: Posterior) -> None:
    common = [name for name in new.free if name in old.free]
    if derived := [name for name in new.free if name in old.deterministics]:
        raise InputError(
            f"{derived[0]!r} is unknown in the new model but Deterministic in the earlier one. "
            "Build it from the same unknowns in both."
        )
    if not common:
        raise InputError(
            f"prior= is matched by name, but the new unknowns ({', '.join(new.free)}) include none "
            f"of the earlier ones ({', '.join(old.free)}). Rename those that are the same."
        )
    shapes = shapes_of(new)
    for name in common:
        before = prior.variables[name].shape, name in old.discrete, old.states.get(name)
        after = shapes[name], name in new.discrete, new.states.get(name)
        for what, a, b in zip(("shape", "discreteness", "states"), before, after, strict=True):
            if a != b:
                raise InputError(
                    f"{name!r} must be the same unknown in both models, but its {what} was {a} and "
                    f"is now {b}. Make them agree, or rename one."
                )
    counted = {
        graph for role in ("observed", "likelihoods") for graph in getattr(old, role).values()
    }
    same_numbers = all(np.array_equal(v, old.shared.get(k, [])) for k, v in new.shared.items())
    if same_numbers and not counted.isdisjoint([*new.observed.values(), *new.likelihoods.values()]):
        raise InputError(
            "This model's data are already in the prior, and would be counted twice. Give it new "
            "data first."
        )
