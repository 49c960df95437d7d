"""The spectrum explorer's state and widget, without a browser."""

import base64
import gc
import re
import subprocess
import sys
import weakref

import numpy as np
import pytest
from explorers import EVENTS, SPECTRUM, ask, boxes, executed, finish_all, html, model_of
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy import stats

import bayeslogic as bl
from bayeslogic.backend import kernels
from bayeslogic.explorer import selection, spectrum_state
from bayeslogic.explorer.choice import Choice
from bayeslogic.explorer.peak import ChosenPeak
from bayeslogic.explorer.priors import FAMILIES, Prior
from bayeslogic.explorer.spectrum_state import SpectrumState
from bayeslogic.spectrum.rounding import histogram


@pytest.fixture
def unfitted(monkeypatch):
    """Fits are refused at once, for tests of the settings alone."""

    def refuse(*_, **__):
        raise bl.ConvergenceError("No <i>luck</i>.")

    for name in ("preview", "infer", "comparison"):
        monkeypatch.setattr(spectrum_state, name, refuse)
    yield
    finish_all()


@pytest.fixture
def idle(monkeypatch):
    """Nothing is fitted, and nothing refused."""
    monkeypatch.setattr(SpectrumState, "_steps", lambda *_: [])
    yield
    finish_all()


def windows(state):
    return state.settings.choice.windows(state.settings.sketch.range)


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
    assert "is piled against 124" in html(explorer)
    log_odds = explorer.state.odds.log_odds("all peaks", "without peak1")
    assert f">{np.exp(log_odds) * 8 / 60:.3g} to 1<" in html(explorer)


def test_a_long_spectrum_is_drawn_by_its_outline(unfitted):
    counts = np.full(16_384, 5)
    counts[[7001, 16_383]] = 900, 0
    [data, _] = bl.explore(bl.Counts(counts))._page.figure["data"]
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


def test_without_one_peak_the_others_keep_their_windows_and_priors():
    choice = Choice((ChosenPeak(4.0), ChosenPeak(5.0))).with_prior("peak2_width", Prior.of(0.1))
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
    assert windows(state) == [(124, 126)]
    assert state.settings.choice.priors == {"peak1_width": Prior.of(1.5)}


def strong_and_weak_line():
    edges = np.arange(500, 900.5, 0.5)
    lines = [n * np.diff(stats.norm.cdf(edges, x, 0.8)) for x, n in [(609, 50_000), (661.6, 500)]]
    return bl.Counts(np.random.default_rng(1).poisson(100 + sum(lines)), edges)


def test_a_peak_stays_on_its_line_beside_a_stronger_one_and_its_row_says_where():
    counts = strong_and_weak_line()
    explorer = bl.explore(counts, range=(650, 675), peaks=[661.0], seed=1)
    explorer.state.set_range(None)
    fit = explorer.result
    assert fit.mean("peak1_position") == pytest.approx(661.6, abs=0.5)
    assert fit.mean("peak1_width") < 1.5
    explorer.state.wait()
    put, fitted = re.search(
        r">peak1</td><td[^>]*>(.*?)</td><td[^>]*>(.*?) ±", html(explorer)
    ).groups()
    assert (put, float(fitted)) == ("661", pytest.approx(fit.mean("peak1_position"), abs=0.01))
    assert "does not describe" in html(explorer).split("Up to date")[0]
    assert "at the limit" not in html(explorer)
    again = bl.infer(model_of(explorer.code, counts=counts), seed=1)
    assert again.summary().table.equals(fit.summary().table)


def test_a_neighbour_that_leaves_the_range_does_not_free_its_line(idle):
    state = SpectrumState(EVENTS, peaks=[120, 125])
    state.set_range((120.5, 160))
    assert windows(state)[0][0] == 122.5


def test_a_width_that_its_first_range_holds_back_is_called_out():
    explorer = bl.explore(EVENTS, range=(124.3, 125.7), peaks=[(124.3, 125.7)], seed=1)
    explorer.state.set_range(None)
    explorer.state.wait()
    assert "peak1_width is at the limit" in html(explorer)


@settings(max_examples=10, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.floats(100, 124), st.floats(126, 160)), min_size=1, max_size=3))
def test_no_change_of_range_lets_a_peak_reach_further(idle, ranges):
    state = SpectrumState(EVENTS, range=(118, 132), peaks=[122, 125])
    for ends in [*ranges, None]:
        before = windows(state)[-1]
        state.set_range(ends)
        low, high = windows(state)[-1]
        assert max(123.5, before[0] - 0.7) <= low < 125 < high <= min(127.1, before[1] + 0.7)


