"""One count, over a background that is known or roughly known."""

import numpy as np
import pymc as pm

from bayeslogic.errors import InputError
from bayeslogic.models._numbers import count, number
from bayeslogic.models.on_off import ample_signal, top


def counting_experiment(
    observed: int = 5,
    background: float = 2.0,
    background_error: float = 0.0,
    efficiency: float = 1.0,
    efficiency_error: float = 0.0,
    signal_max: float | None = None,
    signal: bool = True,
) -> pm.Model:
    """A count that expects ``efficiency * signal + background``, with a flat prior on the signal.

    With nothing observed, the 90% upper limit is 2.3026 whatever the background.

    Parameters
    ----------
    observed
        The count.
    background, efficiency
        The expected count without a signal, and the counts that one unit of signal gives.
    background_error, efficiency_error
        Their standard deviations. One above zero makes ``background`` or ``efficiency`` an
        unknown, with a gamma prior of that mean and deviation.
    signal_max
        The largest signal that the prior allows. The odds for a signal fall in proportion to it,
        and limits depend on it if the efficiency is uncertain by more than a third. The default
        lies far above the count, and is set by the background unless the signal is beyond doubt.
    signal
        False for the rival theory, in which there is only background.
    """
    observed = count("observed", observed)
    ample = 2 * ample_signal(observed, number("background", background))
    ample /= number("efficiency", efficiency, positive=True)
    with pm.Model(model=None) as problem:
        expected = _uncertain("background", background, background_error)
        if signal:
            size = pm.Uniform("signal", 0, top("signal_max", signal_max, ample))
            expected += _uncertain("efficiency", efficiency, efficiency_error) * size
        pm.Poisson("observed", expected, observed=np.int64(observed))
    return problem


def _uncertain(name: str, mean: float, error: float) -> float:
    mean, error = number(name, mean), number(f"{name}_error", error)
    if mean < 0 or error < 0 or (error and not mean):
        raise InputError(
            f"{name} and {name}_error must not be negative, and an uncertain {name} must be above "
            f"zero, but they are {mean:g} and {error:g}. For a background measured as a count, "
            "use on_off."
        )
    return pm.Gamma(name, mu=mean, sigma=error) if error else mean
