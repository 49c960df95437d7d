"""Quadrature for a model with one or two continuous unknowns, and perhaps a few discrete ones."""

import math
from collections.abc import Callable

import numpy as np
import pytensor.tensor as pt

from bayeslogic.compiled.blueprint import Blueprint
from bayeslogic.compiled.coordinates import one_turn
from bayeslogic.compiled.forward import Forward
from bayeslogic.compiled.terms import natural_terms
from bayeslogic.engines.lobatto import ORDER
from bayeslogic.engines.quadrature import Integral, Unresolved, quadrature
from bayeslogic.errors import ConvergenceError, TooLargeError
from bayeslogic.inference.exact import CHAINS, DRAWS
from bayeslogic.inference.solution import Solution
from bayeslogic.inference.tabulation import Tabulation
from bayeslogic.inference.validity import check_fixed_parameters
from bayeslogic.results.grid import Grid
from bayeslogic.spectrum.spectrum import spectra_of, streamed_spectra

ERROR = 1e-6
"""The accuracy of the log of the integral."""
_MOST_WORK = 2e9
"""Operations on single numbers: a few seconds."""
_MOST_POINTS = 3_000_000
_TRIAL = 300_000
_MOST_STORED = 30_000_000
_MOST_SHEETS = 512
_MOST_SPECTRUM_TERMS = 5e6
"""Events or bins, times points: as long as it takes to sample a spectrum."""
# By the number of continuous unknowns: what a plain posterior takes, and how many elements of
# Deterministics can be summarised in about a second.
_USUAL_POINTS = {1: 2_000, 2: 150_000}
_MOST_ELEMENTS = {1: 100, 2: 12}


def suits(blueprint: Blueprint, precision: float = 0.01) -> bool:
    """Whether quadrature is likely to be quicker than sampling to this error in ln Z."""
    continuous = [rv for name, rv in blueprint.free.items() if name not in blueprint.discrete]
    if len(continuous) not in _USUAL_POINTS or len(blueprint.discrete) > math.log2(_MOST_SHEETS):
        return False
    length = sum(len(each.data) for each in spectra_of(blueprint).values())
    allowed = _MOST_SPECTRUM_TERMS * max(1.0, min((0.005 / precision) ** 2, 100))
    if streamed_spectra(blueprint) or length * _USUAL_POINTS[len(continuous)] > allowed:
        return False
    try:
        problem = _Problem(blueprint)
    except TooLargeError:
        return False
    needed = 2 * problem.sheets * _USUAL_POINTS[problem.ndim]
    return needed <= problem.budget and problem.elements <= _MOST_ELEMENTS[problem.ndim]


def integrate(blueprint: Blueprint, seed: int) -> Solution:
    """The posterior and the integral of the joint density, or a refusal if either is in doubt."""
    problem, rng = _Problem(blueprint), np.random.default_rng(seed)
    terms = natural_terms(blueprint)
    problem.program.check_determined(
        terms | dict(blueprint.deterministics), problem.tabulation.dependence.roots
    )
    check_fixed_parameters(problem.tabulation, terms)
    found = _integral(problem)
    like = {k: np.empty((CHAINS, DRAWS, *v.shape[1:]), v.dtype) for k, v in problem.like.items()}
    belief = Grid.drawn(found.mesh, found.means, found.sds, like, rng)
    return Solution(belief, "quadrature", found.log_total, ERROR)


def _integral(problem: "_Problem") -> Integral:
    """Short tries first, which may show a thin ridge that the coordinates can follow."""
    axes = _Axes(problem)
    first = problem.sheets * math.prod((len(each) - 1) * ORDER for each in axes.edges)
    for _ in range(3 if problem.ndim == 2 and problem.budget > 2 * (first + _TRIAL) else 0):
        try:
            return quadrature(axes.integrand, axes.edges, problem.sheets, first + _TRIAL)
        except Unresolved as failure:
            if not axes.follow_ridge(failure.tops):
                break
    if first > problem.budget:
        raise TooLargeError("The model is too costly for quadrature. Use method='auto'.")
    return quadrature(axes.integrand, axes.edges, problem.sheets, problem.budget)


