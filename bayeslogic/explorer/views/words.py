"""The explorer's text, as HTML. Everything that is not markup is escaped here."""

import math
from html import escape

from bayeslogic.errors import BayesLogicError
from bayeslogic.explorer.settings import Settings
from bayeslogic.explorer.spectrum import ALL_PEAKS
from bayeslogic.explorer.state import COMPILING, Shown, Snapshot
from bayeslogic.results.comparison import STRENGTHS, Comparison
from bayeslogic.results.digits import exponential
from bayeslogic.results.display import Block, Summary


def hint(text: str) -> str:
    return f'<p class="bl-hint">{escape(text)}</p>'


def stale(html: str) -> str:
    """An earlier result, faded. It holds its place, so that the page does not jump."""
    return f'<div class="bl-stale" aria-hidden="true">{html}</div>' if html else ""


def alarm(lead: str, error: Exception) -> str:
    """A refusal in its own words, and any other exception with its class."""
    kind = "" if isinstance(error, BayesLogicError) else f"{type(error).__name__}: "
    return f'<p class="bl-error" role="alert"><b>{escape(lead)}</b> {escape(f"{kind}{error}")}</p>'


def _alarms(summary: Summary) -> str:
    return "".join(f'<p class="bl-error">{escape(each)}</p>' for each in summary.alarms)


def status(snapshot: Snapshot) -> str:
    """Whether what is shown belongs to the settings, what is being done, and the verdict."""
    if isinstance(snapshot.fit, Exception):
        return alarm("No fit.", snapshot.fit)
    text, alarms = f"{snapshot.stage}…" if snapshot.stage else "", ""
    if snapshot.fit:
        summary = snapshot.fit.summary
        badge = "Up to date" if snapshot.is_done else "Weighing the odds"
        text = text if snapshot.stage.startswith(COMPILING) else summary.verdict
        alarms = _alarms(summary)
    elif isinstance(snapshot.preview, Shown):
        badge, text = "Preview", f"An unchecked approximation; the full posterior follows. {text}"
    else:
        badge = "Working"
    colour = "bl-current" if snapshot.is_done else "bl-working"
    return f'<p><span class="bl-badge {colour}">{badge}</span>{escape(text)}</p>{alarms}'


def parameters(shown: Shown) -> str:
    """The summary's tables, and unless it is a preview, its notes and checks."""
    tables = "".join(block.html() for block in shown.summary.blocks if block.rows)
    if shown.posterior.method == "preview":
        return f"<i>{tables}</i>{hint('A preview: not to be quoted.')}"
    return tables + "".join(map(hint, shown.summary.notes))


def odds(snapshot: Snapshot[Settings]) -> str:
    """Each peak's odds against the same model without it."""
    found, settings = snapshot.odds, snapshot.settings
    if not settings.rivals or isinstance(snapshot.fit, Exception):
        return ""
    if isinstance(found, Exception):
        return alarm("No odds.", found)
    rows = [
        (f"peak{i + 1}", str(peak), *(_odds_cells(found, rival) if found else ["…"] * 3))
        for i, (peak, rival) in enumerate(zip(settings.choice.peaks, settings.rivals, strict=True))
    ]
    return Block(("peak", "near", "odds that it is there", "ln odds", "verdict"), rows).html()


def _odds_cells(comparison: Comparison, rival: str) -> tuple[str, str, str]:
    log_odds = comparison.log_odds(ALL_PEAKS, rival)
    size, side = exponential(abs(log_odds)), "favoured" if log_odds > 0 else "disfavoured"
    reached = [word for least, word in STRENGTHS.items() if abs(log_odds) >= math.log(least)]
    verdict = f"{reached[0]} {side}" if reached else "undecided"
    return f"{size} to 1" if log_odds > 0 else f"1 to {size}", repr(log_odds), verdict


def pins(snapshot: Snapshot[Settings]) -> str:
    """The pinned models, the odds between those of the current data, and why not the others."""
    settings, found = snapshot.settings, snapshot.pinned
    parts = []
    for name, pin in settings.pins.items():
        parts.append(f"<p><b>{escape(name)}</b>: {escape(str(pin.choice))}</p>")
        if name not in settings.comparable:
            ends = f"{pin.intervals[0][0]:.10g} to {pin.intervals[-1][1]:.10g}"
            parts.append(hint(f"Its range, {ends}, is other data, so it has no odds on this one."))
    if isinstance(found, Exception):
        return "".join([*parts, alarm("No odds.", found)])
    if found:
        summary = found.summary()
        verdict = f"<p><b>{escape(summary.verdict)}</b></p>{_alarms(summary)}"
        return "".join([*parts, verdict, summary.blocks[0].html()])
    is_enough = len(settings.comparable) > 1
    todo = "Weighing them…" if is_enough else "Pin two or more fits of one range to compare them."
    return "".join([*parts, hint(todo)])


def code(script: str) -> str:
    return f"<pre>{escape(script)}</pre>"
