"""The state of the explorer of a factory: the values of its sliders."""

import copy
import inspect
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from numbers import Integral, Real
from typing import Any

import numpy as np
import pymc as pm

from bayeslogic import models
from bayeslogic.errors import InputError, unknown_name
from bayeslogic.explorer import script
from bayeslogic.explorer.checksum import checksum
from bayeslogic.explorer.state import Shown, Snapshot, Stage, State, outcome
from bayeslogic.inference.infer import infer

_WIDE = 100
"""A slider whose ends differ by this factor is logarithmic."""
_FEWEST_STOPS, _LOGARITHMIC_STOPS = 100, 500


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
        is_whole = all(isinstance(x, Integral) for x in ends) and not _is_fraction(default)
        kind = int if is_whole else float
        middle = math.sqrt(low * high) if _is_wide(low, high) else (low + high) / 2
        start: Any = default if isinstance(default, Real) and low <= default <= high else middle
        return cls(kind(low), kind(high), kind(start), is_whole)

    @property
    def is_logarithmic(self) -> bool:
        return not self.is_whole and _is_wide(self.low, self.high)

    @property
    def stops(self) -> list[float]:
        """The values to which it can be dragged: its ends, and round numbers between them."""
        if self.is_logarithmic:
            inner = [
                float(f"{x:.3g}") for x in np.geomspace(self.low, self.high, _LOGARITHMIC_STOPS)
            ]
        else:
            power = math.floor(math.log10((self.high - self.low) / _FEWEST_STOPS))
            power = max(power, 0) if self.is_whole else power
            first, last = (round(end / 10**power) for end in (self.low, self.high))
            inner = [round(k * 10**power, -power) for k in range(first, last + 1)]
        return sorted({self.low, self.high, *(x for x in inner if self.low < x < self.high)})


def _is_fraction(default: object) -> bool:
    return isinstance(default, Real) and not isinstance(default, Integral)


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
        # The script spells plain values out, so a later change to a list must not reach the fits.
        self._fixed = {
            name: copy.deepcopy(value) if script.literal(value) else value
            for name, value in arguments.items()
            if name not in self.sliders
        }
        self._callee = _name_of_factory(factory, variables or {})
        self._fixed_source = script.keywords(self._fixed, variables or {})
        super().__init__({name: slider.start for name, slider in self.sliders.items()}, seed)

    def set(self, **values: float) -> None:
        """Move sliders."""
        moved = dict(self.settings)
        for name, value in values.items():
            if name not in self.sliders:
                raise unknown_name("slider", name, self.sliders)
            slider = self.sliders[name]
            is_inside = isinstance(value, Real) and slider.low <= value <= slider.high
            if not is_inside or (slider.is_whole and value % 1):
                raise InputError(
                    f"The slider {name} takes {'whole ' * slider.is_whole}numbers from "
                    f"{slider.low} to {slider.high}, but was given {value!r}."
                )
            moved[name] = int(value) if slider.is_whole else float(value)
        if moved != self.settings:
            self._request(Snapshot(moved))

    def code_of(self, snapshot: Snapshot[Mapping[str, float]]) -> str | None:
        if snapshot.checksum is None:
            return None
        given = [*self._fixed_source, *script.keywords(snapshot.settings, {})]
        lines = [f"model = {self._callee}({', '.join(given)})"]
        # A factory may take its data from anywhere, so it is the model that is checked.
        if isinstance(snapshot.checksum, str):
            lines.append(f"bl.check_explored(model, {snapshot.checksum!r})")
        return script.script([*lines, f"fit = bl.infer(model, seed={self.seed})", "fit.summary()"])

    def _steps(self, settings: Mapping[str, float]) -> Iterator[tuple[str, Stage]]:
        made = cache(lambda: outcome(lambda: self._factory(**self._fixed, **settings)))

        def model() -> pm.Model:
            if made() is None:
                raise InputError("A factory must return its model, but this one returned None.")
            if isinstance(made(), Exception):
                raise made()
            return made()

        yield "checksum", lambda: checksum(model())
        yield "fit", lambda: Shown.of(infer(model(), seed=self.seed))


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
    return script.expression("factory", factory, variables)
