import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import optimize

from bayeslogic.waves import eccentric_anomaly, wave

MEANS = np.r_[np.linspace(-3.14, 3.14, 201), np.geomspace(1e-9, 0.1, 20)]


def solved(means, e):
    def one(mean):
        return optimize.brentq(lambda x: x - e * np.sin(x) - mean, mean - 1, mean + 1, xtol=1e-15)

    return np.array([one(mean) for mean in means])


@pytest.mark.parametrize("e", [0, 0.1, 0.5, 0.8, 0.95, 0.999])
def test_keplers_equation_is_solved_to_rounding(e):
    assert eccentric_anomaly(MEANS, e) == pytest.approx(solved(MEANS, e), abs=1e-12)
    later = eccentric_anomaly(MEANS + 2000 * np.pi, e)
    assert later == pytest.approx(solved(MEANS, e), abs=1e-11 / (1 - e))


@pytest.mark.parametrize("e", [0.0, 0.5, 0.95])
def test_the_graph_has_the_derivatives_of_the_solution(e):
    mean, eccentricity = pt.dvector(), pt.dvector()
    slopes = pt.grad(eccentric_anomaly(mean, eccentricity, pt).sum(), [mean, eccentricity])
    function = pytensor.function([mean, eccentricity], slopes, mode="FAST_COMPILE")
    by_mean, by_e = function(MEANS, np.full(len(MEANS), e))
    anomaly = solved(MEANS, e)
    assert by_mean == pytest.approx(1 / (1 - e * np.cos(anomaly)), abs=1e-8)
    assert by_e == pytest.approx(np.sin(anomaly) * by_mean, abs=1e-8)


@pytest.mark.parametrize("e", [0, 0.3, 0.95])
def test_an_orbit_is_the_textbook_radial_velocity(e):
    t, period, omega, periastron = np.linspace(-20, 20, 300), 7.3, 2.1, 1.9
    anomaly = solved(2 * np.pi * (t - periastron) / period, e)
    true = 2 * np.arctan(np.sqrt((1 + e) / (1 - e)) * np.tan(anomaly / 2))
    values = {"period": period, "amplitude": 5, "phase": omega - 2 * np.pi * periastron / period}
    found = wave(t, values | {"eccentricity": e, "omega": omega})
    assert found == pytest.approx(5 * (np.cos(true + omega) + e * np.cos(omega)), abs=1e-9)
    assert np.allclose(found, wave(t, values)) == (e == 0)
