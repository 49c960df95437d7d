"""A second opinion on ``spectral_fit``: its model written again with SciPy, and integrated slowly.

Nothing here calls bayeslogic. Priors and likelihoods follow the manual, on the range (0, 1).
Each unknown is mapped through its prior, which so becomes a standard normal.
"""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy import optimize, special, stats
from sklearn.mixture import GaussianMixture

EXACT_EVENTS = 600
FREEDOM = 5


def crystal_ball(z, alpha, n):
    """The kernel, and a primitive of it."""
    log_base = np.log1p(alpha / n * np.maximum(-z - alpha, 0))
    kernel = np.exp(-0.5 * np.maximum(z, -alpha) ** 2 - n * log_base)
    tail = np.exp(-0.5 * alpha**2) * n / alpha * log_base * special.exprel((1 - n) * log_base)
    return kernel, np.sqrt(2 * np.pi) * special.ndtr(np.maximum(z, -alpha)) - tail


def peak_curve(shape, x, own, cumulative):
    """A peak's density or its primitive, not normalised."""
    width = own["fwhm"] / 2 if shape == "breitwigner" else own["width"]
    z = (x - own["position"]) / width
    if shape == "gaussian":
        return (
            special.ndtr(z) if cumulative else np.exp(-0.5 * z * z) / (width * np.sqrt(2 * np.pi))
        )
    if shape == "breitwigner":
        return np.arctan(z) if cumulative else 1 / (1 + z * z) / width
    kernel, primitive = crystal_ball(z, own["alpha"], own["n"])
    return primitive if cumulative else kernel / width


def background_curve(kind, x, own, cumulative):
    if kind == "exponential":
        rate = own["rate"]
        height = np.exp(-rate * x + np.minimum(rate, 0))
        return -height / rate if cumulative else height
    slope = own.get("slope", 0 * own["yield"])
    return x + slope * x * (x - 1) if cumulative else 1 + slope * (2 * x - 1)


class Warped:
    """The law of ``forward(u)``, for u of the law ``base``."""

    def __init__(self, base, forward, backward):
        self.ppf = lambda p: forward(base.ppf(p))
        self.cdf = lambda value: base.cdf(backward(value))


