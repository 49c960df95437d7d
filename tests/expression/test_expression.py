import contextlib
import math
import pickle
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bayeslogic.errors import InputError
from bayeslogic.expression import Expression, UndecidedError

VALUES = {
    "a": np.array([0.0, 2.0, 3.0]),
    "b": np.array([1, 1, 5], dtype=np.uint8),
    "rain": np.array([0, 1, 1]),
    "wet": np.array([False, False, True]),
    "model": np.array(["M1", "M2", "a & b"], dtype=object),
    "x": np.arange(9).reshape(3, 3),
    "m": np.arange(18).reshape(3, 2, 3),
    "lambda": np.array([1, 2, 3]),
    "\N{MICRO SIGN}": np.array([1, 2, 3]),
    "E (keV)": np.array([1, 2, 3]),
    "mu.pt": np.array([-0.1, 0.1, 3], dtype=np.float32),
    "id": np.array([2**60, 2**60 + 1, 5]),
    "gap": np.array([1.0, np.nan, -1.0]),
}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a > 1 & b < 2", "010"),
        ("a > 2 | a < 1 && ~wet", "101"),
        ("rain and not wet", "010"),
        ("1 < a < 3", "010"),
        ("model == 'a & b'", "001"),
        ("model not in ('M1', \"M2\")", "001"),
        ("model in ('M1')", "100"),
        ("b in [5, -1]", "001"),
        ("x[0] == 3", "010"),
        ("x[-1] > 4", "011"),
        ("m[1, 2] == 17", "001"),
        ("b - 2 < 0", "110"),
        ("b * 100 > 400", "001"),
        ("b ** -1 < 1", "001"),
        ("rain + wet == 2", "001"),
        ("(a > 1) + (b > 1) == 1", "010"),
        ("max(a, b, 1.5) >= sqrt(4)", "011"),
        ("lambda % 2 == 0", "010"),
        ("\N{MICRO SIGN} > 2", "001"),
        ("`E (keV)` <= 1e0", "100"),
        ("mu.pt == 0.1 or mu.pt == -0.1", "110"),
        (f"id == {2**60 + 1}", "010"),
        ("9**9**9**9 > a", "111"),
        ("1 < 2", "111"),
        ("isfinite(gap) and gap != 1", "001"),
        ("a > 2 and log(a - 1) > 0", "001"),
        (" a > 1\n and b > 1 ", "001"),
    ],
)
def test_meaning(text, expected):
    result = pickle.loads(pickle.dumps(Expression(text)))(VALUES)
    assert result.dtype == bool
    assert result.tolist() == [digit == "1" for digit in expected]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a = 1", "single ="),
        ("a ^ 2 > 1", r"\*\*"),
        ("rian", "Did you mean 'rain'"),
        ("a", "not true or false"),
        ("b & 4", "not true or false"),
        ("x > 1", r"x\[0\] to x\[2\]"),
        ("x[3] > 1", r"x\[0\] to x\[2\]"),
        ("a[0] > 1", "no index"),
        ("x[b] > 1", "whole number"),
        ("model == 1", "text with a number"),
        ("model < 'M2'", "orders text"),
        ("model * 2 == 'M'", "is text"),
        ("model in ('M1' 'M2')", "comma"),
        ("id % 2 == 0", "too large"),
        ("open('file')", "no function 'open'"),
        ("(1).real > 0", "not allowed"),
        ("[n for n in a]", "not well formed"),
        ("abs(a, b) > 1", "one argument"),
        ("", "is text such as"),
        ("a > 1 and " * 2000 + "rain", "longer than"),
        ("-" * 500 + "a > 1", "nested deeper"),
        ("(" * 4000 + "rain" + ")" * 4000, "not well formed"),
    ],
    ids=lambda value: value[:20],
)
def test_refusal(text, message):
    with pytest.raises(InputError, match=message):
        Expression(text)(VALUES)


@pytest.mark.parametrize("text", ["gap > 0", "gap != 1", "not gap < 0", "gap not in (1, 2)"])
def test_nan_is_neither_true_nor_false(text):
    with pytest.raises(UndecidedError) as refusal:
        Expression(text)(VALUES)
    assert refusal.value.row == 1


def test_tells_what_it_mentions():
    expression = Expression("abs(x[0, -1]) > y and 'M1' == model or s[1] in ('u', 'v')")
    assert expression.names == {"x", "y", "model", "s"}
    assert expression.references == {("x", (0, -1)), ("y", None), ("model", None), ("s", (1,))}
    assert expression.comparisons_with_text == {("model", "M1"), ("s", "u"), ("s", "v")}


def joined(parts, operators):
    return st.tuples(parts, st.sampled_from(operators), parts).map(" ".join)


def formatted(templates, *parts):
    return st.builds(str.format, st.sampled_from(templates), *parts)


def larger_numbers(inner):
    one = ["({})", "-{}", "abs({})", "sqrt({})", "floor({})", "({}) ** 2", "2 ** -floor({})"]
    two = ["min({}, {})", "max({}, 1, {})", "({} > {})"]
    arithmetic = joined(inner, ["+", "-", "*", "/", "//", "%"])
    return arithmetic | formatted(one, inner) | formatted(two, inner, inner)


NUMBERS = st.recursive(
    st.sampled_from(["a", "b", "wet", "x[1]", "x[-1]", "0", "1", "2.5", "-3", "1e2", ".5", "1_0"]),
    larger_numbers,
    max_leaves=5,
)
CONDITIONS = st.recursive(
    joined(NUMBERS, ["<", "<=", "==", "!=", ">", ">=", "< 2 <", "!= b >="])
    | formatted(["{} in (1, {})", "{} not in [{}, 2]"], NUMBERS, NUMBERS)
    | st.sampled_from(["rain", "wet", "True", "model == 'M1'", "model not in ('M2', 'M3')"]),
    lambda inner: joined(inner, ["and", "or", "and not"]) | formatted(["not {}", "({})"], inner),
    max_leaves=5,
)
PYTHON = {"sqrt": math.sqrt, "floor": math.floor}


@settings(max_examples=3 * settings().max_examples)
@given(CONDITIONS)
def test_agrees_with_python_row_by_row(text):
    symbols = re.sub(r"\bnot\b(?! in)", "~", text.replace(" and ", "&").replace(" or ", "||"))
    for i in range(3):
        row = {name: values[i : i + 1] for name, values in VALUES.items()}
        try:
            expected = eval(text, PYTHON, {name: one.tolist()[0] for name, one in row.items()})
        except (ArithmeticError, ValueError):
            continue  # Python has no answer where floating point has an infinity or a NaN.
        assert Expression(text)(row).item() == Expression(symbols)(row).item() == bool(expected)


PIECES = [*"ab x()[],.'`=<>&|~-+*/%01e_", "model", "'M1'", "**", "==", " in ", " not ", "max("]
PIECES += ["x[0]", "True", "9" * 400, "9" * 19, "id", "gap", "wet", "1e999"]


@settings(max_examples=15 * settings().max_examples)
@given(st.text(max_size=12) | st.lists(st.sampled_from(PIECES), max_size=8).map("".join))
def test_any_text_gives_truth_values_or_a_refusal(text):
    with contextlib.suppress(InputError):
        result = Expression(text)(VALUES)
        assert (result.dtype, result.shape) == (bool, (3,))
