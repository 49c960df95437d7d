"""An inverse problem: the charge behind a measured force."""

import pymc as pm

from bayeslogic.errors import InputError
from bayeslogic.models._numbers import interval, number

COULOMB = 8.9875517862e9
"""1 / (4 pi epsilon_0), in N m^2 / C^2."""


def coulomb_charge(
    force: float = 0.018,
    force_sigma: float = 0.001,
    known_charge: float = 1e-7,
    distance: float = 0.1,
    distance_sigma: float = 0.005,
    charge_range: tuple[float, float] = (-1e-5, 1e-5),
) -> pm.Model:
    """A known charge feels a force from an unknown one, at a distance that is itself uncertain.

    Coulomb's law gives the force from the charge; Bayes' theorem inverts it. The unknowns are
    ``charge`` and the true ``distance``. The force goes as the inverse square of the distance,
    so the charge's posterior is skewed. All quantities are in SI units.

    Parameters
    ----------
    force, force_sigma
        The measured force in newtons, positive if repulsive, and its standard deviation.
    known_charge
        In coulombs.
    distance, distance_sigma
        What is known of the distance, in metres: a Gaussian, cut at zero.
    charge_range
        The ends of the uniform prior on ``charge``, in coulombs.
    """
    strength = COULOMB * number("known_charge", known_charge)
    if strength == 0:
        raise InputError("known_charge must not be 0: a neutral body feels no force.")
    with pm.Model(model=None) as problem:
        charge = pm.Uniform("charge", *interval("charge_range", charge_range))
        apart = pm.TruncatedNormal(
            "distance",
            number("distance", distance, positive=True),
            number("distance_sigma", distance_sigma, positive=True),
            lower=0.0,
        )
        pm.Normal(
            "force",
            strength * charge / apart**2,
            number("force_sigma", force_sigma, positive=True),
            observed=number("force", force),
        )
    return problem
