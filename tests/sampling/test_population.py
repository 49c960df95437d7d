"""The global sampler and its moves, on densities in NumPy."""

from dataclasses import replace

import numpy as np
import pytest
from densities import NumPyDensity, gaussians, sinusoid
from scipy import special, stats

from bayeslogic.sampling import tuning
from bayeslogic.sampling.density import log_density
from bayeslogic.sampling.marginals import Copula, Marginals
from bayeslogic.sampling.mixture import Mixture
from bayeslogic.sampling.moves import Metrics, Walkers
from bayeslogic.sampling.population import Goal, Population
from bayeslogic.sampling.proposal import Proposal
from bayeslogic.sampling.search import Search, Unsettled
from bayeslogic.sampling.tempering import temper


@pytest.fixture(autouse=True)
def _overflows_are_routine():
    with np.errstate(all="ignore"):
        yield


def estimated(density, changed=lambda landscape: landscape, seed=0):
    rng = np.random.default_rng(seed)
    landscape = changed(Search(density, rng, 4096).completed())
    population = Population(density, landscape, temper(density, landscape, rng), Goal(0.01), rng)
    while not population.advance(density):
        pass
    return population.estimate


def assert_right(estimate, truth):
    assert estimate.error <= 0.01
    assert abs(estimate.log_integral - truth) < 4.5 * estimate.error


@pytest.mark.parametrize("kept", [slice(None), slice(1), slice(0)])
def test_modes_are_weighed_even_if_the_search_misses_them(kept):
    density, masses = gaussians([1, 1], [[2, 2, 2], [-2, -2, -2]], [0.3, 0.7])
    estimate = estimated(density, lambda found: replace(found, modes=found.modes[kept]))
    assert_right(estimate, np.log(masses.sum()))
    share = np.mean(estimate.points[..., 0] > 0)
    assert share == pytest.approx(masses[0] / masses.sum(), abs=4.5 * 0.5 / np.sqrt(1000))


def test_a_thousand_modes_of_independent_coordinates():
    def likelihood(x):
        return np.sum(-((abs(x) - 2) ** 2) / 0.08, axis=1), -np.sign(x) * (abs(x) - 2) / 0.04

    each = 2 * stats.norm.pdf(2, 0, np.hypot(3, 0.2)) * 0.2 * np.sqrt(2 * np.pi)
    assert_right(estimated(NumPyDensity(likelihood, 10)), 10 * np.log(each))


def test_a_frequency_that_the_data_hardly_tell():
    rng = np.random.default_rng(1)
    t, y = rng.uniform(100, 160, 20), rng.normal(size=20)
    f = np.linspace(0, 15, 60_000)[:, None]
    columns = np.stack([np.cos(f * t), np.sin(f * t)], axis=1)
    precision, pull = columns @ columns.swapaxes(1, 2) + np.eye(2) / 9, columns @ y[:, None]
    logs = np.sum(pull * np.linalg.solve(precision, pull), axis=(1, 2)) / 2 - y @ y / 2
    logs += stats.norm.logpdf(f[:, 0], 0, 3) - np.linalg.slogdet(9 * precision)[1] / 2
    assert_right(estimated(sinusoid(t, y)), np.log(2 * np.trapezoid(np.exp(logs), f[:, 0])))


def test_the_coordinate_that_does_not_mix_is_named(monkeypatch):
    monkeypatch.setattr(tuning, "MOST_SWEEPS", 1)
    for name in ("redraw", "differential", "hop"):
        monkeypatch.setattr(Walkers, name, lambda *arguments: None)
    first = Proposal.first
    monkeypatch.setattr(Proposal, "first", lambda *given: first(*given[:2], np.empty(0)))
    density = gaussians([1, 1], [[0, 3, 0], [0, -3, 0]], [0.1, 0.1])[0]
    with pytest.raises(Unsettled, match="do not mix") as refusal:
        estimated(density, lambda found: replace(found, modes=found.modes[:1]))
    assert refusal.value.coordinate == 1


