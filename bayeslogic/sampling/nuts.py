"""nutpie's NUTS on a compiled kernel, in coordinates where the posterior is roughly a unit ball."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import count
from typing import Any

import numba
import numpy as np
from numba import types

from bayeslogic import interrupts, progress
from bayeslogic.backend import disk
from bayeslogic.backend.native import dot, pointer, run
from bayeslogic.compat import nutpie_internals
from bayeslogic.errors import ConvergenceError
from bayeslogic.sampling.density import Density, Kernel
from bayeslogic.sampling.diagnostics import chain_checks, diverge, fault_of
from bayeslogic.sampling.mixture import Mixture
from bayeslogic.sampling.tuning import MOST_R_HAT, NUTS_ACCEPTANCES, NUTS_CHAINS
from bayeslogic.sampling.warp import Warp
from bayeslogic.threads import cores

_MOST_DRAWN_NUMBERS = 100_000_000
_MOST_DRAWS = 60_000
_AT_BOUNDARY = 4
_DOUBLES = types.CPointer(types.float64)


@dataclass(frozen=True)
class Settings:
    """Where the chains start and how they step: a point is the warp of ``centre + root @ z``.

    A one-dimensional ``root`` is a diagonal.
    """

    centre: np.ndarray
    root: np.ndarray
    warp: Warp
    warmup: int = 150
    acceptance: float = NUTS_ACCEPTANCES[0]
    draws_per_effective: float = 2.0

    def unwarped(self, z: np.ndarray) -> np.ndarray:
        return self.centre + (z @ self.root.T if self.root.ndim == 2 else z * self.root)


@dataclass(frozen=True)
class Chains:
    """Points of shape (chain, draw, coordinate), with nutpie's statistics and our checks."""

    points: np.ndarray
    unwarped: np.ndarray
    stats: dict[str, np.ndarray]
    settings: Settings
    at_boundary: int
    """How many of the divergences were steps onto zero density."""
    checks: dict[str, float] = field(default_factory=dict)

    @property
    def flat(self) -> np.ndarray:
        return self.points.reshape(-1, self.points.shape[2])


