"""docs/api.md lists every public name and member, with the signature that it really has."""

import dataclasses
import inspect
import re
from pathlib import Path

import pytest

import bayeslogic as bl
from bayeslogic.beliefs.estimates import Estimate
from bayeslogic.results.display import Summary
from bayeslogic.results.sensitivity import Sensitivity
from bayeslogic.studies.calibration import Calibration
from bayeslogic.studies.discovery import DiscoveryChance
from bayeslogic.studies.limits import ExpectedLimits

PAGE = (Path(__file__).parents[1] / "docs" / "api.md").read_text()
RETURNED = [Calibration, DiscoveryChance, Estimate, ExpectedLimits, Sensitivity, Summary]
NAMES = {name: getattr(bl, name) for name in bl.__all__} | {c.__name__: c for c in RETURNED}
SAMPLES = [bl.Events([1, 2]), bl.Counts([1]), bl.Measurements([1, 2], [1, 2])]
RESULTS = [bl.Posterior, bl.Evidence, bl.Comparison, bl.Scan, bl.Peaks]
# Other layers of the library need these, and users do not.
INTERNAL = {
    "Events": "highest item lowest observations sample span step steps streamed total "
    "with_observations",
    "Counts": "item observations with_observations",
    "Measurements": "check_order item observations with_observations",
    "Posterior": "belief best_fit constants data_variables marginals observed sample_stats source "
    "spectra withheld pack unpack",
    "Evidence": "numbers pack unpack",
    "Comparison": "rescaled pack unpack",
    "Scan": "label unit pack unpack table_of",
    "Peaks": "draws shares spectrum pack unpack table_of",
    "Sensitivity": "against model prior rows variable",
    "ExpectedLimits": "name prob title",
    "DiscoveryChance": "odds title",
    "Summary": "alarms blocks headline notes record",
}


def documented(page):
    """The text from the bracket on, by full name. `.member` belongs to the heading's classes."""
    entries, owners = {}, []
    for line in page.splitlines():
        if line.startswith("#"):
            owners = re.findall(r"`(\w+)`", line)
        elif line.startswith("| `"):
            for name, signature in re.findall(r"`([\w.]+)(.*?)`", line.split("|")[1]):
                full = [owner + name for owner in owners] if name.startswith(".") else [name]
                entries |= dict.fromkeys(full, signature)
    return entries


def members(kind):
    found = {*dir(kind), *inspect.get_annotations(kind)} - set(dir(float))
    if dataclasses.is_dataclass(kind):
        found |= {field.name for field in dataclasses.fields(kind)}
    found |= {name for sample in SAMPLES if type(sample) is kind for name in vars(sample)}
    hidden = INTERNAL.get(kind.__name__, "").split()
    return {name for name in found if not name.startswith("_") and name not in hidden}


def public_names():
    factories = [name for name, _ in inspect.getmembers(bl.models, inspect.isfunction)]
    classes = [*map(type, SAMPLES), *RESULTS, *RETURNED]
    return {
        *(name for name in bl.__all__ if NAMES[name] not in [*RESULTS, bl.models, bl.shapes]),
        *(f"shapes.{name}" for name in bl.shapes.__all__),
        *(f"models.{name}" for name in factories),
        *(f"{kind.__name__}.{name}" for kind in classes for name in members(kind)),
    }


def resolved(name):
    """The object of that name; None for an attribute that only instances have."""
    first, *rest = name.split(".")
    found = NAMES[first]
    for part in rest:
        is_member = inspect.isclass(found) and part in members(found)
        found = getattr(found, part, None) if is_member else getattr(found, part)
    return found


def agrees(text, function):
    """Whether a documented signature is the function's. A default of ... stands for any."""
    scope = {}
    exec(f"def stated{text}: pass", scope)
    stated = inspect.signature(scope["stated"]).parameters.values()
    real = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    return [(p.name, p.kind) for p in stated] == [(p.name, p.kind) for p in real] and all(
        ours.default is not ours.empty if theirs.default is ... else theirs.default == ours.default
        for theirs, ours in zip(stated, real, strict=True)
    )


def test_nothing_public_is_missing():
    assert sorted(public_names() - documented(PAGE).keys()) == []


def test_every_entry_exists_and_has_its_signature():
    entries = [(name, text, resolved(name)) for name, text in documented(PAGE).items()]
    stated = [entry for entry in entries if entry[1] or inspect.isroutine(entry[2])]
    wrong = [name for name, text, found in stated if callable(found) and not agrees(text, found)]
    assert wrong + [name for name, text, found in stated if text and not callable(found)] == []


@pytest.mark.parametrize(
    "text", ["(name, prob=0.95)", "(name, *, prob=0.9)", "(name)", "(name=..., prob=0.9)"]
)
def test_a_wrong_signature_is_noticed(text):
    assert agrees("(name, prob=0.9)", bl.Posterior.upper_limit)
    assert not agrees(text, bl.Posterior.upper_limit)
