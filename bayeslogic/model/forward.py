"""Draws from the prior, in unconstrained coordinates, a whole batch of one variable at a time."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.distribution import support_point
from pymc.distributions.shape_utils import change_dist_size
from pymc.distributions.transforms import Ordered
from pymc.logprob.transforms import Transform
from pytensor.graph import Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.random.type import RandomType

from bayeslogic.backend.batches import OnBatches
from bayeslogic.backend.fingerprint import is_library_class
from bayeslogic.backend.interpret import Function, interpreted
from bayeslogic.errors import FunctionError
from bayeslogic.model.blueprint import Blueprint

_MOST_CALLS = 256


class Forward:
    """Ancestral sampling of a blueprint whose root variables are ``inputs``."""

    def __init__(
        self,
        blueprint: Blueprint,
        transforms: Mapping[str, Transform | None],
        inputs: Sequence[TensorVariable],
    ) -> None:
        self._steps = {
            n: _Conditional(blueprint, rv, transforms[n], inputs)
            for n, rv in blueprint.free.items()
        }
        # A compound distribution takes a call for each value of its parents, so those repeat.
        self._repeated: set[str] = set()
        for name, step in reversed(self._steps.items()):
            if name in self._repeated or not step.is_simple:
                self._repeated.update(step.parents)

    def draw(
        self,
        n: int,
        numbers: Sequence[np.ndarray],
        rng: np.random.Generator,
        given: Mapping[str, np.ndarray],
    ) -> tuple[np.ndarray, bool]:
        """``n`` flat points, and whether they follow the model's own distributions.

        They do not if some had to be made up: for a variable that cannot be drawn, or in place
        of draws that a transform cuts off. Variables in ``given`` are not drawn.
        """
        _, free, faithful = self.walk(n, numbers, rng, given)
        return np.hstack(free), faithful

    def walk(
        self,
        n: int,
        numbers: Sequence[np.ndarray],
        rng: np.random.Generator,
        given: Mapping[str, np.ndarray],
        widening: float = 1.0,
    ) -> tuple[dict[str, np.ndarray], list[np.ndarray], bool]:
        """The same draws by name, and as columns of coordinates. Real ones may be spread wider."""
        natural: dict[str, np.ndarray] = {}
        free, faithful = [], True
        for name, step in self._steps.items():
            parents = [natural[parent] for parent in step.parents]
            try:
                drawn, is_drawn = step.draw(n, parents, numbers, rng, _MOST_CALLS), True
            except FunctionError:
                raise
            except Exception:
                # Draws only guide the search. Many distributions have none, or none in batches.
                drawn, is_drawn = step.typical(n, parents, numbers), False
            if name in given:
                drawn, is_drawn = np.broadcast_to(given[name], drawn.shape).astype(float), True
            [u] = step.forward(drawn, *parents, *numbers)
            if not (is_drawn and np.isfinite(u).all()):
                faithful = False
                u = _made_up(u, is_drawn, rng)
                [drawn] = step.backward(u, *parents, *numbers)
            if widening != 1 and step.is_real:
                u = step.widened(u, widening)
                [drawn] = step.backward(u, *parents, *numbers)
            if name in self._repeated:
                u, drawn = (each[np.arange(n) % _MOST_CALLS] for each in (u, drawn))
            natural[name] = drawn if step.is_real else np.round(drawn).astype(step.dtype)
            free.append(u.reshape(n, -1))
        return natural, free, faithful


def prior_values(blueprint: Blueprint, n: int, widening: float = 1.0) -> dict[str, np.ndarray]:
    """Values of the unknowns that are spread like the prior; the same on every call."""
    forward = Forward(blueprint, blueprint.transforms, list(blueprint.shared))
    numbers = list(blueprint.shared.values())
    return forward.walk(n, numbers, np.random.default_rng(0), {}, widening)[0]


def draw_given(
    blueprint: Blueprint,
    rv: TensorVariable,
    values: Mapping[str, np.ndarray],
    rng: np.random.Generator,
) -> np.ndarray:
    """One draw of a distribution for each row of its parents' ``values``."""
    step, n = (
        _Conditional(blueprint, rv, None, list(blueprint.shared)),
        len(next(iter(values.values()))),
    )
    parents = [values[parent] for parent in step.parents]
    return step.draw(n, parents, list(blueprint.shared.values()), rng)


def generators_among(variables: Iterable[Variable]) -> list[Variable]:
    """The roots that are random number generators."""
    return [each for each in variables if isinstance(each.type, RandomType) and not each.owner]


