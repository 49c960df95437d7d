"""The state of the explorer of a factory: the values of its sliders."""

import inspect
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import pymc as pm

from bayeslogic import models
from bayeslogic.errors import InputError, unknown_name
from bayeslogic.explorer import script
from bayeslogic.explorer.state import Shown, Snapshot, State, Step
from bayeslogic.inference.infer import infer

_WIDE = 100
"""A slider whose ends differ by this factor is logarithmic."""


@dataclass(frozen=True)
class Slider:
    """The span of one argument. It is of whole numbers if its ends and its default are."""

    low: float
    high: float
    start: float
    is_whole: bool

    @classmethod
    def of(cls, name: str, ends: tuple[Any, ...], default: object) -> "Slider":
        is_pair = len(ends) == 2 and all(isinstance(end, Real) for end in ends)
        if not (is_pair and -math.inf < ends[0] < ends[1] < math.inf):
            raise InputError(
                f"A tuple makes a slider, and is (low, high), but {name} is {ends!r:.80}. "
                "To pass a sequence as it is, give a list."
            )
        low, high = ends
        is_whole = all(isinstance(x, Integral) for x in ends) and not isinstance(default, float)
        kind = int if is_whole else float
        middle = math.sqrt(low * high) if _is_wide(low, high) else (low + high) / 2
        start = default if isinstance(default, int | float) and low <= default <= high else middle
        return cls(kind(low), kind(high), kind(start), is_whole)

    @property
    def is_logarithmic(self) -> bool:
        return not self.is_whole and _is_wide(self.low, self.high)


def _is_wide(low: float, high: float) -> bool:
    return low > 0 and high >= _WIDE * low


class FactoryState(State[Mapping[str, float]]):
    """A factory with sliders on some of its arguments. See ``explore``."""

    def __init__(
        self,
        factory: Callable[..., pm.Model],
        arguments: Mapping[str, Any],
        *,
        seed: int | None = None,
        variables: Mapping[str, object] | None = None,
    ) -> None:
        defaults = _defaults(factory, arguments)
        self.sliders = {
            name: Slider.of(name, ends, defaults.get(name))
            for name, ends in arguments.items()
            if isinstance(ends, tuple)
        }
        self._factory = factory
        self._fixed = {k: value for k, value in arguments.items() if k not in self.sliders}
        self._callee = _name_of_factory(factory, variables or {})
        self._fixed_source = [
            f"{name}={script.literal(value) or script.name_of(value, variables or {}) or name}"
            for name, value in self._fixed.items()
        ]
        super().__init__({name: slider.start for name, slider in self.sliders.items()}, seed)

    def set(self, **values: float) -> None:
        """Move sliders."""
        moved = dict(self.settings)
        for name, value in values.items():
            if name not in self.sliders:
                raise unknown_name("slider", name, self.sliders)
            slider = self.sliders[name]
            if not slider.low <= value <= slider.high or (slider.is_whole and value % 1):
                raise InputError(
                    f"The slider {name} takes {'whole ' * slider.is_whole}numbers from "
                    f"{slider.low} to {slider.high}, but was given {value!r}."
                )
            moved[name] = int(value) if slider.is_whole else float(value)
        if moved != self.settings:
            self._request(Snapshot(moved))

    @property
    def code(self) -> str:
        given = [*self._fixed_source, *(f"{k}={value!r}" for k, value in self.settings.items())]
        model = f"model = {self._callee}({', '.join(given)})"
        return script.script([model, f"fit = bl.infer(model, seed={self.seed})", "fit.summary()"])

    def _steps(self, settings: Mapping[str, float]) -> Iterator[tuple[str, Step]]:
        def fit() -> Shown:
            model = self._factory(**self._fixed, **settings)
            if model is None:
                raise InputError("A factory must return its model, but this one returned None.")
            return Shown.of(infer(model, seed=self.seed))

        yield "fit", fit


def _defaults(factory: Callable[..., pm.Model], arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The factory's defaults, if it takes these arguments."""
    signature = inspect.signature(factory)
    try:
        signature.bind(**arguments)
    except TypeError as error:
        if unknown := [name for name in arguments if name not in signature.parameters]:
            raise unknown_name("argument", unknown[0], signature.parameters) from None
        raise InputError(f"The factory is {error}. Give it a value, or (low, high).") from None
    return {name: each.default for name, each in signature.parameters.items()}


def _name_of_factory(factory: Callable[..., pm.Model], variables: Mapping[str, object]) -> str:
    own = getattr(factory, "__name__", "")
    if getattr(models, own, None) is factory:
        return f"bl.models.{own}"
    return script.name_of(factory, variables) or (own if own.isidentifier() else "factory")
