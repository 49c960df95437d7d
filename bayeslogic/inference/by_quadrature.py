"""Quadrature for a model with one or two continuous unknowns, and perhaps a few discrete ones."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pytensor.tensor as pt

from bayeslogic.backend.stability import stabilised
from bayeslogic.beliefs.grid import Grid
from bayeslogic.errors import ConvergenceError, FunctionError, TooLargeError
from bayeslogic.inference import fidelity
from bayeslogic.inference.exact import CHAINS, DRAWS
from bayeslogic.inference.solution import Solution
from bayeslogic.inference.tabulation import Tabulation
from bayeslogic.inference.validity import check_fixed_parameters
from bayeslogic.model.atoms import shown
from bayeslogic.model.blueprint import Blueprint
from bayeslogic.model.coordinates import log_jacobians, one_turn, unconstrained
from bayeslogic.model.forward import Forward
from bayeslogic.model.laws import has_normalised_law
from bayeslogic.model.reference import Reference, added, with_faults
from bayeslogic.quadrature.adaptive import Improper, MeshIntegral, Unresolved, quadrature
from bayeslogic.quadrature.lobatto import ORDER
from bayeslogic.sampling.weights import resample
from bayeslogic.spectrum.spectrum import spectra_of, streamed_spectra

_MOST_WORK = 2e9
"""Operations on single numbers: a few seconds."""
_MOST_POINTS = 3_000_000
_TRIAL = 300_000
_MOST_STORED = 30_000_000
_MOST_STATES = 512
_DRAWN_CELLS = 256
_MOST_SPECTRUM_TERMS = 5e6
"""Events or bins, times points: as long as it takes to sample a spectrum."""
# By the number of continuous unknowns: what a plain posterior takes, and how many elements of
# Deterministics can be summarised in about a second.
_USUAL_POINTS = {1: 2_000, 2: 150_000}
_MOST_ELEMENTS = {1: 100, 2: 12}


def attempt(blueprint: Blueprint, seed: int, precision: float = 0.01) -> Solution | None:
    """``integrate``, if that is likely to be quicker than sampling, and then succeeds."""
    continuous = [rv for name, rv in blueprint.free.items() if name not in blueprint.discrete]
    if len(continuous) not in _USUAL_POINTS or len(blueprint.discrete) > math.log2(_MOST_STATES):
        return None
    length = sum(len(each.data) for each in spectra_of(blueprint).values())
    allowed = _MOST_SPECTRUM_TERMS * max(1.0, min((0.005 / precision) ** 2, 100))
    if streamed_spectra(blueprint) or length * _USUAL_POINTS[len(continuous)] > allowed:
        return None
    try:
        problem = _Problem(blueprint)
        needed = 2 * problem.n_states * _USUAL_POINTS[problem.ndim]
        if needed <= problem.budget and problem.elements <= _MOST_ELEMENTS[problem.ndim]:
            return _solved(problem, seed, precision)
    except Improper:
        # Under proper priors the tail is merely longer than floats hold, and samplers reach it.
        if not all(has_normalised_law(blueprint, name) for name in blueprint.free):
            raise
    # A user's function may fail far out, where only quadrature goes.
    except (ConvergenceError, TooLargeError, fidelity.Disagreement, FunctionError):
        pass
    return None


def integrate(blueprint: Blueprint, seed: int, precision: float = 0.01) -> Solution:
    """The posterior and the integral of the joint density, or a refusal if either is in doubt."""
    return _solved(_Problem(blueprint), seed, precision)


def _solved(problem: "_Problem", seed: int, precision: float) -> Solution:
    blueprint, reference = problem.blueprint, Reference(problem.blueprint)
    problem.program.check_determined(
        {**reference.terms, **blueprint.deterministics}.items(), problem.tabulation.dependence.roots
    )
    check_fixed_parameters(problem.tabulation, reference.terms)
    axes = _Axes(problem)
    found = _integral(problem, axes, precision)
    _check(problem, reference, axes, found)
    if found.error > precision:
        raise ConvergenceError(f"Quadrature cannot bring its error below {found.error:.2g}.")
    like = {
        name: np.empty((CHAINS, DRAWS, *value.shape[1:]), value.dtype)
        for name, value in shown(problem.like).items()
    }
    is_shown = np.array([name in like for name, v in problem.like.items() for _ in v[0].flat])
    mesh = replace(found.mesh, values=found.mesh.values[:, is_shown])
    rng = np.random.default_rng(seed)
    belief = Grid.drawn(mesh, found.means[is_shown], found.sds[is_shown], like, rng)
    return Solution(belief, "quadrature", found.log_total, found.error)


def _integral(problem: "_Problem", axes: "_Axes", precision: float) -> MeshIntegral:
    """Short tries first, which may show a thin ridge that the coordinates can follow."""
    first = problem.n_states * math.prod((len(each) - 1) * ORDER for each in axes.edges)
    for _ in range(3 if problem.ndim == 2 and problem.budget > 2 * (first + _TRIAL) else 0):
        try:
            return quadrature(
                axes.integrand, axes.edges, problem.n_states, first + _TRIAL, precision
            )
        except Unresolved as failure:
            if not axes.follow_ridge(failure.tops):
                break
    if first > problem.budget:
        raise TooLargeError("The model is too costly for quadrature. Use method='auto'.")
    return quadrature(axes.integrand, axes.edges, problem.n_states, problem.budget, precision)


def _check(problem: "_Problem", reference: Reference, axes: "_Axes", found: MeshIntegral) -> None:
    rng, listed = np.random.default_rng(0), np.arange(problem.n_states)
    with np.errstate(divide="ignore"):
        cells = resample(np.log(found.shares), _DRAWN_CELLS, rng)
    tops = axes.points(found.tops)

    if problem.has_borders:
        # A state in which the density is always undefined has no cells to start from.
        some = tops[cells[:: _DRAWN_CELLS // 4]]
        every = some.repeat(len(listed), axis=0), np.tile(listed, len(some))
        if (is_void := ~np.isfinite(logs := problem(*every)[0])).any():
            values = problem.unknowns(*(each[is_void] for each in every))[0]
            fidelity.check_defined(reference, values, bool(np.isnan(logs).any()))
        own = found.mesh.state[cells]
        fidelity.check_borders(
            reference,
            tops[cells],
            lambda at, rows: problem(at, own[rows])[0],
            lambda at, rows: problem.unknowns(at, own[rows])[0],
        )
    typical = cells[fidelity.probes(tops[cells], found.shares[cells])]
    # The mesh also reaches far into the tails, where an overflow would show.
    cells = np.concatenate([typical, tops.argmin(axis=0), tops.argmax(axis=0)])
    prior = axes.prior_draws[: fidelity.PRIOR_PROBES]
    points = np.vstack([tops[cells], prior])
    states = np.append(found.mesh.state[cells], rng.choice(listed, len(prior)))
    values, log_jacobian = problem.unknowns(points, states)
    ours = problem(points, states)[0] - log_jacobian
    fidelity.check_agreement(reference, values, ours, "quadrature")


class _Problem:
    """The joint density in unconstrained coordinates, in each state of the discrete unknowns."""

    def __init__(self, blueprint: Blueprint) -> None:
        self.blueprint, self.tabulation = blueprint, Tabulation(blueprint)
        self.program = self.tabulation.program
        self.transforms = {name: one_turn(each) for name, each in blueprint.transforms.items()}
        self.shapes = {k: self._shape(k) for k in blueprint.free if k not in blueprint.discrete}
        self.ndim = sum(map(math.prod, self.shapes.values()))
        self.n_states = math.prod(self.tabulation.scalars.sizes)
        if self.ndim not in _USUAL_POINTS or self.n_states > _MOST_STATES:
            raise TooLargeError(
                f"Quadrature takes one or two continuous unknowns and at most {_MOST_STATES} "
                f"discrete states, but the model has {self.ndim} and {min(self.n_states, 10**9):,}"
                f"{' or more' * (self.n_states > 10**9)}. Use method='auto'."
            )
        self._inputs = {
            name: pt.tensor(shape=self.shapes[name]) if name in self.shapes else rv.type()
            for name, rv in blueprint.free.items()
        }
        named = {**blueprint.free, **blueprint.deterministics}
        terms = blueprint.log_terms(self._inputs, self.transforms).values()
        values = blueprint.given(list(named.values()), self._inputs, self.transforms)
        self._terms = len(terms)
        self._outputs = stabilised([*terms, *values])
        values = self._outputs[self._terms :]
        jacobian = pt.add(0.0, *log_jacobians(blueprint, self._inputs, self.transforms))
        self._unknowns = [jacobian, *values[: len(blueprint.free)]]
        self.has_borders = False
        """Whether the density has been found to be zero or NaN anywhere."""
        scalars = range(len(self.tabulation.scalars.sizes))
        digits = np.indices(self.tabulation.scalars.sizes).reshape(len(scalars), self.n_states)
        self._discrete = self.tabulation.discrete_values(dict(zip(scalars, digits, strict=True)))
        origin = self._given(np.zeros((2, self.ndim)), np.zeros(2, int))
        self.like = dict(zip(named, self.program.rows(values, origin)[0], strict=True))
        self.elements = sum(value[0].size for value in self.like.values())
        work = self.program.work(self._outputs, origin)
        self.budget = int(min(_MOST_POINTS, _MOST_WORK / work, _MOST_STORED / self.elements))

    def _shape(self, name: str) -> tuple[int, ...]:
        graph = unconstrained(self.blueprint.free[name], self.transforms[name])
        return self.program.run([graph], self.tabulation.dependence.roots)[0][0].shape[1:]

    def _given(self, points: np.ndarray, states: np.ndarray) -> dict:
        columns = np.split(points, np.cumsum([math.prod(s) for s in self.shapes.values()]), axis=1)
        values = {
            k: c.reshape(-1, *s) for (k, s), c in zip(self.shapes.items(), columns, strict=False)
        }
        values |= {
            k: self._discrete[self.blueprint.free[k]][states] for k in self.blueprint.discrete
        }
        return {self._inputs[name]: value for name, value in values.items()}

    def __call__(self, points: np.ndarray, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log density and the elements of all variables, unknowns first."""
        results, faults = self.program.rows(self._outputs, self._given(points, states))
        flat = [each.reshape(len(points), -1) for each in results]
        logs = with_faults(added(np.hstack(flat[: self._terms])), faults)
        self.has_borders |= not np.isfinite(logs).all()
        return logs, np.hstack(flat[self._terms :], dtype=float)

    def unknowns(self, points: np.ndarray, states: np.ndarray) -> tuple[dict, np.ndarray]:
        """The value of each unknown, and the log Jacobian that the density includes."""
        jacobian, *values = self.program.rows(self._unknowns, self._given(points, states))[0]
        return dict(zip(self.blueprint.free, values, strict=True)), jacobian


