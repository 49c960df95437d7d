"""What every engine needs of a model, checked and arranged before one is chosen."""

from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.op import RandomVariable

from bayeslogic.backend.program import Program
from bayeslogic.compat.pymc_internals import MINIBATCH, NORMALISED, PARTLY_OBSERVED, SIMULATOR
from bayeslogic.errors import ModelError
from bayeslogic.model.atoms import check_data_on_atoms, without_atoms
from bayeslogic.model.blueprint import Blueprint, Graphs
from bayeslogic.model.indexing import check_fixed_indices
from bayeslogic.model.laws import kind_of
from bayeslogic.model.missing import missing_parts
from bayeslogic.model.terms import logp_of

# Their log densities are drawn afresh at each evaluation.
_NOISY = {
    MINIBATCH: ("Minibatch", "Give it all the data, without total_size="),
    SIMULATOR: ("Simulator", "Write its likelihood, or use pm.sample_smc"),
}


def admitted(blueprint: Blueprint) -> Blueprint:
    """The same model with no point masses in its prior; a refusal if it has no one density."""
    for role in ("free", "observed", "observations", "likelihoods", "constraints", "unmarked"):
        _check_noise(getattr(blueprint, role))
    _check_densities(blueprint)
    check_fixed_indices(blueprint)
    check_data_on_atoms(blueprint)
    return without_atoms(blueprint, kept=missing_parts(blueprint))


def _check_densities(blueprint: Blueprint) -> None:
    """Refuse a distribution that has no log density, or that depends on an unnamed one."""
    named = {**blueprint.free, **blueprint.observed}
    program, known = Program(blueprint.shared), dict.fromkeys(named.values())
    potentials = {**blueprint.likelihoods, **blueprint.constraints, **blueprint.unmarked}
    given = [(name, g) for name, g in potentials.items() if name not in blueprint.annotations]
    for name, rv in named.items():
        if isinstance(rv.owner.op, RandomVariable):
            given += [(name, each) for each in rv.owner.op.dist_params(rv.owner)]
    program.check_determined(given, known)
    for name, rv in named.items():
        if kind_of(rv) not in NORMALISED | {PARTLY_OBSERVED}:
            try:
                logp_of(blueprint, rv, rv.type())
            except NotImplementedError as error:
                raise ModelError(
                    f"Every variable needs a log density, but PyMC has none for {name!r} "
                    f"({str(error).rstrip('.'):.200}). Give it one, as CustomDist's logp= does."
                ) from None


def _check_noise(graphs: Graphs) -> None:
    for each in ancestors(graphs.values()):
        kinds = type(each.owner.op).__mro__ if each.owner else ()
        for what, remedy in (_NOISY[k.__name__] for k in kinds if k.__name__ in _NOISY):
            name = next(name for name, graph in graphs.items() if each in ancestors([graph]))
            raise ModelError(
                f"A model must have one log density, but {name!r} uses a {what}, which gives "
                f"another at each evaluation. {remedy}."
            )
