"""One report, shown as text or as HTML from the same fields."""

import copy
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING, Any

from bayeslogic.digits import measured

if TYPE_CHECKING:
    import pandas as pd

# Colours are inherited or translucent, so that the page's own theme, light or dark, shows through.
_CELL = "padding:0.15em 0.7em;font-variant-numeric:tabular-nums;text-align:{}"
_NUMBER = "right;white-space:nowrap"
_RULE = "border-bottom:1px solid rgba(128,128,128,0.6)"
_ALARM = "border-left:4px solid #d55e00;background:rgba(213,94,0,0.15);padding:0.3em 0.6em"

_CHECKS = {
    "ess": "smallest effective sample size {:.0f}",
    "ess_tail": "smallest tail effective sample size {:.0f}",
    "r_hat": "largest R-hat {:.3f}",
    "divergences": "divergences {:.0f}",
    "modes": "modes {:.0f}",
    "pareto_k": "Pareto k {:.2f}",
    "tempering_gap": "tempering gap {:z.2f}",
}


@dataclass(frozen=True)
class Block:
    """A table of text. Columns are right-aligned, but for the first and those of priors."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    def text(self) -> str:
        """Aligned columns."""
        lines = [self.header, *self.rows]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        specs = [f"{'<' if self._is_left(i) else '>'}{width}" for i, width in enumerate(widths)]
        return "\n".join("  ".join(map(format, line, specs)).rstrip() for line in lines)

    def html(self) -> str:
        """An HTML table."""
        body = "".join(f"<tr>{self._cells('td', row)}</tr>" for row in self.rows)
        return (
            '<table style="border-collapse:collapse;margin:0.5em 0;color:inherit;font:inherit">'
            f'<thead><tr style="{_RULE}">{self._cells("th", self.header)}</tr></thead>'
            f"<tbody>{body}</tbody></table>"
        )

    def _is_left(self, column: int) -> bool:
        return column == 0 or self.header[column] in ("prior", "variable")

    def _cells(self, tag: str, row: Sequence[str]) -> str:
        styles = [_CELL.format("left" if self._is_left(i) else _NUMBER) for i in range(len(row))]
        return "".join(
            f'<{tag} style="{style}">{escape(cell)}</{tag}>'
            for style, cell in zip(styles, row, strict=True)
        )


@dataclass(frozen=True, repr=False, eq=False)
class Summary:
    """A result in words and tables: print it, or end a notebook cell with it.

    Attributes
    ----------
    verdict
        The conclusion, after the goodness of fit of each spectrum.
    table
        The numbers at full precision, as a DataFrame.
    """

    verdict: str
    blocks: Sequence[Block]
    notes: Sequence[str]
    table: "pd.DataFrame"
    record: Mapping[str, Any]
    alarms: Sequence[str] = ()

    @property
    def headline(self) -> str:
        """The verdict, less the lines that are shown as alarms."""
        return "\n".join(line for line in self.verdict.split("\n") if line not in self.alarms)

    def to_dict(self) -> dict[str, Any]:
        """Everything at full precision, as strict JSON takes it: None for NaN and infinities."""
        return _finite(self.record)

    def __repr__(self) -> str:
        tables = [block.text() for block in self.blocks if block.rows]
        parts = ["\n".join([*self.alarms, self.headline]), *tables, "\n".join(self.notes)]
        return "\n\n".join(filter(None, parts))

    def _repr_html_(self) -> str:
        parts = [
            *(f'<p style="{_ALARM}"><b>{escape(alarm)}</b></p>' for alarm in self.alarms),
            *(f"<p><b>{escape(line)}</b></p>" for line in self.headline.split("\n")),
            *(block.html() for block in self.blocks if block.rows),
            f'<p style="opacity:0.8">{"<br>".join(map(escape, self.notes))}</p>',
        ]
        # The classes keep MathJax from typesetting whatever lies between two dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


class Summarised:
    """A result that shows itself as its summary."""

    def summary(self) -> Summary:
        """The result in words and tables."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def check_notes(checks: Mapping[str, float], compression_error: float | None) -> list[str]:
    """The numerical checks of a result, in words."""
    phrases = [
        _CHECKS[name].format(value) if name in _CHECKS else f"{name.replace('_', ' ')} {value:.6g}"
        for name, value in checks.items()
    ]
    if compression_error is not None:
        phrases.append(f"error of compression {compression_error:.1g} nats")
    return [f"Checks: {', '.join(phrases)}."] if phrases else []


def log_number(value: float, error: float = 0.0) -> str:
    """A logarithm, whose decimals matter however large it is."""
    return measured(value, error) if error > 1e-6 else f"{value:z.6f}"


def _finite(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _finite(each) for key, each in value.items()}
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    return copy.copy(value)
