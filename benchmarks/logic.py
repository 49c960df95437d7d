"""Time exact inference: the first answer in a new process, and networks beside pgmpy.

Run with ``python benchmarks/logic.py``.
"""

import statistics
import subprocess
import sys
from functools import partial

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pgmpy.factors.discrete import TabularCPD
from pgmpy.inference import VariableElimination
from pgmpy.models import DiscreteBayesianNetwork
from timing import timed

import bayeslogic as bl

FIRST_ANSWER = """
import time
start = time.perf_counter()
import pymc as pm
import bayeslogic as bl
from bayeslogic import models
imported = time.perf_counter()
{question}
print(imported - start, time.perf_counter() - imported)
"""
QUESTIONS = {
    "star": """bl.infer(models.star_distance()).odds("model == 'M1'")""",
    "diagnostic test": """bl.infer(models.diagnostic_test()).prob("sick")""",
}


def first_answer(question):
    """Median seconds for the imports, and from there to the answer."""
    command = [sys.executable, "-c", FIRST_ANSWER.format(question=question)]
    runs = [subprocess.check_output(command, text=True).split() for _ in range(5)]
    return [statistics.median(map(float, column)) for column in zip(*runs, strict=True)]


def network(n, window):
    """For each node, up to two parents among the last ``window`` nodes, and P(true | parents)."""
    rng = np.random.default_rng(0)
    parents = [sorted(rng.permutation(range(max(i - window, 0), i))[:2].tolist()) for i in range(n)]
    return [(each, rng.uniform(0.05, 0.95, (2,) * len(each))) for each in parents]


def ours(nodes, asked):
    """The probabilities of some nodes, given that the last is true."""
    with pm.Model() as model:
        variables = []
        for i, (parents, table) in enumerate(nodes):
            p = pt.as_tensor(table)[*(variables[j] for j in parents)]
            variables.append(pm.Bernoulli(f"x{i}", p, observed=1 if i == len(nodes) - 1 else None))
    fit = bl.infer(model)
    return [fit.prob(f"x{i}") for i in asked]


def pgmpy(nodes, asked):
    """The same, one query a node."""
    model = DiscreteBayesianNetwork()
    model.add_nodes_from(f"x{i}" for i in range(len(nodes)))
    for i, (parents, table) in enumerate(nodes):
        names = [f"x{j}" for j in parents]
        model.add_edges_from((name, f"x{i}") for name in names)
        values = [1 - table.ravel(), table.ravel()]
        model.add_cpds(TabularCPD(f"x{i}", 2, values, names, [2] * len(names)))
    query = partial(VariableElimination(model).query, show_progress=False)
    return [query([f"x{i}"], {f"x{len(nodes) - 1}": 1}).values[1] for i in asked]


def main():
    print("| First answer | Imports (s) | Then the answer (s) |\n|---|---|---|")
    for name, question in QUESTIONS.items():
        print("| {} | {:.2f} | {:.2f} |".format(name, *first_answer(question)))

    print("\n| Network | Nodes | Marginals | bayeslogic (s) | pgmpy (s) |\n|---|---|---|---|---|")
    for solve in (ours, pgmpy):
        solve(network(3, 1), [0])
    for kind, window in {"chain": 1, "sparse": 5}.items():
        for n in (10, 50, 500):
            for asked in ([n // 2], range(0, n - 1, max(n // 50, 1))):
                nodes = network(n, window)
                (mine, our_time), (theirs, their_time) = (
                    timed(lambda _, run=run: run())
                    for run in (partial(ours, nodes, asked), partial(pgmpy, nodes, asked))
                )
                np.testing.assert_allclose(mine, theirs, rtol=1e-9)
                print(
                    f"| {kind} | {n} | {len(asked)} | {our_time:.3f} | {their_time:.3f} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
