"""The explorer of a factory, without a browser."""

import threading

import numpy as np
import pymc as pm
import pytest
from explorers import ask, boxes, executed, html, model_of
from hypothesis import given
from hypothesis import strategies as st

import bayeslogic as bl
from bayeslogic import models, progress
from bayeslogic.explorer.factory_state import FactoryState, Slider


def test_the_newest_request_wins_and_cancels_the_work_before_it():
    started, release, begun, finished = threading.Event(), threading.Event(), [], []

    def factory(prevalence=0.1):
        begun.append(prevalence)
        started.set()
        release.wait()
        progress.report("Sampling")
        finished.append(prevalence)
        return models.diagnostic_test(prevalence)

    state, seen = FactoryState(factory, {"prevalence": (0, 1)}), []
    started.wait()
    state.listeners.append(seen.append)
    for prevalence in (0.2, 0.3, 0.5):
        state.set(prevalence=prevalence)
    release.set()
    assert state.result.prob("sick") == pytest.approx(0.95 / 0.97)
    assert (begun, finished) == ([0.1, 0.5], [0.5])
    assert {each.settings["prevalence"] for each in seen if each.fit} == {0.5}


def test_a_compilation_is_shown_and_is_not_cancelled():
    started, changed, passed, stages = threading.Event(), threading.Event(), [], []

    def factory(prevalence=0.1):
        started.set()
        changed.wait()
        progress.report("Compiling the model")
        passed.append(prevalence)
        return models.diagnostic_test(prevalence)

    state = FactoryState(factory, {"prevalence": (0, 1)})
    started.wait()
    state.listeners.append(lambda snapshot: stages.append(snapshot.stage))
    state.set(prevalence=0.5)
    changed.set()
    assert state.wait().stage == ""
    assert passed == [0.1, 0.5]
    assert "Compiling the model" in stages


def test_the_code_of_a_factory_refuses_other_data_wherever_they_come_from():
    def factory(data, chance=0.5):
        with pm.Model() as model:
            is_fair = pm.Bernoulli("is_fair", chance)
            pm.Bernoulli("tosses", pm.math.switch(is_fair, 0.5, bias), observed=data)
        return model

    bias, tosses = np.array([0.9, 0.9, 0.8]), np.array([1, 1, 0])
    explorer = bl.explore(factory, data=tosses, chance=(0, 1))
    again = executed(explorer.code, factory=factory, tosses=tosses)["fit"]
    assert again.prob("is_fair") == explorer.result.prob("is_fair")
    with pytest.raises(bl.DataError, match="data that were explored"):
        model_of(explorer.code, factory=factory, tosses=1 - tosses)
    with pytest.raises(NameError, match="the_data_given_to_explore"):
        model_of(bl.explore(factory, data=1 - tosses).code, factory=factory, data=tosses)
    bias = bias / 2
    with pytest.raises(bl.DataError, match="data that were explored"):
        model_of(explorer.code, factory=factory, tosses=tosses)


@given(st.floats(-1e6, 1e6), st.floats(1e-6, 1e6))
def test_a_sliders_stops_are_its_ends_and_round_numbers_between(low, length):
    slider = Slider.of("x", (low, low + length), None)
    stops = slider.stops
    assert (stops[0], stops[-1]) == (low, low + length)
    assert 100 <= len(stops) <= 1002
    assert all(float(f"{stop:.15g}") == stop for stop in stops[1:-1])
    assert (0 in stops) == (low <= 0 <= low + length)


def test_sliders_start_at_the_defaults_and_the_code_follows_them():
    sliders = {"prevalence": (1e-4, 0.5), "sensitivity": (0, 1)}
    explorer = bl.explore(models.diagnostic_test, results=["+", "+"], **sliders)
    assert explorer.state.settings == {"prevalence": 0.001, "sensitivity": 0.95}
    ask(explorer, "slider", "0.02", "prevalence")
    by_hand = 0.02 * 0.95**2 / (0.02 * 0.95**2 + 0.98 * 0.02**2)
    assert explorer.result.prob("sick") == pytest.approx(by_hand)
    assert explorer._page.figure["data"][0]["y"][1] == pytest.approx(by_hand)
    assert executed(explorer.code)["fit"].prob("sick") == explorer.result.prob("sick")


def test_a_factory_that_refuses_some_values_recovers():
    explorer = bl.explore(models.frequency, successes=(0, 500), trials=100)
    assert explorer.result.mean("frequency") == pytest.approx(57 / 102, abs=0.005)
    explorer.state.set(successes=200)
    explorer.state.wait()
    assert "cannot exceed" in html(explorer)
    assert "<table" not in html(explorer)
    explorer.state.set(successes=9)
    assert explorer.result.mean("frequency") == pytest.approx(10 / 102, abs=0.005)
    assert boxes(explorer) == {"successes": "9"}
    assert len(explorer._page.figure["data"]) == 2
    for text in ("9.5", "501", "nan", "nine"):
        ask(explorer, "slider", text, "successes")
        assert "takes whole numbers from 0 to 500" in html(explorer)
        assert explorer.state.settings == {"successes": 9}


@pytest.mark.parametrize(
    ("arguments", "words"),
    [({"prevalance": (0, 1)}, "Did you mean 'prevalence'"), ({"prevalence": (1, 0)}, "low, high")],
)
def test_bad_sliders_are_refused(arguments, words):
    with pytest.raises(bl.InputError, match=words):
        bl.explore(models.diagnostic_test, **arguments)