class _Axes:
    """Coordinates ``centre + scale * sinh(w)``: even over the prior, logarithmic far outside it."""

    def __init__(self, problem: _Problem) -> None:
        self._problem, blueprint = problem, problem.blueprint
        forward = Forward(blueprint, problem.transforms, list(blueprint.shared))
        # A fixed stream, so that the answer does not depend on the seed.
        draws, is_proper = forward.draw(
            400, list(blueprint.shared.values()), np.random.default_rng(0), {}
        )
        shapes = {name: problem.like[name].shape[1:] for name in blueprint.free} | problem.shapes
        is_continuous = [k in problem.shapes for k, s in shapes.items() for _ in np.ndindex(s)]
        self.prior_draws = points = draws[:, is_continuous]
        low, middle, high = np.quantile(points, [0.16, 0.5, 0.84], axis=0)
        self._scale = np.where(high > low, (high - low) / 2, 1.0)
        # Centre on zero if possible: there floats resolve a posterior however narrow it is.
        self._centre = np.where(abs(middle) < self._scale / 2, 0, middle)
        self._ridge: Callable[[np.ndarray], np.ndarray] = np.zeros_like
        self._even_edges = [
            self._edges(axis, 1e13 if is_proper else 1e40) for axis in range(problem.ndim)
        ]
        self._starts = points[:0]
        if blueprint.initvals:
            numbers, rng = list(blueprint.shared.values()), np.random.default_rng(0)
            self._starts = forward.draw(1, numbers, rng, blueprint.initvals)[0][:, is_continuous]

    @property
    def edges(self) -> list[np.ndarray]:
        """Of the first mesh. An initval is a corner, and so a node: a needle there is seen."""
        offsets = self._starts - self._centre
        offsets[:, -1] -= self._ridge(self._starts[:, 0])
        places = np.arcsinh(offsets / self._scale).T
        pairs = zip(self._even_edges, places, strict=True)
        return [np.union1d(edges, own.clip(edges[0], edges[-1])) for edges, own in pairs]

    def integrand(self, w: np.ndarray, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        logs, values = self._problem(self.points(w), states)
        if (logs == np.inf).any():
            raise ConvergenceError(
                "The density is infinite at some points, so quadrature cannot integrate it. Keep "
                "scales away from zero and truncations out of far tails, or use method='auto'."
            )
        # Whether NaN borders on the posterior is checked once the posterior is known.
        return np.fmax(logs, -np.inf) + np.log(self._scale * np.cosh(w)).sum(axis=1), values

    def follow_ridge(self, tops: np.ndarray) -> bool:
        """Measure the second coordinate from a curve through the high points, if that helps."""
        tops = tops[np.argsort(-tops[:, 0])]
        count = max(np.sum(tops[:, 0] > tops[0, 0] - 25), 8)
        x, y = self.points(tops[:count, 1:]).T
        if not np.ptp(x):
            return False

        def basis(at: np.ndarray) -> np.ndarray:
            z = (at - x.mean()) / np.ptp(x)
            bounded = z / np.hypot(1, np.hypot(1, z**2) - 1) ** 0.5
            return np.column_stack(
                [np.ones_like(z), z, *(bounded**k for k in range(2, min(count // 4, 6)))]
            )

        weights = np.linalg.lstsq(basis(x), y - self._centre[1])[0]
        if np.std(y - basis(x) @ weights) > np.std(y - self._ridge(x)) / 10:
            return False
        self._ridge = lambda at: basis(at) @ weights
        return True

    def points(self, w: np.ndarray) -> np.ndarray:
        """The unconstrained values of the continuous unknowns."""
        points = self._centre + self._scale * np.sinh(w)
        points[:, -1] += self._ridge(points[:, 0])
        return points

    def _edges(self, axis: int, reach: float) -> np.ndarray:
        """The first mesh: as fine over the bulk of the prior as a tenth of the budget allows."""
        problem = self._problem
        low, high = (self._end(axis, sign, reach) for sign in (-1, 1))
        affordable = (problem.budget / 10 / problem.n_states) ** (1 / problem.ndim) / ORDER
        count = int(np.clip(affordable, 4, 512 if problem.ndim == 1 else 12))
        outer = np.array([3, *range(6, 100, 6)])
        edges = np.concatenate([-outer[::-1], 1.8 / count * np.arange(-count, count + 1, 2), outer])
        return np.array([low, *edges[(edges > low + 0.1) & (edges < high - 0.1)], high])

    def _end(self, axis: int, sign: int, reach: float) -> float:
        """As far as the unknowns neither overflow nor come to rest on a bound."""
        centre, scale = self._centre[axis], self._scale[axis]
        ladder = sign * 36 * 2.0 ** np.arange(500)
        points = np.tile(self._centre, (len(ladder), 1))
        points[:, axis] = ladder
        free = sum(self._problem.like[name][0].size for name in self._problem.blueprint.free)
        values = self._problem(points, np.zeros(len(ladder), int))[1][:, :free]
        values = np.where(abs(values) < 1e-150, 0, values)
        is_moving = (values[1:] != values[:-1]).any(axis=1)
        usable = np.flatnonzero(is_moving & (abs(values[:-1]) < 1e150).all(axis=1))
        last = ladder[usable.max(initial=0)]
        return sign * float(np.arcsinh(np.clip(sign * (last - centre) / scale, 1.0, reach)))
