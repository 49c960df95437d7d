"""The explorers' states and widgets, without a browser."""

import base64
import gc
import threading
import weakref
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayeslogic as bl
from bayeslogic import models, progress
from bayeslogic.compiled import kernels
from bayeslogic.explorer import selection, spectrum
from bayeslogic.explorer.choice import Choice, Peak
from bayeslogic.explorer.factory import FactoryState
from bayeslogic.explorer.priors import FAMILIES, Prior
from bayeslogic.explorer.spectrum import SpectrumState
from bayeslogic.explorer.views.chart import Chart
from bayeslogic.spectrum.rounding import histogram

SPECTRUM = Path(__file__).parents[1] / "examples" / "spectrum.csv"
EVENTS = bl.read_events(SPECTRUM, range=(100, 160))


@pytest.fixture
def unfitted(monkeypatch):
    """Fits are refused at once, for tests of the settings alone."""

    def refuse(*_, **__):
        raise bl.ConvergenceError("No <i>luck</i>.")

    for name in ("preview", "infer", "comparison"):
        monkeypatch.setattr(spectrum, name, refuse)
    yield
    for thread in threading.enumerate():
        if thread.name == "bayeslogic explorer":
            thread.join()


def executed(code, **variables):
    exec(code, variables)
    return variables


def test_a_preview_comes_first_and_is_close_to_the_posterior_that_replaces_it():
    state, seen = SpectrumState(EVENTS, peaks=[125], seed=1), []
    state.wait()
    before = kernels.compilations
    state.listeners.append(seen.append)
    state.set_range((105, 150))
    fit, done = state.result, state.wait()
    known = [(bool(each.preview), bool(each.fit), bool(each.odds)) for each in seen]
    assert list(map(sum, dict.fromkeys(known))) == [0, 1, 2, 3]
    assert known == sorted(known)
    assert (done.preview.posterior.method, fit.method) == ("preview", "nuts")
    for name in fit.variables:
        assert abs(done.preview.posterior.mean(name) - fit.mean(name)) < 0.5 * fit.sd(name)
        assert done.preview.posterior.sd(name) == pytest.approx(fit.sd(name), rel=0.3)
    assert kernels.compilations == before


def test_the_code_gives_the_very_same_numbers_whatever_came_before():
    state = SpectrumState(SPECTRUM, range=(101, 159))
    state.set_range((110, 150))
    state.pin()
    state.toggle_peak(124.5)
    state.set_prior("peak1_position", "122, 128")
    state.wait()
    state.set_prior("background_yield", "HalfNormal(3000)")
    state.pin()
    state.wait()
    again = executed(state.code)
    assert again["fit"].summary().table.equals(state.result.summary().table)
    assert again["odds"].summary().table.equals(state.odds.summary().table)
    assert again["pinned"].summary().table.equals(state.pinned.summary().table)
    assert state.result.variables["background_yield"].prior == "HalfNormal(sigma=3000)"
    assert state.odds.log_odds("all peaks", "without peak1") > 30


def test_a_change_of_a_peaks_prior_leaves_the_evidence_of_no_peak_alone():
    state = SpectrumState(EVENTS, peaks=[125], seed=1)
    before = state.odds.evidences
    state.set_peaks([(120, 130)])
    assert state.odds.evidences["without peak1"] is before["without peak1"]
    assert state.odds.evidences["all peaks"].log_z > before["all peaks"].log_z + 0.3
    state.set_range((105, 150))
    assert state.odds.evidences["without peak1"].log_z != before["without peak1"].log_z


def test_a_peak_at_the_end_of_its_window_is_called_out():
    explorer = bl.explore(EVENTS, peaks=[(116, 124)], seed=1)
    explorer.state.wait()
    assert "is piled against 124" in explorer._status.value
    log_odds = explorer.state.odds.log_odds("all peaks", "without peak1")
    assert f">{np.exp(log_odds) * 8 / 60:.3g} to 1<" in explorer._odds.value


def test_the_charts_own_module_is_small_enough_to_load_in_time():
    assert len(Chart._esm) < 10_000


def test_a_long_spectrum_is_drawn_by_its_outline(unfitted):
    counts = np.full(16_384, 5)
    counts[[7001, 16_383]] = 900, 0
    [data, _] = bl.explore(bl.Counts(counts))._chart.figure["data"]
    x, y = (np.frombuffer(base64.b64decode(data[axis]["bdata"])) for axis in "xy")
    assert len(x) <= 3000
    assert (x[y.argmax()], y.max(), x[y.argmin()], y.min()) == (7001, 900, 16_383, 0)


def test_old_results_and_data_are_let_go():
    state, held = SpectrumState(EVENTS, peaks=[125], seed=1), []
    for low in (101, 102, 103):
        state.set_range((low, 160))
        held.append([weakref.ref(state.result), weakref.ref(state.settings.selection.data)])
    state.wait()
    gc.collect()
    assert [[each() is not None for each in pair] for pair in held] == [[0, 0], [0, 0], [1, 1]]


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


