"""An intensity on other variables, for the copies that PyMC makes of a model."""

from collections.abc import Mapping
from typing import Any

from pytensor.graph import Variable
from pytensor.graph.traversal import toposort

from bayeslogic.shapes import Component, Shape
from bayeslogic.spectrum.intensity import Intensity


class Substitution:
    """Replaces variables in graphs. What the graphs have in common, the results have too."""

    def __init__(self, swaps: Mapping[Variable, Variable]) -> None:
        self._new = dict(swaps)

    def __call__(self, thing: Any) -> Any:
        """A graph, or anything that holds or makes graphs, with the replacements made."""
        match thing:
            case Variable():
                return self._graph(thing)
            case Intensity() | Component() | Shape():
                return _Substituted(thing, self)
            case dict():
                return {key: self(each) for key, each in thing.items()}
            case list() | tuple():
                return getattr(thing, "_make", type(thing))(map(self, thing))
            case _ if callable(thing):
                return lambda *args, **keywords: self(thing(*args, **keywords))
        return thing

    def _graph(self, graph: Variable) -> Variable:
        new = self._new
        for node in list(toposort([graph], blockers=new)):
            inputs = [new.get(each, each) for each in node.inputs]
            made = node if inputs == node.inputs else node.clone_with_new_inputs(inputs, False)
            new.update(zip(node.outputs, made.outputs, strict=True))
        return new.get(graph, graph)


class _Substituted:
    """A proxy, since shapes may keep their variables in closures, where no copy would find them."""

    def __init__(self, original: object, substitution: Substitution) -> None:
        self._original, self._substitution = original, substitution

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return self._substitution(getattr(self._original, name))
