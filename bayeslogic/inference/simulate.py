"""What might the data look like?"""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike
from pymc.logprob.utils import ParameterValueError
from pytensor.compile import SharedVariable
from pytensor.graph import Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from bayeslogic.backend.interpret import interpreted
from bayeslogic.backend.program import Program
from bayeslogic.errors import InputError, ModelError, unknown_name
from bayeslogic.inference.options import chosen_seed
from bayeslogic.inference.source import shapes_of
from bayeslogic.model import prior
from bayeslogic.model.blueprint import Blueprint
from bayeslogic.model.coordinates import unconstrained
from bayeslogic.model.forward import generators_among
from bayeslogic.spectrum.simulation import Sampler, Simulation, evaluate
from bayeslogic.spectrum.spectrum import spectra_of

type Values = dict[Variable, np.ndarray]

_MOST_TRIES = 5000


def simulate(
    model: pm.Model | None = None,
    values: Mapping[str, ArrayLike] | None = None,
    *,
    seed: int | None = None,
) -> Any:
    """A data set of the kind that the model observes, drawn from the model.

    Parameters
    ----------
    model
        The model; by default, that of the enclosing ``with`` block.
    values
        The true values of unknowns, by name. Those left out are drawn from their priors.
    seed
        Makes the data repeatable.

    Returns
    -------
    ``Events`` (a Poisson number of them), ``Counts`` or ``Measurements`` for a spectrum, and an
    array for an observed variable. If the model has several, a dict of them by name.

    Examples
    --------
    >>> import bayeslogic as bl
    >>> flat = bl.models.spectral_fit(bl.Events([], range=(0, 1)), background="flat")
    >>> 900 < len(simulate(flat, {"background_yield": 1000}, seed=1)) < 1100
    True
    """
    data = simulate_with_truth(model, values, seed=seed)[0]
    return data if len(data) > 1 else data.popitem()[1]


