"""Sum the discrete unknowns out of a model that has continuous ones too, and draw them again."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import IntervalTransform, Transform
from pytensor.tensor import TensorVariable

from bayeslogic.backend.program import Key
from bayeslogic.discrete.elimination import check_cells
from bayeslogic.errors import TooLargeError
from bayeslogic.inference import fidelity
from bayeslogic.inference.summation import FLOOR, UNDEFINED, arrange, pick
from bayeslogic.inference.tabulation import Tabulation
from bayeslogic.inference.validity import check_fixed_parameters, conditions
from bayeslogic.model import indexing
from bayeslogic.model.blueprint import Blueprint
from bayeslogic.model.coordinates import interval_ends
from bayeslogic.model.laws import inputs_of
from bayeslogic.model.marginal import blend, substituted, with_parents
from bayeslogic.model.reference import Reference, Values
from bayeslogic.model.terms import stable_terms
from bayeslogic.model.values import with_deterministics

SUMMED = "(summed over the discrete unknowns)"
"""The name of the terms that take their place."""
_MOST_COMPONENTS = 8
_CHUNK, _PROBES = 2**21, 64


class Marginal:
    """A mixed model with its discrete unknowns summed out.

    The terms of ``blueprint`` add up to exactly the marginal density, and keep their roles: its
    priors and constraints add up to the marginal of the original priors and constraints.
    ``reach`` is how far each unbounded count is listed. A sum that is too long is a TooLargeError.
    """

    def __init__(self, original: Blueprint, reach: Mapping[str, int]) -> None:
        self.original, self.reach = original, reach
        self._tabulation = tabulation = Tabulation(original, reach)
        terms = stable_terms(original)
        tabulation.program.check_determined(terms.items(), tabulation.dependence.roots)
        check_fixed_parameters(Tabulation(original, reach), terms)
        self._parts = {name: self._split(t) for name, t in terms.items() if self._varies(t)}
        parts = [part for each in self._parts.values() for part in each]
        scopes = {scope for part in parts for scope in tabulation.dependence.compact(part).flat}
        self._plan = arrange(tabulation.scalars, scopes)
        size = max(tabulation.dependence.value(part).size for part in parts)
        check_cells(self._plan.count * self._plan.local.rows * size, "the discrete states")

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
        return with_deterministics(self.original, {**values, **self.states(values, rng)})

    def states(self, values: Values, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """An exact draw of the discrete unknowns for each of some values of the continuous."""
        chunks = []
        for totals, local, _ in self._weights_at(values):
            shared = pick(totals, rng)
            chunks.append((shared, self._plan.local.draw(local[range(len(shared)), shared], rng)))
        return self._named(*(np.concatenate(each) for each in zip(*chunks, strict=True)))

    def log_totals(self, values: Values) -> tuple[np.ndarray, np.ndarray]:
        """The log sums over the listed states: of all terms, and of the discrete priors alone."""
        graphs = [pt.logsumexp(self._weights[0]), self._total(self.original.discrete)]
        total, listed = self._tabulation.program.rows(graphs, self._given(values))[0]
        return total, listed

    def check_defined(self, values: Values) -> None:
        """Refuse a possible state whose weight is NaN, or is zero for a NaN parameter."""
        n, rng = len(next(iter(values.values()))), np.random.default_rng(0)
        some = {name: each[:: 1 + n // 256] for name, each in values.items()}
        first = 0
        for totals, local, _ in self._weights_at(some):
            shared_logs = totals[..., None, None]
            is_nan = (_is_undefined(shared_logs) | _is_undefined(local)) & (shared_logs > FLOOR / 2)
            is_zero = np.minimum(shared_logs, local) <= FLOOR / 2
            if is_nan.any() or (is_zero.any() and not first):
                suspects = np.flatnonzero(is_nan if is_nan.any() else is_zero)
                chosen = rng.choice(suspects, min(len(suspects), _PROBES), replace=False)
                draw, shared, row, block = np.unravel_index(chosen, local.shape)
                rows = self._plan.local.draw(local[draw, shared], rng)
                is_own = local[draw, shared, row, block] < UNDEFINED / 2
                rows[is_own, block[is_own]] = row[is_own]
                point = {name: each[first + draw] for name, each in some.items()}
                point |= self._named(shared, rows)
                fidelity.check_defined(Reference(self.original), point, bool(is_nan.any()))
            first += len(totals)

    def check_weights(self, values: Values) -> None:
        """Compare with PyMC's density: at the posterior's states, and at others drawn evenly."""
        n, rng = len(next(iter(values.values()))), np.random.default_rng(0)
        few = np.tile(np.linspace(0, n - 1, fidelity.TYPICAL_PROBES).astype(int), 2)
        values = {name: each[few] for name, each in values.items()}
        totals, local, common = map(np.concatenate, zip(*self._weights_at(values), strict=True))
        draws = np.arange(len(totals))
        is_even = draws >= len(draws) // 2
        shared = pick(np.where(is_even[:, None] & (totals > FLOOR / 2), 0, totals), rng)
        local = local[draws, shared]
        even = np.where(is_even[:, None, None] & (local > FLOOR / 2), 0, local)
        rows = self._plan.local.draw(even, rng)
        ours = common[draws, shared] + np.take_along_axis(local, rows[:, None], 1).sum(axis=(1, 2))
        point = {**values, **self._named(shared, rows)}
        ours = np.where(ours > UNDEFINED / 2, ours, -np.inf)
        reference = Reference(self.original).of(self._parts)
        fidelity.check_agreement(reference, point, ours, "the sum over states")

    def _given(self, values: Values) -> dict[Key, np.ndarray]:
        return {rv: values[name] for name, rv in self._free.items()}

    def _weights_at(self, values: Values) -> Iterator[list[np.ndarray]]:
        plan, n = self._plan, len(next(iter(values.values())))
        size = max(_CHUNK // (plan.count * plan.local.rows * plan.local.count), 1)
        for start in range(0, n, size):
            given = self._given({name: each[start : start + size] for name, each in values.items()})
            yield self._tabulation.program.rows(self._weights, given)[0]

    def _named(self, shared: np.ndarray, rows: np.ndarray) -> dict[str, np.ndarray]:
        """The discrete unknowns' values, from a shared state and a row for each block."""
        plan, free = self._plan, self.original.free
        states = {scalar: state[shared] for scalar, state in plan.shared.items()}
        states |= {s: at[rows[:, plan.local.blocks[s]]] for s, at in plan.local.states.items()}
        values = self._tabulation.discrete_values(states)
        return {name: values[free[name]] for name in self.original.discrete}

    def _varies(self, term: TensorVariable) -> bool:
        """With the discrete unknowns, if only in whether its parameters are valid."""
        checks = (holds for holds, _ in conditions(self._tabulation, term))
        return self._tabulation.varies(term) or any(map(self._tabulation.varies, checks))

    def _split(self, term: TensorVariable) -> list[TensorVariable]:
        """A term's parts; and the checks of its parameters and indices, as parts of their own."""
        tabulation = self._tabulation
        roots = list(tabulation.dependence.roots)
        [term], inside = indexing.guarded([term], roots, tabulation.varies)
        checks = [pt.switch(holds, 0.0, -np.inf) for holds, _ in conditions(tabulation, term)]
        checks += [pt.switch(holds, 0.0, np.nan) for holds in inside]
        return [part for each in [term, *checks] for part in tabulation.dependence.addends(each)]

    def _stand_in(self, name: str, rv: TensorVariable) -> tuple[TensorVariable, Transform | None]:
        """A proper prior free of discrete unknowns; the sum then corrects it to the true one."""
        transform, tabulation = self.original.transforms[name], self._tabulation
        if name not in self._parts:
            return with_parents(rv, self._new), transform
        steps = getattr(transform, "transform_list", [transform])
        if any(isinstance(step, IntervalTransform) for step in steps):
            transform, hull = self._widest_interval(name, rv, transform)
            if hull is not None:
                return hull, transform
        sizes = tabulation.scalars.sizes
        parents = {
            s
            for each in inputs_of(rv)
            if tabulation.varies(each)
            for s in _scalars(tabulation, each)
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
        ends = interval_ends(rv, transform)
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
        """For each shared state, the log of the sum of some terms; then its two sources.

        Those are the local log weights, and the terms that depend on no discrete unknown.
        """
        plan, local, dependence = (self._plan, self._plan.local, self._tabulation.dependence)
        states = {s: np.repeat(state, local.rows) for s, state in plan.shared.items()}
        states |= {s: np.tile(state, plan.count) for s, state in local.states.items()}
        batches = {
            rv: pt.constant(value) for rv, value in self._tabulation.discrete_values(states).items()
        }
        parts = [part for name in names for part in self._parts[name]]
        cube = (plan.count, local.rows)
        common, by_blocks = (
            [pt.zeros(plan.count)],
            [pt.as_tensor(np.where(local.is_used, 0.0, FLOOR))[None]],
        )
        for part, graph in zip(
            parts, substituted(parts, self._new | batches, checks=False), strict=True
        ):
            logs = pt.switch(graph > UNDEFINED / 2, graph, pt.switch(graph < 0, FLOOR, UNDEFINED))
            if not dependence.varies(part) or graph.ndim == part.ndim:
                common.append(logs.sum())
                continue
            scopes = dependence.scopes(part).ravel().tolist()
            # What depends on no local scalar may go into any block.
            blocks = np.array(
                [
                    min((local.blocks[s] for s in scope if s in local.blocks), default=0)
                    for scope in scopes
                ],
                int,
            )
            by_blocks.append(
                _by_block(logs.reshape((*cube, len(scopes))), blocks, (*cube, local.count))
            )
        weights = pt.broadcast_to(pt.add(*by_blocks), (*cube, local.count))
        return [pt.add(local.total(weights), *common), weights, pt.add(*common)]

    def _total(self, names: Iterable[str]) -> TensorVariable:
        return pt.logsumexp(self._log_weights(names)[0])

    def _summed(self) -> Blueprint:
        original, summed = self.original, self._parts.keys()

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


def _scalars(tabulation: Tabulation, key: TensorVariable) -> set[int]:
    return {scalar for scope in tabulation.dependence.compact(key).flat for scalar in scope}


def _by_block(
    logs: TensorVariable, blocks: np.ndarray, shape: tuple[int, int, int]
) -> TensorVariable:
    """Add up the elements, along the last axis, that belong to each block."""
    count = shape[-1]
    if np.array_equal(blocks, np.arange(count).repeat(blocks.size // count)):
        return logs.reshape((*shape, blocks.size // count)).sum(axis=3)
    return pt.inc_subtensor(pt.zeros(shape)[:, :, blocks], logs)


def _unless_floored(total: TensorVariable, value: TensorVariable) -> TensorVariable:
    return pt.switch(total > UNDEFINED / 2, value, pt.switch(total > FLOOR / 2, np.nan, -np.inf))


def _is_undefined(logs: np.ndarray) -> np.ndarray:
    return (logs < UNDEFINED / 2) & (logs > FLOOR / 2)
