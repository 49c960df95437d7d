"""Where a table of text starts and ends, and what its heading says."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayeslogic as bl
from bayeslogic.cli import main
from bayeslogic.io import read_spectrum, text, text_file


def scan(start, count, step=1, separator=" "):
    return "".join(f"{start + step * i:g}{separator}{7 * i % 11}\n" for i in range(count))


def masses(count, seed=0):
    return "".join(f"{mass:.5f}\n" for mass in np.random.default_rng(seed).normal(3, 0.2, count))


@pytest.fixture(params=[50, None], ids=["in many pieces", "in one piece"])
def pieces(request, monkeypatch):
    if request.param:
        monkeypatch.setattr(text, "BLOCK_CHARACTERS", request.param)
        monkeypatch.setattr(text_file, "_HEAD_CHARACTERS", 3 * request.param)


@pytest.mark.parametrize(
    "content",
    [
        f"# Region: survey\n# E n\n{scan(100, 30)}\n# Region: detail\n# E n\n{scan(105, 9, 0.5)}",
        f"# Region: low\n# E n\n{scan(100, 30)}# Region: high\n# E n\n{scan(130, 9)}",
        f"# carbon\n{scan(100, 30)}# oxygen\n{scan(500, 9)}",
        f"{scan(100, 30)}\n{scan(100, 9)}",
        f"{scan(100, 30)}\n\n{scan(129, 9, -1)}",
        f"{scan(100, 30)}\n{scan(200, 9, 0.1)}",
        f"E n\n{scan(100, 30)}# again\n{scan(100, 9)}",
        f"E,n\n{scan(100, 30, 1, ',')}E,n\n{scan(100, 9, 1, ',')}",
        f"Scan 1\n\nE n\n{scan(100, 30)}\nScan 2\n\nE n\n{scan(130, 9)}",
        f"Sample A,\nE,n\n{scan(100, 30, 1, ',')},\nSample B,\nE,n\n{scan(130, 9, 1, ',')}",
        f"a b c\n{scan(100, 30, 1, ' 1 ')}\nE n\n{scan(130, 9)}",
    ],
    ids=range(11),
)
@pytest.mark.usefixtures("pieces")
def test_separate_tables_are_listed_and_never_joined(write, content):
    path = write(content)
    for read, columns in [
        (bl.read_measurements, {"x": 0, "y": 1}),
        (bl.read_counts, {"x": 0, "column": 1}),
    ]:
        with pytest.raises(bl.DataError, match=r"2 separate .* block=.*30 rows.*9 rows"):
            read(path, **columns)
    assert len(bl.read_measurements(path, 0, 1, block=0)) == 30
    assert bl.read_counts(path, block=1).counts.sum() == sum(7 * i % 11 for i in range(9))


def test_a_short_table_is_not_taken_for_the_title_of_a_long_one(write):
    path = write(f"a b c\n{scan(100, 5, 1, ' 1 ')}\nE n\n{scan(130, 90)}")
    with pytest.raises(bl.DataError, match="2 separate"):
        bl.read_measurements(path)
    assert len(bl.read_measurements(path, header=8)) == 90


@pytest.mark.parametrize(
    "titles", [("# signal\n", "# sideband\n"), ("signal\nM\n", "\nsideband\nM\n")]
)
@pytest.mark.usefixtures("pieces")
def test_separate_lists_of_events(write, titles):
    path = write(titles[0] + masses(1500) + titles[1] + masses(20, 1))
    for source in (path, [path]):
        with pytest.raises(bl.DataError, match=r"0: 'signal' \(1,500 rows.* 1: 'sideband'"):
            len(bl.read_events(source))
        assert len(bl.read_events(source, block="Sideband")) == 20


def test_choosing_a_block(write, capsys):
    path = write(f"# run 7\nE n\n{scan(0, 9)}\n# run 8\nE n\n{scan(0, 8)}9 x\n\n{scan(0, 7)}")
    assert len(bl.read_measurements(path, block="run 7")) == 9
    assert len(bl.read_measurements(path, "E", "n", block=2)) == 7
    with pytest.raises(bl.DataError, match=r"line 23 .* 'x'"):
        bl.read_measurements(path, block=1)
    for block in (3, -1, "run", "none"):
        with pytest.raises(bl.DataError, match="does not single out"):
            bl.read_measurements(path, block=block)
    assert main(["fit", str(path), "--kind", "counts", "--block", "1"]) == 1
    assert "line 23" in capsys.readouterr().err
    assert len(bl.read_events(write(f"M\n{masses(5)}M\n{masses(6)}"), block="all")) == 11


@given(
    st.dictionaries(st.integers(1, 59), st.sampled_from(["\n", "\n\n", "# E n\n", "#12 5\n"])),
    st.booleans(),
)
def test_empty_rows_and_repeated_comments_part_nothing(tmp_path_factory, gaps, has_axis):
    rows = (scan(0, 60) if has_axis else masses(60)).splitlines(keepends=True)
    path = tmp_path_factory.mktemp("gaps") / "a.txt"
    path.write_text("# E n\n" + "".join(gaps.get(i, "") + row for i, row in enumerate(rows)))
    assert len(bl.read_events(path, 0)) == 60


@pytest.mark.parametrize(
    "content",
    [
        f"# E n\n{scan(0, 10)}\n# lamp changed\n{scan(10, 10)}",
        f"# E n\n{scan(0, 10)}# an outlier was here\n{scan(11, 10)}",
        f"E n\n{scan(0, 10)}\nE n\n{scan(10, 10)}",
        f"{scan(0, 10)}\n{scan(500, 10)}",
        f"{scan(0, 10)}{scan(0, 10)}",
        f"# made today\nM\n{masses(10)}\n# beam off\n{masses(10)}",
        f"# M\n{masses(5)}# flushed\n{masses(5)}# flushed\n{masses(10)}",
        scan(0, 20).replace("\n", "\n\n"),
    ],
    ids=range(8),
)
@pytest.mark.usefixtures("pieces")
def test_one_table_with_gaps(write, content):
    assert len(bl.read_events(write(content), 0)) == 20


@pytest.mark.parametrize(
    ("heading", "separator", "unit"),
    [
        ("Energy,Signal\nkeV,counts/s\n", ",", "keV"),
        ("Run 7\nEnergy;Signal\n[keV];[mine]\n", ";", "keV"),
        ("Energy,Signal\nkeV,\n", ",", "keV"),
        ("Energy Signal\nkeV\n", " ", ""),
        ("# Energy Signal\n# (keV) (a.u.)\n", " ", "keV"),
        ("Energy\tSignal\nkeV\tV\nmeasured\tsample\n", "\t", "keV"),
        ("Energy (keV)\t\tSignal\n", "\t", "keV"),
        ("Energy\tSignal\n", "\t\t", ""),
    ],
)
def test_names_are_found(write, heading, separator, unit):
    data = bl.read_measurements(write(heading + scan(1, 5, 1, separator)), "energy", "signal")
    assert (data.label, data.unit, data.y.tolist()) == ("Energy", unit, [0, 7, 3, 10, 6])


def test_names_that_look_like_units_still_find_their_columns(write):
    assert len(bl.read_measurements(write(f"# my data\n# M T\n{scan(1, 5)}"), "M", "T")) == 5


def test_values_may_be_missing_outside_the_range(write):
    path = write("x,n,s\n4,nan,1\n3,7,1\n2,6,1\n1,5,0\n0,,\n")
    for part in ({"range": (1.5, 3.5)}, {"exclude": [(-1, 1.5), (3.5, 5)]}):
        points = bl.read_measurements(path, "x", "n", "s", **part)
        assert (points.y.tolist(), points.dropped) == ([6, 7], 3)
        assert bl.read_counts(path, **part).counts.tolist() == [6, 7]
    for read, options in [(bl.read_counts, {}), (bl.read_measurements, {"x": "x", "y": "n"})]:
        with pytest.raises(bl.DataError, match="line 2 "):
            read(path, range=(1.5, 4.5), **options)


@pytest.mark.parametrize("height", [0.4, -0.04])
@pytest.mark.parametrize(("points", "width"), [(500, 0.01), (60, 0.08), (4000, 0.001)])
def test_a_curve_is_not_taken_for_events(tmp_path, height, points, width):
    x = np.linspace(0, 1, points)
    y = height * np.exp(-0.5 * ((x - 0.3) / width) ** 2)
    y += np.random.default_rng(0).normal(0.05, 0.003, points)
    np.savetxt(path := tmp_path / "a.asp", [points, 4000, 400, 1, 2, 4, *y])
    with pytest.raises(bl.DataError, match=r"like a curve.* kind="):
        read_spectrum(path)


def test_events_are_not_taken_for_a_curve(tmp_path):
    rng = np.random.default_rng(0)
    for size in (5, 20, 100, 3000):
        line, flat = rng.normal(5, 0.1, size), rng.uniform(0, 10, size)
        for values in (
            flat,
            np.sort(line),
            np.append(flat, line),
            np.repeat(line, 2),
            flat.round(1),
        ):
            np.savetxt(path := tmp_path / "a.txt", values)
            assert len(read_spectrum(path)) == len(values)


def test_the_counts_are_y_wherever_they_stand(write):
    data = bl.read_measurements(write("# counts energy\n#\n7 1.5\n3 2.5\n"))
    assert (data.label, data.y.tolist()) == ("energy", [7, 3])