def _made_up(u: np.ndarray, is_drawn: bool, rng: np.random.Generator) -> np.ndarray:
    """Finite values in place of the others, spread over many scales as they may be in any unit."""
    rows = u.reshape(len(u), -1).astype(float)
    for column in rows.T:
        valid = np.isfinite(column)
        if valid.sum() > 20:
            column[~valid] = rng.choice(column[valid], (~valid).sum())
        else:
            column[~valid] = rng.standard_normal((~valid).sum())
    if not is_drawn:
        rows += rng.standard_t(2, rows.shape) * np.maximum(abs(rows) / 4, 1)
    return rows.reshape(u.shape)


class _Conditional:
    """One unknown, given batches of its parents."""

    def __init__(
        self,
        blueprint: Blueprint,
        own: TensorVariable,
        transform: Transform | None,
        inputs: Sequence[TensorVariable],
    ) -> None:
        values = {n: rv.type(n) for n, rv in blueprint.free.items()}
        parameters = blueprint.given(own.owner.inputs, values, {})
        rv = own.owner.op.make_node(*parameters).outputs[own.index]
        self.dtype, self.is_real = rv.dtype, rv.dtype.startswith("float")
        self._rv, self._transform, self._inputs = rv, transform, list(inputs)
        above = set(ancestors([rv]))
        self.parents = [name for name, value in values.items() if value in above]
        self._parents = [values[name] for name in self.parents]
        self.is_simple = (
            not any(
                each.owner and any(isinstance(i.type, RandomType) for i in each.owner.inputs)
                for each in ancestors(rv.owner.inputs)
            )
            and isinstance(rv.owner.op, RandomVariable)
            and is_library_class(type(rv.owner.op))
        )

    def draw(
        self,
        n: int,
        parents: Sequence[np.ndarray],
        numbers: Sequence[np.ndarray],
        rng: np.random.Generator,
        period: int | None = None,
    ) -> np.ndarray:
        """``period`` is that with which the rows of ``parents`` repeat, if they do."""
        if self.is_simple:
            rows = np.zeros(n if parents else 1)
            shape, *parameters = self._parameters(rows, *parents, *numbers)
            op, size = (
                self._rv.owner.op,
                (n, *shape[0, : self._rv.ndim - self._rv.owner.op.ndim_supp]),
            )
            drawn = np.asarray(op.rng_fn(rng, *parameters, size), self.dtype)
        else:
            (function, generators), count = self._sampler, min(period or n, n) if parents else 1
            groups = [
                function(-(-n // count), *(p[i] for p in parents), *numbers, *rng.spawn(generators))
                for i in range(count)
            ]
            drawn = np.concatenate(np.stack([each for [each] in groups], axis=1))[:n]
        steps = getattr(self._transform, "transform_list", [self._transform])
        if ordered := next((each for each in steps if isinstance(each, Ordered)), None):
            return np.sort(drawn)[..., :: 1 if ordered.ascending else -1]
        return drawn

    @cached_property
    def _parameters(self) -> OnBatches:
        """After the variable's shape."""
        graphs = [self._rv.shape, *self._rv.owner.op.dist_params(self._rv.owner)]
        return OnBatches(graphs, [pt.dscalar(), *self._parents], self._inputs)

    @cached_property
    def _sampler(self) -> tuple[Function, int]:
        n, parents = pt.lscalar(), self._parents
        drawn = change_dist_size(self._rv, n, expand=True)
        generators = generators_among(ancestors([drawn]))
        return interpreted([n, *parents, *self._inputs, *generators], [drawn]), len(generators)

    def widened(self, u: np.ndarray, factor: float) -> np.ndarray:
        """Coordinates spread about their median, but not so far that values round to a bound."""
        wide = np.median(u, axis=0) + factor * (u - np.median(u, axis=0))
        return wide if self._transform is None else wide.clip(-30, 30)

    def typical(
        self, n: int, parents: Sequence[np.ndarray], numbers: Sequence[np.ndarray]
    ) -> np.ndarray:
        return self._typical(np.zeros(n), *parents, *numbers)[0]

    @cached_property
    def _typical(self) -> OnBatches:
        return self._on_batches(pt.dscalar(), support_point(self._rv))

    @cached_property
    def forward(self) -> OnBatches:
        value = self._rv.type()
        return self._on_batches(value, self._apply("forward", value))

    @cached_property
    def backward(self) -> OnBatches:
        ndim = self._apply("forward", self._rv.type()).ndim
        value = pt.tensor(shape=(None,) * ndim)
        return self._on_batches(value, self._apply("backward", value))

    def _apply(self, direction: str, value: TensorVariable) -> TensorVariable:
        if self._transform is None:
            return value
        return getattr(self._transform, direction)(value, *self._rv.owner.inputs)

    def _on_batches(self, value: TensorVariable, output: TensorVariable) -> OnBatches:
        return OnBatches([output], [value, *self._parents], self._inputs)
