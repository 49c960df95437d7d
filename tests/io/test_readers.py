import gzip
import subprocess
import sys

import hist
import numpy as np
import pandas as pd
import pytest
import uproot
from hypothesis import given
from hypothesis import strategies as st

import bayeslogic as bl
from bayeslogic.io import binary, read_spectrum, text

CLEAN = "M,Q,kind\n3.25,1,mu\n2.5,-1,mu\n1.75,-1,e\n4.125,-1,mu\n"
WHERE = "Q < 0 and kind == 'mu'"


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.strip().replace("\n", "\r"),
        CLEAN.replace("\n", ",\r\n") + ",,,\n\n",
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", "   ").replace("M", "# M"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").encode("utf_16"),
        CLEAN.encode("utf_16_le"),
        CLEAN.replace("3.25", "\uff13\uff0e\uff12\uff15"),
        CLEAN.replace("-", "\N{MINUS SIGN}").encode("utf_8_sig"),
        CLEAN.replace(",e", ",\xe9").encode("cp1252"),
        CLEAN.replace(",e\n", ',"a,\nb"\n# remark\n  \n'),
        CLEAN.replace("M,Q", "m [GeV],q"),
        CLEAN + "#3,-1,mu\n",
        CLEAN.replace("3.25", "n/a"),
        "Run 7 of 2024\nOperator,Ann\n\n" + CLEAN,
    ],
)
@pytest.mark.parametrize("block", [7, text.BLOCK_CHARACTERS])
def test_text_as_people_save_it(write, content, block, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", block)
    assert bl.read_events(write(content), "M", WHERE).values.tolist() == [2.5, 4.125]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("2.5", "NaN"), "line 3 .* 'NaN'"),
        (CLEAN.replace("3.25,1", "#DIV/0!,-1"), "line 2 .* '#DIV/0!'"),
        (CLEAN.replace("\n4.125", "\n\n# c\n4.1 GeV"), "line 7 .* '4.1 GeV'"),
        (CLEAN.replace("2.5,-1", "2.5,"), "neither true nor false.* line 3"),
        (CLEAN.replace("2.5", "1,002.5"), "line 3 of data.csv has 4"),
        (CLEAN + "3.1", "line 6 of data.csv has 1"),
        (CLEAN.replace(",e", ',"e'), "quotation mark on line 4"),
        (CLEAN.replace(",e", ",Mu"), "spelling 'Mu'"),
        (CLEAN.replace("mu", "muon"), "Did you mean 'muon'"),
        (CLEAN.replace("kind\n", "kind\nodd,sign,name\n"), "header=1"),
        (CLEAN.replace("M,Q", "M,M"), "several columns"),
        (CLEAN.replace("M,", "mass,"), "no column 'M'"),
        ("M,Q,kind\n875,-1,mu\n1.204,-1,mu\n", "decimals or thousands"),
        ("kind,M,Q\nmu,1.5,-1\nmu,2.5,-1\nTotal,4.0,-2\n", "totals .* line 4"),
        ("id,M,Q,kind\n#3,1.5,-1,mu\nb,2.5,-1,mu\n", "line 2 .* labelled '#3'"),
        ("id,M,Q,kind\n" + "b,2.5,-1,mu\n" * 2000 + "#3,1.5,-1,mu\n", "line 2002 .* labelled"),
        ("M,Q,kind\n", "no rows of numbers"),
        ("", "is empty"),
    ],
    ids=lambda text: text[:40],
)
def test_a_doubtful_file_is_refused_with_its_cause(write, content, message):
    with pytest.raises(bl.InputError, match=message):
        bl.read_events(write(content), "M", WHERE)


@pytest.mark.parametrize(
    ("content", "message", "options"),
    [
        ("M\n1,5\n2,5\n", "decimal=','", {"decimal": ","}),
        ("0\n1.5\n2.5\n", "header=1", {"header": 1}),
        ("M,Q\nheavy,charged\n1.5,1\n2.5,1\n", "header=1", {"header": 1, "column": "M"}),
    ],
)
def test_the_option_that_a_refusal_names_is_a_way_out(write, content, message, options):
    with pytest.raises(bl.DataError, match=message):
        bl.read_events(write(content))
    assert bl.read_events(write(content), **options).values.tolist() == [1.5, 2.5]


@pytest.mark.parametrize("first", ["n/a", "about 3.1", '""', "nan"])
def test_a_damaged_first_row_is_not_taken_for_the_header(write, first):
    with pytest.raises(bl.DataError, match="line 2"):
        bl.read_events(write(f"M\n{first}\n1.5\n2.5\n3.5\n"))


