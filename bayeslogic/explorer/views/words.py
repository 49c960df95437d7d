"""The explorer's text, as HTML. Everything that is not markup is escaped here."""

import math
from collections.abc import Sequence
from html import escape

from bayeslogic.beliefs.odds import in_words, verdict
from bayeslogic.digits import measured
from bayeslogic.errors import BayesLogicError
from bayeslogic.explorer.choice import WIDTHS
from bayeslogic.explorer.settings import Settings
from bayeslogic.explorer.spectrum_state import ALL_PEAKS
from bayeslogic.explorer.state import COMPILING, ComparedPins, Shown, Snapshot
from bayeslogic.results.display import Block


def hint(text: str) -> str:
    return f'<p class="bl-hint">{escape(text)}</p>'


def stale(html: str) -> str:
    """An earlier result, faded. It holds its place, so that the page does not jump."""
    return f'<div class="bl-stale" aria-hidden="true">{html}</div>' if html else ""


def alarm(lead: str, error: Exception) -> str:
    """A refusal in its own words, and any other exception with its class."""
    kind = "" if isinstance(error, BayesLogicError) else f"{type(error).__name__}: "
    return f'<p class="bl-error" role="alert"><b>{escape(lead)}</b> {escape(f"{kind}{error}")}</p>'


def _alarms(texts: Sequence[str]) -> str:
    return "".join(f'<p class="bl-error">{escape(each)}</p>' for each in texts)


def status(snapshot: Snapshot) -> str:
    """Whether what is shown belongs to the settings, what is being done, and the verdict."""
    if isinstance(snapshot.fit, Exception):
        return alarm("No fit.", snapshot.fit)
    text, more = f"{snapshot.stage}…" if snapshot.stage else "", ""
    if snapshot.fit:
        badge = "Up to date" if snapshot.is_done else "Weighing the odds"
        summary = snapshot.fit.summary
        text = text if snapshot.stage.startswith(COMPILING) else summary.headline
        more = _alarms(summary.alarms)
    elif isinstance(snapshot.preview, Shown):
        badge, text = "Preview", f"An unchecked approximation; the full posterior follows. {text}"
    else:
        badge = "Working"
    colour = "bl-current" if snapshot.is_done else "bl-working"
    return f'{more}<p><span class="bl-badge {colour}">{badge}</span>{escape(text)}</p>'


def parameters(shown: Shown) -> str:
    """The summary's tables, and unless it is a preview, its notes and checks."""
    tables = "".join(block.html() for block in shown.summary.blocks if block.rows)
    if shown.posterior.method == "preview":
        return f"<i>{tables}</i>{hint('A preview: not to be quoted.')}"
    return tables + "".join(map(hint, shown.summary.notes))


def odds(snapshot: Snapshot[Settings]) -> str:
    """Where each peak was fitted, and its odds against the same model without it."""
    fit, found, settings = snapshot.fit, snapshot.odds, snapshot.settings
    if not settings.rivals or isinstance(fit, Exception):
        return ""
    if isinstance(found, Exception):
        return alarm("No odds.", found)
    choice, span = settings.choice, settings.sketch.range
    width = next(role for role in WIDTHS if role in choice.roles)
    rows = []
    peaks = zip(choice.peaks, choice.windows(span), settings.rivals, strict=True)
    for number, (peak, (low, high), rival) in enumerate(peaks, 1):
        names = f"peak{number}_position", f"peak{number}_{width}"
        fitted = [measured(*_moments(fit, name)) if fit else "…" for name in names]
        share = None if "position" in peak.priors else (high - low) / (span[1] - span[0])
        cells = _odds_cells(found.log_odds(ALL_PEAKS, rival), share) if found else ["…"] * 4
        rows.append((f"peak{number}", str(peak), *fitted, *cells))
    header = "peak", "put at", "fitted at", width, "odds that it is there", "ln odds", "verdict"
    return _cramped(snapshot) + Block((*header, "if found by eye"), rows).html()


def _moments(fit: Shown, name: str) -> list[float]:
    return [fit.summary.record["parameters"][name][each] for each in ("mean", "sd")]


def _cramped(snapshot: Snapshot[Settings]) -> str:
    """An alarm for each width that is held back by the range in which its peak was put."""
    if not isinstance(snapshot.fit, Shown):
        return ""
    settings, alarms = snapshot.settings, []
    for name, ((low, high), _) in settings.choice.held_widths(settings.sketch.range).items():
        mean, sd = _moments(snapshot.fit, name)
        if mean + 2 * sd > (high - low) / 2:
            alarms.append(
                f"{name} is at the limit set by the range in which the peak was put, {low:.7g} to "
                f"{high:.7g}. If its line is broader, put the peak again or give it a prior."
            )
    return _alarms(alarms)


def _odds_cells(log_odds: float, share: float | None) -> list[str]:
    """The eye searched the whole range, of which the peak's window is only ``share``."""
    by_eye = "" if share is None else in_words(log_odds + math.log(share))
    return [in_words(log_odds), repr(log_odds), verdict(log_odds), by_eye]


def pin(snapshot: Snapshot[Settings], name: str) -> str:
    """A pinned model, and if it has no odds, why not."""
    pin, found = snapshot.settings.pins[name], snapshot.pinned
    span = pin.intervals[0][0], pin.intervals[-1][1]
    windows = ", ".join(map(_from_to, pin.choice.fitted_in(span).windows(span)))
    said = f"<p><b>{escape(name)}</b>: {escape(str(pin.choice))}</p>"
    said += hint(f"Its peaks may lie in {windows}.") if windows else ""
    if pin.is_draft:
        return said + hint("You left this to go back to a pin. It has no odds.")
    if name not in snapshot.settings.comparable:
        ends = _from_to(span)
        return said + hint(f"Its range, {ends}, is other data, so it has no odds on this one.")
    if isinstance(found, ComparedPins) and name in found.refusals:
        return said + alarm("No odds.", found.refusals[name])
    return said


def _from_to(ends: tuple[float, float]) -> str:
    return "{:.10g} to {:.10g}".format(*ends)


def pinned_odds(snapshot: Snapshot[Settings]) -> str:
    """The odds between the pinned models of the current data."""
    found = snapshot.pinned
    if isinstance(found, Exception):
        return alarm("No odds.", found)
    if found and found.comparison:
        summary = found.comparison.summary()
        lead = f"{_alarms(summary.alarms)}<p><b>{escape(summary.headline)}</b></p>"
        return lead + summary.blocks[0].html()
    if not found and len(snapshot.settings.comparable) > 1:
        return hint("Weighing them…")
    return hint("Pin two or more fits of one range to compare them.")


def code(script: str | None) -> str:
    return f"<pre>{escape(script or '…')}</pre>"
