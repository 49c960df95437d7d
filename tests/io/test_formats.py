"""A file is read as what it declares itself to be, or refused."""

import awkward as ak
import numpy as np
import pandas as pd
import pytest
import uproot
from hypothesis import given
from hypothesis import strategies as st

import bayeslogic as bl
from bayeslogic.io import read_spectrum

COUNTS = [5, 0, 7, 12, 9, 3]


def emsa(data="5,\n0,\n7,\n12,\n9,\n3,\n", **changes):
    fields = {"FORMAT": "EMSA/MAS Spectral Data File", "TITLE": "steel", "NPOINTS": "6."}
    fields |= {"XUNITS": "eV", "YUNITS": "counts", "DATATYPE": "Y", "XPERCHAN": 10, "OFFSET": -20}
    fields |= {"CHOFFSET": 2, "LIVETIME  -s": 100} | changes
    head = "".join(f"#{key:<12}: {value}\n" for key, value in fields.items())
    return f"{head}#SPECTRUM    : Spectral Data Starts Here\n{data}#ENDOFDATA   :\n"


@pytest.mark.parametrize(
    "content",
    [
        emsa(),
        emsa("5., 0., 7., 12.,\n9., 3.,\n", NCOLUMNS=4),
        emsa("".join(f"{10 * i - 20}, {n}\n" for i, n in enumerate(COUNTS)), DATATYPE="XY"),
        emsa().replace("\n", "\r\n").encode("utf_16"),
    ],
)
def test_emsa(write, content):
    data = read_spectrum(write(content, "a.txt"))
    assert data.difference(bl.Counts(COUNTS, np.arange(-25, 36, 10))) is None
    assert (data.label, data.unit, data.live_time) == ("Energy", "eV", 100)


def test_emsa_as_other_kinds_of_data(write):
    path = write(emsa())
    assert bl.read_counts(path, calibration=(0, 2)).range == (-1, 11)
    assert bl.read_measurements(path).x.tolist() == [-20, -10, 0, 10, 20, 30]
    with pytest.raises(bl.DataError, match="holds counts, not events"):
        bl.read_events(path, 1)
    assert isinstance(read_spectrum(write(emsa(YUNITS="counts/s"))), bl.Measurements)


def jcamp(data, points=10, form="XYDATA=(X++(Y..Y))", title="film"):
    return (
        f"##TITLE={title}\n##JCAMP-DX=4.24 $$ by hand\n##XUNITS=1/CM\n##YUNITS=ABSORBANCE\n"
        f"##XFACTOR=2\n##Y_FACTOR=0.5\n##FIRSTX=2\n##LASTX={2 * points}\n##NPOINTS={points}\n"
        f"##{form}\n{data}\n##END=\n"
    )


ORDINATES = np.array([1, 2, 3, 3, 2, 1, 0, -1, -2, -3])


@pytest.mark.parametrize(
    "content",
    [
        jcamp("1 1 2 3 3 2\n6 1 0 -1 -2 -3"),
        jcamp("1.0, 1E0, 0.2e+1, 3, 3, 2 $$ 9\n6 1 0 -1 -2 -30E-1"),
        jcamp("1+1+2+3+3+2+1+0-1-2-3"),
        jcamp("1ABCCBA@abc"),
        jcamp("1ABCTB\n6A@abc"),
        jcamp("1AJJ%jjjjjj\n10c"),
        jcamp("1AJT%jX\n10c"),
        jcamp("1AJT\n3CTjU\n7@jU\n10c"),
        jcamp("; ".join(f"{x}, {y}" for x, y in enumerate(ORDINATES, 1)), form="XYPOINTS=(XY..XY)"),
    ],
)
def test_every_form_of_jcamp(write, content):
    data = read_spectrum(write(content, "a.txt"))
    assert data.difference(bl.Measurements(np.arange(2, 21, 2), ORDINATES / 2)) is None
    assert (data.label, data.unit, data.y_label) == ("Wavenumber", "1/cm", "Absorbance")


