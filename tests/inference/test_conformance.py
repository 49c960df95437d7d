"""Every distribution that PyMC exports. ``benchmarks/conformance.py`` runs every engine on each."""

import datetime
import warnings

import conformance
import pymc as pm
import pytest
from distributions import BASE_CLASSES, CASES

from bayeslogic.compat.pymc_internals import NORMALISED
from bayeslogic.model.blueprint import Blueprint
from bayeslogic.model.laws import kind_of, laws

# Compiling takes seconds for each case, so the days take turns.
DAY = datetime.date.today().toordinal()
NAMES = list(CASES)
TODAY = {
    ("exact", "quadrature"): NAMES[DAY % 4 :: 4],
    ("nuts", "importance"): NAMES[DAY % 48 :: 48],
}


def test_every_distribution_has_a_case():
    assert {name.partition(",")[0] for name in CASES} >= {*pm.distributions.__all__} - BASE_CLASSES


def test_only_integrated_distributions_are_trusted():
    integrated = set()
    for case in CASES.values():
        if case.law is not None:
            with pm.Model() as model, warnings.catch_warnings(action="ignore"):
                case.declare(conformance.T)("x")
            integrated |= set(map(kind_of, laws(Blueprint.of(model), "x")))
    assert integrated >= NORMALISED


@pytest.mark.parametrize("role", conformance.ROLES)
@pytest.mark.parametrize(
    ("name", "engines"),
    [pytest.param(n, e, id=f"{n}-{e[0]}") for e, names in TODAY.items() for n in names],
)
def test_right_or_refused_by_name(name, engines, role):
    for engine in engines:
        for outcome in conformance.outcomes(name, role, engine).values():
            assert outcome.verdict in conformance.expected(name, role), (engine, outcome)


def test_a_missing_constant_would_be_noticed(monkeypatch):
    monkeypatch.setitem(CASES, "Logistic", CASES["Laplace"]._replace(law=CASES["Logistic"].law))
    assert conformance.outcomes("Logistic", "prior", "quadrature")["evidence"].verdict == "wrong"
