"""What every engine needs of a model, checked and arranged before one is chosen."""

from pytensor.graph.traversal import ancestors

from bayeslogic.compiled.atoms import without_atoms
from bayeslogic.compiled.blueprint import Blueprint, Graphs
from bayeslogic.compiled.indexing import check_fixed_indices
from bayeslogic.errors import ModelError

# Their log densities are drawn afresh at each evaluation.
_NOISY = {
    "MinibatchOp": ("Minibatch", "Give it all the data, without total_size="),
    "SimulatorRV": ("Simulator", "Write its likelihood, or use pm.sample_smc"),
}


def admitted(blueprint: Blueprint) -> Blueprint:
    """The same model with no point masses in its prior; a refusal if it has no one density."""
    for role in ("observed", "observations", "free", "likelihoods", "constraints", "unmarked"):
        _check_noise(getattr(blueprint, role))
    check_fixed_indices(blueprint)
    return without_atoms(blueprint)


def _check_noise(graphs: Graphs) -> None:
    for each in ancestors(graphs.values()):
        kinds = type(each.owner.op).__mro__ if each.owner else ()
        for what, remedy in (_NOISY[k.__name__] for k in kinds if k.__name__ in _NOISY):
            name = next(name for name, graph in graphs.items() if each in ancestors([graph]))
            raise ModelError(
                f"A model must have one log density, but {name!r} uses a {what}, which gives "
                f"another at each evaluation. {remedy}."
            )
