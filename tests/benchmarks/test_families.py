"""The truths of the benchmark families, by routes other than their own."""

import numpy as np
import pytest
from families import FAMILIES, FIXED
from families.integrals import edges, integrate, linear_evidence, log_normal
from families.periods import signals_truth
from scipy import stats


def test_the_grid_refines_a_narrow_peak_beside_a_broad_one():
    def joint(x, y):
        peaks = np.logaddexp(log_normal(x, 3.21, 0.02), np.log(3) + log_normal(x, -4, 0.7))
        return peaks + log_normal(y, x, 0.3)

    truth = integrate(joint, *[edges(-10, 10, 20)] * 2).truth(lambda x, y: x > 0)
    assert truth.log_z == pytest.approx(np.log(4), abs=1e-3)
    assert truth.probabilities == pytest.approx([0.25], abs=1e-3)


def test_linear_parameters_integrate_to_a_multivariate_normal_or_t():
    y, *columns = np.random.default_rng(0).normal(size=(4, 9))
    design, means = np.column_stack(columns), [1.0, -2.0, 0.5]
    covariance = design @ design.T + 0.49 * np.eye(9)
    normal = stats.multivariate_normal(design @ means, covariance).logpdf(y)
    assert linear_evidence(y, columns, 0.7, means=means) == pytest.approx(normal)
    student = stats.multivariate_t(shape=covariance * 5 / 3, df=6).logpdf(y)
    assert linear_evidence(y, columns, 0.7, variance_prior=(3, 5)) == pytest.approx(student)


def test_windows_around_strong_signals_count_every_labelling():
    rng = np.random.default_rng(0)
    t, true = rng.uniform(0, 10, 80), [0.3, 0.75]
    y = 2.5 * np.sin(2 * np.pi * np.outer(t, true)).sum(1) + rng.normal(size=80)
    whole, *windowed = (signals_truth(t, y, 0.02, 3, true[:n], 0.5, 10).log_z for n in range(3))
    assert windowed == pytest.approx([whole] * 2, abs=0.003)


@pytest.mark.parametrize(
    ("name", "log_z"),
    [
        ("aliases", -93.381),
        ("interchangeable_signals", -138.707),
        ("one_ambiguous_object", -44.579),
    ],
)
def test_fixed_problems_agree_with_separate_calculations(name, log_z):
    assert FIXED[name]().truth().log_z == pytest.approx(log_z, abs=1e-3)


@pytest.mark.parametrize("name", FAMILIES)
def test_every_family_has_an_accurate_truth_for_each_region(name):
    problem = FAMILIES[name](2)
    truth = problem.truth()
    assert np.isfinite(truth.log_z)
    assert truth.error < 0.002
    assert len(truth.probabilities) == len(problem.regions)
    assert all(0 <= p <= 1 + 1e-9 for p in truth.probabilities)
