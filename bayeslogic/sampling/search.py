"""Find a density's modes: by local optimisation from many starts, by scans, and by symmetry."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from bayeslogic import progress
from bayeslogic.sampling import tuning
from bayeslogic.sampling.density import Density, log_density
from bayeslogic.sampling.marginals import Marginals
from bayeslogic.sampling.mixture import Mixture
from bayeslogic.sampling.modes import Mode, leading, lowest_that_matters, merged
from bayeslogic.sampling.moves import wrapped_step
from bayeslogic.sampling.optimiser import maximise
from bayeslogic.sampling.profiles import Profiles
from bayeslogic.sampling.scans import Scan, has_broad_component, scan
from bayeslogic.sampling.starts import PriorDraws
from bayeslogic.sampling.symmetry import Relabelled, keeps, labellings, swaps_of, with_images
from bayeslogic.sampling.ties import ridges, saddles
from bayeslogic.sampling.weights import shares


class Unsettled(Exception):
    """A sampler's refusal. ``reason`` has a place for the name of the coordinate at fault."""

    def __init__(self, reason: str, coordinate: int) -> None:
        self.reason, self.coordinate = reason, coordinate


@dataclass(frozen=True)
class Landscape:
    """What the search has learnt of a density."""

    modes: list[Mode]
    """Heaviest first. A funnel may have none."""
    prior: Marginals
    centre: np.ndarray
    scale: np.ndarray
    """The prior's median and its width, in each coordinate."""
    has_boundary: bool
    """Whether the density is zero on part of the prior."""
    swaps: list[np.ndarray]
    has_broad_component: bool = False
    profiles: Profiles | None = None
    ridges: Mixture | None = None

    @property
    def is_unimodal(self) -> bool:
        return len(leading(self.modes)) == 1 and not self.has_broad_component

    def with_maxima(self, density: Density, maxima: np.ndarray) -> "Landscape":
        modes = merged(density, self.modes, maxima, self.scale)
        if modes and self.swaps:
            modes = with_images(modes, self.swaps)
        return replace(self, modes=modes)