def test_without_one_peak_the_others_keep_their_windows_and_priors():
    choice = Choice((Peak(4.0), Peak(5.0))).with_prior("peak2_width", Prior.of(0.1))
    rival = choice.rivals((0, 10))["without peak1"]
    assert rival.windows((0, 10)) == [(4.5, 6.5)]
    assert rival.priors == {"peak1_width": Prior.of(0.1)}


def test_priors_follow_their_peak_and_peaks_outlive_a_zoom(unfitted):
    state = SpectrumState(EVENTS, peaks=[110, 125], priors={"peak2_width": 1.5})
    state.set_range((120, 140))
    assert state.settings.choice.priors == {"peak1_width": Prior.of(1.5)}
    state.set_range(None)
    assert [peak.where for peak in state.settings.choice.peaks] == [110, 125]
    state.toggle_peak(110.3)
    state.set_peaks([(124, 126)])
    assert state.settings.choice.peaks == (Peak((124, 126), {"width": Prior.of(1.5)}),)


def test_a_new_shape_drops_only_the_priors_that_it_lacks(unfitted):
    priors = {"peak1_n": 3, "peak1_width": 1, "background_rate": 0, "background_yield": (0, 1e4)}
    state = SpectrumState(EVENTS, peaks=[125], shape="Crystal Ball", priors=priors)
    state.set_shape("gaussian")
    state.set_background("linear")
    assert set(state.settings.choice.priors) == {"peak1_width", "background_yield"}


@pytest.mark.parametrize(
    ("method", "arguments", "words"),
    [
        ("set_range", [(150, 110)], "low to high"),
        ("set_range", [(500, 600)], "outside the data"),
        ("toggle_peak", [170], "must lie in the data's range"),
        ("set_shape", ["gausian"], "Did you mean 'gaussian'"),
        ("set_prior", ["peak1_widht", 1], "Did you mean 'peak1_width'"),
        ("set_prior", ["peak1_width", "Jeffreys(0, 1)"], "lower"),
        ("set_prior", ["peak1_width", "Normal(1)"], r"Normal\(mu, sigma\)"),
        ("set_prior", ["peak1_width", "Normal(1, -2)"], "must be positive"),
        ("set_prior", ["peak1_width", "Normal(1, print(2))"], "A prior is"),
        ("set_prior", ["peak1_width", "1,5"], "one number or two"),
        ("set_prior", ["peak1_width", "1e999"], "finite"),
        ("unpin", ["fit 1"], "no pinned fit"),
    ],
)
def test_a_bad_change_is_refused_and_changes_nothing(unfitted, method, arguments, words):
    state = SpectrumState(EVENTS, peaks=[125])
    before = state.settings
    with pytest.raises(bl.BayesLogicError, match=words):
        getattr(state, method)(*arguments)
    assert state.settings is before


@given(st.text("0123456789.,:-e()[] =Normalusig_", max_size=20))
def test_any_text_is_refused_or_is_a_prior_that_reads_back(text):
    try:
        prior = Prior.of(text)
    except bl.InputError:
        return
    assert Prior.of(str(prior)) == prior


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_is_the_same_prior_in_the_code(unfitted, family):
    text = f"{family}{(1, 2, 3, 4)[: len(FAMILIES[family])]}"
    state = SpectrumState(EVENTS, peaks=[125], priors={"peak1_width": text})
    written = executed(state.code.split("fit = ")[0], data=EVENTS)["model"]["peak1_width"]
    own = state.settings.model["peak1_width"]
    assert written.owner.op.name == own.owner.op.name
    assert written.str_repr() == own.str_repr()


@pytest.mark.parametrize("step", [1e-9, 0.5])
def test_very_many_events_are_binned_for_the_preview_alone(monkeypatch, step):
    monkeypatch.setattr(selection, "MANY_EVENTS", 100)
    events = bl.Events(np.round(EVENTS.values / step) * step, (100, 160), exclude=(120, 130))
    chosen = selection.Source(events, {}, {}).select((90, 150))
    assert chosen.data.difference(events.restrict((90, 150))) is None
    assert chosen.sketch.intervals.tolist() == [[100, 120], [130, 150]]
    assert chosen.sketch.difference(histogram(chosen.data, 150)) is None


def test_very_many_bins_are_merged_for_the_preview_but_not_under_a_line():
    counts = 20 + 400 * (abs(np.arange(8000) - 5000) < 3)
    data = bl.Counts(counts).restrict(exclude=(1000, 1500))
    merged = selection.Source(data, {}, {}).select(None).merged([(4000, 6000)])
    assert len(merged) < 200
    assert merged.intervals.tolist() == data.intervals.tolist()
    bins = zip(merged.lower, merged.upper, strict=True)
    assert merged.counts.tolist() == [data.restrict(ends).counts.sum() for ends in bins]
    assert np.sum(merged.counts == 420) == 5