@given(st.lists(st.integers(-99_999, 99_999), min_size=2, max_size=30), st.integers(1, 7))
def test_differences_in_jcamp(tmp_path_factory, values, per_line):
    def coded(number, positive, negative):
        digits = str(abs(number))
        return (negative if number < 0 else positive)[int(digits[0])] + digits[1:]

    lines = [
        f"{i + 1}{coded(values[i], '@ABCDEFGHI', '@abcdefghi')}"
        + "".join(coded(d, "%JKLMNOPQR", "%jklmnopqr") for d in np.diff(values[i:][: per_line + 1]))
        for i in range(0, len(values), per_line)
    ]
    path = tmp_path_factory.mktemp("jcamp") / "a.jdx"
    path.write_text(jcamp("\n".join(lines), len(values)))
    assert (2 * bl.read_measurements(path).y).tolist() == values


def test_several_spectra_in_one_file(write):
    blocks = jcamp("1ABC", 3, title="dry") + jcamp("1BD", 2, title="wet")
    path = write(f"##TITLE=both\n##JCAMP-DX=5.01\n##DATA TYPE=LINK\n##BLOCKS=2\n{blocks}##END=\n")
    with pytest.raises(bl.DataError, match=r"0: 'dry' \(3 points\); 1: 'wet' \(2 points\)"):
        bl.read_measurements(path)
    assert bl.read_measurements(path, block="wet").y.tolist() == [1, 2]
    path = write(emsa() + emsa(TITLE="brass", OFFSET=5))
    with pytest.raises(bl.DataError, match="1: 'brass'"):
        bl.read_counts(path)
    assert bl.read_counts(path, block=1).range == (0, 60)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (emsa(NPOINTS=7), "announces 7 points"),
        (emsa(XPERCHAN=""), "must state XPERCHAN"),
        (emsa().replace("12,", "l2,"), "'l2'"),
        (jcamp("1AJT\n3DTjU\n7@jU\n10c"), "fails the check"),
        (jcamp("6A@abc\n1ABCTB"), "starts at 12"),
        (jcamp("1ABC"), "announces 10 points, but has 3"),
        (jcamp("1As99999999999"), "has more"),
        (jcamp("1AB?CBA@abc"), "point 2 .* no value"),
        (jcamp("1,5", form="PEAK TABLE=(XY..XY)"), "Peak tables"),
    ],
)
def test_a_damaged_spectrum_is_refused(write, content, message):
    with pytest.raises(bl.DataError, match=message):
        read_spectrum(write(content))


@pytest.mark.parametrize("content", [emsa(), jcamp("1 1 2 3 3 2\n6 1 0 -1 -2 -3")])
def test_a_spectrum_that_is_cut_off_anywhere_is_refused(write, content):
    for end in range(1, content.rindex("END") + 2):
        with pytest.raises(bl.DataError):
            bl.read_measurements(write(content[:end]), 0, 1)


@pytest.mark.parametrize(
    ("start", "name"),
    [
        (b"VAMAS Surface Chemical Analysis Standard Data Transfer Format 1988 May 4\n", "VAMAS"),
        (b"\0K\0\x80\x12\x0a\0\0", "GRAMS"),
        (b"WDF1\x01\0\0\0", "Renishaw"),
        (b"\n\n\xfe\xfe\0\0\0\0", "OPUS"),
        (b"SIMPLE  =                    T", "FITS"),
        (b"quartz\nBANK 1 100 10 CONST 1000 2 0 0 STD\n", "GSAS"),
        (b"PK\x03\x04", "xlsx"),
    ],
)
@pytest.mark.parametrize("read", [bl.read_events, bl.read_counts, bl.read_measurements])
def test_a_format_that_is_not_read_is_refused_by_name(write, start, name, read):
    with pytest.raises(bl.DataError, match=f"{name}.* Export"):
        read(write(start + b"1\n2\n3\n" * 20, "a.spc"))


def test_the_content_decides_and_not_the_ending(write, tmp_path):
    assert bl.read_counts(write("5\n6\n7\n", "a.spc")).counts.tolist() == [5, 6, 7]
    pd.DataFrame({"m": [1.5, 2.5]}).to_parquet(tmp_path / "a.dat")
    assert bl.read_events(tmp_path / "a.dat").values.tolist() == [1.5, 2.5]


