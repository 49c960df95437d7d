"""From the text of a condition to a syntax tree."""

import ast
import re

MOST_CHARACTERS = 10_000
MOST_LEVELS = 100

_TOKEN = re.compile(
    r"""(?P<text>'[^']*'|"[^"]*")
      | (?P<number>(?:[0-9][0-9_]*\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)
      | (?P<name>`[^`]+`|[^\W\d]\w*(?:\.[^\W\d]\w*)*)
      | (?P<symbol>[<>=!]=|&&|\|\||\*\*|//|\S)""",
    re.VERBOSE,
)
_UNCHANGED = {"and", "or", "not", "in", "True", "False"}
_UNCHANGED |= {"<=", ">=", "==", "!=", "**", "//", *"<>+-*/%()[],"}
# As words these bind more loosely than comparisons, so `a > 1 & b < 2` means what it seems to.
_AS_WORDS = {"&": "and", "&&": "and", "|": "or", "||": "or", "~": "not"}
_HINTS = {
    "=": "test equality with ==, not a single =",
    "^": "write a power with **, not ^",
    "!": "write 'not' in place of !",
    **dict.fromkeys("'\"`", "a quotation mark is not closed"),
}


class Invalid(Exception):
    """The reason why a condition is refused, as the second half of a sentence."""


def parse(text: str) -> ast.expr:
    """The tree of ``text``.

    Python's parser sees only stand-ins for names and quoted text. So a name may be a keyword,
    such as ``lambda``, and keeps its exact spelling.
    """
    if len(text) > MOST_CHARACTERS:
        raise Invalid(f"it is longer than the limit of {MOST_CHARACTERS:,} characters")
    words: dict[str, str] = {}
    source = " ".join(_translate(match, words) for match in _TOKEN.finditer(text))
    try:
        tree = ast.parse(source, mode="eval").body
    except (SyntaxError, RecursionError, MemoryError):
        raise Invalid(
            "it is not well formed. Check its brackets, join its parts with 'and' or 'or', "
            "and put names that hold spaces or symbols in `backticks`"
        ) from None
    _restore(tree, words, depth=0)
    return tree


def _translate(match: re.Match[str], words: dict[str, str]) -> str:
    token, kind = match.group(), match.lastgroup
    if kind == "number" or token in _UNCHANGED or token in _AS_WORDS:
        return _AS_WORDS.get(token, token)
    if kind == "symbol":
        hint = f"{token!r} is not allowed outside quotes; put odd names in `backticks`"
        raise Invalid(_HINTS.get(token, hint))
    key = f"_{len(words)}"
    words[key] = token[1:-1] if token[0] in "'\"`" else token
    return repr(key) if kind == "text" else key


def _restore(node: ast.AST, words: dict[str, str], depth: int) -> None:
    if depth > MOST_LEVELS:
        raise Invalid(f"it is nested deeper than the limit of {MOST_LEVELS} levels")
    match node:
        case ast.Name(key):
            node.id = words[key]
        case ast.Constant(str(key)) if key not in words:
            raise Invalid("two quoted texts stand side by side; put a comma between them")
        case ast.Constant(str(key)):
            node.value = words[key]
        case ast.Constant(int(number)) if number >= 2**64:
            node.value = float(str(number))
    for child in ast.iter_child_nodes(node):
        _restore(child, words, depth + 1)