def test_a_zoom_narrows_a_window_but_leaves_room_for_a_click_that_missed(idle):
    typed, clicked = (SpectrumState(bl.Counts(np.ones(3000))) for _ in range(2))
    typed.set_peaks([658])
    clicked.toggle_peak(658)
    for state in (typed, clicked):
        state.set_range((649.5, 669.5))
        state.set_range((500, 900))
    assert windows(typed) == [(655, 661)]
    assert windows(clicked) == [(649.5, 669.5)]


def test_editing_one_number_of_a_box_leaves_the_others_exactly_as_they_were(idle):
    times = bl.Events(1.7e9 + np.random.default_rng(1).uniform(0, 1, 50))
    both, last = (1.7e9 + 0.200001, 1.7e9 + 0.300003), 1.7e9 + 0.6000007
    priors = {"peak1_width": 0.01, "peak2_width": 0.02}
    explorer = bl.explore(times, peaks=[both, both, last], priors=priors)
    before = explorer.state.settings.choice.peaks
    ask(explorer, "peaks", boxes(explorer)["peaks"] + ", 1700000000.8")
    assert explorer.state.settings.choice.peaks[:3] == before
    ask(explorer, "range", boxes(explorer)["range"].split(",")[0] + ", 1700000000.9000011")
    assert explorer.state.settings.sketch.range == (times.range[0], 1700000000.9000011)
    ask(explorer, "drag", [1.7e9 + 0.1, 1700000000.9000011])
    assert explorer.state.settings.sketch.range == (1.7e9 + 0.1, 1700000000.9000011)


def test_a_new_shape_drops_only_the_priors_that_it_lacks(unfitted):
    priors = {"peak1_n": 3, "peak1_width": 1, "background_rate": 0, "background_yield": (0, 1e4)}
    state = SpectrumState(EVENTS, peaks=[125], shape="Crystal Ball", priors=priors)
    state.set_shape("gaussian")
    state.set_background("linear")
    assert set(state.settings.choice.priors) == {"peak1_width", "background_yield"}
    state.set_prior("peak1_width", 2)
    state.set_shape("crystalball")
    assert state.settings.choice.priors["peak1_n"] == Prior.of(3)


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
        ("set_prior", ["peak1_width", "Uniform(1, 1)"], "peak1_width"),
        ("set_prior", ["peak1_width", 0], "peak1_width"),
        ("set_prior", ["peak1_width", "Normal(-5, 0.1)"], "peak1_width"),
        ("set_peaks", [[125, 125]], "a position of its own"),
        ("unpin", ["fit 1"], "no pinned fit"),
        ("restore", ["fit 1"], "no pinned fit"),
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
    written = model_of(state.code, data=EVENTS)["peak1_width"]
    own = state.settings.model["peak1_width"]
    assert written.owner.op.name == own.owner.op.name
    assert written.str_repr() == own.str_repr()


@pytest.mark.parametrize(
    ("step", "stated"), [(1e-9, None), (0.5, None), (0.5, np.full(len(EVENTS), 0.5))]
)
def test_very_many_events_are_binned_for_the_preview_alone(monkeypatch, step, stated):
    monkeypatch.setattr(selection, "MANY_EVENTS", 100)
    monkeypatch.setattr(selection, "_TELLING_SAMPLE", 1500)
    values = np.round(EVENTS.values / step) * step
    events = bl.Events(values, (100, 160), exclude=(120, 130), step=stated)
    chosen = selection.DataOrigin(events, {}, {}).select((90, 150))
    assert chosen.data.difference(events.restrict((90, 150))) is None
    assert chosen.sketch.intervals.tolist() == [[100, 120], [130, 150]]
    bins = zip(chosen.sketch.lower, chosen.sketch.upper, strict=True)
    assert chosen.sketch.counts.tolist() == [len(events.restrict(ends)) for ends in bins]
    ours, theirs = (
        np.setdiff1d(c.edges, c.intervals) for c in (chosen.sketch, histogram(chosen.data, 150))
    )
    assert ours == pytest.approx(theirs, abs=1e-3)


