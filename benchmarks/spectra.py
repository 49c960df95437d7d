"""Gamma spectra, small and large, and the false alarms of find_peaks. All data are simulated.

Times are warm: each model's structure is compiled before it is timed. Run it on a quiet machine:

    python benchmarks/spectra.py [window] [lines] [scaling] [nulls] [--quick]
"""

import argparse
import resource

import numpy as np
from scipy import special
from timing import timed

import bayeslogic as bl
from bayeslogic import models
from bayeslogic.inference.target import Target
from bayeslogic.model.blueprint import Blueprint


def window(quick):
    """A weak line on a sloping background, in 64 channels."""
    import emcee
    import lmfit

    edges = np.linspace(650, 674, 65)
    x = (edges[1:] + edges[:-1]) / 2

    def expected(size, position, width, level, slope):
        line = size * np.diff(special.ndtr((edges - position) / width))
        return line + level / len(x) * (1 + slope * (x - 662) / 12)

    truth = np.array([500, 661.66, 0.6, 25_000, -0.05])
    counts = np.random.default_rng(0).poisson(expected(*truth))
    data = bl.Counts(counts, edges)

    def ours(seed):
        rivals = {"line": [662], "none": []}
        made = {n: models.spectral_fit(data, p, background="linear") for n, p in rivals.items()}
        odds = bl.compare(made, seed=seed)
        fit = odds.posteriors["line"]
        size = f"{fit.mean('peak1_yield'):.0f} ± {fit.sd('peak1_yield'):.0f}"
        return f"yield {size}, ln odds {odds.log_odds('line', 'none'):.2f}"

    def least_squares(_):
        model = lmfit.models.GaussianModel() + lmfit.models.LinearModel()
        first = model.make_params(amplitude=200, center=662, sigma=1, slope=0, intercept=400)
        area = model.fit(counts, first, x=x, weights=counts**-0.5).params["amplitude"]
        return f"yield {area.value / 0.375:.0f} ± {area.stderr / 0.375:.0f}, best fit only"

    def log_posterior(p):
        if not (p[0] > 0 and 658 < p[1] < 666 and 0.04 < p[2] < 12 and p[3] > 0 and abs(p[4]) < 1):
            return -np.inf
        mean = expected(*p)
        return counts @ np.log(mean) - mean.sum()

    def ensemble(seed):
        sampler = emcee.EnsembleSampler(32, 5, log_posterior)
        start = truth + np.random.default_rng(seed).normal(0, [10, 0.01, 0.01, 30, 0.002], (32, 5))
        sampler.run_mcmc(start, 300 if quick else 4000)
        sizes = sampler.get_chain(discard=sampler.iteration // 10)[..., 0]
        effective = sizes.size / emcee.autocorr.integrated_time(sizes, tol=0)[0]
        return f"yield {sizes.mean():.0f} ± {sizes.std():.0f}, {effective:.0f} effective draws"

    print("One peak in a gamma window (target: the posterior and the odds in under 1 s)")
    ours(0)
    for name, work in {"bayeslogic": ours, "lmfit": least_squares, "emcee": ensemble}.items():
        answer, seconds = timed(work, 1 if quick or name == "emcee" else 5)
        print(f"  {name:<11}{seconds:8.3f} s   {answer}")


def germanium(channels, count):
    """A model of lines a few channels wide, given their rough positions; and their true yields."""
    rng, edges = np.random.default_rng(0), np.arange(channels + 1.0)
    places = (np.arange(count) + 0.5 + rng.uniform(-0.3, 0.3, count)) * channels / count
    widths, sizes = 2 + 4 * places / channels, 10 ** rng.uniform(3, 4.7, count)
    lines = np.diff(special.ndtr((edges[:, None] - places) / widths), axis=0) @ sizes
    counts = rng.poisson(lines + 400 * np.exp(-3.3 * edges[1:] / channels))
    return models.spectral_fit(bl.Counts(counts, edges), places.round(-1)), sizes


def gradient_seconds(model):
    target = Target.of(Blueprint.of(model))
    start = target.start(np.random.default_rng(0))[:1]
    target.density.gradients(start)
    return timed(lambda _: target.density.gradients(start), 200)[1]


def lines(quick):
    channels, count = (2048, 8) if quick else (16_384, 30)
    print(f"{count} lines in {channels:,} channels (target at full size: 30 s and 2 GB)")
    bl.infer(germanium(channels // 4, count)[0], seed=0)
    model, sizes = germanium(channels, count)
    fit, seconds = timed(lambda seed: bl.infer(model, seed=seed))
    pulls = (fit.mean("peaks_yield") - sizes) / fit.sd("peaks_yield")
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"  {seconds:.1f} s, {memory:.2f} GB at most; yields' pulls {pulls.std():.2f} wide")


def scaling(quick):
    print("Scaling\n  channels  lines  compile, s  gradient, ms  fit, s")
    sizes = [(2048, 8), (16_384, 8), (16_384, 30), (16_384, 100), (163_840, 30)]
    for channels, count in sizes[:1] if quick else sizes:
        model = germanium(channels, count)[0]
        gradient, compiling = timed(lambda _, model=model: gradient_seconds(model))
        seconds = timed(lambda seed, model=model: bl.infer(model, seed=seed))[1]
        print(f"  {channels:8}{count:7}{compiling:12.1f}{1e3 * gradient:14.3f}{seconds:8.1f}")


def nulls(quick):
    total = 5 if quick else 100
    print(f"find_peaks on {total} spectra of background alone (target: no peak in 95%)")
    model = models.spectral_fit(bl.Events([], range=(0, 10)))
    truth = {"background_yield": 2000, "background_rate": 0.3}
    sets = [bl.simulate(model, truth, seed=seed) for seed in range(total)]
    bl.find_peaks(sets[0])
    found, seconds = timed(lambda _: [bl.find_peaks(d, seed=i).count for i, d in enumerate(sets)])
    print(f"  no peak in {found.count(0)} of {total}; {seconds / total:.2f} s each")


if __name__ == "__main__":
    parts = {each.__name__: each for each in (window, lines, scaling, nulls)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=list(parts), help="by default, all")
    parser.add_argument("--quick", action="store_true", help="small sizes, to see that it runs")
    arguments = parser.parse_args()
    for name in arguments.parts or parts:
        parts[name](arguments.quick)