def test_pins_of_another_range_are_other_data(unfitted):
    explorer = bl.explore(EVENTS)
    state = explorer.state
    first = state.pin()
    assert state.pin() == first
    state.set_range((110, 150))
    state.toggle_peak(125)
    second = state.pin()
    assert list(state.settings.comparable) == [second]
    assert state.pinned is None
    assert "100 to 160, is other data" in explorer._pins.value
    state.restore(first)
    assert (state.settings.sketch.range, state.settings.choice.peaks) == ((100, 160), ())


@pytest.mark.parametrize(
    "data",
    [
        bl.Events([], (0, 9), label="<b>E</b>"),
        bl.Counts(np.zeros(500), label="<b>E</b>").restrict(exclude=(3, 5)),
        bl.Measurements([1, 2, 3], [-1, -2, -1], label="<b>E</b>"),
    ],
)
def test_a_refused_fit_shows_its_reason_over_the_bare_data(unfitted, data):
    explorer = bl.explore(data)
    explorer._log.value = True
    with pytest.raises(bl.ConvergenceError):
        _ = explorer.result
    assert "No &lt;i&gt;luck" in explorer._status.value
    figure = explorer._chart.figure
    assert figure["layout"]["xaxis"]["title"]["text"] == "&lt;b&gt;E&lt;/b&gt;"
    assert np.isfinite(figure["layout"]["yaxis"]["range"]).all()
    assert [trace["name"] for trace in figure["data"] if "name" in trace] == ["data"]


def test_an_earlier_fit_is_marked_as_stale_from_the_moment_of_a_change():
    explorer = bl.explore(EVENTS, peaks=[125], seed=1)
    explorer.state.wait()
    assert "Up to date" in explorer._status.value
    assert "favoured" in explorer._odds.value
    assert "spectral_fit(EVENTS, peaks=[125.0]" in explorer.code
    with explorer.state.lock:
        explorer._peaks.value = "120:130"
        assert "Working" in explorer._status.value
        assert "favoured" not in explorer._odds.value
        assert "bl-stale" in explorer._table.value
        assert "out of date" in [trace.get("name") for trace in explorer._chart.figure["data"]]
    explorer.state.wait()
    assert "Uniform(lower=120, upper=130)" in explorer._table.value


def test_a_refused_edit_is_explained_and_its_control_is_put_back(unfitted):
    explorer = bl.explore(EVENTS, peaks=[125])
    explorer._peaks.value = "125,5"
    assert "decimal point" in explorer._refusal.value
    assert explorer._peaks.value == "125"
    explorer._range.value = "1.1e2 : 150"
    assert (explorer._refusal.value, explorer._range.value) == ("", "110, 150")
    explorer.state.widen()
    assert explorer._range.value == "100, 160"


def test_many_peaks_each_have_their_own_priors(unfitted):
    explorer = bl.explore(EVENTS, peaks=[110, 120, 130, 140, 150], shape="voigt")
    explorer._prior_boxes["peak4_fwhm"].value = "2"
    assert explorer.state.settings.choice.priors == {"peak4_fwhm": Prior.of(2)}
    assert len(explorer._priors.children) == 5 * 4 + 2


def test_sliders_start_at_the_defaults_and_the_code_follows_them():
    sliders = {"prevalence": (1e-4, 0.5), "sensitivity": (0, 1)}
    explorer = bl.explore(models.diagnostic_test, results=["+", "+"], **sliders)
    assert explorer.state.settings == {"prevalence": 0.001, "sensitivity": 0.95}
    explorer._sliders["prevalence"].value = 0.02
    by_hand = 0.02 * 0.95**2 / (0.02 * 0.95**2 + 0.98 * 0.02**2)
    assert explorer.result.prob("sick") == pytest.approx(by_hand)
    assert explorer._chart.figure["data"][0]["y"][1] == pytest.approx(by_hand)
    assert executed(explorer.code)["fit"].prob("sick") == explorer.result.prob("sick")


def test_a_factory_that_refuses_some_values_recovers():
    explorer = bl.explore(models.frequency, successes=(0, 500), trials=100)
    assert explorer.result.mean("frequency") == pytest.approx(57 / 102, abs=0.005)
    explorer.state.set(successes=200)
    explorer.state.wait()
    assert "cannot exceed" in explorer._status.value
    assert explorer._table.value == ""
    explorer.state.set(successes=9)
    assert explorer.result.mean("frequency") == pytest.approx(10 / 102, abs=0.005)
    assert explorer._sliders["successes"].value == 9
    assert len(explorer._chart.figure["data"]) == 2


@pytest.mark.parametrize(
    ("arguments", "words"),
    [({"prevalance": (0, 1)}, "Did you mean 'prevalence'"), ({"prevalence": (1, 0)}, "low, high")],
)
def test_bad_sliders_are_refused(arguments, words):
    with pytest.raises(bl.InputError, match=words):
        bl.explore(models.diagnostic_test, **arguments)
