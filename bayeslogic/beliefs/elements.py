"""Single numbers of a variable: finding them by name, labelling them, and their states."""

import ast
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayeslogic.beliefs.belief import Belief, Chance, Element, Variable
from bayeslogic.errors import InputError, unknown_name


@dataclass(frozen=True)
class Equals:
    """The statement that an element has a value."""

    element: Element
    value: int

    @property
    def elements(self) -> frozenset[Element]:
        """The one element."""
        return frozenset([self.element])

    def __call__(self, values: Mapping[str, np.ndarray]) -> np.ndarray:
        name, index = self.element
        return column(values[name], index) == self.value


def column(values: Any, index: tuple[int, ...]) -> np.ndarray:
    """One element's part of an array of shape (n, *shape)."""
    return values[:, *index]


def check_name(name: str, variables: Mapping[str, Variable], withheld: Mapping[str, str]) -> None:
    """Refuse a name that is not one of the variables."""
    if name in withheld:
        raise InputError(withheld[name])
    if name not in variables:
        raise unknown_name("variable", name, variables)


def find_element(
    text: str, variables: Mapping[str, Variable], withheld: Mapping[str, str]
) -> Element:
    """The variable and index that ``"x"``, ``"x[0, 1]"`` or ``"x['label']"`` stands for."""
    # A PyMC variable stands for its name.
    text = str(getattr(text, "name", text))
    name, bracket, inside = text.rpartition("[")
    if text in variables or not bracket or not inside.endswith("]"):
        check_name(text, variables, withheld)
        return text, ()
    check_name(name, variables, withheld)
    try:
        keys = ast.literal_eval(f"[{inside}")
    except (ValueError, SyntaxError, TypeError):
        raise InputError(
            f"An index is a whole number or a quoted label, as in {name}[0], but got {text!r}."
        ) from None
    return name, tuple(position(name, variables[name], *each) for each in enumerate(keys))


def labels(variable: Variable, axis: int) -> list[Any]:
    """The labels along one axis, or none."""
    dim = variable.dims[axis] if axis < len(variable.dims) else None
    return list(variable.coords.get(dim, ())) if dim else []


def position(name: str, variable: Variable, axis: int, key: object) -> int:
    """The place along an axis of a label or of a position, which may count from the end."""
    if axis >= len(variable.shape):
        raise InputError(f"{name!r} has shape {variable.shape}, so it takes fewer indices.")
    if isinstance(key, str):
        known = [str(label) for label in labels(variable, axis)]
        if key not in known:
            raise unknown_name(f"label of {name!r} called", key, known)
        return known.index(key)
    size = variable.shape[axis]
    if type(key) is not int or not -size <= key < size:
        raise InputError(f"An index of {name!r} is a whole number, 0 to {size - 1}, not {key!r}.")
    return key % size


def element_names(name: str, variable: Variable) -> dict[tuple[int, ...], str]:
    """Every element's name, in the form that propositions take."""
    if not variable.shape:
        return {(): name}
    keys = [_keys(labels(variable, axis), size) for axis, size in enumerate(variable.shape)]
    return {
        index: f"{name}[{', '.join(axis[i] for axis, i in zip(keys, index, strict=True))}]"
        for index in np.ndindex(variable.shape)
    }


def listed(variables: Mapping[str, Variable], belief: Belief) -> dict[str, Variable]:
    """Each number once: a vector gives way to its elements, if they are labelled Deterministics.

    They take its prior, and may hold its values in another order.
    """
    shown = dict(variables)
    for name, vector in variables.items():
        members = labels(vector, 0) if len(vector.shape) == 1 and not vector.discrete else []
        if not members or any(each not in variables or variables[each].prior for each in members):
            continue
        if _hold_its_values(belief, members, name):
            del shown[name]
            for i, member in enumerate(members):
                shown[member] = replace(variables[member], prior=_element_of(vector.prior, i))
    return shown


def _hold_its_values(belief: Belief, members: Sequence[str], name: str) -> bool:
    draws = belief.draws()
    if any(draws[member].shape != draws[name].shape[:-1] for member in members):
        return False
    own = np.sort(np.stack([draws[member] for member in members], -1))
    return np.allclose(own, np.sort(draws[name]), rtol=1e-12, atol=0)


def _element_of(prior: str, index: int) -> str:
    """A uniform's bounds are one for each element. Other lists, as a Dirichlet's, may not be."""
    own = re.sub(
        r"(?:^|(?<=: ))Uniform\(.*?\)",
        lambda law: re.sub(r"\[(.*?)\]", lambda each: each[1].split(", ")[index], law[0]),
        prior,
    )
    return f"element {index} of {own}" if "[" in own else own


def state_chances(
    belief: Belief, element: Element, variable: Variable, most: int
) -> dict[str | int, Chance]:
    """The chance of each named state, or of each of at most ``most`` whole values; or none."""
    name, index = element
    if len(index) != len(variable.shape) or not (variable.discrete or variable.states):
        return {}
    codes: dict[str | int, int] = {state: code for code, state in enumerate(variable.states)}
    if not codes:
        low, high = column(belief.quantiles(name, [1e-15, 1 - 1e-15]), index)
        if not high - low < most or low % 1 or high % 1:
            return {}
        values = (0, 1) if low >= 0 and high <= 1 else range(int(low), int(high) + 1)
        codes = {value: value for value in values}
    found = {state: belief.chance(Equals(element, code), None) for state, code in codes.items()}
    chances = {state: chance for state, chance in found.items() if chance is not None}
    # A discrete Deterministic may take fractional values between whole ends.
    return chances if sum(chance.true for chance in chances.values()) > 1 - 1e-6 else {}


def _keys(known: list[Any], size: int) -> list[str]:
    if len(set(known)) == size and all(isinstance(label, str) for label in known):
        return [repr(str(label)) for label in known]
    return [str(i) for i in range(size)]
