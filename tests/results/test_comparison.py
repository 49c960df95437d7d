import json

import numpy as np
import pytest
from handmade import comparison
from scipy import special, stats

import bayeslogic as bl


def test_probabilities_and_odds_include_the_prior():
    result = comparison(prior=(0.2, 0.8))
    assert result.odds("a", "b") == pytest.approx(np.e / 4)
    assert result.probabilities["a"] == pytest.approx(np.e / (np.e + 4))
    assert result.log_odds("b", "a") == pytest.approx(np.log(4) - 1)
    assert result.log_odds("a", "b").error == pytest.approx(0.05)
    assert result.odds("a", "b").error == pytest.approx(0.05 * np.e / 4)
    assert result.log_odds("a", "a").error == 0


def test_summary_splits_the_evidence_and_shows_the_priors():
    summary = comparison().summary()
    p = special.expit(1)
    assert summary.table.loc["a", "probability_error"] == pytest.approx(0.05 * p * (1 - p))
    assert list(summary.table["log_ockham"]) == [-5, -2]
    assert "Uniform(-10, 10)" in str(summary)


@pytest.mark.parametrize(
    ("gap", "words"),
    [(0.5, "little to choose"), (2, "'a' is moderately"), (-4, "'b' is strongly"), (9, "very")],
)
def test_verdict(gap, words):
    assert words in repr(comparison((gap, 0))).splitlines()[0]


def test_enormous_odds_do_not_overflow():
    result = comparison((0, -2000))
    assert result.log_odds("a", "b") == 2000
    assert repr(result.odds("a", "b")).startswith("3.88e+868")
    assert repr(result.odds("b", "a")).startswith("2.58e-869")
    assert "2.58e-869" in result._repr_html_()
    assert "log_probability" in json.dumps(result.summary().to_dict(), allow_nan=False)


@pytest.mark.parametrize("result", [comparison((0, -np.inf)), comparison(prior=(1, 0))])
def test_an_impossible_model(result):
    assert list(result.probabilities) == [1, 0]
    assert "only possible" in repr(result)
    assert result.average().mean("extra") == result.posteriors["a"].mean("extra")


def test_average_is_the_mixture():
    average, p = comparison().average(), special.expit(1)
    assert average.prob("model == 'a'") == pytest.approx(p, rel=1e-12)
    assert average.prob("model == 'a'").error == pytest.approx(0.05 * p * (1 - p))
    assert average.mean("x") == pytest.approx(4 * (1 - p), abs=0.05)
    assert average.sd("x") == pytest.approx(np.sqrt(1 + 16 * p * (1 - p)), abs=0.05)
    assert average.draws("x").mean() == pytest.approx(4 * (1 - p), abs=0.07)
    limit = average.upper_limit("x", prob=0.9)
    assert stats.norm.cdf(limit, [0, 4]) @ [p, 1 - p] == pytest.approx(0.9, abs=0.01)
    above = stats.norm.sf(1, [0, 4]) * [p, 1 - p]
    found = average.prob("model == 'a'", given="x > 1")
    assert found == pytest.approx(above[0] / above.sum(), abs=0.03)
    assert average.prob("x > 4", given="model == 'b'") == pytest.approx(0.5, abs=0.03)


def test_average_refuses_a_variable_that_a_probable_model_lacks():
    average = comparison().average()
    for ask in (lambda: average.mean("extra"), lambda: average.prob("extra > 0")):
        with pytest.raises(bl.InputError, match="the model 'b'"):
            ask()


def test_only_posteriors_that_matter_are_touched():
    result = comparison((0, -100))
    del result.posteriors["b"]
    assert "very strongly" in repr(result)
    assert result.average().prob("model == 'b'") == pytest.approx(np.exp(-100), rel=1e-9, abs=0)


def test_sensitivity_follows_the_rescaled_evidence():
    result = comparison(prior=(0.2, 0.8), rescaled=lambda m, v, factor: (-3 - np.log(factor), 0.03))
    moved = result.sensitivity("a", "x")
    expected = np.log(np.e / 4 / moved.table.index.to_numpy())
    assert moved.table["log_odds"].to_numpy() == pytest.approx(expected)
    assert moved.table["error"].to_numpy() == pytest.approx(0.05)
    assert "the lead changes" in repr(moved)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("c", "x"), "no model 'c'"),
        (("a", "y"), "Choose from: x"),
        (("a", "x", (0, 1)), "positive"),
        (("a", "x", (1, 2), "a"), "rival"),
        (("a", "x"), "needs the models"),
    ],
)
def test_sensitivity_refusals(arguments, words):
    with pytest.raises(bl.InputError, match=words):
        comparison().sensitivity(*arguments)


def test_evidence_shows_its_error_and_split():
    text = repr(comparison().evidences["a"])
    assert "ln Z = -3.000 ± 0.030" in text
    assert "Ockham factor -5.00" in text
