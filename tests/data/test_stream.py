"""Events that stay in their files or in a Dask array, against the same events in memory."""

import pickle
import tracemalloc

import dask.array as da
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import uproot
from cluster import RANGE, energies, line
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

import bayeslogic as bl
from bayeslogic.inference.target import Target
from bayeslogic.model.blueprint import Blueprint
from bayeslogic.spectrum.moments import Moments
from bayeslogic.spectrum.rounding import histogram

VALUES = energies(60_000)
HELD = bl.Events(VALUES, RANGE)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    first, second, third = np.split(VALUES, [10_000, 35_000])
    pd.DataFrame({"run": 1, "E": first}).to_csv(folder / "run1.csv", index=False)
    pd.DataFrame({"E": second, "run": 2}).to_parquet(folder / "run2.parquet")
    with uproot.recreate(folder / "run3.root") as file:
        file["events"] = {"E": third, "run": np.full(len(third), 3)}
    return sorted(folder.iterdir())


@pytest.fixture(scope="module")
def streamed(files):
    return bl.read_events(files[0].parent / "run*", "E", range=RANGE)


@pytest.fixture(scope="module")
def fit(streamed):
    return bl.infer(line(streamed), seed=1)


def written(folder, *texts):
    paths = [folder / f"{i}.csv" for i in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_text(text)
    return paths


def test_files_of_all_formats_are_the_same_data_as_their_values(streamed, files):
    assert streamed.is_streamed and streamed.label == "E"
    assert (len(streamed), streamed.dropped) == (len(HELD), HELD.dropped)
    assert streamed.difference(HELD) is None and HELD.difference(streamed) is None
    assert len(pickle.dumps(streamed)) < VALUES.nbytes / 10
    assert len(bl.read_events(files, "E", where="run != 2")) == 35_000


def test_one_changed_value_makes_other_data(streamed):
    other = bl.Events(np.append(HELD.values[1:], np.nextafter(HELD.values[0], 0)), RANGE)
    with pytest.raises(bl.DataError, match="values differ"):
        bl.compare({"a": line(streamed), "b": line(other)})


def test_the_likelihood_is_right_to_a_thousandth_of_a_nat(streamed, fit):
    target = Target.of(Blueprint.of(line(streamed)))
    draws = {name: fit.draws(name)[::200] for name in target.blueprint.free}
    points = target.density.locate(draws)
    target.compressed.refine(points)
    for i, found in enumerate(target.density.gradients(points)[:, 1]):
        size, position, width, rest, rate = (each[i] for each in draws.values())
        peak = size * stats.norm.pdf(HELD.values, position, width)
        under = rest * stats.truncexpon.pdf(HELD.values, 10 * rate, scale=1 / rate)
        exact = np.log(peak + under).sum() - size - rest - special.gammaln(len(HELD) + 1)
        assert found == pytest.approx(exact, abs=1e-3)
    assert fit.compression_error < 1e-3
    for name, truth in {"peak1_yield": 6000, "peak1_position": 5, "peak1_width": 0.2}.items():
        assert abs(fit.mean(name) - truth) < 4 * fit.sd(name)


def test_a_result_is_shown_saved_and_loaded_without_the_events(fit, streamed, tmp_path):
    assert "The model describes" in repr(fit) and "streamed" in repr(fit)
    assert fit.spectra["spectrum"].predict(25)["observed"].sum() == len(HELD)
    fit.save(tmp_path / "fit.nc")
    loaded = bl.load(tmp_path / "fit.nc")
    assert repr(loaded) == repr(fit)
    assert loaded.spectra["spectrum"].data.difference(streamed) is None
    plt.close(loaded.plot())
    with pytest.raises(bl.DataError, match="does not hold"):
        loaded.spectra["spectrum"].predict(25)


def test_what_needs_every_event_is_refused(streamed, fit):
    model = line(streamed)
    with pm.Model() as discrete:
        bl.Spectrum("s", {"b": pm.Poisson("n", 5e4) * bl.shapes.Uniform()}, observed=streamed)
    for attempt in (
        lambda: model.compile_logp(mode="FAST_COMPILE")(model.initial_point()),
        lambda: bl.infer(model, compress=False),
        lambda: bl.infer(model, method="quadrature"),
        lambda: bl.evidence(discrete),
        lambda: fit.source.log_likelihood({}),
        fit.signal_probability,
    ):
        with pytest.raises(bl.BayesLogicError, match=r"[Ss]treamed"):
            attempt()


@pytest.mark.parametrize("count", [0, 3, 5000])
def test_the_evidence_of_a_flat_spectrum_has_its_closed_form(count):
    events = bl.Events(da.from_array(np.linspace(1, 9, count), chunks=1000), RANGE)
    with pm.Model():
        bl.Spectrum("s", {"b": pm.Exponential("n", 1e-3) * bl.shapes.Uniform()}, observed=events)
        found = bl.evidence(seed=1)
    exact = np.log(1e-3) - (count + 1) * np.log(1.001) - count * np.log(10)
    assert found.log_z == pytest.approx(exact, abs=4 * found.error + 1e-3)


def test_a_cluster_gives_the_same_sums_as_this_machine(streamed, files, client):
    def sums(events):
        edges = np.linspace(*RANGE, 9)
        return events.total(lambda values: Moments.of(values, edges)).sums

    remote = bl.read_events(files, "E", range=RANGE, executor=client)
    assert np.array_equal(sums(remote), sums(streamed))
    assert pickle.loads(pickle.dumps(remote)).difference(HELD) is None
    with client.as_current():
        array = bl.Events(da.from_array(VALUES, chunks=5000), RANGE)
        np.testing.assert_allclose(sums(array), sums(HELD), atol=1e-7)


@settings(max_examples=15)
@given(st.integers(20, 700), st.sampled_from([None, RANGE]), st.sampled_from([None, (4, 6)]))
def test_any_chunks_give_the_same_events(chunks, range, exclude):
    held = bl.Events(VALUES[:600], range, exclude=exclude)
    lazy = bl.Events(da.from_array(VALUES[:600], chunks=chunks), range, exclude=exclude)
    for a, b in [(held, lazy), (held.restrict((1, 8)), lazy.restrict((1, 8)))]:
        assert b.difference(a) is None and a.dropped == b.dropped
        assert histogram(a, 17).difference(histogram(b, 17)) is None


def test_rounding_is_seen_in_a_stream():
    events = bl.Events(da.from_array(VALUES.round(1), chunks=7000), RANGE)
    held = bl.Events(VALUES.round(1), RANGE)
    assert histogram(events, 1000).difference(histogram(held, 1000)) is None
    assert np.diff(histogram(events, 1000).edges) == pytest.approx(0.1)


def test_memory_holds_a_few_chunks_only():
    values = da.random.default_rng(0).uniform(0, 10, 10_000_000, chunks=100_000)
    tracemalloc.start()
    try:
        with pytest.importorskip("dask").config.set(scheduler="synchronous"):
            assert len(bl.Events(values, RANGE)) == values.size
        assert tracemalloc.get_traced_memory()[1] < values.nbytes / 5
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("second", "words"),
    [
        ("E [keV]\n1.5\nnan\n", r"line 3 of 1\.csv"),
        ("E [keV],n\n1.5,1\n2.5,1\n3.5,1\n2.5\n", "Every row needs 2 cells"),
        ("E [MeV]\n1.5\n", "same unit"),
        ("mass\n1.5\n", "no column 'E'"),
        ("", "is empty"),
    ],
)
def test_a_bad_file_among_many_is_refused(tmp_path, second, words):
    with pytest.raises(bl.DataError, match=words):
        bl.read_events(written(tmp_path, "E [keV]\n1.5\n2.5\n", second), "E", range=RANGE)