@pytest.mark.parametrize(
    "line",
    ["#@CALIB 0.1 3 0", "Calibration: E = 3*ch", "Coefficients: 10 2", "# 0.5 keV per channel"],
)
@pytest.mark.parametrize("rows", ["n\n5\n6\n7\n", "channel,n\n0,5\n1,6\n2,7\n", "0,5\n1,6\n2,7\n"])
def test_a_table_that_states_a_calibration_is_not_left_in_channels(write, line, rows):
    with pytest.raises(bl.DataError, match=r"line 1 .* states a calibration"):
        bl.read_counts(write(f"{line}\n\n{rows}"))
    own = {"calibration": (0, 2), "x": 0 if "," in rows else None}
    assert bl.read_counts(write(f"{line}\n\n{rows}"), **own).range == (-1, 5)
    assert bl.read_counts(write(f"{line}\n\nenergy,n\n0,5\n2,6\n4,7\n")).range == (-1, 5)
    assert len(bl.read_counts(write(f"# Calibration 2024-01-05, source 137Cs\n{rows}"))) == 3


@pytest.mark.parametrize("axis", [np.linspace(400, 406, 4), pd.RangeIndex(400, 408, 2)])
def test_the_index_of_a_frame_is_its_axis(tmp_path, axis):
    frame = pd.DataFrame({"flux": [5, 3, 8, 6]}, pd.Index(axis, name="wavelength"))
    frame.to_parquet(path := tmp_path / "a.parquet")
    data = bl.read_measurements(path)
    assert (data.label, [*data.x], [*data.y]) == ("wavelength", [*axis], [5, 3, 8, 6])
    assert bl.read_counts(path).difference(bl.Counts([5, 3, 8, 6], range(399, 408, 2))) is None


def test_nested_fields_of_the_same_name(tmp_path):
    fields = {"el": ak.zip({"pt": [1.0, 2]}), "mu": ak.zip({"pt": [10.0, 20], "eta": [0.1, 0.2]})}
    with uproot.recreate(path := tmp_path / "a.root") as file:
        file.mkrntuple("t", ak.Array(fields))
    for column, values in [("el.pt", [1, 2]), ("mu.pt", [10, 20]), (3, [10, 20])]:
        assert bl.read_events(path, column).values.tolist() == values
    assert len(bl.read_events(path, "eta", "`mu.eta` > 0 and `mu.pt` > 15", (0, 1))) == 1
    with pytest.raises(bl.InputError, match=r"el\.pt.*mu\.pt"):
        bl.read_events(path, "pt")


def test_the_third_column_of_xye_is_sigma(write):
    path = write("10.0 5.5 0.5\n10.1 6.5 0.25\n", "a.xye")
    for data in (read_spectrum(path), bl.read_measurements(path, 0, 1)):
        assert [*data.y, *data.sigma] == [5.5, 6.5, 0.5, 0.25]
    assert bl.read_measurements(path, sigma=0.1).sigma.tolist() == [0.1, 0.1]


@pytest.mark.parametrize(
    ("name", "block", "points", "first_x", "first_y"),
    [
        ("plain.jdx", None, 3601, 400, 0.448),
        ("descending.jdx", None, 3951, 450, 66.917),
        ("four_scans_xps.xy", "O1s", 281, 100, None),
        ("gold_4f_xps.csv", None, 294, 84, 9616),
        ("polystyrene_raman.txt", None, 2578, 100.265, 4307),
        ("iron_eds.msa", None, 4096, 1.63032, 25),
    ],
)
def test_public_spectra(public_data, name, block, points, first_x, first_y):
    data = bl.read_measurements(public_data / "lab" / name, 0, 1, block=block)
    assert (len(data), data.x[0]) == (points, pytest.approx(first_x))
    assert first_y is None or data.y[0] == pytest.approx(first_y, rel=1e-4)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("polystyrene_raman.spc", "GRAMS"),
        ("calcite_raman.wdf", "Renishaw"),
        ("bruker_opus.0", "OPUS"),
        ("galaxy_sdss.fits", "FITS"),
        ("survey_xps.vms", "VAMAS"),
        ("four_scans_xps.xy", "4 separate tables"),
    ],
)
def test_public_files_that_are_refused(public_data, name, words):
    with pytest.raises(bl.DataError, match=words):
        read_spectrum(public_data / "lab" / name)