def converge(
    density: Density,
    settings: Settings,
    rng: np.random.Generator,
    *,
    effective: float,
    has_boundary: bool,
    watched: Callable[[np.ndarray], np.ndarray] = lambda points: points,
    attempts: int,
) -> Chains:
    """Chains that pass every check, with ``effective`` draws of each column of ``watched``.

    A failed run shapes the next: a better metric, smaller steps, more draws. A near miss earns
    one attempt more.
    """
    most = max(effective, min(_MOST_DRAWS, _MOST_DRAWN_NUMBERS // (NUTS_CHAINS * density.size)))
    for attempt in count():
        draws = int(np.clip(effective * settings.draws_per_effective / NUTS_CHAINS, 250, most))
        chains = sample(density.gradients, settings, draws, rng)
        checks = chain_checks(watched(chains.flat).reshape(NUTS_CHAINS, draws, -1))
        # A trajectory that leaves the support is rightly cut short; only other divergences bias.
        checks["divergences"] = (
            int(chains.stats["diverging"].sum()) - has_boundary * chains.at_boundary
        )
        chains = replace(chains, checks=checks)
        if not (fault := fault_of(checks, effective, NUTS_CHAINS * draws)):
            return chains
        diverges = diverge(checks, NUTS_CHAINS * draws)
        reached = max(min(checks["ess"], 2 * checks["ess_tail"]), 1.0)
        is_hopeless = attempt >= 2 and reached * most / draws < effective / 4
        is_near = not diverges and reached > effective / 1.5
        if attempt + 1 >= attempts + is_near:
            break
        if is_hopeless or (diverges and settings.acceptance == NUTS_ACCEPTANCES[-1]):
            break
        settings = _retuned(chains, reached)
        if diverges:
            smaller_steps = next(each for each in NUTS_ACCEPTANCES if each > settings.acceptance)
            settings = replace(settings, acceptance=smaller_steps)
        elif attempt or reached > effective / 4:
            # In short chains, R-hat exceeds 1 by chance, and in proportion to 1 / draws.
            by_chance = min((checks["r_hat"] - 1) / (MOST_R_HAT - 1), 2.5)
            factor = np.clip(1.3 * max(effective / reached, by_chance), 1.3, 8)
            more = NUTS_CHAINS * draws * factor / effective
            settings = replace(settings, draws_per_effective=more)
    raise ConvergenceError(fault, chains)


def _retuned(chains: Chains, effective: float) -> Settings:
    old, points = chains.settings, np.concatenate(chains.unwarped)
    root = old.root
    if root.ndim == 2:
        thinned = points[:: max(1, int(len(points) / max(2 * effective, 200)))]
        start = Mixture(np.ones(1), old.centre[None], root[None])
        root = start.refitted(thinned, steps=2).roots[0]
    else:
        root = np.where(np.ptp(points, axis=0) > 0, points.std(axis=0), root)
    # The mean of a curved posterior can lie far off it, so the chains start around a draw.
    centre = points[chains.stats["logp"].argmax()]
    return replace(old, centre=centre, root=root, warmup=min(2 * old.warmup, 1500))


@interrupts.held
def sample(gradients: Kernel, settings: Settings, draws: int, rng: np.random.Generator) -> Chains:
    """One run of all the chains, unchecked."""
    d, frame = len(settings.centre), [settings.centre, *settings.warp]
    arrays = [np.require(each, float, "C") for each in (frame, settings.root.T)]
    addresses = [gradients.address, gradients.table, *(each.ctypes.data for each in arrays)]

    def report(share: float) -> None:
        gradients.check()
        progress.report("Sampling", share)

    report(0)
    try:
        z, stats, messages = nutpie_internals.sample(
            _callbacks(),
            np.array([*addresses, settings.root.ndim], dtype=np.int64),
            (gradients, arrays),
            d,
            partial(_start, d),
            report,
            draws=draws,
            tune=settings.warmup,
            chains=NUTS_CHAINS,
            cores=min(cores(), NUTS_CHAINS),
            seed=int(rng.integers(1, 2**63)),
            target_accept=settings.acceptance,
        )
    except nutpie_internals.Breakdown as error:
        raise ConvergenceError(str(error)) from None
    at_boundary = sum(f"code: {_AT_BOUNDARY}" in each for each in messages)
    points, slopes = settings.warp.applied(unwarped := settings.unwarped(z))
    stats["logp"] = stats["logp"] - np.log(slopes).sum(axis=2)
    return Chains(points, unwarped, stats, settings, at_boundary)


def _start(d: int, seed: int) -> np.ndarray:
    # Wider than the posterior, for R-hat's sake. nutpie draws again where the density is zero,
    # and the occasional close start gets it into a narrow support.
    rng = np.random.default_rng(seed)
    return rng.standard_normal(d) * (1.5 if rng.random() < 0.8 else 10 ** rng.uniform(-6, 0))


@cache
def _callbacks() -> tuple[Any, Any]:
    logp = types.int64(types.uint64, _DOUBLES, _DOUBLES, _DOUBLES, types.voidptr)
    expand = types.int64(types.uint64, types.uint64, _DOUBLES, _DOUBLES, types.voidptr)
    return disk.cfunc(_logp, logp, disk.key_of(_logp)), disk.cfunc(
        _expand, expand, disk.key_of(_expand)
    )


def _logp(size: int, z: Any, slope: Any, logp: Any, user_data: Any) -> int:
    d = np.int64(size)
    address, table, frame_at, root_at, rank = numba.carray(user_data, 5, np.int64)
    frame = numba.carray(pointer(frame_at), (4, d), np.float64)
    centre, origin, reach, strength = frame[0], frame[1], frame[2], frame[3]
    axes = numba.carray(pointer(root_at), d * d if rank == 2 else d, np.float64)
    x, stretch, own, out = np.empty(d), np.empty(d), np.empty(d), np.empty(d + 2)
    for i in range(d):
        x[i] = centre[i] if rank == 2 else centre[i] + axes[i] * z[i]
    for j in range(d if rank == 2 else 0):
        axis = axes[j * d :]
        for i in range(d):
            x[i] += axis[i] * z[j]
    for i in range(d):
        offset = (x[i] - origin[i]) / reach[i]
        length = np.sqrt(1 + offset * offset)
        x[i] -= strength[i] * reach[i] * (length - 1)
        stretch[i] = 1 - strength[i] * offset / length
        own[i] = -strength[i] / (reach[i] * length * length * length * stretch[i])
    logp[0] = run(address, table, x, out)
    if logp[0] == -np.inf:
        return _AT_BOUNDARY
    for i in range(d):
        logp[0] += np.log(stretch[i])
        out[2 + i] = out[2 + i] * stretch[i] + own[i]
    for j in range(d):
        slope[j] = dot(axes[j * d : (j + 1) * d], out[2:]) if rank == 2 else axes[j] * out[2 + j]
        if not np.isfinite(slope[j]):
            return 3
        # nutpie panics at a slope of exactly zero, as on a plateau.
        slope[j] = slope[j] or 1e-100
    return 0


def _expand(size: int, expanded_size: int, z: Any, out: Any, user_data: Any) -> int:
    for i in range(size):
        out[i] = z[i]
    return 0
