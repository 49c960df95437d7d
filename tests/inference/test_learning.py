"""An earlier posterior as the prior: batch by batch, in any order, equals all at once."""

from itertools import permutations

import numpy as np
import pymc as pm
import pytest

import bayeslogic as bl
from bayeslogic import models

BATCHES = [np.array([1.2, 0.4]), np.array([2.5]), np.array([-0.3, 0.9, 1.1])]


def survey(y, size=()):
    with pm.Model() as model:
        pm.Normal("y", pm.StudentT("mu", nu=3, shape=size).sum(), 1, observed=pm.Data("data", y))
    return model


@pytest.mark.parametrize("order", list(permutations(range(3)))[::2])
def test_any_order_equals_all_at_once(order):
    fit, log_z = None, 0.0
    for index in order:
        log_z += bl.evidence(survey(BATCHES[index]), prior=fit).log_z
        fit = bl.infer(survey(BATCHES[index]), prior=fit)
    whole = bl.infer(survey(np.concatenate(BATCHES)))
    assert (fit.mean("mu"), fit.sd("mu")) == pytest.approx(
        (whole.mean("mu"), whole.sd("mu")), abs=1e-6
    )
    assert log_z == pytest.approx(whole.log_z, abs=1e-5)
    assert "earlier data" in fit.variables["mu"].prior


def test_two_positive_tests_one_after_the_other():
    def positive():
        return models.diagnostic_test(0.001, 0.99, 0.05)

    fit = bl.infer(positive(), prior=bl.infer(positive()))
    assert fit.prob("sick") == pytest.approx(0.281832, abs=1e-6)


def test_one_model_given_new_data():
    model = survey(BATCHES[0])
    first = bl.infer(model)
    with pytest.raises(bl.InputError, match="counted twice"):
        bl.infer(model, prior=first)
    pm.set_data({"data": BATCHES[2]}, model=model)
    whole = bl.infer(survey(np.concatenate(BATCHES[::2])))
    assert bl.infer(model, prior=first).mean("mu") == pytest.approx(whole.mean("mu"), abs=1e-6)


def test_unknowns_of_either_model_alone_are_kept():
    with pm.Model() as first:
        pm.Normal("y", pm.Normal("mu") + pm.Normal("bias"), 1, observed=3.0)
    with pm.Model() as second:
        pm.Normal("y", pm.Flat("mu") + pm.Normal("drift"), 1, observed=1.0)
    fit = bl.infer(second, prior=bl.infer(first), seed=1)
    # Two measurements of variance 2, and a unit prior.
    assert fit.mean("mu") == pytest.approx(1, abs=0.06)
    assert fit.mean("bias") == pytest.approx(1, abs=0.06)
    assert fit.mean("drift") == pytest.approx(0, abs=0.06)


def test_refusals(tmp_path):
    first = bl.infer(survey(BATCHES[0]))
    with pytest.raises(bl.InputError, match=r"shape was \(\) and is now \(2,\)"):
        bl.infer(survey(BATCHES[1], size=(2,)), prior=first)
    with pytest.raises(bl.InputError, match="matched by name"):
        bl.infer(models.diagnostic_test(), prior=first)
    first.save(tmp_path / "first.nc")
    with pytest.raises(bl.InputError, match="holds no model"):
        bl.infer(survey(BATCHES[1]), prior=bl.load(tmp_path / "first.nc"))
