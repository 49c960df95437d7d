"""Priors typed as text. The text is parsed, and never run."""

import ast
import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm

from bayeslogic import declare
from bayeslogic.errors import InputError, unknown_name

FAMILIES = {
    "Uniform": ("lower", "upper"),
    "Normal": ("mu", "sigma"),
    "HalfNormal": ("sigma",),
    "TruncatedNormal": ("mu", "sigma", "lower", "upper"),
    "LogNormal": ("mu", "sigma"),
    "Exponential": ("lam",),
    "Gamma": ("alpha", "beta"),
    "Cauchy": ("alpha", "beta"),
    "HalfCauchy": ("beta",),
    "Jeffreys": ("lower", "upper"),
    "ModifiedJeffreys": ("knee", "upper"),
}
FORMS = "a number to fix it, 'low, high' for a uniform prior, or a call such as Normal(125, 0.5)"
_LONGEST = 200


@dataclass(frozen=True)
class Prior:
    """A family with all its numbers, or with no family, a fixed value."""

    family: str | None
    numbers: tuple[float, ...]

    @classmethod
    def of(cls, given: object) -> "Prior":
        """From a number, a (low, high) pair, or text.

        >>> print(Prior.of("normal(125, sigma=0.5)"), Prior.of("0, 5"), Prior.of(3), sep="; ")
        Normal(mu=125.0, sigma=0.5); Uniform(lower=0.0, upper=5.0); 3.0
        """
        try:
            prior = _parsed(given) if isinstance(given, str) else _plain(given)
        except (SyntaxError, TypeError, ValueError, OverflowError) as error:
            if isinstance(error, InputError):
                raise
            raise InputError(f"A prior is {FORMS}, but it is {given!r:.80}.") from None
        prior._check()
        return prior

    def value(self) -> Any:
        """As ``spectral_fit`` takes it."""
        if self.family is None:
            return self.numbers[0]
        if self.family == "Uniform":
            return self.numbers
        declare_it = getattr(declare if self._is_ours else pm, self.family)
        return lambda name: declare_it(name, **self._keywords)

    def source(self) -> str:
        """The same, as Python."""
        if self.family in (None, "Uniform"):
            return repr(self.value())
        call = str(self).replace("(", "(name, ")
        return f"lambda name: {'bl' if self._is_ours else 'pm'}.{call}"

    def __str__(self) -> str:
        if self.family is None:
            return repr(self.numbers[0])
        return f"{self.family}({', '.join(f'{k}={v!r}' for k, v in self._keywords.items())})"

    @property
    def _is_ours(self) -> bool:
        return hasattr(declare, str(self.family))

    @property
    def _keywords(self) -> dict[str, float]:
        return dict(zip(FAMILIES[self.family], self.numbers, strict=True)) if self.family else {}

    def _check(self) -> None:
        if not all(map(math.isfinite, self.numbers)):
            raise InputError(f"A prior's numbers must be finite, but it is {self}.")
        given = self._keywords
        if given.get("lower", -math.inf) >= given.get("upper", math.inf):
            raise InputError(f"The lower end comes first, but the prior is {self}.")
        for name in given.keys() & {"sigma", "beta", "lam"}:
            if given[name] <= 0:
                raise InputError(f"{name} must be positive, but the prior is {self}.")


def _plain(given: Any) -> Prior:
    numbers = np.asarray(given)
    if numbers.shape not in ((), (2,)) or numbers.dtype.kind not in "iuf":
        raise ValueError
    return Prior("Uniform" if numbers.ndim else None, tuple(numbers.astype(float).ravel().tolist()))


def _parsed(text: str) -> Prior:
    if len(text) > _LONGEST:
        raise ValueError
    # "1,5" is one and a half in much of the world.
    if re.fullmatch(r"[+-]?\d+,\d+", text.strip()):
        raise InputError(
            f"{text!r} could be one number or two. Write a decimal with a point, or put a space "
            "after the comma for a uniform prior."
        )
    node = ast.parse(text.strip().replace(":", ","), mode="eval").body
    if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Name)):
        return _plain(ast.literal_eval(node))
    family = {name.lower(): name for name in FAMILIES}.get(node.func.id.lower())
    if family is None:
        raise unknown_name("family of priors", node.func.id, FAMILIES)
    names = FAMILIES[family]
    given = dict(zip(names, node.args, strict=False)) | {str(k.arg): k.value for k in node.keywords}
    if set(given) != set(names) or len(node.args) + len(node.keywords) != len(names):
        raise InputError(f"Write the prior as {family}({', '.join(names)}), not as {text!r}.")
    return Prior(family, tuple(float(ast.literal_eval(given[name])) for name in names))
