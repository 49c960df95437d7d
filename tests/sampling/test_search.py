"""The search for modes, on densities in NumPy."""

import numpy as np
import pytest
from densities import Kernel, NumPyDensity, gaussians, sinusoid

from bayeslogic.sampling import tuning
from bayeslogic.sampling.modes import leading
from bayeslogic.sampling.search import Search, Unsettled
from bayeslogic.sampling.symmetry import labellings, swaps_of


def searched(density, seed=0):
    with np.errstate(all="ignore"):
        return Search(density, np.random.default_rng(seed), 4096).completed()


def test_each_gaussian_has_a_mode_of_its_mass():
    density, masses = gaussians([5, 3, 2], [[2, 0, 1], [-3, 1, 0], [0, -3, -2]], [0.3, 0.2, 0.1])
    found = searched(density)
    assert [mode.log_mass for mode in found.modes] == pytest.approx(np.log(masses), abs=0.01)
    assert not found.is_unimodal


@pytest.mark.parametrize(("weight", "is_unimodal"), [(1.0, False), (1e-30, True)])
def test_a_broad_component_shows_without_a_mode(weight, is_unimodal):
    found = searched(gaussians([1, weight], np.zeros((2, 6)), [0.003, 0.7])[0])
    assert (len(found.modes), found.is_unimodal) == (1, is_unimodal)


@pytest.mark.parametrize("seed", range(3))
def test_one_frequency_among_hundreds(seed):
    rng = np.random.default_rng(seed)
    t, frequency = rng.uniform(-150, 150, 25), rng.uniform(1, 6)
    found = searched(sinusoid(t, 4 * np.sin(frequency * t + seed) + rng.normal(size=25)))
    places = sorted(mode.point[0] for mode in leading(found.modes))
    assert places == pytest.approx([-frequency, frequency], abs=0.004)


def test_structure_that_is_too_fine_is_refused(monkeypatch):
    monkeypatch.setattr(tuning, "FINEST_SHARES", (2.0**-8, 2.0**-10))
    t = np.random.default_rng(0).uniform(0, 1e5, 25)
    with pytest.raises(Unsettled, match="too fine") as refusal:
        searched(sinusoid(t, 4 * np.sin(t)))
    assert refusal.value.coordinate == 0


@pytest.mark.parametrize(("tilt", "count"), [(0.0, 6), (1e-3, 2)])
def test_blocks_that_can_be_interchanged(tilt, count):
    def likelihood(x):
        a, b = x[:, :3], x[:, 3:6]
        miss = x[:, 6:] - np.sum(a * np.exp(b / 3), axis=1, keepdims=True)
        slopes = np.hstack([miss * np.exp(b / 3), miss * a * np.exp(b / 3) / 3, -miss])
        return tilt * x[:, 0] - miss[:, 0] ** 2 / 2, slopes + tilt * np.eye(7)[0]

    density = NumPyDensity(likelihood, 7)
    orders = labellings(swaps_of(density, density.draw_prior(4, np.random.default_rng(0))), 7)
    assert len(orders) == count
    assert np.all(orders[:, 3:6] == orders[:, :3] + 3)


def test_the_one_draw_that_no_known_mode_explains_is_a_start():
    rng = np.random.default_rng(0)
    centres = rng.normal(0, 2, (3, 24))
    density = gaussians([1, 1, 1], centres, [0.2, 0.2, 0.04])[0]
    plain = density.draw_prior
    density.draw_prior = lambda n, rng: np.vstack([plain(n - 1, rng), centres[2] + 0.35])
    assert len(searched(density).modes) == 3


@pytest.mark.parametrize("seed", range(3))
def test_a_constraint_on_their_order_does_not_bar_components_from_a_mode(seed):
    """Every start gives the strong bump the second label, but a weaker one lies above it."""
    places, heights, widths = np.array([[4.0, 7.0], [30, 14], [0.5, 0.5]])

    def likelihood(x):
        z = (x[:, :, None] - places) / widths
        bumps = np.exp(-(z**2) / 2)
        missed = 1 - bumps
        slopes = -np.sum(heights * missed[:, ::-1] * bumps * z / widths, axis=2)
        return -missed.prod(axis=1) @ heights, slopes

    density = NumPyDensity(likelihood, 2)
    free = density.gradients
    wall = np.array([-np.inf, 0, 0, 0])
    density.gradients = Kernel(lambda x: free(x) + np.where(x[:, :1] > x[:, 1:], wall, 0), 2)
    density.values = density.accurate = density.gradients
    start = np.array([0.0, 4.0])
    search = Search(density, np.random.default_rng(seed), 4096, 2, lambda x: 0 * x + start)
    with np.errstate(all="ignore"):
        assert search.completed().modes[0].point == pytest.approx(places, abs=0.1)
