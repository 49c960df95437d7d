"""The check on integrals that are taken by quadrature of a user's formula."""

from collections.abc import Sequence

import numpy as np
import pymc as pm
from pytensor.compile.mode import Mode
from pytensor.tensor import TensorVariable

from bayeslogic.errors import ModelError

DRAWS = 12
_TOLERANCE = 1e-6


def check_under_prior(name: str, quadrature_errors: list[TensorVariable]) -> None:
    """A few draws may fail, as vague priors have extremes. Under the posterior none may."""
    try:
        with np.errstate(all="ignore"):
            errors = pm.draw(quadrature_errors, DRAWS, random_seed=0, mode=Mode("py", None))
    except (NotImplementedError, ValueError):
        # An improper prior has no draws.
        return
    check(name, errors, "prior", allowed=DRAWS // 4)


def check(name: str, errors: Sequence[np.ndarray], under: str, allowed: int = 0) -> None:
    """Refuse if more than ``allowed`` draws of any relative error are too large."""
    for draws in errors:
        if np.sum(large := draws > _TOLERANCE) > allowed:
            raise ModelError(
                f"The integrals of the spectrum {name!r} must be right to {_TOLERANCE:g}, but "
                f"under the {under} one is off by {draws[large].max():.1g}: a function has a thin "
                "feature, a kink or a pole that its formula does not show. Give shapes.Function "
                "its position as features=[...], or more cells=; keep poles well outside the range."
            )
