"""Sum the discrete unknowns out of a model that has continuous ones too, and draw them again."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import IntervalTransform, Transform
from pytensor.tensor import TensorVariable

from bayeslogic.compiled.blueprint import Blueprint
from bayeslogic.compiled.marginal import blend, substituted, with_parents
from bayeslogic.compiled.program import Program
from bayeslogic.compiled.terms import bounds, natural_terms
from bayeslogic.engines.elimination import check_cells
from bayeslogic.errors import TooLargeError
from bayeslogic.inference.layouts import FLOOR, arrange, pick
from bayeslogic.inference.tabulation import Tabulation
from bayeslogic.inference.validity import check_fixed_parameters, conditions

SUMMED = "(summed over the discrete unknowns)"
"""The name of the terms that take their place."""
_MOST_COMPONENTS = 8
_CHUNK = 2**21


def sum_out(blueprint: Blueprint) -> "Marginal":
    """The model of the continuous unknowns alone; TooLargeError if the sum is too long."""
    return Marginal(blueprint)


class Marginal:
    """A mixed model with its discrete unknowns summed out.

    The terms of ``blueprint`` add up to exactly the marginal density, and keep their roles: its
    priors and constraints add up to the marginal of the original priors and constraints.
    """

    def __init__(self, original: Blueprint) -> None:
        self._original, self._reach = original, _reach(original)
        self._tabulation = tabulation = Tabulation(original, self._reach)
        terms = natural_terms(original)
        tabulation.program.check_determined(terms, tabulation.dependence.roots)
        check_fixed_parameters(Tabulation(original, self._reach), terms)
        self._parts = {name: self._split(t) for name, t in terms.items() if tabulation.varies(t)}
        parts = [part for each in self._parts.values() for part in each]
        scopes = {scope for part in parts for scope in tabulation.dependence.compact(part).flat}
        self._layout = arrange(tabulation.sites, scopes)
        size = max(tabulation.dependence.value(part).size for part in parts)
        check_cells(self._layout.count * self._layout.local.rows * size, "the discrete states")

        observed = zip(original.observed.values(), original.observations.values(), strict=True)
        self._new = {rv: pt.cast(data, rv.dtype) for rv, data in observed}
        self._free: dict[str, TensorVariable] = {}
        self._transforms: dict[str, Transform | None] = {}
        for name, rv in original.free.items():
            if name not in original.discrete:
                self._free[name], self._transforms[name] = self._stand_in(name, rv)
                self._new[rv] = self._free[name]
        self._weights = self._log_weights(self._parts)
        self.blueprint = self._summed()

    def restore(
        self, values: Mapping[str, np.ndarray], rng: np.random.Generator
    ) -> dict[str, np.ndarray]:
        """Add, to n values of the continuous unknowns, the discrete ones and the Deterministics.

        The discrete unknowns are exact draws given each of the values.
        """
        original, tabulation, layout = self._original, self._tabulation, self._layout
        n = len(next(iter(values.values())))
        size = max(_CHUNK // (layout.count * layout.local.rows * layout.local.count), 1)
        chunks = [
            self._draw({rv: values[name][i : i + size] for name, rv in self._free.items()}, rng)
            for i in range(0, n, size)
        ]
        shared, rows = (np.concatenate(each) for each in zip(*chunks, strict=True))
        states = {site: state[shared] for site, state in layout.shared.items()}
        states |= {s: at[rows[:, layout.local.slots[s]]] for s, at in layout.local.states.items()}
        given = {rv: values[name] for name, rv in original.free.items() if name in self._free}
        given |= self._tabulation.discrete_values(states)
        self._check_reach(given)
        graphs = {**original.free, **original.deterministics}
        results = tabulation.program.rows(
            list(graphs.values()), tabulation.dependence.roots | given
        )
        return dict(zip(graphs, results[0], strict=True))

    def _draw(self, given: dict, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        (totals, local), _ = self._tabulation.program.rows(self._weights, given)
        shared = pick(totals, rng)
        return shared, self._layout.local.draw(local[np.arange(len(shared)), shared], rng)

    def _check_reach(self, given: dict) -> None:
        """Refuse draws that suggest probability beyond the states listed for an unbounded count."""
        free, program = self._original.free, self._tabulation.program
        for name, reach in self._reach.items():
            some = {
                self._free[k]: given[free[k]][:: len(given[free[k]]) // 50 + 1] for k in self._free
            }
            [listed], _ = program.rows([self._total(self._original.discrete)], some)
            if abs(given[free[name]]).max() > 0.75 * reach or listed.min() < -1e-6:
                raise TooLargeError(
                    f"{name!r} is summed over its first {reach:,} states, but reaches further. "
                    "Give it a bounded prior, or treat so large a count as continuous."
                )

    def _split(self, term: TensorVariable) -> list[TensorVariable]:
        """A term's parts, and its parameter checks as parts of their own."""
        tabulation = self._tabulation
        checks = [pt.switch(holds, 0.0, FLOOR) for holds, _ in conditions(tabulation, term)]
        return [part for each in [term, *checks] for part in tabulation.dependence.addends(each)]

    def _stand_in(self, name: str, rv: TensorVariable) -> tuple[TensorVariable, Transform | None]:
        """A proper prior free of discrete unknowns; the sum then corrects it to the true one."""
        transform, tabulation = self._original.transforms[name], self._tabulation
        if name not in self._parts:
            return with_parents(rv, self._new), transform
        steps = getattr(transform, "transform_list", [transform])
        if any(isinstance(step, IntervalTransform) for step in steps):
            transform, hull = self._widest_interval(name, rv, transform)
            if hull is not None:
                return hull, transform
        sizes = tabulation.sites.sizes
        parents = {
            s
            for each in rv.owner.inputs
            if tabulation.varies(each)
            for s in _sites(tabulation, each)
        }
        levels = np.linspace(0, 1, np.clip(max(sizes[s] for s in parents), 2, _MOST_COMPONENTS))
        listed = self._tabulation.discrete_values(
            {s: np.round(levels * (n - 1)).astype(int) for s, n in enumerate(sizes)}
        )
        cases = [{k: pt.constant(v[i]) for k, v in listed.items()} for i in range(len(levels))]
        return blend(rv, [self._new | case for case in cases]), transform

    def _widest_interval(
        self, name: str, rv: TensorVariable, transform: Transform
    ) -> tuple[Transform, TensorVariable | None]:
        """A transform onto the bounds of all states; and a uniform prior, if the bounds move."""
        tabulation = self._tabulation
        ends = (
            transform.args_fn(*rv.owner.inputs) if isinstance(transform, IntervalTransform) else ()
        )
        known = [pt.as_tensor(end) for end in ends if end is not None]
        if known and all(map(tabulation.is_fixed, known)):
            if not any(map(tabulation.varies, known)):
                return IntervalTransform(lambda *_: ends), None
            tables = [table for end in known for table in tabulation.elements(name, end)]
            values = np.concatenate([table.values.ravel() for table in tables])
            if len(known) == 2 and np.isfinite(values).all():
                shape = tabulation.dependence.value(rv).shape[1:]
                hull = pm.Uniform.dist(float(values.min()), float(values.max()), shape=shape)
                hull.name = name
                return IntervalTransform(lambda *inputs: inputs[-2:]), hull
        raise TooLargeError(
            f"The prior of {name!r} depends on a discrete unknown and has bounds that move, so it "
            "cannot be summed over. Give it fixed bounds, and cut it with a Constraint."
        )

    def _log_weights(self, names: Iterable[str]) -> list[TensorVariable]:
        """For each shared state, the log of the sum of some terms, and their local log weights."""
        layout, local, dependence = self._layout, self._layout.local, self._tabulation.dependence
        states = {s: np.repeat(state, local.rows) for s, state in layout.shared.items()}
        states |= {s: np.tile(state, layout.count) for s, state in local.states.items()}
        batches = {
            rv: pt.constant(value) for rv, value in self._tabulation.discrete_values(states).items()
        }
        parts = [part for name in names for part in self._parts[name]]
        cube = (layout.count, local.rows)
        common, slotted = (
            [pt.zeros(layout.count)],
            [pt.as_tensor(np.where(local.is_used, 0.0, FLOOR))[None]],
        )
        for part, graph in zip(
            parts, substituted(parts, self._new | batches, checks=False), strict=True
        ):
            logs = pt.switch(graph > FLOOR, graph, FLOOR)
            if not dependence.varies(part) or graph.ndim == part.ndim:
                common.append(logs.sum())
                continue
            scopes = dependence.scopes(part).ravel().tolist()
            # What depends on no local site may go into any slot.
            slots = np.array(
                [
                    min((local.slots[s] for s in scope if s in local.slots), default=0)
                    for scope in scopes
                ],
                int,
            )
            slotted.append(
                _by_slot(logs.reshape((*cube, len(scopes))), slots, (*cube, local.count))
            )
        weights = pt.broadcast_to(pt.add(*slotted), (*cube, local.count))
        return [pt.add(local.total(weights), *common), weights]

    def _total(self, names: Iterable[str]) -> TensorVariable:
        return pt.logsumexp(self._log_weights(names)[0])

    def _summed(self) -> Blueprint:
        original, summed = self._original, self._parts.keys()

        def kept(graphs: Mapping[str, TensorVariable]) -> dict[str, TensorVariable]:
            names = [name for name in graphs if name not in summed]
            return dict(zip(names, substituted([graphs[k] for k in names], self._new), strict=True))

        constraints, likelihoods = kept(original.constraints), kept(original.likelihoods)
        unmarked = kept(original.unmarked)
        priors = [name for name in [*original.free, *original.constraints] if name in summed]
        total, prior = pt.logsumexp(self._weights[0]), pt.constant(0.0)
        if len(priors) > len(original.discrete):
            prior = self._total(priors)
            stand_ins = [pm.logp(rv, rv).sum() for name, rv in self._free.items() if name in summed]
            constraints["prior " + SUMMED] = _unless_floored(prior, prior - sum(stand_ins))
        if len(summed) > len(priors):
            role = unmarked if summed & original.unmarked.keys() else likelihoods
            role["data " + SUMMED] = _unless_floored(total, total - prior)
        observed = {k: rv for k, rv in original.observed.items() if k not in summed}
        return replace(
            original,
            free=self._free,
            transforms=self._transforms,
            observed={name: with_parents(rv, self._new) for name, rv in observed.items()},
            observations={name: original.observations[name] for name in observed},
            likelihoods=likelihoods,
            constraints=constraints,
            unmarked=unmarked,
            deterministics={},
            initvals={k: value for k, value in original.initvals.items() if k in self._free},
        )


