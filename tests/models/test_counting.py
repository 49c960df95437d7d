"""The counting experiments, against closed forms."""

import numpy as np
import pytest
from scipy import special, stats

import bayeslogic as bl
from bayeslogic import models


@pytest.mark.parametrize(("seen", "background"), [(0, 0.0), (0, 3.0), (5, 2.0)])
def test_limits_over_a_known_background(seen, background):
    fit = bl.infer(models.counting_experiment(seen, background, efficiency=0.5))
    law = stats.gamma(seen + 1)
    truth = (law.isf(0.1 * law.sf(background)) - background) / 0.5
    assert fit.upper_limit("signal", prob=0.9) == pytest.approx(truth, rel=1e-4)


def test_an_uncertain_background_is_a_negative_binomial():
    model = models.counting_experiment(7, 4.0, background_error=1.0, signal=False)
    assert bl.evidence(model).log_z == pytest.approx(stats.nbinom.logpmf(7, 16, 0.8), abs=1e-5)


@pytest.mark.parametrize(("n_on", "n_off"), [(16, 27), (2, 30)])
def test_on_off_is_loredos_mixture_of_gammas(n_on, n_off):
    t_on, t_off, i = 2.0, 6.0, np.arange(n_on + 1)
    logs = special.gammaln(n_on + n_off - i + 1) - special.gammaln(n_on - i + 1)
    weights = special.softmax(logs + i * np.log1p(t_off / t_on))
    fit = bl.infer(models.on_off(n_on, n_off, t_on, t_off))
    assert fit.mean("signal_rate") == pytest.approx(weights @ (i + 1) / t_on, rel=1e-5)