class Search:
    """It begins with one optimisation from each of ``starts`` points among the prior ``draws``.

    ``approach`` takes those to points from which optimising is safe.
    """

    def __init__(
        self,
        density: Density,
        rng: np.random.Generator,
        draws: int,
        starts: int = tuning.FIRST_STARTS,
        approach: Callable[[np.ndarray], np.ndarray] = lambda points: points,
    ) -> None:
        progress.report("Searching for modes")
        self._density, self._rng, self._approach = density, rng, approach
        count = max(int(draws * min(30 / density.size, 1) ** 2), 256)
        self._draws = pool = PriorDraws.of(density, count, rng)
        lower, centre, upper = np.quantile(pool.every[:512], [0.25, 0.5, 0.75], axis=0)
        scale = np.where(upper > lower, (upper - lower) / 1.35, 1.0)
        self.found = Landscape([], Marginals(pool.every), centre, scale, pool.has_boundary, [])
        self._ends: dict[bytes, float] = {}
        self._best_scan: tuple[Mode, Scan]
        self._relabelled: Relabelled
        self._maxima, self._finest = np.zeros(density.size, int), 0.0
        for _ in range(2 if starts else 0):
            self._optimise(approach(pool.starts(starts // 2, self.found.modes, rng)), scale)

    def with_one_point(self) -> Landscape:
        """A start for NUTS in very many dimensions: one short ascent, and a diagonal root."""
        from scipy.optimize import minimize

        start, scale = self._draws.points[self._draws.merits.argmax()], self.found.scale

        def loss(z: np.ndarray) -> tuple[float, np.ndarray]:
            rows = self._density.gradients((start + z * scale)[None])
            return min(-log_density(rows)[0], 1e300), -np.nan_to_num(rows[0, 2:]) * scale

        end = minimize(loss, 0 * start, jac=True, method="L-BFGS-B", options={"maxiter": 50})
        return replace(self.found, modes=[Mode(start + end.x * scale, -end.fun, scale / 4)])

    def completed(self) -> Landscape:
        """Spend as much more effort as the density turns out to need."""
        if not self.found.modes:
            return self.found
        probes = np.vstack([self.found.modes[0].point, self._draws.random(4, self._rng)])
        swaps = swaps_of(self._density, probes)
        exact = [each for each in swaps if keeps(self._density, each, probes, 0)]
        self.found = replace(self.found, swaps=exact)
        self._relabelled = Relabelled(self._density, swaps)
        self._add(probes[:0])
        for self._finest in tuning.FINEST_SHARES:
            self._ends.clear()
            self._ascend(self.found.modes[0])
            if self._maxima.max() > tuning.RUGGED_MAXIMA:
                self._replicate()
            else:
                self._restart()
            self._ascend(self.found.modes[0])
            if (unresolved := self._best_scan[1].unresolved).max() <= tuning.UNRESOLVED_SHARE:
                break
        else:
            reason = "the density varies with {} on too fine a scale for so wide a prior"
            raise Unsettled(reason, int(unresolved.argmax()))
        self._optimise(self._across_the_ends(), self.found.scale / 10)
        ends = self._draws.random(16, self._rng)
        is_broad = has_broad_component(self._density, self.found.modes[0], ends)
        mode, grids, profiles, along = self._best_scan[0], self._best_scan[1].grids, None, None
        orders = labellings(exact, self._density.size)
        if 0 < len(grids) < self._density.size:
            profiles = Profiles(self._relabelled, mode, grids, self.found.scale)
        modes = leading(self.found.modes)
        # Where one mode is its own image, the chains spread across its ties by themselves.
        if swaps and len(modes) > 1 and (ties := saddles(self._density, modes, swaps, orders)):
            along = ridges(self._density, ties, orders, self._rng)
        return replace(self.found, has_broad_component=is_broad, profiles=profiles, ridges=along)

    @property
    def _highest(self) -> float:
        return max(mode.log_density for mode in self.found.modes)

    def _restart(self) -> None:
        """Modes that were reached once stand for those not yet reached (Good and Turing)."""
        count, batch, known = 0, tuning.FIRST_STARTS // 2, 1
        # An optimisation takes about as many steps as there are coordinates, each of their square.
        while count < min(tuning.MOST_STARTS, 2e7 / self._density.size**3):
            modes = self.found.modes
            masses = shares(np.array([mode.log_mass for mode in modes]))
            # A new mode explains more of the draws, and others then stand out.
            before, known = known, int(np.sum(masses > 0.01))
            unseen = masses @ [mode.hits == 1 for mode in modes]
            if len(modes) == 1 or (known <= before and unseen <= tuning.UNSEEN_SHARE):
                return
            starts = self._draws.starts(max(batch, count // 2), modes, self._rng)
            self._optimise(self._approach(starts), self.found.scale)
            count += len(starts)

    def _replicate(self) -> None:
        """Ascend from independent starts, until enough end at the best mode or fail to beat it."""
        ends, record, since = list[float](), -np.inf, 0
        while True:
            wanted = tuning.AGREEING_SEARCHES * np.sum(self._maxima > tuning.RUGGED_MAXIMA)
            if self._highest > record + tuning.SAME_FIT_NATS:
                record, since = self._highest, len(ends)
            agreeing = np.sum(np.array(ends) > self._highest - tuning.SAME_FIT_NATS)
            if agreeing >= wanted or len(ends) - since >= tuning.PATIENCE * wanted:
                return
            if len(ends) >= 2 * tuning.PATIENCE * wanted:
                reason = "independent searches go on finding better modes of {}"
                raise Unsettled(reason, int(self._maxima.argmax()))
            mode = self._best_of(self._approach(self._draws.random(2, self._rng)), self.found.scale)
            ends.append(self._ascend(mode) if mode else -np.inf)

    def _ascend(self, mode: Mode) -> float:
        """Go on to the best mode that scans lead to, while it is better. Returns its height."""
        # Interchangeable modes have the same height, and lead to the same places.
        key = np.round(mode.log_density, 2).tobytes()
        if key not in self._ends:
            prior, scale = self.found.prior, self.found.scale
            found = scan(self._relabelled, mode, prior, scale, self._highest, self._finest)
            if mode.log_density > max(self._ends.values(), default=-np.inf):
                self._best_scan = mode, found
            self._ends[key] = mode.log_density
            self._maxima = np.maximum(self._maxima, found.maxima)
            # Short first steps, so as to stay on a narrow hill.
            best = self._best_of(found.starts, np.minimum(3 * mode.widths, scale))
            is_better = best and best.log_density > mode.log_density + 0.1
            self._ends[key] = self._ascend(best) if best and is_better else mode.log_density
        return self._ends[key]

    def _best_of(self, starts: np.ndarray, scale: np.ndarray) -> Mode | None:
        maxima, heights = self._optimise(starts, scale)
        if not len(maxima):
            return None
        return Mode.at(self._density, maxima[heights.argmax()], np.diag(self.found.scale / 30))

    def _across_the_ends(self) -> np.ndarray:
        """Where the leading modes would go on, if each interval were a circle."""
        starts = [np.empty((0, self._density.size))]
        for mode in leading(self.found.modes)[: 4 * self._density.bounded.any()]:
            steps = self._rng.standard_normal((64, len(mode.point))) @ mode.root.T
            origins = np.tile(mode.point, (len(steps), 1))
            steps *= self._rng.uniform(1, 3, (len(steps), 1))
            points, _, has_wrapped = wrapped_step(self._density.bounded, origins, steps)
            heights = log_density(self._density.gradients(points := points[has_wrapped]))
            best = np.argsort(-heights)[:3]
            floor = lowest_that_matters([mode], heights[:0], len(mode.point))
            starts.append(points[best[heights[best] > floor]])
        return np.vstack(starts)

    def _optimise(self, starts: np.ndarray, scale: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Only optimisations that begin well are finished."""
        progress.report("Searching for modes")
        gradients, size = self._density.gradients, self._density.size
        points, heights = maximise(gradients, starts, scale, steps=60)
        is_done = np.zeros(len(points), bool)
        # The highest may turn out to be no modes, and then the next ones matter.
        for rivals in (heights.copy(), heights[:0]):
            rows = ~is_done & (heights >= lowest_that_matters(self.found.modes, rivals, size))
            if rows.any():
                points[rows], heights[rows] = maximise(gradients, points[rows], scale)
                self._add(points[rows])
            is_done |= rows
        return points, heights

    def _add(self, maxima: np.ndarray) -> None:
        self.found = self.found.with_maxima(self._density, maxima)
