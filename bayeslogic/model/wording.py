"""Priors in words, with the parameters that their PyMC constructors take."""

from pytensor.graph import Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable
from pytensor.tensor.elemwise import DimShuffle

from bayeslogic.backend.program import Program
from bayeslogic.compat.pymc_internals import (
    PARAMETERS,
    parameters_of,
    title_of,
    truncated_op,
    truncated_parts,
)
from bayeslogic.model.blueprint import Blueprint
from bayeslogic.model.laws import has_default_transform
from bayeslogic.model.lifting import RANDOM

_LONGEST_LIST = 8


class Wording:
    def __init__(self, blueprint: Blueprint) -> None:
        self._blueprint, self._program = blueprint, Program(blueprint.shared)
        self._names = {rv: name for name, rv in {**blueprint.free, **blueprint.observed}.items()}
        # Where a vector's elements have names of their own, its prior is printed in full.
        self._unabridged = set(
            ancestors(rv for name, rv in blueprint.free.items() if self._has_named_elements(name))
        )

    def priors(self) -> dict[str, str]:
        """The prior of each unknown, and the value of each Deterministic that is fixed."""
        blueprint = self._blueprint
        cuts = {name: set(ancestors([term])) for name, term in blueprint.constraints.items()}
        words = {}
        for name, rv in blueprint.free.items():
            notes = [f"constraint {cut}" for cut, above in cuts.items() if rv in above]
            if not has_default_transform(blueprint, name):
                notes.append(getattr(blueprint.transforms[name], "name", "custom") + " transform")
            words[name] = self._law(rv) + "".join(f", {note}" for note in notes)
        for name, graph in blueprint.deterministics.items():
            if not self._sources(graph):
                words[name] = f"fixed at {self._argument(graph)}"
        return words

    def _has_named_elements(self, name: str) -> bool:
        blueprint = self._blueprint
        labels = [blueprint.coords.get(dim, ()) for dim in blueprint.dims.get(name, ()) if dim]
        return any(len(each) and each[0] in blueprint.deterministics for each in labels)

    def _law(self, rv: TensorVariable) -> str:
        op = rv.owner.op
        if truncated_op(op):
            whole, *ends = truncated_parts(rv)
            lower, upper = map(self._argument, ends)
            return f"Truncated({self._law(whole)}, lower={lower}, upper={upper})"
        title, parameters = title_of(op), parameters_of(rv)
        labels = PARAMETERS.get(op.name or title, "").split()
        if len(labels) != len(parameters):
            return f"{title}({', '.join(map(self._argument, parameters))})"
        arguments = {
            label.removeprefix("1/"): self._argument(1 / each if "/" in label else each)
            for label, each in zip(labels, parameters, strict=True)
            if label != "-"
        }
        if op.name == "reciprocal":
            has_knee = arguments["knee"] != "0"
            title = "Modified" * has_knee + title
            arguments = {key: arguments[key] for key in ("knee" if has_knee else "lower", "upper")}
        return f"{title}({', '.join(f'{key}={value}' for key, value in arguments.items())})"

    def _sources(self, graph: Variable) -> list[Variable]:
        above = ancestors([graph], blockers=self._names)
        return [each for each in above if each.owner and isinstance(each.owner.op, RANDOM)]

    def _argument(self, graph: TensorVariable) -> str:
        while graph.owner and isinstance(graph.owner.op, DimShuffle):
            graph = graph.owner.inputs[0]
        if graph in self._names:
            return self._names[graph]
        if graph.owner and isinstance(graph.owner.op, RANDOM):
            return self._law(graph)
        if sources := self._sources(graph):
            names = sorted({self._names[each] for each in sources if each in self._names})
            return f"f({', '.join(names)})"
        value = self._program.run([graph], {})[0][0][0]
        if value.size == 1:
            return f"{value.item():.7g}"
        if value.ndim == 1 and (value.size <= _LONGEST_LIST or graph in self._unabridged):
            return f"[{', '.join(f'{each:.7g}' for each in value)}]"
        return f"<{' x '.join(map(str, value.shape))} values>"
