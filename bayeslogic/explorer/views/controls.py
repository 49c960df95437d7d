"""The explorer's controls and layout, as the HTML that page.js brings to life.

A control sends its ``action``, its ``name`` and its value. Containers take HTML; all else is text,
and is escaped here.
"""

from collections.abc import Iterable, Mapping, Sequence
from html import escape

from bayeslogic.explorer.peak import in_full

# JupyterLab would take the arrow keys for moves between cells.
_OWN_KEYS = {"data-lm-suppress-shortcuts": "true"}


def _tag(name: str, attributes: Mapping[str, object], inner: str | None = None) -> str:
    pairs = "".join(f' {key}="{escape(str(value))}"' for key, value in attributes.items())
    return f"<{name}{pairs}>" + ("" if inner is None else f"{inner}</{name}>")


def group(*parts: str, style: str = "", key: str = "") -> str:
    """A block. In a list that can change, each needs a ``key`` of its own."""
    return _tag("div", {"class": style, "data-key": key}, "".join(parts))


def row(*parts: str) -> str:
    """Side by side, wrapping on a narrow page."""
    return group(*parts, style="bl-row")


def result(html: str) -> str:
    """What the browser fades as soon as a control is touched."""
    return group(html, style="bl-result")


def chart(is_stale: bool = False) -> str:
    """The place of the figure."""
    return group(group(style="bl-chart"), style="bl-result" + " bl-stale" * is_stale)


def tabs(pages: Mapping[str, str]) -> str:
    """Pages by their titles, one at a time."""
    titles = [_tag("button", {"role": "tab", "data-opens": each}, escape(each)) for each in pages]
    panels = [_tag("div", {"role": "tabpanel", "data-key": k}, html) for k, html in pages.items()]
    return group(_tag("div", {"role": "tablist"}, "".join(titles)), *panels)


def labelled(text: str, control: str) -> str:
    return f"<label><span>{escape(text)}</span>{control}</label>"


def box(action: str, value: str, name: str = "", placeholder: str = "") -> str:
    """For text, which is sent on Enter or on leaving it."""
    looks = {"placeholder": placeholder, "autocomplete": "off", "spellcheck": "false"}
    sent = {"data-action": action, "name": name, "data-value": value}
    return _tag(
        "input", {"type": "text", **sent, **looks, **({"aria-label": name} if name else {})}
    )


def menu(action: str, value: str, options: Iterable[str]) -> str:
    listed = "".join(_tag("option", {}, escape(each)) for each in options)
    return _tag("select", {"data-action": action, "data-value": value, **_OWN_KEYS}, listed)


def checkbox(action: str, value: bool) -> str:
    return _tag("input", {"type": "checkbox", "data-action": action, "data-value": value})


def button(text: str, action: str, tooltip: str, name: str = "", opens: str = "") -> str:
    """``opens`` is the title of a tab."""
    sent = {"data-action": action, "name": name, "title": tooltip}
    return _tag("button", sent | ({"data-opens": opens} if opens else {}), escape(text))


def slider(action: str, name: str, value: float, stops: Sequence[float]) -> str:
    """A handle on the stop nearest to the value, and a box with the value itself."""
    nearest = min(range(len(stops)), key=lambda index: abs(stops[index] - value))
    places = {"max": len(stops) - 1, "data-value": nearest, "aria-valuetext": in_full(value)}
    listed = {"data-stops": " ".join(map(in_full, stops))}
    handle = _tag("input", {"type": "range", **places, **listed, **_OWN_KEYS})
    parts = labelled(name, handle), box(action, in_full(value), name)
    return group(*parts, style="bl-row bl-line bl-slider")
