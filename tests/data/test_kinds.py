import pickle

import boost_histogram as bh
import hist
import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from bayeslogic import Counts, DataError, Events, Measurements
from bayeslogic.data import from_dataset

SAMPLES = [
    Events([3, 1, 2, 9], range=[(0, 1.5), (2.5, 4)], label="m", unit="GeV"),
    Events([], range=(0, 1)),
    Counts([1, 2, 3e9, 4], [0, 1, 2, 4, 8], exclude=(1, 2), live_time=2.5),
    Counts([1, 2]),
    Measurements([2, 1, 3], [4, 5, 6], sigma=0.5, y_label="T"),
    Measurements([2, 1, 3], [4, 5, 6]),
]


def test_events_outside_the_range_are_counted():
    events = Events(np.arange(9, 0, -1), range=(1.5, 5.5))
    assert (events.values.tolist(), events.dropped, events.range) == ([5, 4, 3, 2], 5, (1.5, 5.5))


@given(st.lists(st.integers(-2, 12)), st.integers(1, 4), st.integers(5, 9))
def test_a_gap_equals_two_sidebands(values, low, high):
    blinded = Events(values, range=(0, 10), exclude=(low, high))
    assert blinded.values.tolist() == [x for x in values if 0 <= x <= low or high <= x <= 10]
    assert len(blinded) + blinded.dropped == len(values)
    assert blinded.difference(Events(values[::-1], range=[(high, 10), (0, low)])) is None


def test_a_stray_value_is_seen_in_any_block():
    values = np.full(100_000, 0.5)
    values[-1] = 2
    assert Events(values, range=(0, 1)).dropped == 1
    values[70_000] = np.nan
    with pytest.raises(DataError, match="row 70000"):
        Events(values, range=(0, 1))


def test_restricting_never_claims_what_was_dropped():
    part = Events(np.arange(10), range=(2, 8), exclude=(4.5, 5.5)).restrict((0, 7))
    assert (part.intervals.tolist(), part.dropped) == ([[2, 4.5], [5.5, 7]], 5)
    assert Events([2, 3]).restrict((0, 7)).range == (0, 7)


def test_a_range_keeps_whole_bins():
    counts = Counts(np.arange(10), np.linspace(0, 1, 11), range=(0.05, 0.7), exclude=(0.35, 0.45))
    assert counts.counts.tolist() == [1, 2, 5, 6]
    assert counts.dropped == 45 - 14
    np.testing.assert_allclose(counts.intervals, [[0.1, 0.3], [0.5, 0.7]])


@pytest.mark.parametrize("calibration", [(10, 2), {0: 10, 5: 20}, lambda c: 10 + 2 * c])
def test_a_calibration_gives_the_centres_of_channels(calibration):
    counts = Counts([5, 6, 7], calibration=calibration, range=(11, 15))
    np.testing.assert_allclose(counts.edges, [11, 13, 15])


def test_histograms_of_other_libraries():
    values, edges = [0.5, 0.6, 2, 7], [0, 1, 3]
    named = hist.Hist(hist.axis.Variable(edges, label="mass"), storage="weight").fill(values)
    plain = bh.Histogram(bh.axis.Variable(edges)).fill(values)
    for histogram in (named, plain, np.histogram(values, edges)):
        assert Counts(histogram).difference(Counts([2, 1], edges)) is None
    assert Counts(bh.Histogram(bh.axis.Integer(3, 6))).range == (2.5, 5.5)
    assert (Counts(named).label, Counts(named).dropped) == ("mass", 1)
    for histogram in (named, plain):
        with pytest.raises(DataError, match="efficiency="):
            Counts(histogram.fill(values, weight=2))


def test_measurements_are_sorted_with_their_noise():
    data = Measurements([3, 1, 2, 9], [30, 10, 20, 90], [0.3, 0.1, 0.2, 0.9]).restrict((0, 5))
    assert (data.y.tolist(), data.sigma.tolist()) == ([10, 20, 30], [0.1, 0.2, 0.3])
    assert data.dropped == 1


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Events([1, np.inf], (0, 2)), "row 1 .* is inf"),
        (lambda: Counts([1, np.nan, np.inf]), "row 1 .* is nan"),
        (lambda: Measurements([1, 2], [1, np.nan]), "row 1 .* is nan"),
        (lambda: Events([1], (2, 0)), "Swap"),
        (lambda: Events([1], (0, np.inf)), "finite"),
        (lambda: Events([1], (0, 1, 2)), "pair"),
        (lambda: Events([]), "range="),
        (lambda: Events([1, 2], weights=[1, 2]), "efficiency="),
        (lambda: Events([1, 2], exclude=(0, 3)), "leaves nothing"),
        (lambda: Events([[1, 2]]), "one-dimensional"),
        (lambda: Events([True, False]), "real numbers"),
        (lambda: Events(np.ma.masked_less([1, 2, 3], 2)), "masked"),
        (lambda: Counts([1, -1], [0, 1, 2]), "row 1 .* is -1"),
        (lambda: Counts([1.5, 1], [0, 1, 2]), "row 0 .* is 1.5"),
        (lambda: Counts([1, 1], [0, 2, 1]), "increase, but row 2"),
        (lambda: Counts([1, 1], [0, 1]), "3 edges"),
        (lambda: Counts([1, 1], range=(0, 0.1)), "No whole bin"),
        (lambda: Counts([1, 1], range=(5, 6)), "outside the data"),
        (lambda: Counts([1, 1], calibration=(0, 0)), "must increase"),
        (lambda: Counts([1, 1], live_time=0), "live time"),
        (lambda: Measurements([1, 2], [1]), "one value for each"),
        (lambda: Measurements([1, 2], [1, 2], [1, 0]), "positive, but row 1"),
        (lambda: Measurements([1, 2], [1, 2], range=(5, 6)), "No point"),
    ],
)
def test_refusal(make, message):
    with pytest.raises(DataError, match=message):
        make()


@pytest.mark.parametrize(
    ("first", "second", "words"),
    [
        (Events([1, 2]), Counts([1, 2]), "kinds"),
        (Events([1, 2]), Events([1, 2], (0, 2)), "ranges"),
        (Events([1, 2]), Events([1, 2], exclude=(1.2, 1.3)), "gaps"),
        (Events([1, 2]), Events([1, 2, 2]), "2 against 3"),
        (Events([1, 2, 1]), Events([1, 2, 2]), "values"),
        (Counts([1, 2], [0, 1, 3]), Counts([1, 2], [0, 2, 3]), "bin edges"),
        (Counts([1, 2]), Counts([1, 3]), "counts"),
        (Measurements([1, 2], [1, 2]), Measurements([1, 2], [2, 1]), "y values"),
    ],
)
def test_difference(first, second, words):
    assert words in first.difference(second)


def test_the_users_array_is_neither_shared_nor_frozen():
    array = np.array([1.0, 2.0, 3.0])
    events, counts, points = Events(array), Counts(array), Measurements(array, array, array)
    array[0] = 7
    assert events.values[0] == counts.counts[0] == points.x[0] == points.sigma[0] == 1


@pytest.mark.parametrize("data", SAMPLES, ids=repr)
def test_round_trips(data, tmp_path):
    data.to_dataset().to_netcdf(tmp_path / "data.nc")
    stored = from_dataset(xr.load_dataset(tmp_path / "data.nc"))
    for copy in (stored, pickle.loads(pickle.dumps(data, protocol=4))):
        for name, value in vars(data).items():
            np.testing.assert_equal(getattr(copy, name), value)
            assert not isinstance(value, np.ndarray) or not getattr(copy, name).flags.writeable
