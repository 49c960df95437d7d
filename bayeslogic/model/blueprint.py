"""A frozen copy of what a ``pm.Model`` declares: all that the rest of the library reads of it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.backends.arviz import find_constants
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.logprob.basic import transformed_conditional_logp
from pymc.logprob.transforms import Transform
from pymc.model.core import BaseModel
from pytensor.compile import SharedVariable
from pytensor.graph import Variable, graph_replace
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor import TensorVariable
from scipy.sparse import issparse

from bayeslogic.compat.pymc_internals import LOGIT_NORMAL
from bayeslogic.declare import STATES_SUFFIX
from bayeslogic.errors import InputError, ModelError
from bayeslogic.model import lowering

type Graphs = Mapping[str, TensorVariable]


class Restated(NamedTuple):
    """A summed log likelihood, the object that made it, and further graphs that this will want.

    Each of those goes by its key here, followed by the likelihood's name.
    """

    logp: TensorVariable
    maker: object
    auxiliaries: Graphs


class LikelihoodRV(SymbolicRandomVariable):
    """An observed variable of the library's own, which blueprints hold as a likelihood."""

    def restated(self, rv: TensorVariable, observed: Variable) -> Restated:
        raise NotImplementedError


@dataclass(frozen=True)
class Blueprint:
    """The generative graph of a model, by role and by name.

    ``shared`` holds the values that the graph's shared variables had when the copy was made, so
    that a later ``pm.set_data`` does not reach into a result.
    """

    free: Graphs
    transforms: Mapping[str, Transform | None]
    observed: Graphs
    observations: Graphs
    likelihoods: Graphs
    constraints: Graphs
    unmarked: Graphs
    deterministics: Graphs
    auxiliaries: Graphs = field(default_factory=dict)
    """Further graphs that the library itself will want evaluated."""
    shared: Mapping[SharedVariable, np.ndarray] = field(default_factory=dict)
    constants: Mapping[str, np.ndarray] = field(default_factory=dict)
    """The values that the model's ``pm.Data`` had, but for those that are observed."""
    initvals: Mapping[str, np.ndarray] = field(default_factory=dict)
    dims: Mapping[str, tuple[str | None, ...]] = field(default_factory=dict)
    coords: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    annotations: Mapping[str, Any] = field(default_factory=dict)
    """What made each of the library's own likelihoods; see ``Restated``."""
    model: pm.Model | None = None

    ROLES = (
        "free",
        "observed",
        "observations",
        "likelihoods",
        "constraints",
        "unmarked",
        "deterministics",
        "auxiliaries",
    )

    @classmethod
    def of(cls, model: pm.Model | None) -> "Blueprint":
        """The blueprint of ``model``, or of the model of the enclosing ``with`` block."""
        model = pm.Model.get_context(error_if_none=False) if model is None else model
        if not isinstance(model, BaseModel):
            raise InputError(
                f"Expected a pm.Model, but got {type(model).__name__}. Pass the model that a "
                "factory returns, as in infer(models.diagnostic_test()), or call this inside "
                "`with model:`."
            )
        _check_precision(model)
        roles: dict[str | None, dict[str, TensorVariable]] = {"likelihood": {}, "prior": {}}
        bare = roles.setdefault(None, {})
        for term in model.potentials:
            roles[getattr(term.tag, "role", None)][term.name] = term
        if len(bare) == 1 and not model.observed_RVs and not roles["likelihood"]:
            roles["likelihood"], bare = bare, {}
        blueprint = cls(
            model=model,
            free={rv.name: rv for rv in model.free_RVs},
            transforms={rv.name: _transform_of(model, rv) for rv in model.free_RVs},
            observed={rv.name: rv for rv in model.observed_RVs},
            observations={rv.name: model.rvs_to_values[rv] for rv in model.observed_RVs},
            likelihoods=roles["likelihood"],
            constraints=roles["prior"],
            unmarked=bare,
            deterministics={each.name: each for each in model.deterministics},
            initvals={rv.name: rv.tag.start for rv in model.free_RVs if hasattr(rv.tag, "start")}
            | {
                rv.name: np.asarray(value)
                for rv, value in model.rvs_to_initial_values.items()
                if value is not None and not isinstance(value, str | pt.Variable)
            },
            constants={n: v for n, v in find_constants(model).items() if not issparse(v)},
            dims=dict(model.named_vars_to_dims),
            coords={name: values for name, values in model.coords.items() if values is not None},
        )
        if lowering.has_dims(blueprint.graphs()):
            blueprint = blueprint._without_dims()
        blueprint = blueprint._restated()
        return replace(blueprint, shared=dict(_shared_values(blueprint.graphs())))

    def _restated(self) -> "Blueprint":
        """With each ``LikelihoodRV`` moved from the observed variables to the likelihoods."""
        own = {n: rv for n, rv in self.observed.items() if isinstance(rv.owner.op, LikelihoodRV)}
        if not own:
            return self
        data = {rv: self.observations[name] for name, rv in own.items()}
        made = {name: rv.owner.op.restated(rv, data[rv]) for name, rv in own.items()}
        derived = graph_replace(list(self.deterministics.values()), data, strict=False)
        blueprint = replace(
            self,
            observed={name: rv for name, rv in self.observed.items() if name not in own},
            observations={name: v for name, v in self.observations.items() if name not in own},
            likelihoods={name: each.logp for name, each in made.items()} | dict(self.likelihoods),
            deterministics=dict(zip(self.deterministics, derived, strict=True)),
            annotations={name: each.maker for name, each in made.items()},
            auxiliaries={
                kind + n: g for n, each in made.items() for kind, g in each.auxiliaries.items()
            },
        )
        if used := data.keys() & set(ancestors(blueprint.graphs())):
            raise ModelError(
                f"Only a Deterministic may depend on {used.pop().name!r}, but a distribution or a "
                "Potential does. Use the observed numbers themselves there."
            )
        return blueprint

    def _without_dims(self) -> "Blueprint":
        plain = self.with_graphs(lowering.lowered(self.graphs()))
        seen = {
            n: lowering.untransposed(rv, plain.observations[n]) for n, rv in plain.observed.items()
        }
        observed, observations = ({n: pair[i] for n, pair in seen.items()} for i in range(2))
        dims = dict(self.dims)
        for name in dims.keys() & observed:
            # The shape of this empty array shows where each axis went.
            order = lowering.untransposed(plain.observed[name], np.empty(range(len(dims[name]))))[1]
            dims[name] = tuple(dims[name][axis] for axis in order.shape)
        plain = replace(plain, observed=observed, observations=observations, dims=dims)
        for name, rv in {**plain.free, **plain.observed}.items():
            lowering.check_plain(name, rv)
            rv.name = name
        pairs = self.transforms.items()
        return replace(
            plain, transforms={n: lowering.plain_transform(n, plain.free[n], t) for n, t in pairs}
        )

    @property
    def discrete(self) -> list[str]:
        """Names of the discrete unknowns."""
        return [name for name, rv in self.free.items() if not rv.dtype.startswith("float")]

    @property
    def states(self) -> dict[str, list[str]]:
        """The state names of each variable that has them."""
        return {
            name: [str(state) for state in self.coords[name + STATES_SUFFIX]]
            for name in [*self.free, *self.deterministics]
            if name + STATES_SUFFIX in self.coords
        }

    def graphs(self) -> list[TensorVariable]:
        """Every graph, in the order that ``with_graphs`` takes them back."""
        return [graph for role in self.ROLES for graph in getattr(self, role).values()]

    def with_graphs(self, graphs: Sequence[TensorVariable], **changes: Any) -> "Blueprint":
        """The same declarations, standing for other graphs."""
        remaining = iter(graphs)
        roles: dict[str, Any] = {
            role: {name: next(remaining) for name in getattr(self, role)} for role in self.ROLES
        }
        return replace(self, **roles, **changes)

    def with_swapped(self, swaps: Mapping[Variable, Variable]) -> "Blueprint":
        """A copy in which some variables are replaced by others, which are taken as they are."""
        new, graphs = dict(swaps), self.graphs()
        kept = set(ancestors(swaps.values()))
        for node in toposort(graphs, blockers=swaps):
            inputs = [new.get(each, each) for each in node.inputs]
            if inputs != node.inputs or kept.isdisjoint(node.outputs):
                copy = node.clone_with_new_inputs(inputs, strict=False)
                pairs = zip(node.outputs, copy.outputs, strict=True)
                new.update({old: made for old, made in pairs if old not in swaps})
        return self.with_graphs([new.get(graph, graph) for graph in graphs])

    def without_data(self) -> "Blueprint":
        """The prior alone."""
        roles = (
            "observed",
            "observations",
            "likelihoods",
            "unmarked",
            "auxiliaries",
            "annotations",
        )
        empty: dict[str, Any] = {role: {} for role in roles}
        return replace(self, **empty, deterministics={}, model=None)

    def log_terms(
        self, values: Graphs, transforms: Mapping[str, Transform | None]
    ) -> dict[str, TensorVariable]:
        """Each variable's and potential's log density, as a graph of ``values``.

        ``values`` are root variables, one for each unknown, in the space of ``transforms``;
        Jacobians are included. Parameter checks are still in the graphs.
        """
        named = {**self.free, **self.observed}
        rvs_to_values = {named[name]: v for name, v in {**values, **self.observations}.items()}
        rvs_to_transforms = {rv: transforms.get(name) for name, rv in named.items()}
        densities = transformed_conditional_logp(
            list(named.values()), rvs_to_values=rvs_to_values, rvs_to_transforms=rvs_to_transforms
        )
        potentials = {**self.likelihoods, **self.constraints, **self.unmarked}
        terms = self.given(list(potentials.values()), values, transforms)
        return dict(zip([*named, *potentials], [*densities, *terms], strict=True))

    def parts(self, terms: Graphs) -> list[TensorVariable]:
        """Log terms, by name, added up into the log prior and the log likelihood."""
        sums: list[list[TensorVariable]] = [[pt.constant(np.float64(0))] for _ in range(2)]
        for name, term in terms.items():
            sums[name not in self.free and name not in self.constraints].append(term.sum())
        return [pt.add(*each) for each in sums]

    def given(
        self,
        graphs: Sequence[TensorVariable],
        values: Graphs,
        transforms: Mapping[str, Transform | None],
    ) -> list[TensorVariable]:
        """``graphs`` with the unknowns replaced by ``values``, and the observed by their data."""
        named = {**self.free, **self.observed}
        return pm.logprob.utils.replace_rvs_by_values(
            list(graphs),
            rvs_to_values={named[name]: v for name, v in {**values, **self.observations}.items()},
            rvs_to_transforms={rv: transforms.get(name) for name, rv in named.items()},
        )