def test_bad_lists_and_arrays_are_refused(files, tmp_path):
    for attempt, words in [
        (lambda: bl.read_events([files[0], files[0].parent / "*.csv"], "E"), "named 2 times"),
        (lambda: bl.read_events(tmp_path / "*.csv"), "No file matches"),
        (lambda: bl.read_events([]), "is empty"),
        (lambda: bl.Events(da.from_array([1, 2, 3, np.nan], chunks=2), RANGE), "chunk 1 must be"),
        (lambda: bl.Events(da.ones((4, 2)), RANGE), "one-dimensional"),
    ]:
        with pytest.raises(bl.DataError, match=words):
            attempt()


def test_a_name_with_brackets_is_still_one_file(tmp_path):
    (tmp_path / "run[1].csv").write_text("E\n1.5\n2.5\n")
    assert bl.read_events(tmp_path / "run[1].csv").values.tolist() == [1.5, 2.5]


def test_a_file_that_changes_between_passes_is_refused(tmp_path):
    paths = written(tmp_path, "E\n1.5\n2.5\n", "E\n3.5\n")
    events = bl.read_events(paths, range=RANGE)
    paths[1].write_text("E\n3.6\n")
    with pytest.raises(bl.DataError, match="must stay as they are"):
        histogram(events, 5)