class _Problem:
    """The joint density in unconstrained coordinates, in each state of the discrete unknowns."""

    def __init__(self, blueprint: Blueprint) -> None:
        self.blueprint, self.tabulation = blueprint, Tabulation(blueprint)
        self.program = self.tabulation.program
        self.transforms = {name: one_turn(each) for name, each in blueprint.transforms.items()}
        self.shapes = {k: self._shape(k) for k in blueprint.free if k not in blueprint.discrete}
        self.ndim = sum(map(math.prod, self.shapes.values()))
        self.sheets = math.prod(self.tabulation.sites.sizes)
        if self.ndim not in _USUAL_POINTS or self.sheets > _MOST_SHEETS:
            raise TooLargeError(
                f"Quadrature takes one or two continuous unknowns and at most {_MOST_SHEETS} "
                f"discrete states, but the model has {self.ndim} and {min(self.sheets, 10**9):,}"
                f"{' or more' * (self.sheets > 10**9)}. Use method='auto'."
            )
        self._inputs = {
            name: pt.tensor(shape=self.shapes[name]) if name in self.shapes else rv.type()
            for name, rv in blueprint.free.items()
        }
        named = {**blueprint.free, **blueprint.deterministics}
        terms = blueprint.log_terms(self._inputs, self.transforms).values()
        values = blueprint.given(list(named.values()), self._inputs, self.transforms)
        self._outputs = [pt.add(*(term.sum() for term in terms), 0.0), *values]
        sites = range(len(self.tabulation.sites.sizes))
        digits = np.indices(self.tabulation.sites.sizes).reshape(len(sites), self.sheets)
        self._discrete = self.tabulation.discrete_values(dict(zip(sites, digits, strict=True)))
        origin = self._given(np.zeros((2, self.ndim)), np.zeros(2, int))
        self.like = dict(zip(named, self.program.rows(values, origin)[0], strict=True))
        self.elements = sum(value[0].size for value in self.like.values())
        work = self.program.work(self._outputs, origin)
        self.budget = int(min(_MOST_POINTS, _MOST_WORK / work, _MOST_STORED / self.elements))

    def _shape(self, name: str) -> tuple[int, ...]:
        rv, transform = self.blueprint.free[name], self.transforms[name]
        graph = rv if transform is None else transform.forward(rv, *rv.owner.inputs)
        return self.program.run([graph], self.tabulation.dependence.roots)[0][0].shape[1:]

    def _given(self, points: np.ndarray, sheets: np.ndarray) -> dict:
        columns = np.split(points, np.cumsum([math.prod(s) for s in self.shapes.values()]), axis=1)
        values = {
            k: c.reshape(-1, *s) for (k, s), c in zip(self.shapes.items(), columns, strict=False)
        }
        values |= {
            k: self._discrete[self.blueprint.free[k]][sheets] for k in self.blueprint.discrete
        }
        return {self._inputs[name]: value for name, value in values.items()}

    def __call__(self, points: np.ndarray, sheets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log density and the elements of all variables, unknowns first."""
        (logs, *values), is_invalid = self.program.rows(self._outputs, self._given(points, sheets))
        elements = np.column_stack([value.reshape(len(logs), -1) for value in values])
        return np.where(is_invalid | np.isnan(logs), -np.inf, logs), elements.astype(float)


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
        points = draws[:, is_continuous]
        low, middle, high = np.quantile(points, [0.16, 0.5, 0.84], axis=0)
        self._scale = np.where(high > low, (high - low) / 2, 1.0)
        # Round zero, floating point has digits for a posterior of any smallness.
        self._centre = np.where(abs(middle) < self._scale / 2, 0, middle)
        self._ridge: Callable[[np.ndarray], np.ndarray] = np.zeros_like
        self.edges = [
            self._edges(axis, 1e13 if is_proper else 1e40) for axis in range(problem.ndim)
        ]

    def integrand(self, w: np.ndarray, sheets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        logs, values = self._problem(self._points(w), sheets)
        if (logs == np.inf).any():
            raise ConvergenceError(
                "The density is infinite at some points, so quadrature cannot integrate it. Keep "
                "scale parameters away from zero, and truncations out of far tails."
            )
        return logs + np.log(self._scale * np.cosh(w)).sum(axis=1), values

    def follow_ridge(self, tops: np.ndarray) -> bool:
        """Measure the second coordinate from a curve through the high points, if that helps."""
        tops = tops[np.argsort(-tops[:, 0])]
        count = max(np.sum(tops[:, 0] > tops[0, 0] - 25), 8)
        x, y = self._points(tops[:count, 1:]).T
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

    def _points(self, w: np.ndarray) -> np.ndarray:
        points = self._centre + self._scale * np.sinh(w)
        points[:, -1] += self._ridge(points[:, 0])
        return points

    def _edges(self, axis: int, reach: float) -> np.ndarray:
        """The first mesh: as fine over the bulk of the prior as a tenth of the budget allows."""
        problem = self._problem
        low, high = (self._end(axis, sign, reach) for sign in (-1, 1))
        affordable = (problem.budget / 10 / problem.sheets) ** (1 / problem.ndim) / ORDER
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