@given(st.lists(st.floats(-1e30, 1e30), min_size=2, max_size=9), st.sampled_from(",;\t "))
def test_numbers_survive_exactly(tmp_path_factory, values, delimiter):
    path = tmp_path_factory.mktemp("exact") / "data.txt"
    np.savetxt(path, np.column_stack([values, values]), delimiter=delimiter)
    assert bl.read_events(path, 1, range=(-1e30, 1e30)).values.tolist() == values


def test_every_format_gives_the_same_events(write, tmp_path, monkeypatch):
    monkeypatch.setattr(binary, "CHUNK_ROWS", 3)
    frame = pd.read_csv(write(CLEAN))[["M", "Q"]]
    write(gzip.compress(CLEAN.encode()), "a.csv.gz")
    frame.to_parquet(tmp_path / "a.parquet")
    np.save(tmp_path / "a.npy", frame.to_records().astype([("i", "i4"), ("M", ">f4"), ("Q", "i1")]))
    arrays = {name: frame[name].to_numpy() for name in frame}
    with uproot.recreate(tmp_path / "tree.root") as file:
        file.mktree("events", arrays)
    with uproot.recreate(tmp_path / "ntuple.root") as file:
        file.mkrntuple("events", arrays)
    for name in ("data.csv", "a.csv.gz", "a.parquet", "a.npy", "tree.root", "ntuple.root"):
        events = bl.read_events(tmp_path / name, "M", "Q < 0", (2, 5))
        assert (events.values.tolist(), events.dropped, events.label) == ([2.5, 4.125], 1, "M")


def test_a_text_need_only_be_in_one_of_many_files(write):
    files = [write(CLEAN.replace("mu", "e"), "a.csv"), write(CLEAN, "b.csv")]
    assert len(bl.read_events(files, "M", WHERE)) == 2
    assert len(bl.read_events(files, "M", "kind == 'mu' and Q > 5", range=(0, 1))) == 0
    with pytest.raises(bl.InputError, match="Did you mean 'mu'"):
        bl.read_events(files, "M", "kind == 'muu'", range=(0, 1))
    with pytest.raises(bl.InputError, match="spelling 'Mu'"):
        bl.read_events([*files, write(CLEAN.replace("mu", "Mu"), "c.csv")], "M", WHERE)


def test_a_no_break_space_is_no_separator(write):
    with pytest.raises(bl.DataError, match=r"line 3 .* thousands"):
        bl.read_counts(write("E;n\n980,5;971\n981,5;1\xa0004\n982,5;1\xa0010\n"))
    with pytest.raises(bl.DataError, match="thousands"):
        bl.read_measurements(write("1 000,5\t2 971\n1 001,5\t2 004\n"), 0, 1)


@pytest.mark.parametrize("ending", ["root", "parquet", "npy", "csv.gz", "spe", "n42", "xlsx"])
def test_a_file_of_another_format_is_refused(write, ending):
    with pytest.raises(bl.DataError, match=f"a.{ending}"):
        read_spectrum(write("some words\n" * 50, f"a.{ending}"))


def test_pickles_urls_and_missing_files_are_refused(tmp_path):
    np.save(tmp_path / "a.npy", np.array([1.5, None]))
    for path, message in [(tmp_path / "a.npy", "objects"), (tmp_path / "b.csv", "no file")]:
        with pytest.raises(bl.DataError, match=message):
            bl.read_events(path)
    with pytest.raises(bl.DataError, match="local files"):
        bl.read_events(tmp_path.as_uri())


