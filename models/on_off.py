"""Counts with a source in view, against counts of the background alone."""

import numpy as np
import pymc as pm

from bayeslogic.models._numbers import count, number


def on_off(
    n_on: int = 16,
    n_off: int = 9,
    t_on: float = 1.0,
    t_off: float = 1.0,
    signal_max: float | None = None,
    background_max: float | None = None,
    signal: bool = True,
) -> pm.Model:
    """A source's rate over an unknown background, from two counts and their live times.

    The counts expect ``(signal_rate + background_rate) * t_on`` and ``background_rate * t_off``.
    Both rates have uniform priors from zero, so the answer makes sense even if fewer counts were
    seen with the source than without it.

    Parameters
    ----------
    n_on, n_off
        The counts with the source and without it.
    t_on, t_off
        Their live times, or any other measure of exposure.
    signal_max, background_max
        The largest rates that the priors allow. By default they lie so far above the counts that
        estimates and limits do not depend on them. The odds for a source fall in proportion to
        ``signal_max``, whose default is set by the background unless the source is beyond doubt.
    signal
        False for the rival theory, in which there is no source.
    """
    n_on, n_off = count("n_on", n_on), count("n_off", n_off)
    t_on, t_off = number("t_on", t_on, positive=True), number("t_off", t_off, positive=True)
    ample = max(ample_count(n_on) / t_on, ample_count(n_off) / t_off)
    with pm.Model(model=None) as problem:
        rate = background = pm.Uniform(
            "background_rate", 0, top("background_max", background_max, ample)
        )
        if signal:
            most = top(
                "signal_max", signal_max, ample_signal(n_on, (n_off + 1) * t_on / t_off) / t_on
            )
            rate = background + pm.Uniform("signal_rate", 0, most)
        pm.Poisson("n_on", rate * t_on, observed=np.int64(n_on))
        pm.Poisson("n_off", background * t_off, observed=np.int64(n_off))
    return problem


def ample_count(n: float) -> float:
    """An expectation beyond which a count of ``n`` has no likelihood to speak of."""
    return 2.0 * n + 40


def ample_signal(n: int, background: float) -> float:
    """Set by the background alone, unless the count is so far above it as to settle the odds."""
    return ample_count(max(n, 2 * background + 20))


def top(what: str, given: float | None, default: float) -> float:
    """The upper end of a uniform prior."""
    return default if given is None else number(what, given, positive=True)
