"""The integrals behind the truths. They share no code with the library."""

from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre
from scipy import special

from .problem import Truth

ORDER = 8
NODES, WEIGHTS = legendre.leggauss(ORDER)
# Takes a panel's weighted values to its two highest Legendre coefficients.
HIGHEST = legendre.legvander(NODES, ORDER - 1)[:, -2:] * np.sqrt(2 * np.arange(ORDER)[-2:] + 1)
TOLERANCE = 5e-4
NEGLIGIBLE = 1e-9
POINTS_AT_ONCE = 30_000


class Grid(NamedTuple):
    """An integral, and the share of it at each node of a tensor grid."""

    log_z: float
    error: float
    nodes: tuple[np.ndarray, ...]
    mass: np.ndarray

    def truth(self, *chances):
        """Each chance is the probability of a region, as a function of the nodes."""
        means = [float(np.sum(self.mass * chance(*self.nodes))) for chance in chances]
        return Truth(self.log_z, self.error, means)


def edges(low, high, panels, *cuts):
    """Equal panels, also cut wherever the integrand or a region has a step."""
    return np.union1d(np.linspace(low, high, int(np.ceil(panels)) + 1), np.clip(cuts, low, high))


def integrate(log_density, *axes):
    """Composite Gauss-Legendre quadrature on a tensor grid, halving the unresolved panels.

    ``log_density`` takes an open mesh. Each axis is the edges of its first panels, whose nodes
    must come within a few widths of every peak.
    """
    panels = [np.column_stack([axis[:-1], axis[1:]]) for axis in axes]
    while True:
        log_z, nodes, mass = _weighted(log_density, panels)
        shares, errors = zip(*(_judged(mass, axis) for axis in range(len(axes))), strict=True)
        every = np.concatenate(errors)
        if every.max() < TOLERANCE:
            return Grid(log_z, float(np.linalg.norm(every)), nodes, mass)
        panels = [_refined(*each) for each in zip(panels, shares, errors, strict=True)]


def _weighted(log_density, panels):
    halves = [np.diff(each) / 2 for each in panels]
    nodes = np.ix_(
        *((p[:, :1] + half * (1 + NODES)).ravel() for p, half in zip(panels, halves, strict=True))
    )
    logs = sum(np.ix_(*(np.log(half * WEIGHTS).ravel() for half in halves)))
    step = max(ORDER, POINTS_AT_ONCE // logs[0].size)
    for start in range(0, len(logs), step):
        logs[start : start + step] += log_density(nodes[0][start : start + step], *nodes[1:])
    top = logs.max()
    mass = np.exp(np.maximum(logs - top, -200))
    return float(top + np.log(mass.sum())), nodes, mass / mass.sum()


def _judged(mass, axis):
    """The share of the mass in each panel of one axis, and its error."""
    values = np.moveaxis(mass, axis, 0).reshape(mass.shape[axis] // ORDER, ORDER, -1)
    shares = values.sum((1, 2))
    last = np.abs(HIGHEST.T @ values).max(1).sum(1)
    # Coefficients fall geometrically, and the rule is exact to twice the degree that it resolves.
    return shares, last**2 / shares / 4


def _refined(panels, shares, errors):
    rough = panels[errors >= TOLERANCE / 2]
    middles = rough.mean(1)
    kept = panels[(errors < TOLERANCE / 2) & (shares > NEGLIGIBLE)]
    return np.vstack([kept, np.c_[rough[:, 0], middles], np.c_[middles, rough[:, 1]]])


def product(truths):
    """Of independent problems taken together, with the regions of each in turn."""
    log_zs, errors, probabilities = zip(*truths, strict=True)
    return Truth(
        sum(log_zs), float(np.linalg.norm(errors)), [p for ps in probabilities for p in ps]
    )


def linear_evidence(
    y, columns, sigma=1.0, *, means=None, is_last_positive=False, variance_prior=None
):
    """ln p(y) for ``y ~ Normal(sum of c * column, sigma)``, where each c is ``Normal(mean, 1)``.

    Columns have the data on their last axis and broadcast over the others, as does ``sigma``.
    With ``variance_prior``, the (alpha, beta) of an inverse gamma, the variances of the noise
    and of every c share an unknown factor.
    """
    vectors, factor = [*columns, y], []
    means = np.zeros(len(columns)) if means is None else np.array(means)
    # Each prior is one more measurement: of a coefficient, with the value of its mean.
    priors = np.vstack([np.eye(len(columns)), means])
    for i, vector in enumerate(vectors):
        # Cholesky's method entry by entry, so that each has only the axes that it depends on.
        row = []
        for j in range(i + 1):
            entry = np.einsum("...n,...n->...", vector, vectors[j], optimize=True) / sigma**2
            entry += priors[i] @ priors[j]
            for a, b in zip(row, factor[j] if j < i else row, strict=False):
                entry = entry - a * b
            row.append(entry / factor[j][j] if j < i else np.sqrt(entry))
        factor.append(row)
    count, misfit = len(y), factor[-1][-1] ** 2
    total = -count * np.log(np.sqrt(2 * np.pi) * sigma) - sum(np.log(r[-1]) for r in factor[:-1])
    if is_last_positive:
        total = total + np.log(2) + special.log_ndtr(factor[-1][-2])
    if variance_prior is None:
        return total - misfit / 2
    alpha, beta = variance_prior
    constant = alpha * np.log(beta) + special.gammaln(alpha + count / 2) - special.gammaln(alpha)
    return total + constant - (alpha + count / 2) * np.log(beta + misfit / 2)


def log_normal(x, mean, sigma):
    return -0.5 * ((x - mean) / sigma) ** 2 - np.log(np.sqrt(2 * np.pi) * sigma)


def log_jeffreys(x, low, high):
    return -np.log(x * np.log(high / low))
