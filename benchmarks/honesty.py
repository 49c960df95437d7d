"""Are the stated errors of ln Z honest? Pulls over many seeds on problems with known answers.

python benchmarks/honesty.py [SEEDS]
"""

import sys

import numpy as np
import problems

import bayeslogic as bl

PROBLEMS = {
    "correlated Gaussian, 3 unknowns": problems.conjugate,
    "correlated Gaussian, 30": lambda: problems.conjugate(30),
    "needle, off centre": lambda: problems.needle(0.23),
    "two unequal modes": problems.two_modes,
    "spike on a shelf": problems.shelf,
    "the same in 30 dimensions": lambda: problems.shelf(30),
    "zero on 99.9% of the prior": problems.mostly_impossible,
    "Rosenbrock, 5": lambda: problems.rosenbrock(5),
    "Rosenbrock, 10": problems.rosenbrock,
    "funnel, 10": problems.funnel,
    "pooled rates, 20": problems.pooled_rates,
    "label switching, 6 modes": lambda: problems.exchangeable(3),
    "skewed Poisson rates": problems.counts,
    "Dirichlet proportions": problems.proportions,
    "angles across the cut": problems.angles,
}


def main(seeds=100):
    print("| Problem | RMS pull | Mean pull | Worst | Refused |\n|---|---|---|---|---|")
    for name, problem in PROBLEMS.items():
        model, truth = problem()
        pulls = []
        for seed in range(seeds):
            try:
                result = bl.evidence(model, seed=seed)
            except bl.ConvergenceError:
                continue
            pulls.append((result.log_z - truth) / result.error)
        rms, worst = np.sqrt(np.mean(np.square(pulls))), np.max(np.abs(pulls))
        row = f"{rms:.2f} | {np.mean(pulls):+.2f} | {worst:.1f} | {seeds - len(pulls)}"
        print(f"| {name} | {row} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