def _transform_of(model: pm.Model, rv: TensorVariable) -> Transform | None:
    # PyMC leaves this one bounded, and NUTS would diverge at its ends.
    is_logit = type(rv.owner.op).__name__ == LOGIT_NORMAL
    return model.rvs_to_transforms[rv] or (
        pm.distributions.transforms.logodds if is_logit else None
    )


def _check_precision(model: pm.Model) -> None:
    narrow = [rv.name for rv in model.free_RVs if rv.dtype in ("float16", "float32")]
    if narrow or pytensor.config.floatX != "float64":
        found = f"{narrow[0]!r} has fewer digits" if narrow else "PyTensor is set to float32"
        raise ModelError(
            f"bayeslogic computes in float64, but {found}. Set pytensor.config.floatX = 'float64' "
            "(see PYTENSOR_FLAGS and .pytensorrc), give no dtype=, and build the model again."
        )


def _shared_values(graphs: list[TensorVariable]) -> Iterator[tuple[SharedVariable, np.ndarray]]:
    for variable in ancestors(graphs):
        if isinstance(variable, SharedVariable) and isinstance(variable, TensorVariable):
            value = variable.get_value(borrow=True)
            # Read-only arrays cannot change under us, and may be ten million events long.
            yield variable, value.copy() if issparse(value) or value.flags.writeable else value
