"""From graphs of discrete unknowns to tables over their states."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from bayeslogic.backend import rules
from bayeslogic.backend.program import Instruction, Key, Program
from bayeslogic.compat.pymc_internals import Limit
from bayeslogic.discrete.elimination import MAX_CELLS, Factor, check_cells
from bayeslogic.discrete.scalars import Scalars
from bayeslogic.errors import TooLargeError
from bayeslogic.model.blueprint import Blueprint
from bayeslogic.model.dependence import Dependence, Scope, colouring, grouped
from bayeslogic.model.terms import bounds, placeholders
from bayeslogic.spectrum.spectrum import require_events

_WIDE = 2**18
"""A value that depends on more joint states than this is broken into partial results."""
_PARTIAL = 2**10
_CHUNK = 2**21


class Violation(NamedTuple):
    """The states in which a term of the model breaks a rule."""

    term: str
    rule: str
    where: Factor


class Tabulation:
    """The scalars of a blueprint's discrete unknowns, and tables of any graph over them.

    ``reach`` is how far from zero the states of each unbounded variable go; without it such a
    variable is refused. Continuous unknowns count as constants.
    """

    def __init__(self, blueprint: Blueprint, reach: Mapping[str, int] | None = None) -> None:
        require_events(blueprint, "quadrature or discrete unknowns")
        self.blueprint = blueprint
        self.program = Program(blueprint.shared, may_loop=False)
        self.dependence = Dependence(self.program)
        self.scalars = Scalars()
        self.values: dict[int, np.ndarray] = {}
        """What each state of a scalar stands for."""
        self.violations: list[Violation] = []
        for key, value in placeholders(blueprint, self.program).items():
            self.dependence.add_root(key, value[0])
        self._continuous = {rv for rv in blueprint.free.values() if rv.dtype.startswith("float")}
        for name in blueprint.discrete:
            self._add_unknown(name, blueprint.free[name], reach)

    def scalars_of(self, rv: Key) -> np.ndarray:
        """The scalar of each element of a discrete unknown."""
        return self.dependence.scalars[rv]

    def discrete_values(self, states: Mapping[int, np.ndarray]) -> dict[Key, np.ndarray]:
        """The discrete unknowns' values in a list of joint states."""
        rvs = [self.blueprint.free[name] for name in self.blueprint.discrete]
        return {rv: self._stacked(rv, states.__getitem__).astype(rv.dtype) for rv in rvs}

    def _stacked(self, root: Key, state_of: Callable[[int], np.ndarray]) -> np.ndarray:
        scalars = self.scalars_of(root)
        columns = np.array(
            [self.values[scalar][state_of(scalar)] for scalar in scalars.ravel().tolist()]
        )
        return columns.T.reshape(-1, *scalars.shape)

    def is_fixed(self, key: Key) -> bool:
        """Whether the discrete unknowns alone settle the value of ``key``."""
        moved = set(self._continuous)
        for step in self.program.plan([key], self.dependence.roots):
            moved.update(step.outputs if moved.intersection(step.read) else ())
        return key not in moved

    def varies(self, key: Key) -> bool:
        """Whether ``key`` depends on a discrete unknown other than through a continuous one."""
        self._follow(key)
        return self.dependence.varies(key)

    def factors(self, name: str, key: Key) -> list[Factor]:
        """Tables that add up to the sum of the elements of ``key``."""
        parts = self.dependence.addends(key)
        return [table for part in parts for _, table in self._tables(name, part, summed=True)]

    def elements(self, name: str, key: Key) -> list[Factor]:
        """One table for each element of ``key``."""
        self._follow(key)
        tables = {
            position: Factor(table.scope, table.values[..., i])
            for positions, table in self._tables(name, key, summed=False)
            for i, position in enumerate(positions)
        }
        return [tables[position] for position in range(len(tables))]

    def _add_unknown(self, name: str, rv: Key, reach: Mapping[str, int] | None) -> None:
        low, high = bounds(name, rv)
        if high is None and reach is None:
            raise TooLargeError(
                f"{name!r} has infinitely many states, which cannot be summed beside continuous "
                "unknowns. Give it a bounded prior, such as pm.Binomial or pm.DiscreteUniform."
            )
        far = (reach or {}).get(name, 0)
        first = -far if low is None else int(self._extremes(name, low).min())
        last = far if high is None else int(self._extremes(name, high).max())
        like = self.dependence.value(rv)[0]
        size = max(last - first, 0) + 1
        check_cells(size * like.size, f"the states of {name!r}")
        scalars = self.scalars.add(size, like.size)
        self.values.update(dict.fromkeys(scalars, np.arange(first, first + size)))
        self.dependence.add_root(rv, like + first, np.reshape(scalars, like.shape))

    def _extremes(self, name: str, bound: Limit) -> np.ndarray:
        if isinstance(bound, int):
            return np.array([bound])
        if not self.is_fixed(bound):
            raise TooLargeError(
                f"The range of {name!r} depends on a continuous unknown, so its states cannot be "
                "listed. Give it a fixed range, and cut that with a Constraint."
            )
        return np.concatenate([table.values.ravel() for table in self.elements(name, bound)])

    def _follow(self, key: Key) -> None:
        for step in self.dependence.pending([key]):
            self.dependence.follow(step)

    def _widest(self, key: Key) -> int:
        return max(map(self.scalars.states, set(self.dependence.compact(key).flat)), default=1)

    def _tables(self, name: str, key: Key, summed: bool) -> list[tuple[list[int], Factor]]:
        if self._widest(key) > _WIDE:
            self._break_up(name, key)
        return self._tabulate(name, key, summed)

    def _break_up(self, name: str, key: Key) -> None:
        """Give scalars to the intermediate values of ``key`` that have few distinct values."""
        for step in self.program.plan([key], self.dependence.roots):
            self.dependence.follow(step)
            if self._widest(step.outputs[0]) > _PARTIAL and step.rule is not None:
                with suppress(TooLargeError):
                    self._narrow(name, step)

    def _narrow(self, name: str, step: Instruction) -> None:
        if any(map(self.dependence.is_opaque, step.inputs)):
            return
        if function := rules.reducer(step.op):
            shape = self.dependence.value(step.inputs[0]).shape
            tables = self._each(name, step.inputs[0])
            axes = rules.reduced_axes(step.op, len(shape) - 1)
            order = np.moveaxis(np.arange(len(tables)).reshape(shape), axes, range(-len(axes), 0))
            dtype = self.dependence.value(step.outputs[0]).dtype
            tables = [Factor(table.scope, table.values.astype(dtype)) for table in tables]
            rows = order.reshape(-1, math.prod(shape[axis] for axis in axes))
            self._stand_in(
                step.outputs[0],
                [self.scalars.fold(function, [tables[i] for i in row]) for row in rows],
            )
            return
        for key in step.read:
            if any(len(scope) > 1 for scope in self.dependence.compact(key).flat):
                tables = self._each(name, key)
                if all(2 * np.unique(t.values).size <= t.values.size for t in tables):
                    self._stand_in(key, [self.scalars.define(table) for table in tables])
        self.dependence.follow(step)

    def _each(self, name: str, key: Key) -> list[Factor]:
        check_cells(self._widest(key) * MAX_CELLS // _WIDE, f"a part of {name!r}")
        return self.elements(name, key)

    def _stand_in(self, key: Key, tables: Sequence[Factor]) -> None:
        shape = self.dependence.value(key).shape[1:]
        self.values.update({table.scope[0]: table.values for table in tables})
        first = np.reshape([table.values[0] for table in tables], shape)
        self.dependence.add_root(key, first, np.reshape([t.scope[0] for t in tables], shape))

    def _tabulate(self, name: str, key: Key, summed: bool) -> list[tuple[list[int], Factor]]:
        plan = self.program.plan([key], self.dependence.roots)
        if self.scalars.definitions:
            # Scopes may be stale, since scalars have been defined for some partial results.
            for step in plan:
                self.dependence.follow(step)
        groups = grouped(self.dependence.scopes(key))
        checked = [self.dependence.compact(k) for step in plan for k in step.conditions]
        rows = _Rows(self.scalars, {*groups, *(scope for each in checked for scope in each.flat)})
        width = max([self.dependence.value(k).size for k in [key, *_made(plan)]] + [1])
        kept = len(groups) if summed else self.dependence.value(key).size
        check_cells(rows.count * max(kept, width // 32), f"the term {name!r}")
        order = [position for positions in groups.values() for position in positions]
        starts = np.cumsum([0, *map(len, groups.values())])
        chunks, faults = [], []
        for chunk, given in self._batches(plan, key, rows, max(_CHUNK // width, 1)):
            [value], found = self.program.run([key], given)
            value = np.broadcast_to(value.reshape(len(value), -1), (len(chunk), len(order)))[
                :, order
            ]
            with np.errstate(invalid="ignore"):
                chunks.append(
                    np.add.reduceat(1.0 * value, starts[:-1], 1) if summed and order else value
                )
            faults += [(chunk, fault) for fault in found]
        self._note(name, rows, faults)
        columns = np.concatenate(chunks)
        return [
            (positions, rows.table(scope, columns[:, i if summed else slice(*starts[i : i + 2])]))
            for i, (scope, positions) in enumerate(groups.items())
        ]

    def _batches(
        self, plan: list[Instruction], key: Key, rows: "_Rows", size: int
    ) -> Iterator[tuple[np.ndarray, dict[Key, np.ndarray]]]:
        roots = self.dependence.roots
        needed = {k: roots[k] for k in [key, *(k for s in plan for k in s.inputs)] if k in roots}
        for start in range(0, rows.count, size):
            chunk = np.arange(start, min(start + size, rows.count))
            given, digits = dict(needed), rows.digits(chunk)
            for root in needed.keys() & self.dependence.scalars.keys():
                given[root] = self._stacked(root, partial(rows.state, digits=digits))
            yield chunk, given

    def _note(self, name: str, rows: "_Rows", faults: list) -> None:
        broken: dict[tuple[str, Scope], np.ndarray] = {}
        for chunk, (key, where, rule) in faults:
            scopes = self.dependence.scopes(key)
            where = where.reshape(len(where), -1)
            where = np.broadcast_to(where, (len(chunk), where.shape[1]))
            for scope, positions in grouped(scopes).items():
                found = where[:, positions if where.shape[1] > 1 else [0]].any(axis=1)
                if found.any() and rows.covers(scope):
                    broken.setdefault((rule, scope), np.zeros(rows.count, bool))[chunk] |= found
        self.violations += [
            Violation(name, rule, rows.table(scope, found))
            for (rule, scope), found in broken.items()
        ]


def _made(plan: list[Instruction]) -> Iterator[Key]:
    return (step.outputs[-1] for step in plan)


class _Rows:
    """A list of joint states in which every one of some scopes takes all of its own."""

    def __init__(self, scalars: Scalars, scopes: set[Scope]) -> None:
        check_cells(max(map(scalars.states, scopes), default=1), "a term of many unknowns")
        self._scalars, self._colours = scalars, colouring(scopes)
        self._radix = [1] * (max(self._colours.values(), default=0) + 1)
        for scalar, colour in self._colours.items():
            self._radix[colour] = max(self._radix[colour], scalars.sizes[scalar])
        self.count = math.prod(self._radix)

    def covers(self, scope: Scope) -> bool:
        return len({self._colours.get(scalar) for scalar in scope} - {None}) == len(scope)

    def digits(self, rows: np.ndarray) -> tuple[np.ndarray, ...]:
        return np.unravel_index(rows, self._radix)

    def state(self, scalar: int, digits: tuple[np.ndarray, ...]) -> np.ndarray:
        return np.minimum(digits[self._colours.get(scalar, 0)], self._scalars.sizes[scalar] - 1)

    def table(self, scope: Scope, column: np.ndarray) -> Factor:
        """The table over ``scope`` of something that has been computed in every row."""
        scalars = tuple(sorted(scope))
        colours = [self._colours[scalar] for scalar in scalars]
        cube = np.moveaxis(
            column.reshape(*self._radix, *column.shape[1:]), colours, range(len(scalars))
        )
        index: list = [
            *map(slice, self._scalars.shape(scalars)),
            *[0] * (len(self._radix) - len(scalars)),
        ]
        return Factor(scalars, np.array(cube[tuple(index)]))
