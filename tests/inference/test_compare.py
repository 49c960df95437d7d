import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayeslogic as bl
from bayeslogic import models


def measured(y, declare=None):
    with pm.Model() as model:
        pm.Normal("y", declare() if declare else 0.0, 1, observed=y)
    return model


def shifted(y, sigma=1.0):
    return measured(y, lambda: pm.Normal("mu", 0, sigma))


def test_odds_beyond_the_reach_of_density_ratios():
    result = bl.compare({"shift": shifted(10.0), "none": measured(10.0)})
    assert result.log_odds("shift", "none") == pytest.approx(24.6534, abs=1e-4)
    assert result.evidences["shift"].max_log_likelihood == pytest.approx(-0.918939, abs=1e-3)
    assert result.posteriors["shift"].mean("mu") == pytest.approx(5)


def test_prior_probabilities_multiply_the_odds():
    rivals = {"shift": shifted(1.0), "none": measured(1.0)}
    even, tilted = bl.compare(rivals), bl.compare(rivals, prior={"shift": 0.2, "none": 0.8})
    assert tilted.odds("shift", "none") == pytest.approx(even.odds("shift", "none") / 4)


def test_odds_of_e_to_the_2000():
    result = bl.compare({"shift": shifted(90.0), "none": measured(90.0)})
    assert result.log_odds("shift", "none") == pytest.approx(2025 - np.log(2) / 2)
    assert "inf" not in str(result.summary())
    assert result.plot().axes


@pytest.mark.parametrize(
    ("declare", "log_z"),
    [
        (lambda: pm.Normal("mu", 0, 2), lambda f: stats.norm(0, np.hypot(1, 2 * f)).logpdf(3)),
        (
            lambda: pm.Uniform("mu", 0, 5),
            lambda f: np.log((stats.norm.cdf(5 * f - 3) - stats.norm.cdf(-3)) / (5 * f)),
        ),
        # Not in the table of scale parameters: with no skew it is a normal, stretched as a whole.
        (
            lambda: pm.SkewNormal("mu", alpha=0, mu=0, sigma=2),
            lambda f: stats.norm(0, np.hypot(1, 2 * f)).logpdf(3),
        ),
    ],
)
def test_rescaled_priors(declare, log_z):
    result = bl.compare({"shift": measured(3.0, declare), "none": measured(3.0)})
    for factor in (0.5, 10):
        assert result.rescaled("shift", "mu", factor)[0] == pytest.approx(log_z(factor), abs=0.02)
    assert len(result.sensitivity("shift", "mu", factors=(1, 3)).table) == 2


def test_a_refuted_model_has_probability_zero():
    def coin(p):
        with pm.Model() as model:
            pm.Bernoulli("heads", p, observed=[1, 0])
        return model

    result = bl.compare({"fair": coin(0.5), "two-headed": coin(1.0)})
    assert result.probabilities.to_dict() == {"fair": 1, "two-headed": 0}


EVENTS = np.linspace(0.1, 0.9, 30)


def flat(data):
    return models.spectral_fit(data, background="flat")


@pytest.mark.parametrize(
    ("a", "b", "difference"),
    [
        (lambda: measured(1.0), lambda: measured(2.0), "observes 1 where the other has 2"),
        (lambda: measured(1.0), lambda: measured([1.0, 1.0]), "1 and 2 values"),
        (lambda: flat(bl.Events(EVENTS, (0, 1))), lambda: flat(bl.Events(EVENTS, (0, 2))), "range"),
        (
            lambda: flat(bl.Counts(*np.histogram(EVENTS, 5))),
            lambda: flat(bl.Counts(*np.histogram(EVENTS, 6))),
            "bin",
        ),
        (lambda: flat(bl.Events(EVENTS)), lambda: measured(EVENTS), "spectra"),
    ],
)
def test_different_data_are_refused(a, b, difference):
    with pytest.raises(bl.DataError, match=f"'a' and 'b' differ.*{difference}"):
        bl.compare({"a": a(), "b": b()})


def test_bad_arguments():
    rivals = {"a": measured(1.0), "b": shifted(1.0)}
    with pytest.raises(bl.InputError, match="two or more"):
        bl.compare({"a": rivals["a"]})
    with pytest.raises(bl.InputError, match="no model 'c'"):
        bl.compare(rivals, prior={"a": 0.5, "c": 0.5})
    with pytest.raises(bl.ModelError, match=r"Model 'b'.*'mu'"):
        bl.compare({**rivals, "b": measured(1.0, lambda: pm.Flat("mu"))})
