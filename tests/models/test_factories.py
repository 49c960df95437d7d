import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayeslogic as bl
from bayeslogic import models
from bayeslogic.backend.interpret import interpreted
from bayeslogic.model.blueprint import Blueprint
from bayeslogic.model.wording import Wording

REQUIRED = {
    "periodic_signal": lambda: (bl.Measurements(np.arange(9.0), np.arange(9) % 4), 2, "orbit"),
    "spectral_fit": lambda: (bl.Events(np.linspace(0.1, 9.9, 50), range=(0, 10)), [5.0]),
}
FACTORIES = [name for name in dir(models) if name[0] != "_" and callable(getattr(models, name))]


@pytest.mark.parametrize("name", FACTORIES)
def test_every_factory_returns_a_plain_model_that_pymc_can_start(name):
    factory = getattr(models, name)
    model = factory(*REQUIRED.get(name, tuple)())
    assert factory.__doc__
    assert type(model) is pm.Model
    assert model.free_RVs
    origin = [np.zeros(value.type.shape, value.dtype) for value in model.value_vars]
    assert np.isfinite(interpreted(model.value_vars, [model.logp()])(*origin)[0])


@pytest.mark.parametrize("name", FACTORIES)
def test_no_factory_touches_the_model_around_it(name):
    factory, arguments = getattr(models, name), REQUIRED.get(name, tuple)()
    with pm.Model("outer") as outer:
        pm.Normal("a")
        inner = factory(*arguments)
    assert list(outer.named_vars) == ["outer::a"]
    assert list(inner.named_vars) == list(factory(*arguments).named_vars)


def test_pymc_samples_a_factory_as_it_is():
    trace = pm.sample(
        1000, model=models.star_distance(), chains=1, random_seed=0, progressbar=False
    )
    assert float(trace["posterior"]["model"].mean()) == pytest.approx(0.133, abs=0.05)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("star_distance", {"sigma": 0}, "sigma must be positive"),
        ("star_distance", {"predictions": {}}, "At least one"),
        ("star_distance", {"priors": {"M1": 0.5, "M3": 0.5}}, "name exactly"),
        ("star_distance", {"priors": {"M1": 0.5, "M2": 0.6}}, "add up to 1"),
        ("diagnostic_test", {"sensitivity": 95}, "between 0 and 1"),
        ("diagnostic_test", {"results": ["+", "maybe"]}, "'maybe'"),
        ("wet_roads", {"rain": 1.2}, "between 0 and 1"),
        ("hypotheses", {"likelihoods": {"a": -3.0, "b": -1.0}}, "not its logarithm"),
        ("hypotheses", {"likelihoods": {"a": [0.1, 0.2], "b": 0.3}}, "for each datum"),
        ("hubble_constant", {"distances": [1.0]}, "must hold 24 values"),
        ("hubble_constant", {"distances": [1, 2], "velocities": [70, np.nan]}, "item 1 is nan"),
        ("hubble_constant", {"H0_range": (100, 50)}, "low < high"),
        ("frequency", {"successes": 401}, "cannot exceed"),
        ("frequency", {"successes": 0.14}, "whole number"),
        ("coulomb_charge", {"known_charge": 0}, "must not be 0"),
        ("source_direction", {"detectors": [[0, 0, 0]]}, "two or more"),
        ("source_direction", {"delays": [0.001]}, "must hold 2 values"),
        ("spectral_line", {"prior": "jefreys"}, "Did you mean 'jeffreys'"),
        ("spectral_line", {"amplitude_range": (0, 100)}, "positive"),
    ],
)
def test_bad_arguments_are_refused(name, arguments, message):
    with pytest.raises(bl.InputError, match=message):
        getattr(models, name)(**arguments)


def test_any_number_of_models_and_measurements():
    predictions, priors = {"a": 90, "b": 130, "c": 200}, {"c": 0.5, "b": 0.3, "a": 0.2}
    fit = bl.infer(models.star_distance(predictions, [120, 150], [40, 20], priors))
    weights = [
        priors[k] * stats.norm.pdf([120, 150], d, [40, 20]).prod() for k, d in predictions.items()
    ]
    assert fit.probabilities("model").to_numpy() == pytest.approx(weights / np.sum(weights))


@pytest.mark.parametrize("results", ["+-+", [True, False, True], ["positive", "-", 1]])
def test_any_sequence_of_results(results):
    odds = bl.infer(models.diagnostic_test(results=results)).odds("sick")
    assert odds == pytest.approx(0.001 / 0.999 * (0.95 / 0.02) ** 2 * 0.05 / 0.98)


@pytest.mark.parametrize(
    ("declare", "words"),
    [
        (
            lambda: pm.LKJCholeskyCov("x", n=3, eta=2, sd_dist=pm.Exponential.dist(4, shape=3)),
            "LKJCholeskyCov(n=3, eta=2, sd_dist=Exponential(lam=4))",
        ),
        (
            lambda: pm.Truncated("x", pm.Gamma.dist(2, 3), 1, 5),
            "Truncated(Gamma(alpha=2, beta=3), lower=1, upper=5)",
        ),
        (lambda: pm.NegativeBinomial("x", mu=3, alpha=2), "NegativeBinomial(n=2, p=0.4)"),
        (lambda: pm.Triangular("x", 0, 1, 0.3), "Triangular(lower=0, c=0.3, upper=1)"),
    ],
)
def test_a_prior_is_worded_as_its_constructor_takes_it(declare, words):
    with pm.Model() as model:
        declare()
    assert Wording(Blueprint.of(model)).priors()["x"] == words