def test_very_many_bins_are_merged_for_the_preview_but_not_under_a_line():
    counts = 20 + 400 * (abs(np.arange(8000) - 5000) < 3)
    data = bl.Counts(counts).restrict(exclude=(1000, 1500))
    merged = selection.DataOrigin(data, {}, {}).select(None).merged([(4000, 6000)])
    assert len(merged) < 200
    assert merged.intervals.tolist() == data.intervals.tolist()
    bins = zip(merged.lower, merged.upper, strict=True)
    assert merged.counts.tolist() == [data.restrict(ends).counts.sum() for ends in bins]
    assert np.sum(merged.counts == 420) == 5


def test_pins_of_another_range_are_other_data(idle):
    explorer = bl.explore(EVENTS)
    state = explorer.state
    first = state.pin()
    assert state.pin() == first
    state.set_range((110, 150))
    state.toggle_peak(125)
    second = state.pin()
    assert list(state.settings.comparable) == [second]
    assert state.pinned is None
    assert "100 to 160, is other data" in html(explorer)
    state.restore(first)
    assert (state.settings.sketch.range, state.settings.choice.peaks) == ((100, 160), ())


def test_going_back_to_a_pin_keeps_the_peaks_of_other_ranges(idle):
    state = SpectrumState(EVENTS, range=(115, 135), peaks=[125])
    pin, pinned = state.pin(), state.settings.choice
    state.set_range((140, 160))
    state.toggle_peak(150)
    state.set_prior("peak1_width", 2)
    elsewhere = state.settings.choice
    state.restore(pin)
    assert (state.settings.choice, list(state.settings.pins)) == (pinned, [pin])
    state.set_range((140, 160))
    assert state.settings.choice == elsewhere


@pytest.mark.parametrize(
    ("method", "arguments"),
    [
        ("toggle_peak", [130]),
        ("set_prior", ["peak1_width", 2]),
        ("set_prior", ["background_rate", 0]),
        ("set_shape", ["voigt"]),
        ("set_background", ["flat"]),
    ],
)
def test_what_a_pin_replaces_is_kept_as_a_draft_without_odds(idle, method, arguments):
    state = SpectrumState(EVENTS, range=(115, 135), peaks=[125])
    pin, pinned = state.pin(), state.settings.choice
    getattr(state, method)(*arguments)
    left = state.settings.choice
    state.restore(pin)
    assert (state.settings.choice, list(state.settings.comparable)) == (pinned, [pin])
    state.restore("draft 1")
    assert (state.settings.choice, list(state.settings.pins)) == (left, [pin, "draft 1"])


def test_a_pin_that_is_refused_leaves_the_others_their_odds(monkeypatch):
    def refusing(models, *arguments, **keywords):
        if "fit 2" in models:
            raise bl.ConvergenceError("No luck.")
        return comparison(models, *arguments, **keywords)

    comparison = spectrum_state.comparison
    monkeypatch.setattr(spectrum_state, "comparison", refusing)
    explorer = bl.explore(EVENTS, seed=1)
    state = explorer.state
    for peaks in ([], [140], [125]):
        state.set_peaks(peaks)
        state.pin()
    assert list(state.pinned.evidences) == ["fit 1", "fit 3"]
    assert "No luck." in html(explorer)
    again = executed(explorer.code, EVENTS=EVENTS)["pinned"]
    assert again.summary().table.equals(state.pinned.summary().table)


def test_a_refused_fit_cannot_be_pinned(unfitted):
    state = SpectrumState(EVENTS)
    before = state.wait().settings
    with pytest.raises(bl.InputError, match="no fit to pin"):
        state.pin()
    assert state.settings is before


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
    ask(explorer, "log", True)
    with pytest.raises(bl.ConvergenceError):
        _ = explorer.result
    assert "No &lt;i&gt;luck" in html(explorer)
    figure = explorer._page.figure
    assert figure["layout"]["xaxis"]["title"]["text"] == "&lt;b&gt;E&lt;/b&gt;"
    assert np.isfinite(figure["layout"]["yaxis"]["range"]).all()
    assert [trace["name"] for trace in figure["data"] if "name" in trace] == ["data"]


