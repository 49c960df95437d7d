"""Random spectrum problems, each checked against an independent integration (``reference.py``).

    python benchmarks/reliability.py [--first 0] [--count 500] [--workers 2] [--only SEED...]

An answer is wrong if ln Z is off by more than 0.02 plus four combined errors, or if the probability
below any unknown's 5%, 50% or 95% quantile is off by more than 0.01 plus four combined errors.
"""

import argparse
import signal
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

import numpy as np
import pandas as pd
from reference import Reference, Spectrum
from threadpoolctl import threadpool_limits

import bayeslogic as bl
from bayeslogic.threads import limited_to

SCENES = ["absent", "weak", "strong", "blended", "edge", "narrow"]
LEVELS = np.array([0.05, 0.5, 0.95])
FEWEST_EFFECTIVE = 200
MOST_SECONDS = 75
"""For the posterior and the evidence together, on one core, compiling included."""


@dataclass
class Problem:
    scene: str
    size: int
    low: float
    length: float
    truth: dict
    guesses: list
    spectrum: Spectrum

    def model(self):
        spectrum, x = self.spectrum, self.low + self.length * self.spectrum.x
        ends = self.low, self.low + self.length
        if spectrum.kind == "events":
            data = bl.Events(x, ends)
        elif spectrum.kind == "counts":
            data = bl.Counts(spectrum.y, x)
        else:
            data = bl.Measurements(x, spectrum.y / self.length, spectrum.sigma / self.length)
        guesses = [self.low + self.length * each for each in self.guesses]
        return bl.models.spectral_fit(data, guesses, spectrum.shape, spectrum.background)

    def in_unit_range(self, name, values):
        if name.endswith("position"):
            return (values - self.low) / self.length
        power = {"width": -1, "fwhm": -1, "rate": 1}.get(name.split("_")[1], 0)
        return values * self.length**power

    def log_z_in_unit_range(self, log_z):
        power = {"events": 1, "counts": 0, "measurements": -1}[self.spectrum.kind]
        return log_z + power * len(self.spectrum.x) * np.log(self.length)

    def __str__(self):
        s = self.spectrum
        return f"{self.scene} {s.shape} on {s.background}, {s.kind}, {self.size:,}"


