"""Draws from the prior."""

import numpy as np
import pymc as pm
from scipy import stats

from bayeslogic.model.blueprint import Blueprint
from bayeslogic.model.forward import prior_values


def test_each_draw_follows_the_parents_in_its_own_row():
    with pm.Model() as model:
        scale = pm.LogNormal("scale", pm.Normal("level", 0, 2), 1)
        pm.Normal("plain", [0, 0], scale)
        pm.GaussianRandomWalk("walk", 0, scale, init_dist=pm.Normal.dist(0, scale), shape=3)
        pm.MvNormal("pair", np.zeros(2), chol=scale * np.eye(2))
    drawn = prior_values(Blueprint.of(model), 1000)
    scale = drawn["scale"][:, None]
    parts = drawn["plain"], np.diff(drawn["walk"], prepend=0), drawn["pair"]
    for column in [*(np.hstack(parts) / scale).T, (np.log(scale[:, 0]) - drawn["level"])[:256]]:
        assert stats.kstest(column, "norm").pvalue > 1e-4
