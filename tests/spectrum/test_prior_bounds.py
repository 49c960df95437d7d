"""What a summary says when a fit describes the wrong thing."""

import pickle

import numpy as np
import pytest
from scipy import stats

import bayeslogic as bl
from bayeslogic import models
from bayeslogic.inference.source import shapes_of
from bayeslogic.model.blueprint import Blueprint
from bayeslogic.spectrum import prior_bounds
from bayeslogic.spectrum.prediction import predictions

EDGES = np.linspace(0, 10, 101)


def counts(*lines):
    """Lines of sigma 0.2, each a (position, yield), over a falling background."""
    expected = 200 * np.exp(-EDGES[1:] / 8)
    expected += sum(size * np.diff(stats.norm.cdf(EDGES, at, 0.2)) for at, size in lines)
    return bl.Counts(np.random.default_rng(2).poisson(expected), EDGES)


def at_edge(fit):
    return fit.summary().to_dict()["spectra"]["spectrum"]["at_edge"]


@pytest.mark.parametrize(("guess", "end"), [(3.4, 4.9), ((5.05, 7), 5.05)])
def test_a_guess_that_is_too_far_off_is_flagged(guess, end, tmp_path):
    fit = bl.infer(models.spectral_fit(counts((5, 800)), [guess]), seed=1)
    assert at_edge(fit) == {"peak1": pytest.approx(end)}
    assert repr(fit).startswith(f"The position of 'peak1' is piled against {end},")
    fit.save(tmp_path / "fit.nc")
    assert repr(bl.load(tmp_path / "fit.nc")) == repr(fit)


@pytest.mark.parametrize(
    ("lines", "guess"),
    [([(5, 800)], 5.3), ([(5, 800)], (4.93, 7)), ([], 5), ([(10.1, 900)], 9.5)],
    ids=["inside", "near the edge", "absent", "past the data"],
)
def test_other_peaks_are_not_flagged(lines, guess):
    assert at_edge(bl.infer(models.spectral_fit(counts(*lines), [guess]), seed=1)) == {}


def test_each_of_many_peaks_has_its_own_window():
    model = models.spectral_fit(counts(), [(1, 2), (3, 4), (5, 6), (7, 8)])
    blueprint, rng = Blueprint.of(model), np.random.default_rng(0)
    draws = {name: np.ones((1, 2000, *shape)) for name, shape in shapes_of(blueprint).items()}
    draws["peaks_position"] = np.array([1.5, 3.5, 6, 7.5]) - rng.exponential(0.01, (1, 2000, 4))
    assert predictions(blueprint, draws)["spectrum"].at_bound == {"peak3": 6}


@pytest.mark.parametrize(("inside", "is_piled"), [(-3, True), (0, True), (1.5, False), (9, False)])
def test_a_pile_is_a_top_at_the_edge(inside, is_piled):
    distances = stats.truncnorm(-inside, np.inf, inside).rvs(2000, random_state=1)
    assert prior_bounds.is_piled(distances / 100) == is_piled


def test_the_best_of_bad_models_is_called_bad(tmp_path):
    def rivals(data):
        return {"one": models.spectral_fit(data, [3]), "none": models.spectral_fit(data)}

    good = bl.compare(rivals(counts((3, 800))), precision=0.1, seed=1).summary()
    fits = {name: each["spectra"]["spectrum"] for name, each in good.to_dict()["models"].items()}
    assert [fit["verdict"] for fit in fits.values()] == ["adequate", "rejected"]
    assert not good.alarms
    odds = bl.compare(rivals(counts((3, 800), (7, 600))), precision=0.1, seed=1)
    assert repr(odds).startswith("Even the most probable model, 'one', does not describe")
    assert "does not describe" in repr(pickle.loads(pickle.dumps(odds.evidences["one"])))
    odds.save(tmp_path / "odds.nc")
    assert repr(bl.load(tmp_path / "odds.nc")) == repr(odds)