@dataclass
class Spectrum:
    """Events x; or counts y between the edges x; or readings y +- sigma at x."""

    kind: str
    x: np.ndarray
    y: np.ndarray | None
    sigma: np.ndarray | None
    shape: str
    background: str
    windows: list

    def priors(self):
        if self.kind == "measurements":
            scatter, spacing = np.sqrt(self.y.var() + np.mean(self.sigma**2)), 1 / len(self.x)
            size = stats.cauchy(0, 10 * np.median(self.sigma) * np.sqrt(spacing))
            level = stats.norm(self.y.mean(), 10 * scatter)
            narrowest, typical = spacing / 3, np.sqrt(spacing / 6)
        else:
            total = 10 + (len(self.x) if self.kind == "events" else self.y.sum())
            knee, level = 3 * np.sqrt(total), stats.halfnorm(0, 2 * total)
            size = stats.loguniform(knee, knee + 4 * total, loc=-knee)
            spacing = 1 / (len(self.x) - 1) if self.kind == "counts" else None
            narrowest, typical = (spacing / 10, np.sqrt(spacing / 6)) if spacing else (1e-6, 0.02)
        ends = np.log(np.array([narrowest, 0.5]) / typical) / 1.3
        width = Warped(stats.truncnorm(*ends, np.log(typical), 1.3), np.exp, np.log)
        laws = {}
        for number, (low, high) in enumerate(self.windows, 1):
            own = {"yield": size, "position": stats.uniform(low, high - low)}
            own["fwhm" if self.shape == "breitwigner" else "width"] = width
            if self.shape == "crystalball":
                own |= {"alpha": stats.lognorm(0.5, scale=1.5), "n": stats.lognorm(1, scale=4)}
            laws |= {f"peak{number}_{name}": law for name, law in own.items()}
        laws["background_yield"] = level
        if self.background == "exponential":
            laws["background_rate"] = stats.cauchy(0, 3)
        if self.background == "linear":
            laws["background_slope"] = stats.uniform(-1, 2)
        return laws

    def curve(self, values, x, cumulative):
        """The expected density at ``x``, or its primitive; a row for each set of values."""
        total = 0
        for label in [*(f"peak{i + 1}" for i in range(len(self.windows))), "background"]:
            own = {n.split("_")[1]: v[:, None] for n, v in values.items() if n.startswith(label)}
            function, kind = (
                (background_curve, self.background)
                if label == "background"
                else (peak_curve, self.shape)
            )
            area = np.diff(function(kind, np.array([0.0, 1.0]), own, True))
            total = total + own["yield"] / area * function(kind, x, own, cumulative)
        return total

    def log_likelihood(self, values):
        if self.kind == "measurements":
            return stats.norm.logpdf(self.y, self.curve(values, self.x, False), self.sigma).sum(1)
        expected = sum(each for name, each in values.items() if name.endswith("yield"))
        if self.kind == "counts":
            means = np.diff(self.curve(values, self.x, True))[:, self.y > 0]
            return np.log(means) @ self.y[self.y > 0] - expected - special.gammaln(self.y + 1).sum()
        parts = np.array_split(self.x, 1 + len(self.x) * len(expected) // 2_000_000)
        logs = sum(np.log(self.curve(values, part, False)).sum(axis=1) for part in parts)
        return logs - expected - special.gammaln(len(self.x) + 1)

    def binned(self, peaks, fineness):
        """Many events as counts, in bins that are fine around each (position, width)."""
        if self.kind != "events" or len(self.x) <= EXACT_EVENTS * fineness:
            return self
        around = np.sinh(np.linspace(-5, 5, 161))
        fine = np.concatenate(
            [np.linspace(0, 1, 512 * fineness + 1), *(x + w * around for x, w in peaks)]
        )
        edges = np.unique(np.clip(fine, 0, 1))
        counts = np.histogram(self.x, edges)[0].astype(float)
        return Spectrum("counts", edges, counts, None, self.shape, self.background, self.windows)


class Reference:
    """Adaptive importance sampling that starts from the prior, the truth and a rival's draws.

    The rival's draws only say where to look: the weights come from this module's own density.
    """

    def __init__(self, spectrum, truth, draws, rng, fineness=1):
        self.laws, self.rng = spectrum.priors(), rng
        peaks = [
            (truth[f"peak{i + 1}_position"], truth[f"peak{i + 1}_width"])
            for i in range(len(spectrum.windows))
        ]
        self.exact, self.quick = spectrum, spectrum.binned(peaks, fineness)
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            rival = self.normals(draws)
            fixed = self._wide(rival) + self._around(truth, rival)
            points = rival
            for n in (4000, 10_000, 40_000, 150_000):
                self._sample(self._fitted(points) + fixed, n)
                if self.effective > 1500 and n > 4000:
                    break
                heavy = rng.choice(len(self.points), 2000, p=self.weights)
                points = np.vstack([rival[:: 1 + len(rival) // 2000], self.points[heavy]])
            self._unbin()

    def normals(self, values):
        shares = np.column_stack([law.cdf(values[name]) for name, law in self.laws.items()])
        return special.ndtri(np.clip(shares, 1e-15, 1 - 1e-15))

    def values(self, points):
        shares = special.ndtr(points).T
        return {name: law.ppf(p) for (name, law), p in zip(self.laws.items(), shares, strict=True)}

    def log_density(self, points):
        values = self.values(points)
        parts = [
            self.quick.log_likelihood({name: each[i : i + 256] for name, each in values.items()})
            for i in range(0, len(points), 256)
        ]
        total = np.concatenate(parts) + stats.norm.logpdf(points).sum(axis=1)
        return np.where(np.isfinite(total), total, -np.inf)

    def _fitted(self, points):
        centre, scale = points.mean(axis=0), points.std(axis=0)
        mixture = GaussianMixture(10, reg_covar=1e-4, max_iter=12, random_state=0)
        mixture.fit((points[:: 1 + len(points) // 2100] - centre) / scale)
        parts = zip(mixture.weights_, mixture.means_, mixture.covariances_, strict=True)
        return [
            (w, centre + scale * m, scale[:, None] * np.linalg.cholesky(c)) for w, m, c in parts
        ]

    def _wide(self, rival):
        """The prior, and the prior of each peak with the rest near the rival's draws."""
        parts = [(0.03, np.zeros(len(self.laws)), np.eye(len(self.laws)))]
        for label in {name.split("_")[0] for name in self.laws} - {"background"}:
            free = np.array([n.startswith(label) and "yield" not in n for n in self.laws])
            centre = np.where(free, 0, np.median(rival, axis=0))
            parts.append((0.1, centre, np.diag(np.where(free, 1, 1.5 * rival.std(axis=0)))))
        return parts

    def _around(self, truth, rival):
        """The Gaussian at the summit above the truth, in case the rival has missed it."""
        start = np.clip(self.normals({n: np.array([truth[n]]) for n in self.laws})[0], -5, 5)
        d, scale = len(start), np.ones(len(start))
        for _ in range(30):
            heights = self.log_density(
                start + np.vstack([0 * scale, np.diag(scale), -np.diag(scale)])
            )
            falls = 2 * heights[0] - heights[1:].reshape(2, d).sum(axis=0)
            scale = np.where(falls < 4, scale, scale / 2)
        top, steps = self.log_density(start[None])[0], 0.01 * np.vstack([np.eye(d), -np.eye(d)])

        def loss(z):
            heights = self.log_density(start + scale * np.vstack([z, z + steps])) - top
            return -heights[0], (heights[1 + d :] - heights[1 : 1 + d]) / 0.02

        found = optimize.minimize(
            loss, np.zeros(d), jac=True, options={"maxiter": 60, "gtol": 0.01}
        )
        variances, axes = np.linalg.eigh(np.nan_to_num(found.hess_inv))
        root = scale[:, None] * axes * np.sqrt(np.clip(variances, 1e-3, 1e4))
        return [(0.1, start + scale * np.nan_to_num(found.x), root)]

    def _sample(self, parts, n):
        """From a mixture of Student's t distributions, given as (weight, centre, root)."""
        d, shares = len(self.laws), np.array([part[0] for part in parts])
        counts = np.ceil(n * shares / shares.sum()).astype(int)
        unit = stats.multivariate_t(np.zeros(d), df=FREEDOM, seed=self.rng)
        pairs = list(zip(counts, parts, strict=True))
        self.points = np.vstack([m + unit.rvs(k).reshape(k, d) @ r.T for k, (_, m, r) in pairs])
        logs = [
            unit.logpdf(np.linalg.solve(r, (self.points - m).T).T)
            - np.linalg.slogdet(r)[1]
            + np.log(k)
            for k, (_, m, r) in pairs
        ]
        ratios = self.log_density(self.points) - special.logsumexp(logs, axis=0)
        self.log_z, self.weights = special.logsumexp(ratios), special.softmax(ratios)
        self.effective = 1 / np.sum(self.weights**2)
        self.error = np.sqrt(1 / self.effective)

    def _unbin(self):
        """Move ln Z from the bins to the events themselves, as measured at some draws."""
        if self.quick is self.exact:
            return
        n = int(np.clip(1e7 // len(self.exact.x), 6, 1000))
        values = self.values(self.points[self.rng.choice(len(self.points), n, p=self.weights)])
        gaps = self.exact.log_likelihood(values) - self.quick.log_likelihood(values)
        self.log_z += special.logsumexp(gaps) - np.log(n)
        self.error = np.hypot(self.error, np.std(n * special.softmax(gaps), ddof=1) / np.sqrt(n))

    def shares_below(self, draws, levels):
        """The probability here below the rival's quantiles: a row for each level."""
        quantiles = np.quantile(self.normals(draws), levels, axis=0)
        return np.array([self.weights @ (self.points < each) for each in quantiles])
