"""What a person who is building a model waits for.

python benchmarks/waits.py DATA_FOLDER [structures] [peaks] [large]

Our time runs from the data to the checked result, with the model's building and compiling. Both
sides have fitted one other model before, so neither pays for imports.
"""

import sys
from pathlib import Path

import fit
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from scipy import special
from timing import timed

import bayeslogic as bl
from bayeslogic import models

RNG = np.random.default_rng(41)
X, GROUP = RNG.normal(size=(250, 8)), RNG.integers(20, size=250)
LEVEL = X @ RNG.normal(0, 0.3, 8) + RNG.normal(0, 0.6, 20)[GROUP]
Y, COUNTS = LEVEL + RNG.standard_t(5, 250), RNG.poisson(RNG.gamma(6, np.exp(LEVEL + 1) / 6))


def slopes():
    return pm.Normal("a", 0, 3) + X @ pm.Normal("b", 0, 2, shape=8)


def effects():
    return pm.Normal("u", 0, pm.HalfNormal("tau"), shape=20)[GROUP]


EVERYDAY = {
    "a straight line": lambda: pm.Normal(
        "y", pm.Normal("a") + pm.Cauchy("b", 0, 1) * X[:, 0], pm.Exponential("s", 1), observed=Y
    ),
    "a robust regression": lambda: pm.StudentT(
        "y", nu=5, mu=slopes(), sigma=pm.LogNormal("s"), observed=Y
    ),
    "a probit regression": lambda: pm.Bernoulli("y", pm.math.invprobit(slopes()), observed=Y > 0),
    "a negative binomial one": lambda: pm.NegativeBinomial(
        "y", mu=pt.exp(slopes()), alpha=pm.Gamma("alpha", 2, 0.2), observed=COUNTS
    ),
    "groups, normal": lambda: pm.Normal("y", slopes() + effects(), 1.3, observed=Y),
    "groups, Poisson": lambda: pm.Poisson("y", pt.exp(slopes() + effects()), observed=COUNTS),
}
LINES = np.concatenate(
    [RNG.normal(3, 0.15, 900), RNG.normal(6, 0.2, 700), RNG.exponential(7, 3000)]
)
SPECTRA = {
    "one more peak": {"peaks": [3, 6]},
    "another shape": {"peaks": [3, 6], "shape": "breitwigner"},
    "another background": {"peaks": [3, 6], "background": "quadratic"},
    "a fixed parameter": {"peaks": [3, 6], "priors": {"peak1_width": 0.15}},
}


def declared(likelihood):
    with pm.Model() as model:
        likelihood()
    return model


def structures(folder):
    events = bl.Events(LINES, (0, 10))
    cases = {name: lambda f=f: declared(f) for name, f in EVERYDAY.items()}
    cases |= {name: lambda o=o: models.spectral_fit(events, **o) for name, o in SPECTRA.items()}
    bl.infer(models.spectral_fit(events, [3]))
    print("| A new structure | Ours, s | `pm.sample`, s | Sooner |\n|---|---|---|---|")
    # PyTensor keeps each compiled structure on disk, where an earlier run would have left these.
    with pytensor.config.change_flags(numba__cache=False):
        fit.sampled(declared(lambda: pm.Normal("y", pm.Normal("a"), observed=Y)))
        for name, make in cases.items():
            seconds = timed(lambda _, make=make: bl.infer(make(), seed=1))[1]
            theirs = timed(lambda _, make=make: fit.sampled(make()))[1]
            print(
                f"| {name} | {seconds:.2f} | {theirs:.1f} | {theirs / seconds:.0f}x |", flush=True
            )


def voigts(seed):
    """Seven lines that overlap, and rough positions."""
    rng, x = np.random.default_rng(seed), np.linspace(0, 100, 801)
    places = np.linspace(15, 85, 7) + rng.uniform(-2, 2, 7)
    widths = rng.uniform(1.2, 2.5, (2, 7, 1))
    y = rng.uniform(20, 60, 7) @ special.voigt_profile(x - places[:, None], *widths)
    return x, y + 2 + 0.01 * x + rng.normal(0, 0.06, len(x)), places.round()


def by_lmfit(x, y, places):
    from lmfit.models import LinearModel, VoigtModel

    model = sum((VoigtModel(prefix=f"p{i}_") for i in range(7)), LinearModel())
    start = model.make_params(slope=0, intercept=2)
    for i, place in enumerate(places):
        start[f"p{i}_center"].set(place)
        start[f"p{i}_amplitude"].set(30)
        start[f"p{i}_sigma"].set(2, min=0)
        start[f"p{i}_gamma"].set(1.5, min=0, vary=True, expr="")
    return model.fit(y, start, x=x)


def peaks(folder):
    def ours(x, y, places):
        return bl.infer(models.spectral_fit(bl.Measurements(x, y), list(places), "voigt", "linear"))

    ours(*voigts(0)), by_lmfit(*voigts(0))
    for seed in (1, 2, 3):
        times = [timed(lambda _, f=f, s=seed: f(*voigts(s)))[1] for f in (ours, by_lmfit)]
        print("Seven Voigt peaks: {:.2f} s; lmfit {:.2f} s".format(*times), flush=True)
    events = bl.read_events(folder / "hep/dimuon.csv", "M", "Q1 != Q2", range=(8.5, 11.5))
    model = models.spectral_fit(events, [9.46, 10.02, 10.36], "crystalball")
    times = [timed(lambda _, verb=verb: verb(model, seed=1))[1] for verb in (bl.infer, bl.evidence)]
    print("Three Crystal Balls: posterior {:.1f} s, ln Z {:.1f} s".format(*times), flush=True)


def large(folder):
    rng = np.random.default_rng(0)
    events = bl.Events(-np.log1p(rng.random(10**7) * np.expm1(-2)) / 2, (0, 1))
    seconds = timed(lambda seed: bl.infer(models.spectral_fit(events, [0.5]), seed=seed), 3)[1]
    print(f"An absent line in 1e7 events: {seconds:.1f} s", flush=True)
    x = np.linspace(0, 1, 10**6)
    data = bl.Measurements(x, rng.normal(1 + np.exp(-((x - 0.4) ** 2) / 2e-4)))
    seconds = timed(lambda _: bl.infer(models.spectral_fit(data, [0.4], background="linear")))[1]
    print(f"A million measurements: {seconds:.1f} s")


if __name__ == "__main__":
    for part in sys.argv[2:] or ["structures", "peaks", "large"]:
        {"structures": structures, "peaks": peaks, "large": large}[part](Path(sys.argv[1]))