def test_an_earlier_fit_is_marked_as_stale_from_the_moment_of_a_change():
    explorer = bl.explore(EVENTS, peaks=[125], seed=1)
    explorer.state.wait()
    assert "Up to date" in html(explorer)
    assert "favoured" in html(explorer)
    assert "bl-stale" not in html(explorer)
    assert "spectral_fit(EVENTS, peaks=[125.0]" in explorer.code
    with explorer.state.lock:
        ask(explorer, "peaks", "120:130")
        assert "Working" in html(explorer)
        assert "favoured" not in html(explorer)
        assert "bl-stale" in html(explorer)
        assert "out of date" in [trace.get("name") for trace in explorer._page.figure["data"]]
    explorer.state.wait()
    assert "Uniform(lower=120, upper=130)" in html(explorer)


def test_a_refused_edit_is_explained_and_its_control_is_put_back(unfitted):
    explorer = bl.explore(EVENTS, peaks=[125])
    ask(explorer, "peaks", "125,5")
    assert "decimal point" in html(explorer)
    assert boxes(explorer)["peaks"] == "125"
    ask(explorer, "range", "1.1e2 : 150")
    assert "Not changed" not in html(explorer)
    assert boxes(explorer)["range"] == "110, 150"
    explorer.state.widen()
    assert boxes(explorer)["range"] == "100, 160"


def test_a_typed_prior_that_makes_the_data_impossible_is_taken_back():
    explorer = bl.explore(EVENTS, seed=1)
    before = explorer.state.wait()
    ask(explorer, "prior", "0", "background_yield")
    after = explorer.state.wait()
    assert (after.settings, after.fit) == (before.settings, before.fit)
    assert "Not changed: with that prior of background_yield" in html(explorer)
    assert "Up to date" in html(explorer)
    assert boxes(explorer)["background_yield"] == ""


def test_many_peaks_each_have_their_own_priors(unfitted):
    explorer = bl.explore(EVENTS, peaks=[110, 120, 130, 140, 150], shape="voigt")
    ask(explorer, "prior", "2", "peak4_fwhm")
    assert explorer.state.settings.choice.priors == {"peak4_fwhm": Prior.of(2)}
    assert len(boxes(explorer).keys() - {"range", "peaks"}) == 5 * 4 + 2


def test_the_code_refuses_other_data_under_the_name_of_its_own(idle, tmp_path):
    other = bl.Events(EVENTS.values + 1e-9, range=(100, 160))
    unnamed = bl.explore(bl.read_events(SPECTRUM, range=(100, 160)))
    assert model_of(unnamed.code, data=unnamed.state.data)
    with pytest.raises(bl.DataError, match="data that were explored"):
        model_of(unnamed.code, data=other)
    with pytest.raises(bl.DataError, match="data that were explored"):
        model_of(unnamed.code, data=bl.Events(EVENTS.values, range=(100, 160), step=0.5))
    with pytest.raises(bl.DataError, match="data that were explored"):
        model_of(unnamed.code, data=[1, 2, 3])
    with pytest.raises(bl.DataError, match="data that were explored"):
        model_of(bl.explore(EVENTS).code, EVENTS=other)
    np.savetxt(tmp_path / "events.txt", EVENTS.values)
    code = bl.explore(tmp_path / "events.txt").code
    assert model_of(code)
    np.savetxt(tmp_path / "events.txt", other.values)
    with pytest.raises(bl.DataError, match="data that were explored"):
        model_of(code)


@pytest.mark.parametrize(
    ("kind", "column"), [("events", "x"), ("counts", "n"), ("measurements", "n")]
)
def test_the_code_reads_a_file_by_public_names(idle, write, kind, column):
    path = write("x,n\n" + "".join(f"{i},{5 + i % 3}\n" for i in range(30)))
    explorer = bl.explore(path, kind=kind, column=column)
    assert re.findall(r".*import.*", explorer.code) == ["import bayeslogic as bl"]
    assert set(re.findall(r"\bbl\.(\w+)", explorer.code)) <= set(bl.__all__)
    assert f"bl.read_{kind}(" in explorer.code
    assert model_of(explorer.code)


@pytest.mark.slow
def test_the_code_gives_the_very_same_numbers_in_a_new_process():
    state = SpectrumState(SPECTRUM, range=(118, 132), peaks=[125])
    state.wait()
    state.set_range((105, 150))
    dump = "print([each.summary().table.to_numpy().tolist() for each in (fit, odds)])"
    command = [sys.executable, "-c", state.code + dump]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    ours = [each.summary().table.to_numpy().tolist() for each in (state.result, state.odds)]
    assert printed.strip() == str(ours)