MOVES = {
    "hamiltonian": lambda walkers, density, rng: walkers.hamiltonian(
        density.gradients,
        Metrics(Mixture(np.full(2, 0.5), np.eye(2), np.array([np.eye(2), np.eye(2) / 3])), 0.7),
        rng,
    ),
    "redraw": lambda walkers, density, rng: walkers.redraw(
        density.values, Marginals(rng.gumbel(0, 2, (500, 2))), rng
    ),
    "hop": lambda walkers, density, rng: walkers.hop(density.values, np.eye(2), rng),
    "differential": lambda walkers, density, rng: walkers.differential(
        density.values, rng.normal(1, 2, (500, 2)), np.array([True, False]), rng
    ),
}


@pytest.mark.parametrize("move", MOVES)
def test_each_move_keeps_the_distribution(move):
    rng = np.random.default_rng(0)
    density = NumPyDensity(lambda x: (np.zeros(len(x)), 0 * x), 2, width=1.5)
    start = density.draw_prior(4000, rng)
    walkers = Walkers(start.copy(), log_density(density.values(start)))
    for _ in range(12):
        MOVES[move](walkers, density, rng)
    assert np.mean(walkers.points != start) > 0.6
    for column in walkers.points.T:
        assert stats.kstest(column, stats.norm(0, 1.5).cdf).pvalue > 1e-3


def test_a_copula_draws_from_its_own_density():
    rng = np.random.default_rng(0)
    lumpy = rng.choice([-3, 3], 2000) + rng.normal(0, 0.1, 2000)
    copula = Copula.around(np.column_stack([lumpy, rng.gamma(2, 1e-9, 2000)]))
    x = copula.draw(20_000, rng)
    truth = special.logsumexp(stats.norm.logpdf(x[:, :1], [-3, 3], 0.1), axis=1) - np.log(2)
    weights = np.exp(truth + stats.gamma.logpdf(x[:, 1], 2, scale=1e-9) - copula.log_density(x))
    assert weights.mean() == pytest.approx(1, abs=4.5 * weights.std() / np.sqrt(len(x)))
    assert weights.std() < 1


def test_a_spare_component_that_shares_a_strong_ones_place():
    """Two lines, each with a position and a height, where the data hold one, and a hint of more."""
    x = np.linspace(-9, 9, 100)
    y = 6 * np.exp(-(x**2) / 0.08) + 0.25 * np.exp(-((x - 2) ** 2) / 0.08)
    y += np.random.default_rng(0).normal(0, 0.1, len(x))

    def likelihood(at):
        offsets, heights = x - at[:, :2, None], at[:, 2:, None]
        lines = np.exp(-(offsets**2) / 0.08)
        misses = (y - np.sum(heights * lines, axis=1))[:, None] / 0.01
        slopes = np.hstack([heights * lines * offsets / 0.04, lines])
        return -0.005 * np.sum(misses**2, axis=(1, 2)), np.sum(misses * slopes, axis=2)

    with np.errstate(all="ignore"):
        found = Search(NumPyDensity(likelihood, 4), np.random.default_rng(0), 1024).completed()
    drawn = found.ridges.draw(2000, np.random.default_rng(0))
    is_shared = np.all(abs(drawn[:, :2]) < 0.1, axis=1) & (abs(drawn[:, 2:].sum(axis=1) - 6) < 0.5)
    assert np.mean(is_shared) > 0.3
    assert np.std(drawn[is_shared, 2]) > 1.5


def test_a_copula_along_principal_axes_follows_a_rotated_skew():
    rng = np.random.default_rng(0)
    axes = stats.ortho_group.rvs(6, random_state=rng)
    copula = Copula.around(rng.gumbel(size=(4000, 6)) @ axes.T, axes=axes)
    x = copula.draw(20_000, rng)
    weights = np.exp(stats.gumbel_r.logpdf(x @ axes).sum(axis=1) - copula.log_density(x))
    assert weights.mean() == pytest.approx(1, abs=4.5 * weights.std() / np.sqrt(len(x)))
    assert weights.std() < 0.7
