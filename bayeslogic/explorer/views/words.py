"""The explorer's text, as HTML. Everything that is not markup is escaped here."""

import math
from html import escape

from bayeslogic.errors import BayesLogicError
from bayeslogic.explorer.settings import Settings
from bayeslogic.explorer.spectrum import ALL_PEAKS
from bayeslogic.explorer.state import COMPILING, Shown, Snapshot
from bayeslogic.results.display import Block, Summary
from bayeslogic.results.odds import in_words, verdict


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
    choice, span = settings.choice, settings.sketch.range
    rows = []
    peaks = zip(choice.peaks, choice.windows(span), settings.rivals, strict=True)
    for number, (peak, (low, high), rival) in enumerate(peaks, 1):
        share = None if "position" in peak.priors else (high - low) / (span[1] - span[0])
        cells = _odds_cells(found.log_odds(ALL_PEAKS, rival), share) if found else ["…"] * 4
        rows.append((f"peak{number}", str(peak), *cells))
    header = "peak", "near", "odds that it is there", "ln odds", "verdict", "if found by eye"
    return Block(header, rows).html()


def _odds_cells(log_odds: float, share: float | None) -> list[str]:
    """The eye searched the whole range, of which the peak's window is only ``share``."""
    by_eye = "" if share is None else in_words(log_odds + math.log(share))
    return [in_words(log_odds), repr(log_odds), verdict(log_odds), by_eye]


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
        lead = f"<p><b>{escape(summary.verdict)}</b></p>{_alarms(summary)}"
        return "".join([*parts, lead, summary.blocks[0].html()])
    is_enough = len(settings.comparable) > 1
    todo = "Weighing them…" if is_enough else "Pin two or more fits of one range to compare them."
    return "".join([*parts, hint(todo)])


def code(script: str) -> str:
    return f"<pre>{escape(script)}</pre>"