def simulate_with_truth(
    model: pm.Model | None, values: Mapping[str, ArrayLike] | None, *, seed: int | None
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The simulated data by name, and the values of the unknowns behind them."""
    rng = np.random.default_rng(chosen_seed(seed))
    model = model if isinstance(model, pm.Model) else Blueprint.of(model).model
    assert model is not None
    return _simulator(model, len(model.named_vars)).run(values or {}, rng)


@lru_cache(maxsize=4)
def _simulator(model: pm.Model, size: int) -> "_Simulator":
    """``size`` tells a model from itself after more was declared."""
    return _Simulator(Blueprint.of(model))


class _Simulator:
    def __init__(self, blueprint: Blueprint) -> None:
        self._blueprint, self._program = blueprint, Program({})
        self._spectra = {n: Simulation(each) for n, each in spectra_of(blueprint).items()}
        opaque = [
            n for n in (*blueprint.likelihoods, *blueprint.unmarked) if n not in self._spectra
        ]
        if opaque or not (self._spectra or blueprint.observed):
            found = f"{opaque[0]!r} is a Potential" if opaque else "the model has neither"
            raise ModelError(
                f"Only spectra and observed variables can be simulated, but {found}. Declare the "
                "data with observed=."
            )
        self._named = {**blueprint.free, **blueprint.deterministics}
        self._draws: dict[tuple[Variable, frozenset[Variable]], Callable] = {}
        self._inputs = [*blueprint.shared]
        self._last: tuple[list[bytes], dict[str, Sampler]] | None = None

    def run(
        self, values: Mapping[str, ArrayLike], rng: np.random.Generator
    ) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        known = self._completed(self._checked(values), rng)
        truth = {name: known[each] for name, each in self._named.items() if each in known}
        for rv in self._blueprint.observed.values():
            known[rv] = self._draw(rv, known, rng)
        data = {name: draw(rng) for name, draw in self._samplers(known).items()}
        return data | {name: known[rv] for name, rv in self._blueprint.observed.items()}, truth

    def _samplers(self, known: Values) -> dict[str, Sampler]:
        """Kept from the last call if nothing has changed, as a study asks for one truth often."""
        # Read-only arrays are the spectra's own data, which cannot change.
        changing = (v for v in self._shared().values() if v.flags.writeable)
        state = [repr([*map(id, known)]).encode()]
        state += [each.tobytes() for each in (*known.values(), *changing)]
        last = self._last
        if last is None or last[0] != state:
            given = {**self._shared(), **known}
            last = state, {n: s.sampler(self._program, given) for n, s in self._spectra.items()}
            self._last = last
        return last[1]

    def _shared(self) -> dict[SharedVariable, np.ndarray]:
        return {each: each.get_value(borrow=True) for each in self._inputs}

    def _evaluate(self, known: Values, graphs: Sequence[TensorVariable]) -> list[np.ndarray]:
        return evaluate(self._program, {**self._shared(), **known}, graphs)

    @cached_property
    def _shapes(self) -> dict[str, tuple[int, ...]]:
        return shapes_of(self._blueprint)

    def _checked(self, values: Mapping[str, ArrayLike]) -> Values:
        if not isinstance(values, Mapping):
            raise InputError(f"values is a dict such as {{'mass': 3.1}}, but it is {values!r}.")
        checked = {}
        for name, value in values.items():
            if name not in self._named:
                raise unknown_name("parameter", name, self._named)
            if isinstance(value, str) and (states := self._blueprint.states.get(name)):
                if value not in states:
                    raise unknown_name("state", value, states)
                value = states.index(value)
            variable = self._named[name]
            shape = self._shapes.get(name, np.shape(value) if variable.ndim else ())
            checked[variable] = _as_value(name, value, shape, variable.dtype)
        return checked

    def _completed(self, given: Values, rng: np.random.Generator) -> Values:
        """With the missing unknowns drawn, again and again until the prior's cuts allow them."""
        missing = {n: rv for n, rv in self._blueprint.free.items() if rv not in given}
        for _ in range(_MOST_TRIES):
            known = dict(given)
            for rv in missing.values():
                known[rv] = self._draw(rv, known, rng)
            if not missing or self._is_allowed(known, list(missing)):
                return known
        raise ModelError(
            f"None of {_MOST_TRIES:,} draws of {', '.join(missing)} met the model's constraints "
            "and orderings. Give their values."
        )

    @cached_property
    def _cuts(self) -> dict[str, TensorVariable]:
        """The unconstrained value of each unknown, which is not finite outside its transform."""
        blueprint = self._blueprint
        if prior.is_normalised(blueprint):
            return {}
        pairs = zip(blueprint.free.items(), blueprint.transforms.values(), strict=True)
        return {name: unconstrained(rv, t) for (name, rv), t in pairs if t is not None}

    def _is_allowed(self, known: Values, drawn: list[str]) -> bool:
        constraints = self._blueprint.constraints
        weights = self._evaluate(known, list(constraints.values()))
        for name, weight in zip(constraints, weights, strict=True):
            if np.any(np.isfinite(weight) & (weight != 0)):
                raise ModelError(
                    f"A prior that is reweighted, as by {name!r}, cannot be drawn from. Give the "
                    f"values of {', '.join(drawn)}."
                )
        cuts = self._evaluate(known, [self._cuts[name] for name in drawn if name in self._cuts])
        return all(np.isfinite(each).all() for each in (*weights, *cuts))

    def _draw(self, rv: TensorVariable, known: Values, rng: np.random.Generator) -> np.ndarray:
        key = rv, frozenset(known)
        if key not in self._draws:
            self._draws[key] = _drawer(rv, set(known))
        try:
            return self._draws[key](known, rng)
        except (NotImplementedError, ValueError, ParameterValueError) as error:
            raise ModelError(
                f"{rv.name!r} cannot be drawn ({str(error).splitlines()[0]}). If it is an unknown, "
                "give its value; otherwise check those of its parameters."
            ) from None


def _drawer(
    rv: TensorVariable, known: set[Variable]
) -> Callable[[Values, np.random.Generator], np.ndarray]:
    above = list(ancestors([rv], blockers=known))
    parents = [each for each in above if each in known]
    sources = generators_among(above)
    function = interpreted([*parents, *sources], [rv])
    return lambda values, rng: function(*map(values.get, parents), *rng.spawn(len(sources)))[0]


def _as_value(name: str, value: ArrayLike, shape: tuple[int, ...], dtype: str) -> np.ndarray:
    array = np.asarray(value)
    is_whole = not dtype.startswith("float")
    is_number = array.dtype.kind in "biuf" and np.isfinite(array).all()
    if not is_number or array.shape not in ((), shape) or (is_whole and np.any(array % 1)):
        kind = "whole" if is_whole else "finite"
        wanted = f"{kind} numbers of shape {shape}" if shape else f"one {kind} number"
        raise InputError(f"The value of {name!r} must be {wanted}, but it is {value!r}.")
    return np.broadcast_to(array, shape).astype(dtype)