def log_uniform(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def peaks_of(scene, size, rng):
    """Each peak's (yield, position, width)."""
    width = log_uniform(rng, *((2e-5, 1e-3) if scene == "narrow" else (0.003, 0.06)))
    position = rng.uniform(0.15, 0.85)
    if scene == "edge":
        position = abs(rng.integers(2) - abs(rng.normal(0, width)))
    strong = size * log_uniform(rng, 0.01, 1)
    weak = rng.uniform(1, 5) * np.sqrt(1 + 3 * width * size)
    amount = {"absent": 0, "weak": weak, "narrow": rng.choice([3 * weak, strong])}.get(
        scene, strong
    )
    peaks = [(amount, position, width)]
    if scene == "blended":
        beside = min(position + width * rng.uniform(1, 4), 0.99)
        peaks.append((amount * log_uniform(rng, 0.2, 5), beside, width * rng.uniform(0.7, 1.4)))
    return peaks


def guesses_of(peaks, rng):
    """Poor guesses, up to 14% of the range off, and the windows that the manual gives them."""
    if len(peaks) == 1:
        x = float(np.clip(peaks[0][1] + rng.uniform(-0.14, 0.14), 0.001, 0.999))
        return [x], [(max(x - 0.15, 0), min(x + 0.15, 1))]
    (_, a, width), (_, b, _) = peaks
    a, b = a - width * rng.uniform(0, 1), min(b + width * rng.uniform(0, 1), 0.999)
    middle = (a + b) / 2
    windows = [(max(a - 0.15, 0), min(middle, a + 0.15)), (max(middle, b - 0.15), min(b + 0.15, 1))]
    return [a, b], windows


def problem(seed):
    rng = np.random.default_rng(seed)
    scene, size = SCENES[seed % len(SCENES)], max(int(log_uniform(rng, 0.5, 1e7)), 0)
    kind = rng.choice(["events", "counts", "measurements"], p=[0.6, 0.3, 0.1])
    shape = rng.choice(["gaussian", "breitwigner", "crystalball"], p=[0.7, 0.15, 0.15])
    background = rng.choice(["exponential", "flat", "linear"][: 2 if kind == "measurements" else 3])
    peaks = peaks_of(scene, size, rng)
    # The size is that of all the events, so the largest problems stay at ten million.
    shrink = min(1, 1e7 / (1 + size + sum(peak[0] for peak in peaks)))
    truth = {"background_yield": shrink * size + 1e-9}
    truth |= {"background_rate": rng.uniform(-2, 8)} if background == "exponential" else {}
    truth |= {"background_slope": rng.uniform(-1, 1)} if background == "linear" else {}
    for number, (amount, position, width) in enumerate(peaks, 1):
        own = {"yield": shrink * amount + 1e-9, "position": position, "width": width}
        own |= {"fwhm": 2 * width, "alpha": rng.uniform(0.8, 2.5), "n": rng.uniform(1.5, 8)}
        truth |= {f"peak{number}_{name}": value for name, value in own.items()}
    guesses, windows = guesses_of(peaks, rng)
    spectrum = Spectrum(str(kind), None, None, None, str(shape), str(background), windows)
    observe(spectrum, {name: np.array([value]) for name, value in truth.items()}, peaks, rng)
    length = log_uniform(rng, 1e-19, 1e9)
    low = length * rng.choice([0, -0.5, log_uniform(rng, 0.1, 1e3)])
    return Problem(scene, size, low, length, truth, guesses, spectrum)


def observe(spectrum, truth, peaks, rng):
    """Fill in the data."""
    spectrum.x = np.linspace(0, 1, int(log_uniform(rng, 20, 2000)))
    if spectrum.kind == "measurements":
        curve = spectrum.curve(truth, spectrum.x, False)[0]
        spectrum.sigma = np.sqrt((curve + 1) * len(curve))
        spectrum.y = rng.normal(curve, spectrum.sigma)
    elif spectrum.kind == "counts":
        means = np.diff(spectrum.curve(truth, spectrum.x, True)[0])
        spectrum.y = rng.poisson(np.maximum(means, 0)).astype(float)
    else:
        around = [x + width * np.sinh(np.linspace(-7, 7, 20_000)) for _, x, width in peaks]
        grid = np.unique(np.clip(np.concatenate([np.linspace(0, 1, 20_000), *around]), 0, 1))
        below = spectrum.curve(truth, grid, True)[0]
        count = rng.poisson(below[-1] - below[0])
        spectrum.x = rng.permutation(
            np.interp(np.sort(rng.uniform(below[0], below[-1], count)), below, grid)
        )


def verdict(seed):
    case = problem(seed)
    row = {"seed": seed, "scene": case.scene, "problem": str(case)}
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.alarm(MOST_SECONDS)
    try:
        with limited_to(1):
            start = time.process_time()
            fit = bl.infer(case.model(), seed=seed)
            row["infer_s"] = time.process_time() - start
            evidence = bl.evidence(case.model(), seed=seed)
            row["evidence_s"] = time.process_time() - start - row["infer_s"]
    except bl.BayesLogicError as refusal:
        return row | {"verdict": "refused", "why": str(refusal)[:110]}
    except KeyboardInterrupt:
        if signal.alarm(0):
            raise
        return row | {"verdict": "stopped", "why": f"no answer in {MOST_SECONDS} s"}
    finally:
        signal.alarm(0)
    posterior = fit.idata["posterior"]
    draws = {n: case.in_unit_range(n, posterior[n].values.ravel()) for n in case.spectrum.priors()}
    judged = judge(case, fit, evidence, draws, fineness=1)
    # The reference's bins may be too coarse for a narrow bump that chance has made.
    return row | (judged if judged["verdict"] == "right" else judge(case, fit, evidence, draws, 16))


def judge(case, fit, evidence, draws, fineness):
    truth = Reference(case.spectrum, case.truth, draws, np.random.default_rng(0), fineness)
    gap = case.log_z_in_unit_range(evidence.log_z) - truth.log_z
    error = np.hypot(evidence.error, truth.error)
    shifts = abs(truth.shares_below(draws, LEVELS) - LEVELS[:, None])
    errors = np.sqrt(LEVELS * (1 - LEVELS) * (1 / truth.effective + 1 / 2000))[:, None]
    is_right = abs(gap) < 0.02 + 4 * error and (shifts < 0.01 + 4 * errors).all()
    word = "undecided" if truth.effective < FEWEST_EFFECTIVE else "right" if is_right else "wrong"
    why = f"ln Z off by {gap:.3f} +- {error:.3f}; probabilities by {shifts.max():.3f}"
    return {"verdict": word, "why": f"{why}; {fit.method}", "pull": gap / error}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--first", type=int, default=0, help="the seed of the first problem")
    parser.add_argument("--count", type=int, default=500)
    parser.add_argument("--only", type=int, nargs="+", help="the seeds of some problems")
    parser.add_argument("--workers", type=int, default=2)
    options, rows = parser.parse_args(), []
    seeds = options.only or range(options.first, options.first + options.count)
    with ProcessPoolExecutor(options.workers, initializer=threadpool_limits, initargs=[1]) as pool:
        for row in pool.map(verdict, seeds):
            rows.append(row)
            times = " + ".join(f"{row.get(key, np.nan):.1f}" for key in ("infer_s", "evidence_s"))
            print(
                row["seed"],
                row["verdict"],
                row["problem"],
                row["why"],
                times,
                sep=" | ",
                flush=True,
            )
    table = pd.DataFrame(rows)
    print(pd.crosstab(table["scene"], table["verdict"], margins=True))
    print(table[["infer_s", "evidence_s", "pull"]].describe(percentiles=[0.5, 0.9, 0.99]))
    return int((table["verdict"] == "wrong").any())


if __name__ == "__main__":
    raise SystemExit(main())