@pytest.mark.parametrize(
    ("module", "name", "extra"), [("uproot", "a.root", "root"), ("SpecUtils", "a.spe", "gamma")]
)
def test_a_missing_extra_is_named(write, monkeypatch, module, name, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(bl.DataError, match=rf'pip install "\.\[{extra}\]"'):
        bl.read_counts(write("x", name))


def test_root_histograms(tmp_path):
    histogram = hist.Hist(hist.axis.Variable([0, 1, 3], label="m [GeV]"), storage="weight")
    with uproot.recreate(tmp_path / "h.root") as file:
        file["sub/raw"] = histogram.fill([0.5, 2, 2, 9])
        file["scaled"] = histogram * 2
    counts = read_spectrum(tmp_path / "h.root", histogram="sub/raw")
    assert counts.difference(bl.Counts([1, 2], [0, 1, 3])) is None
    assert (counts.label, counts.unit, counts.dropped) == ("m", "GeV", 1)
    for name, message in [(None, "histogram=: "), ("scaled", "weighted or scaled")]:
        with pytest.raises(bl.DataError, match=message):
            read_spectrum(tmp_path / "h.root", histogram=name)


@pytest.mark.parametrize(
    ("content", "edges"),
    [
        ("5\n6\n7\n", [-0.5, 0.5, 1.5, 2.5]),
        ("counts,note\n5,a\n6,b\n7,c\n", [-0.5, 0.5, 1.5, 2.5]),
        ("counts,\n5,\n6,\n7,\n", [-0.5, 0.5, 1.5, 2.5]),
        ("1 5\n2 6\n3 7\n", [0.5, 1.5, 2.5, 3.5]),
        ("Counts,Channel,Energy (keV)\n7,2,14\n6,1,12\n5,0,10\n", [9, 11, 13, 15]),
        ("bin_low,n\n10,5\n12,6\n14,7\n", [10, 12, 14, 16]),
        ("lo,hi,observed,expected\n0,1,5,1.5\n1,3,6,2.5\n3,9,7,1.5\n", [0, 1, 3, 9]),
    ],
)
def test_tables_of_counts(write, content, edges):
    assert bl.read_counts(write(content)).difference(bl.Counts([5, 6, 7], edges)) is None


def test_three_billion_counts_do_not_wrap(write, tmp_path):
    counts = np.array([3_000_000_001, 5], dtype=np.uint32)
    np.save(tmp_path / "a.npy", counts)
    pd.DataFrame({"counts": counts}).to_parquet(tmp_path / "a.parquet")
    for path in (write("3000000001\n5\n"), tmp_path / "a.npy", tmp_path / "a.parquet"):
        assert bl.read_counts(path).counts.tolist() == [3_000_000_001, 5]


def test_rounded_energies_give_even_bins(write):
    counts = bl.read_counts(write("".join(f"{0.378 * i:.1f},9\n" for i in range(500))))
    np.testing.assert_allclose(counts.upper - counts.lower, 0.378, rtol=1e-4)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1,5\n2,6\n3,1\n5,7\n6,1\n", "jumps at line 4"),
        ("1,5\n3,6\n2,1\n4,7\n", "line 3 .* turns back"),
        ("1,5\n2,6.5\n3,1\n", "line 2 of data.csv has 6.5"),
        ("counts\n5\n\n6\n7\n", "line 3 .* no count"),
        ("counts\n\n5\n6\n7\n", "line 2 .* no count"),
        ("E\n3,10\n4,95\n5,4\n", "decimal=','"),
        ("channel\n1\n2\n3\n", "holds the counts"),
        ("lo,hi,n\n0,1,5\n2,3,6\n", "start where the one before"),
    ],
)
def test_bins_are_not_guessed(write, content, message):
    with pytest.raises(bl.DataError, match=message):
        bl.read_counts(write(content))


def test_measurements(write):
    path = write("Wavelength (nm)  T  dT\n2 0.5 0.2\n1 0.25 0.1\n")
    data = bl.read_measurements(path, sigma="dT")
    assert [*data.x, *data.y, *data.sigma] == [1, 2, 0.25, 0.5, 0.1, 0.2]
    assert (data.label, data.unit, data.y_label) == ("Wavelength", "nm", "T")
    assert bl.read_measurements(path, "wavelength", "T", sigma=3).sigma.tolist() == [3, 3]
    with pytest.raises(bl.DataError, match="x= and y="):
        bl.read_measurements(path)


def test_the_kind_is_asked_for_unless_it_is_plain(write):
    masses = [3.1, 2.7, 3.3, 0.9, 3.2, 3.05]
    numbered = "".join(f"{i},{mass}\n" for i, mass in enumerate(masses))
    assert read_spectrum(write("\n".join(map(str, masses)))).values.tolist() == masses
    assert read_spectrum(write("event,M\n" + numbered), column="M").values.tolist() == masses
    for content, column in [("5\n3\n8\n", None), (numbered, None), ("channel,T\n" + numbered, "T")]:
        with pytest.raises(bl.DataError, match="Say which with kind="):
            read_spectrum(write(content), column=column)
    assert read_spectrum(write("c,T\n" + numbered), "measurements", "T").y.tolist() == masses


def test_reading_does_not_import_pymc():
    code = "import sys, bayeslogic.io; sys.exit('pymc' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_public_tables(public_data):
    dimuon = bl.read_events(public_data / "hep/dimuon.csv", "M", "Q1 != Q2", (2.8, 3.4))
    frame = pd.read_csv(public_data / "hep/dimuon.csv")
    expected = frame.M[(frame.Q1 != frame.Q2) & frame.M.between(2.8, 3.4)]
    np.testing.assert_array_equal(dimuon.values, expected)
    assert len(bl.read_events(public_data / "hep/z_mumu.root", "M")) == 2304
    gauss = bl.read_measurements(public_data / "other/Gauss1.dat")
    assert (len(gauss), gauss.range, gauss.y[0]) == (250, (1, 250), 97.62227)