def _sites(tabulation: Tabulation, key: TensorVariable) -> set[int]:
    return {site for scope in tabulation.dependence.compact(key).flat for site in scope}


def _reach(blueprint: Blueprint) -> dict[str, int]:
    """How many states to list for each unbounded count: well past any count in the data."""
    names = [name for name in blueprint.discrete if bounds(name, blueprint.free[name])[1] is None]
    counts = [data for data in blueprint.observations.values() if names and "int" in data.dtype]
    seen = [abs(each).max(initial=0) for each in Program(blueprint.shared).run(counts, {})[0]]
    least = {name: 128 if blueprint.free[name].ndim or names[1:] else 2048 for name in names}
    return {name: int(max(least[name], 4 * max(seen, default=0))) for name in names}


def _by_slot(
    logs: TensorVariable, slots: np.ndarray, shape: tuple[int, int, int]
) -> TensorVariable:
    """Add up the elements, along the last axis, that belong to each slot."""
    count = shape[-1]
    if np.array_equal(slots, np.arange(count).repeat(slots.size // count)):
        return logs.reshape((*shape, slots.size // count)).sum(axis=3)
    return pt.inc_subtensor(pt.zeros(shape)[:, :, slots], logs)


def _unless_floored(total: TensorVariable, value: TensorVariable) -> TensorVariable:
    return pt.switch(total > FLOOR / 2, value, -np.inf)
