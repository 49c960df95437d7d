"""A model's joint density, as fast functions of a flat vector of unconstrained unknowns."""

import copy
from collections.abc import Collection, Mapping
from functools import cached_property
from typing import NoReturn, Self

import numpy as np
from pymc.logprob.utils import ParameterValueError
from pytensor.graph import Variable

from bayeslogic.backend.interpret import evaluate
from bayeslogic.backend.native import Bound
from bayeslogic.errors import ContradictionError, ModelError, TooLargeError
from bayeslogic.model.blueprint import Blueprint
from bayeslogic.model.lifting import Lifting
from bayeslogic.model.structure import structure_of
from bayeslogic.model.values import outside_table

MOST_STORED_NUMBERS = 500_000_000
_WORTH_A_SECOND_KERNEL = 64


class Density:
    """A cached structure with one model's numbers. All unknowns must be continuous.

    ``swappable`` lists the shared variables that ``with_data`` will be given. A literal density
    has all other numbers in its code, and no unknown standardised.
    """

    def __init__(
        self, blueprint: Blueprint, swappable: Collection[Variable] = (), is_literal: bool = False
    ) -> None:
        try:
            lifting = Lifting(blueprint, only=swappable if is_literal else None)
            self._structure = structure_of(lifting)
        except Exception:
            # Some distributions insist on constants, each with an exception of its own.
            lifting = Lifting(blueprint, only=swappable)
            self._structure = structure_of(lifting)
        self.data: Mapping[Variable, np.ndarray] = {}
        """What ``with_data`` has put in place of the model's own."""
        self._lifted = lifting.values
        self._reference: Density | None = None
        self._initvals = blueprint.initvals
        # With hardly any data, leaving out the gradient saves less than it takes to compile.
        longest = max([self._structure.size, *(each.size for each in self._lifted.values())])
        self._is_small = longest < _WORTH_A_SECOND_KERNEL
        self.size = self._structure.size
        self.slices = self._structure.slices
        self.auxiliaries = list(blueprint.auxiliaries)
        self.funnels = np.zeros(self.size, bool)
        """The coordinates that can be either centred or standardised."""
        for name in self._structure.funnels:
            self.funnels[self.slices[name]] = True
        self.centred, self.bounded = np.zeros((2, self.size), bool)
        for name in self._structure.bounded:
            self.bounded[self.slices[name]] = True

    def with_data(self, data: Mapping[Variable, np.ndarray]) -> Self:
        lifted = {k: data.get(k, v) for k, v in self._lifted.items()}
        return self._changed(_lifted=lifted, data={**self.data, **data})

    def checked_by(self, reference: "Density") -> Self:
        return self._changed(_reference=reference)

    def with_centred(self, centred: np.ndarray) -> Self:
        return self._changed(centred=centred & self.funnels)

    def _changed(self, **changes: object) -> Self:
        other = copy.copy(self)
        for derived in ("_numbers", "_blocks", "values", "gradients"):
            vars(other).pop(derived, None)
        vars(other).update(changes)
        return other

    @cached_property
    def _numbers(self) -> list[np.ndarray]:
        structure = self._structure
        masks = [
            self.centred[self.slices[n]].reshape(structure.shapes[n]) for n in structure.funnels
        ]
        return [*self._lifted.values(), *masks]

    @cached_property
    def _blocks(self) -> dict:
        return {}

    def _bound(self, gradient: bool) -> Bound:
        inputs = dict(zip(self._structure.inputs, self._numbers, strict=True))
        return self._structure.kernels.bound(gradient, inputs, self._blocks)

    @cached_property
    def values(self) -> Bound:
        """Points to rows that begin with the log prior and the log likelihood."""
        if self._is_small:
            return self.gradients
        return self._bound(gradient=False)

    @cached_property
    def gradients(self) -> Bound:
        """Points to rows of (log prior, log likelihood, gradient of their sum...)."""
        return self._bound(gradient=True)

    @property
    def accurate(self) -> Bound:
        """The ``values`` of the density that checks this one, if there is any."""
        return (self._reference or self).values

    def draw_prior(self, n: int, rng: np.random.Generator) -> np.ndarray:
        """Points spread like the prior. Constraints are not applied."""
        return self._structure.forward.draw(n, self._numbers, rng, {})[0]

    def name_of(self, coordinate: int) -> str:
        """The unknown, or its element, that a coordinate stands for."""
        name, where = next(each for each in self.slices.items() if each[1].stop > coordinate)
        index = np.unravel_index(coordinate - where.start, self._structure.shapes[name])
        return f"{name}[{', '.join(map(str, index))}]" if index else name

    def start(self, rng: np.random.Generator) -> np.ndarray:
        """Points with the model's initvals and otherwise from the prior; none if it has none."""
        if not self._initvals:
            return np.empty((0, self.size))
        plain = {k: v for k, v in self._initvals.items() if k not in self._structure.funnels}
        points = self._structure.forward.draw(4, self._numbers, rng, plain)[0]
        if len(plain) == len(self._initvals):
            return points
        drawn = self.unknowns(points)
        return self.locate({k: 0 * v + self._initvals.get(k, v) for k, v in drawn.items()})

    def locate(self, unknowns: Mapping[str, np.ndarray]) -> np.ndarray:
        """The inverse of ``unknowns``."""
        n = len(next(iter(unknowns.values())))
        values = self._structure.standardise(*unknowns.values(), *self._numbers)
        given = dict(zip(unknowns, values, strict=True))
        return self._structure.forward.draw(n, self._numbers, np.random.default_rng(0), given)[0]

    def auxiliary(self, name: str, points: np.ndarray) -> np.ndarray:
        """The value of one of the blueprint's auxiliary graphs at each point."""
        return self._structure.auxiliaries[name](*self._split(points), *self._numbers)[0]

    def unknowns(self, points: np.ndarray) -> dict[str, np.ndarray]:
        """The value of each unknown at each point."""
        values = self._structure.expand_free(*self._split(points), *self._numbers)
        return dict(zip(self._structure.blueprint.free, values, strict=True))

    def log_jacobian(self, points: np.ndarray) -> np.ndarray:
        """What the kernels add to the log prior of the unknowns' own values."""
        return self._structure.log_jacobian(*self._split(points), *self._numbers)[0]

    def expand(self, points: np.ndarray) -> dict[str, np.ndarray]:
        """The value of each unknown and each Deterministic at each point."""
        names = self._structure.blueprint.deterministics
        if not names:
            return self.unknowns(points)

        def on(rows: np.ndarray) -> list[np.ndarray]:
            try:
                return self._structure.expand_deterministics(*self._split(rows), *self._numbers)
            except IndexError:
                raise outside_table(names) from None

        width = sum(each.size for each in on(points[:1]))
        if width * len(points) > MOST_STORED_NUMBERS:
            raise TooLargeError(
                f"A result holds at most {MOST_STORED_NUMBERS:,} numbers, but the Deterministics "
                f"({', '.join(names)}) have {width:,} for each of {len(points):,} draws. Leave the "
                "long ones unnamed: they work as well without pm.Deterministic."
            )
        return self.unknowns(points) | dict(zip(names, on(points), strict=True))

    def _split(self, points: np.ndarray) -> list[np.ndarray]:
        shapes = self._structure.shapes
        return [points[:, where].reshape(-1, *shapes[name]) for name, where in self.slices.items()]

    def refuse(self, point: np.ndarray) -> NoReturn:
        """Raise an error that says why the density is not finite at ``point``."""
        structure = self._structure
        values = [each[0] for each in self._split(point[None])]
        given = dict(
            zip(
                [*structure.values.values(), *structure.inputs],
                [*values, *self._numbers],
                strict=True,
            )
        )
        impossible = []
        for name, term in structure.terms.items():
            try:
                total = evaluate([term], given)[0].sum()
            except (ParameterValueError, IndexError) as error:
                reason = str(error).splitlines()[0]
                raise ModelError(
                    f"A parameter of {name!r} is not valid ({reason}). Check its numbers."
                ) from None
            if not total < np.inf:
                raise ModelError(
                    f"The log density of {name!r} must be finite or -inf, but it is {total}. Look "
                    "for NaN in its data, an overflow, or a truncation far out in a tail."
                )
            if total == -np.inf:
                impossible.append(repr(name))
        raise ContradictionError(
            f"No values of the unknowns were found at which {' and '.join(impossible)} can hold. "
            "Check that the data lie in the range that the model allows; if they do, give the "
            "unknowns an initval at which the model is possible."
        )
