"""The expansion rate of the universe, from galaxies' distances and velocities."""

import pymc as pm
from numpy.typing import ArrayLike

from bayeslogic.declare import Jeffreys
from bayeslogic.models._numbers import interval, matching, series

# E. Hubble (1929), "A relation between distance and radial velocity among extra-galactic
# nebulae", table 1: distances in Mpc, velocities in km/s.
# fmt: off
_DISTANCES = (
    0.032, 0.034, 0.214, 0.263, 0.275, 0.275, 0.45, 0.5, 0.5, 0.63, 0.8, 0.9,
    0.9, 0.9, 0.9, 1.0, 1.1, 1.1, 1.4, 1.7, 2.0, 2.0, 2.0, 2.0,
)
_VELOCITIES = (
    170, 290, -130, -70, -185, -220, 200, 290, 270, 200, 300, -30,
    650, 150, 500, 920, 450, 500, 500, 960, 500, 850, 800, 1090,
)
# fmt: on


def hubble_constant(
    distances: ArrayLike = _DISTANCES,
    velocities: ArrayLike = _VELOCITIES,
    sigma: ArrayLike | None = None,
    H0_range: tuple[float, float] = (0.0, 1000.0),
    scatter_range: tuple[float, float] = (1.0, 1e4),
) -> pm.Model:
    """Galaxies recede at ``H0`` times their distance, with Gaussian scatter. What is ``H0``?

    The default data are Hubble's of 1929, which give 424 km/s/Mpc: his distances were several
    times too small. Ask ``prob("400 < H0 < 500")``, or pass the result as ``prior=`` when
    inferring from the next survey.

    Parameters
    ----------
    distances, velocities
        In Mpc and km/s. The distances are taken as exact.
    sigma
        The velocities' standard deviation, one for all or one each. If None it is the second
        unknown, ``scatter``.
    H0_range
        The ends of the uniform prior on ``H0``, in km/s/Mpc.
    scatter_range
        The ends of the Jeffreys prior on ``scatter``, in km/s.
    """
    speeds = series("velocities", velocities)
    far = matching("distances", series("distances", distances), len(speeds), positive=True)
    with pm.Model(model=None) as problem:
        H0 = pm.Uniform("H0", *interval("H0_range", H0_range))
        if sigma is None:
            spread = Jeffreys("scatter", *interval("scatter_range", scatter_range, positive=True))
        else:
            spread = matching("sigma", sigma, len(speeds), positive=True)
        pm.Normal("velocity", H0 * far, spread, observed=speeds)
    return problem
