"""PyTensor's stabilising rewrites, for graphs that are evaluated without its compiler.

PyMC's densities rely on them: as it is written, ``log(1 - sigmoid(40))`` is minus infinity.
"""

from collections.abc import Collection, Sequence

import pytensor.scalar as ps
from pytensor.graph import Op, Variable, graph_replace, rewrite_graph
from pytensor.graph.traversal import toposort
from pytensor.tensor import TensorVariable, math, special

# Their results overflow, or round to 0 or 1, for arguments of ordinary size.
_SATURATING = (
    *(ps.Exp, ps.Expm1, ps.Sigmoid, ps.Softplus, ps.Erf, ps.Erfc, ps.Ive, ps.Kve),
    *(special.Softmax, math.Prod),
)


def stabilised(
    graphs: Sequence[TensorVariable], roots: Collection[Variable] = ()
) -> list[TensorVariable]:
    """The same functions of ``roots`` and of the graphs' inputs, in a form that keeps its digits.

    Rewriting takes longer than most evaluations, so graphs that cannot gain are left as they are.
    """
    fragile: set[Variable] = set()
    for node in toposort(graphs, blockers=set(roots)):
        if _saturates(node.op) or not fragile.isdisjoint(node.inputs):
            fragile.update(node.outputs)
    if not (chosen := [graph for graph in graphs if graph in fragile]):
        return list(graphs)
    blanks = {root: root.type() for root in roots}
    rewritten = rewrite_graph(
        graph_replace(chosen, blanks, strict=False),
        include=("canonicalize", "stabilize"),
        exclude=("local_greedy_distributor",),
        clone=True,
    )
    back = {blank: root for root, blank in blanks.items()}
    new = dict(zip(chosen, graph_replace(rewritten, back, strict=False), strict=True))
    return [new.get(graph, graph) for graph in graphs]


def _saturates(op: Op) -> bool:
    return isinstance(getattr(op, "scalar_op", None), _SATURATING) or isinstance(op, _SATURATING)
